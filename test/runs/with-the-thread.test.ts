import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { subscribe, unsubscribe } from "node:diagnostics_channel";
import { describe, expect, it, onTestFinished } from "vitest";
import { hold } from "../lock/support.js";
import { encryptingSerde } from "../support/encrypting-serde.js";
import { keysOf, readableText, serverCost } from "../support/inspect-redis.js";
import { threadConfig } from "../support/scripted-thread.js";
import { useRedis } from "../support/use-redis.js";
import { asking, go, silent, steps } from "./graphs.js";
import { deployment, gated } from "./rig.js";

const redis = useRedis();
const OWNED = { ownerKey: "user" };
const of = (user, more = {}) => go("in", { configurable: { user }, ...more });
const threadKeys = async (prefix, id = "t") =>
  (await keysOf(redis.client, prefix)).filter((key) => key.includes(`{${id}}`));
const idsOf = ({ runs }) => runs.map(({ threadId }) => threadId);

describe("find", () => {
  it("lists the threads whose latest run has a status, newest first and by page", async () => {
    const { runs, finish, worker } = deployment(redis, OWNED);
    await worker((saver) => ({ steps: steps(saver), asking: asking(saver) }));
    const ids = ["a b", "{c}", "*", "d", "e"];
    for (const [i, id] of ids.entries()) await finish(id, of(i % 2 ? "bob" : "ann", { graph: "asking" }));
    await finish("e", of("ann"));
    const first = await runs.find({ status: "interrupted", limit: 3 });
    const second = await runs.find({ status: "interrupted", limit: 3, cursor: first.cursor });
    expect([idsOf(first), idsOf(second), second.cursor]).toEqual([["d", "*", "{c}"], ["a b"], undefined]);
    expect(first.runs[0]).toEqual(await runs.get("d"));
    expect(idsOf(await runs.find({ status: "interrupted", owner: "ann" }))).toEqual(["*", "a b"]);
    expect(idsOf(await runs.find({ status: "done" }))).toEqual(["e"]);
  });

  it("costs the same however many threads have another status or owner", async () => {
    const { runs } = deployment(redis, OWNED);
    await runs.cancel("t", (await runs.start("t", of("ann"))).runId);
    await runs.start("u", of("ann"));
    const cost = async (query) => (await serverCost(redis.client, () => runs.find(query))).commands;
    const queries = [{ status: "cancelled" }, { status: "pending", owner: "ann" }];
    const costs = async () => [await cost(queries[0]), await cost(queries[1])];
    await runs.find(queries[0]);
    // A start queues its job in the background, which may fall into one reading.
    let before = [];
    const isSteady = async () => (before = await costs()).join() === (await costs()).join();
    await expect.poll(isSteady).toBe(true);
    await Promise.all(Array.from({ length: 200 }, (_, i) => runs.start(`other ${i}`, of("bob"))));
    await expect.poll(costs).toEqual(before);
  });

  it("follows a thread that is handed over, deleted or lost", async () => {
    const { runs, saver, prefix } = deployment(redis, OWNED);
    for (const id of ["t", "u", "v"]) await runs.start(id, of("ann"));
    await saver.setThreadInfo("u", { owner: "bob" });
    await saver.deleteThread("v");
    await redis.client.del(await threadKeys(prefix));
    expect(idsOf(await runs.find({ status: "pending", owner: "bob" }))).toEqual(["u"]);
    expect(idsOf(await runs.find({ status: "pending" }))).toEqual(["u"]);
  });

  it("works again, and runs end, after Redis has lost the index and the queue", async () => {
    const { runs, worker, prefix, caller } = deployment(redis);
    await runs.cancel("t", (await runs.start("t", go())).runId);
    const { runId } = await runs.start("u", go());
    await runs.close();
    await redis.client.del((await keysOf(redis.client, prefix)).filter((key) => key.includes("{%")));
    await worker((saver) => ({ steps: steps(saver) }), { leaseMs: 3000 });
    const other = caller();
    expect((await other.wait("u", runId)).status).toBe("done");
    expect(idsOf(await other.find({ status: "cancelled" }))).toEqual(["t"]);
  });
});

describe("owners", () => {
  it("have a thread from its first run on, and no other owner can use its runs", async () => {
    const { runs, saver, events } = deployment(redis, OWNED);
    const { runId, owner } = await runs.start("t", of("ann"));
    expect([owner, (await saver.findThreads({ owner: "ann" })).threads[0].threadId]).toEqual(["ann", "t"]);
    const bob = { owner: "bob" };
    for (const call of [
      () => runs.start("t", of("bob", { ifBusy: "interrupt" })),
      () => runs.start("t", of("bob", { runId })),
      () => runs.get("t", undefined, bob),
      () => runs.wait("t", runId, bob),
      () => runs.cancel("t", runId, bob),
      () => events("t", runId, bob),
    ]) {
      await expect(call()).rejects.toMatchObject({ code: "WRONG_OWNER" });
    }
    expect((await runs.get("t", runId, { owner: "ann" })).status).toBe("pending");
  });
});

describe("a thread that goes in mid-run", () => {
  it.each([
    ["erased", (saver) => saver.deleteThreads({ owner: "ann" })],
    ["deleted", (saver) => saver.deleteThread("private-id")],
  ])("stops its run when it is %s, tells its watchers and leaves nothing", async (how, remove) => {
    const { runs, saver, reached, signals, events, prefix, first } = await gated(redis, {
      saver: OWNED,
      worker: { graceMs: 60_000 },
    });
    const start = () =>
      runs.start("private-id", { ...of("ann"), input: { done: ["private text"] }, streamMode: "values" });
    const [running, waiting] = [await start(), await start()];
    await reached();
    const watching = [events("private-id", running.runId), runs.wait("private-id", waiting.runId)];
    const codes = Promise.all(watching.map((call) => call.catch((error) => error.code)));
    await remove(saver);
    expect(await codes).toEqual(["RUN_NOT_FOUND", "RUN_NOT_FOUND"]);
    await expect.poll(() => signals[0].aborted).toBe(true);
    if (how === "erased") await expect(start()).rejects.toMatchObject({ code: "THREAD_ERASED" });
    const mentions = async () => (await readableText(redis.client, prefix)).match(/private.{5}/g) ?? [];
    await expect.poll(mentions).toEqual(how === "erased" ? ["private-id}:"] : []);
    await first.close();
    expect(await saver.getTuple(threadConfig("private-id"))).toBeUndefined();
  });

  it.each([
    ["erased", (saver) => saver.deleteThreads({ owner: "ann" })],
    ["deleted", (saver, ids) => Promise.all(ids.map((id) => saver.deleteThread(id)))],
  ])("is not logged as trouble when it is %s between two tokens", async (_, remove) => {
    const { runs, saver, worker } = deployment(redis, OWNED);
    const [ids, talking, logged] = [[..."abcdefgh"], new Set(), []];
    const note = (fields, message) => fields.threadId && logged.push([message, fields]);
    async function talk(_name, { writer, signal, configurable }) {
      for (talking.add(configurable.thread_id); !signal.aborted; await new Promise(setImmediate)) writer("token");
    }
    const options = { logger: { ...silent, warn: note, error: note }, graceMs: 60_000 };
    const running = await worker((own) => ({ steps: steps(own, talk) }), options);
    await Promise.all(ids.map((id) => runs.start(id, { ...of("ann"), streamMode: "custom" })));
    await expect.poll(() => talking.size).toBe(ids.length);
    await remove(saver, ids);
    await running.close();
    expect(logged).toEqual([]);
  });
});

describe("the TTL", () => {
  it("covers runs and events, whatever renews it", async () => {
    const { finish, worker, saver, prefix } = deployment(redis, { defaultTTL: 10 });
    await worker((own) => ({ steps: steps(own) }));
    await finish("t", go());
    const minutes = async (name) =>
      Math.round((await redis.client.ttl((await threadKeys(prefix)).find((key) => key.endsWith(name)))) / 60);
    expect([await minutes("runs"), await minutes("events")]).toEqual([10, 10]);
    await steps(deployment(redis, { prefix, defaultTTL: 90 }).saver).invoke({ done: [] }, threadConfig("t"));
    expect(await minutes("runs")).toBe(90);
    await saver.setThreadTTL("t", 5);
    expect([await minutes("runs"), await minutes("events")]).toEqual([5, 5]);
  });

  it("leaves nothing of a thread behind, in the index either", async () => {
    const { runs, worker, prefix } = deployment(redis, { defaultTTL: 0.03 });
    await worker((saver) => ({ steps: steps(saver) }), { leaseMs: 1200 });
    // A stall may let the thread expire before it has been seen.
    const started = () => runs.start("short-lived", go()).then(() => readableText(redis.client, prefix));
    await expect.poll(started).toContain("short-lived");
    await expect.poll(() => readableText(redis.client, prefix)).not.toContain("short-lived");
  });
});

it("stores input, context, configurable, events and errors through the serde", async () => {
  const { runs, worker, prefix, events } = deployment(redis, { serde: encryptingSerde() });
  const given = { configurable: { key: "secret" }, context: { key: "secret" }, streamMode: "values" };
  const { runId } = await runs.start("t", go("secret", given));
  expect(await readableText(redis.client, prefix)).not.toContain("secret");
  await worker((saver) => ({ steps: steps(saver, (_, { context }) => Promise.reject(new Error(context.key))) }));
  expect((await events("t", runId)).map(({ data }) => data.done ?? data.error.message)).toEqual([["secret"], "secret"]);
  expect(await readableText(redis.client, prefix)).not.toContain("secret");
});

it("offloads a thread's runs with it, once they have ended", async () => {
  const folder = mkdtempSync(join(tmpdir(), "runs-offload-"));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  const { runs, saver, reached, open, finish, prefix, done } = await gated(redis, {
    saver: { offload: { url: pathToFileURL(folder).href } },
  });
  await runs.start("t", go("1", { runId: "the-first" }));
  await reached();
  expect((await saver.offload("t")).offloaded).toBe(false);
  open();
  const [latest, first] = [await finish("t", go("2")), await runs.get("t", "the-first")];
  for (const bringBack of [
    () => runs.get("t", "the-first"),
    () => runs.start("t", go("again", { runId: "the-first" })),
  ]) {
    expect((await saver.offload("t")).offloaded).toBe(true);
    expect([await runs.get("t"), ...(await runs.find({ status: "done" })).runs]).toEqual([latest, latest]);
    expect(await readableText(redis.client, prefix)).not.toContain("the-first");
    expect(await bringBack()).toEqual(first);
  }
  await saver.offload("t");
  await finish("t", go("3"));
  expect((await done()).join("")).toBe("1abc2abc3abc");
});

it("copies a thread without its runs, and drops those of a thread that it overwrites", async () => {
  const { runs, finish, worker, saver } = deployment(redis);
  await worker((own) => ({ steps: steps(own) }));
  await Promise.all([finish("t", go()), finish("u", go())]);
  await saver.copyThread("t", "u", { overwrite: true });
  expect(await runs.get("u")).toBeUndefined();
  expect((await finish("u", go())).status).toBe("done");
});

it("reports its calls on the diagnostics channel", async () => {
  const { runs, worker, events } = deployment(redis);
  const names = new Set();
  const note = ({ operation, threadId }: any) => threadId === "watched" && names.add(operation);
  subscribe("langgraph-redis-delta:operation", note);
  onTestFinished(() => void unsubscribe("langgraph-redis-delta:operation", note));
  await worker((saver) => ({ steps: steps(saver) }));
  const { runId } = await runs.start("watched", go());
  await Promise.all([events("watched", runId), runs.wait("watched", runId), runs.get("watched")]);
  await runs.cancel("watched", runId);
  const expected = ["startRun", "queueRun", "run", "put", "joinRun", "followRun", "waitForRun", "getRun", "cancelRun"];
  await expect.poll(() => [...names]).toEqual(expect.arrayContaining(expected));
});

it("reports no error while a run waits for a busy thread", async () => {
  const { runs, worker, saver } = deployment(redis);
  const events = [];
  const note = (event: any) => event.threadId === "busy" && events.push(event);
  const release = await hold(saver, "busy");
  subscribe("langgraph-redis-delta:operation", note);
  onTestFinished(() => void unsubscribe("langgraph-redis-delta:operation", note));
  await worker((own) => ({ steps: steps(own) }));
  const { runId } = await runs.start("busy", go());
  await expect.poll(() => events.map(({ operation }) => operation)).toContain("withLock");
  await release();
  expect((await runs.wait("busy", runId)).status).toBe("done");
  expect(events.filter(({ error }) => error)).toEqual([]);
});
