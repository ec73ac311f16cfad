import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { Command } from "@langchain/langgraph";
import { Redis } from "ioredis";
import { describe, expect, it, onTestFinished } from "vitest";
import { RedisDeltaSaver } from "../../src/index.js";
import { createRuns, createRunWorker } from "../../src/runs/index.js";
import { collect } from "../support/collect.js";
import { threadConfig } from "../support/scripted-thread.js";
import { startCluster } from "../support/servers/redis-cluster.js";
import { killWhenWeExit } from "../support/servers/server-process.js";
import { useRedis } from "../support/use-redis.js";
import { ownRedis } from "../worker/rig.js";
import { go, mortal, silent, steps } from "./graphs.js";
import { deployment, gate, gated } from "./rig.js";

const redis = useRedis();
const LEASE_MS = 1500;
const PATIENTLY = { timeout: 100_000, interval: 200 };
const idsOf = (name: string, count: number) => Array.from({ length: count }, (_, step) => `${name}#${step}`);

function doomed(prefix: string, ...toStart: string[]) {
  const program = fileURLToPath(new URL("doomed-process.ts", import.meta.url));
  const args = ["--import", "tsx", program, redis.url, prefix, String(LEASE_MS), ...toStart];
  const child = spawn(process.execPath, args, { stdio: ["ignore", "pipe", "inherit"] });
  child.once("exit", killWhenWeExit(child.pid!));
  const exited = once(child, "close");
  const lines = new Set<string>();
  createInterface(child.stdout).on("line", (line) => lines.add(line));
  const kill = async () => void (child.kill("SIGKILL"), await exited);
  onTestFinished(kill);
  return { lines, kill, exited };
}

/** A worker in this process, and the steps that it has run in each thread. */
async function survivor(app, options = {}) {
  const ran = new Map<string, string[]>();
  const visit = (name, { configurable: { thread_id: id } }) => ran.set(id, [...(ran.get(id) ?? []), name]);
  await app.worker((saver) => mortal(saver, visit), { leaseMs: LEASE_MS, attempts: 100, ...options });
  return (id: string) => ran.get(id) ?? [];
}

it.each([
  ["enqueue", "done", "done", "1abc2abc"],
  ["reject", "done", "THREAD_BUSY", "1abc"],
  ["interrupt", "cancelled", "done", "1a2abc"],
  ["rollback", "cancelled", "done", "2abc"],
])("ifBusy %s meets a run that is under way in another process", async (ifBusy, first, second, done) => {
  // The run waits for the worker to start, so a sweep gives it a second job, which then waits for the thread's lock.
  const app = deployment(redis);
  const { lines } = doomed(app.prefix);
  const heldUntil = `${app.prefix}-open`;
  await app.runs.start("t", go("1", { runId: "first", configurable: { heldUntil } }));
  await expect.poll(() => lines.has("held"), PATIENTLY).toBe(true);
  const refusal = await app.runs.start("t", go("2", { runId: "second", ifBusy })).then(
    () => undefined,
    (error) => error.code,
  );
  if (first === "done") await redis.client.set(heldUntil, "");
  expect((await app.runs.wait("t", "first")).status).toBe(first);
  expect(refusal ?? (await app.runs.wait("t", "second")).status).toBe(second);
  expect((await app.done()).join("")).toBe(done);
});

describe("kill -9", () => {
  it("of a caller at each step of start leaves no run, or one that ends", async () => {
    const app = deployment(redis);
    await app.runs.start("warm-up", go());
    const ids = idsOf("start", 8);
    const caller = doomed(app.prefix, ...ids);
    await expect
      .poll(() => ids.filter((id) => !caller.lines.has(id) && !caller.lines.has(`started ${id}`)), PATIENTLY)
      .toEqual([]);
    await caller.kill();
    expect(caller.lines).toContain(`started ${ids.at(-1)}`);
    const ranIn = await survivor(app);
    const stored = (await Promise.all(ids.map((id) => app.runs.get(id))))
      .filter(Boolean)
      .map(({ threadId }) => threadId);
    expect(stored.filter((id) => !caller.lines.has(`started ${id}`))).not.toEqual([]);
    for (const id of stored) expect((await app.runs.wait(id, "r")).status).toBe("done");
    for (const id of ids) {
      await app.finish(id, go("in", { runId: "r" }));
      expect([id, ranIn(id), await app.done(id)]).toEqual([id, ["a", "b", "c"], ["in", "a", "b", "c"]]);
    }
  });

  // Each has its graph, what the thread has been through, its input, how it must end, and its steps.
  const answer = (resume) => new Command({ resume });
  const CASES = {
    plain: ["steps", [], { done: ["in"] }, "done", ["a", "b", "c"]],
    firstAnswer: ["asking", [{ done: ["in"] }], answer(1), "interrupted", []],
    lastAnswer: ["asking", [{ done: ["in"] }, answer(1)], answer(2), "done", ["b 1 2", "c"]],
    breakpoint: ["stopping", [], { done: ["in"] }, "interrupted", ["a", "b"]],
    nested: ["nested", [], { done: ["in"] }, "interrupted", ["a", "b"]],
    undone: ["steps", [{ done: ["old"] }], { done: ["in"] }, "cancelled", []],
  } as const;
  const STEPS = 80;

  it("of a worker at each step of running and ending loses nothing, and repeats no stored step", async () => {
    const app = deployment(redis);
    const graphs = mortal(app.saver, () => {});
    const threads = Object.entries(CASES).flatMap(([name, [graph, history, input, status, names]]) =>
      // The first case meets both sides of each request. The others meet the side on which it has taken effect.
      idsOf(name, STEPS).flatMap((id, step) =>
        name === "plain" || step % 2 ? { id, graph, history, input, status, names } : [],
      ),
    );
    await Promise.all(
      threads.map(async ({ id, graph, history, input }) => {
        for (const earlier of history) await graphs[graph].invoke(earlier, threadConfig(id));
        await app.runs.start(id, { graph, input, runId: "r" });
      }),
    );
    const watched = threads.map(({ id }) => app.events(id, "r"));
    void Promise.allSettled(watched);
    const worker = doomed(app.prefix);
    const isStill = async ({ id }) => worker.lines.has(id) || (await app.runs.get(id)).endedAt !== undefined;
    await expect.poll(async () => (await Promise.all(threads.map(isStill))).every(Boolean), PATIENTLY).toBe(true);
    await worker.kill();
    // Each case has more threads than steps.
    const unharmed = threads.filter(({ id }) => !worker.lines.has(id)).map(({ id }) => id.split("#")[0]);
    expect(new Set(unharmed)).toEqual(new Set(Object.keys(CASES)));

    async function storedSteps(id: string) {
      const tuples = await collect<any>(app.saver.list({ configurable: { thread_id: id } }));
      return tuples.flatMap(({ pendingWrites }) =>
        pendingWrites.flatMap(([, channel, value]) => (channel === "done" ? value : [])),
      );
    }
    const stored = await Promise.all(threads.map(({ id }) => storedSteps(id)));
    // A run that was killed before it could cancel itself is cancelled from here.
    for (const { id, status } of threads)
      if (status === "cancelled") await app.runs.cancel(id, "r", { rollback: true });
    const ranIn = await survivor(app);
    for (const [i, { id, status, names }] of threads.entries()) {
      const events = await watched[i];
      const { attempts } = await app.runs.get(id);
      const left = names.filter((name) => !stored[i].includes(name[0]));
      expect([id, events.at(-1).data, ranIn(id)]).toEqual([id, { status }, left]);
      if (status === "done") expect([id, await app.done(id)]).toEqual([id, ["in", "a", "b", "c"]]);
      if (status === "cancelled") expect([id, await app.done(id)]).toEqual([id, ["old", "a", "b", "c"]]);
      else expect(events.findLast(({ event }) => event === "attempt")?.data.attempt ?? 1).toBe(attempts);
    }
    const count = async (status) => (await app.runs.find({ status, limit: 500 })).runs.length;
    expect((await count("done")) + (await count("interrupted")) + (await count("cancelled"))).toBe(threads.length);
  }, 300_000);

  it("that a run itself causes fails it after a bounded number of attempts", async () => {
    const app = deployment(redis);
    const { runId } = await app.runs.start("killer", go());
    await doomed(app.prefix).exited;
    const ranIn = await survivor(app, { attempts: 1 });
    expect(await app.runs.wait("killer", runId)).toMatchObject({
      status: "failed",
      attempts: 1,
      error: { code: "LIMIT_EXCEEDED" },
    });
    expect(ranIn("killer")).toEqual([]);
  });
});

describe("a Redis that is killed in mid-run", () => {
  it("has the run go on once it is back, and its watchers with it", async () => {
    const { server, url } = await ownRedis({ args: ["--appendonly", "yes", "--appendfsync", "always"] });
    const { runs, reached, open, ran, events, done } = await gated(
      { url },
      { saver: { timeoutMs: 60_000 }, worker: { leaseMs: 6000 } },
    );
    const [first, second] = [await runs.start("t", go("1")), await runs.start("t", go("2"))];
    const watching = [events("t", first.runId), runs.wait("t", second.runId)] as const;
    await reached();
    await server.kill();
    open();
    await server.restart();
    expect((await watching[0]).at(-1).data).toEqual({ status: "done" });
    expect((await watching[1]).status).toBe("done");
    expect([(await done()).join(""), ran.filter((name) => name === "a").length]).toEqual(["1abc2abc", 2]);
  });

  it("and comes back empty leaves no watcher hanging, and takes new runs", async () => {
    const { server, url } = await ownRedis();
    const { runs, reached, open, signals, events, finish } = await gated(
      { url },
      { saver: { timeoutMs: 60_000 }, worker: { leaseMs: 3000 } },
    );
    const { runId } = await runs.start("t", go());
    const codes = Promise.all(
      [events("t", runId), runs.wait("t", runId)].map((call) => call.catch(({ code }) => code)),
    );
    await reached();
    await server.kill();
    await server.restart();
    expect(await codes).toEqual(["RUN_NOT_FOUND", "RUN_NOT_FOUND"]);
    await expect.poll(() => signals[0].aborted).toBe(true);
    open();
    expect((await finish("t", go())).status).toBe("done");
  });
});

it("runs, follows, cancels, finds and erases on a Cluster", async () => {
  const cluster = await startCluster();
  onTestFinished(() => cluster.stop());
  const { runs, saver, reached, open, events, done } = await gated(cluster, { saver: { ownerKey: "user" } });
  const ids = ["a", "b", "c", "d", "e", "f"];
  const started = await Promise.all(ids.map((id) => runs.start(id, go("in", { configurable: { user: "ann" } }))));
  const watching = started.map(({ threadId, runId }) => events(threadId, runId));
  await reached(ids.length);
  await runs.cancel("a", started[0].runId, { rollback: true });
  expect([(await watching[0]).at(-1).data.status, await done("a")]).toEqual(["cancelled", undefined]);
  open();
  for (const seen of watching.slice(1))
    expect((await seen).map(({ event }) => event).join()).toBe("updates,updates,updates,end");
  expect((await runs.find({ status: "done", owner: "ann" })).runs).toHaveLength(5);
  expect(await saver.deleteThreads({ owner: "ann" })).toEqual({ deleted: 6 });
  expect((await runs.find({ status: "done" })).runs).toEqual([]);
});

it("works on a client with a keyPrefix, as a user who has only that prefix", async () => {
  await redis.client.acl("SETUSER", "app", "on", ">word", "~app:*", "&app:*", "+@all", "-@dangerous");
  const client = new Redis(redis.url, {
    keyPrefix: "app:",
    username: "app",
    password: "word",
    enableReadyCheck: false,
  });
  const saver = new RedisDeltaSaver(client);
  const held = gate();
  const worker = await createRunWorker({ saver, client, graphs: { steps: steps(saver, held.visit) }, logger: silent });
  const runs = createRuns({ saver, client });
  onTestFinished(async () => void (await runs.close(), await worker.close(), await saver.end(), client.disconnect()));
  const { runId } = await runs.start("t", go());
  await held.reached();
  const listener = new Redis(redis.url);
  onTestFinished(() => listener.disconnect());
  await expect.poll(() => redis.client.pubsub("CHANNELS", "app:*{t}*")).toHaveLength(1);
  await listener.subscribe(...((await redis.client.pubsub("CHANNELS", "app:*{t}*")) as string[]));
  await Promise.all([once(listener, "message"), runs.cancel("t", runId)]);
  expect((await runs.wait("t", runId)).status).toBe("cancelled");
});

it("a run waits for a worker that has its graph, and fails if none has", async () => {
  const { runs, finish, worker } = deployment(redis);
  await worker((saver) => ({ old: steps(saver) }));
  expect((await finish("t", go())).error.message).toContain('graph named "steps"');
  await worker((saver) => ({ steps: steps(saver) }));
  const started = await Promise.all(["u", "v"].map((id) => runs.start(id, go())));
  for (const { threadId, runId } of started) expect((await runs.wait(threadId, runId)).status).toBe("done");
});
