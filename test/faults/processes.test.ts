import { fork } from "node:child_process";
import { on, once } from "node:events";
import { BaseCheckpointSaver } from "@langchain/langgraph-checkpoint";
import { afterAll, beforeAll, expect, it } from "vitest";
import { collect } from "../support/collect.js";
import { lockKeyOf } from "../support/inspect-redis.js";
import { startNode, until } from "../support/servers/redis-node.js";
import { threadConfig } from "../support/scripted-thread.js";
import { textOf } from "../support/seeded-random.js";
import { forSuite, names, open, PATIENT_MS } from "./support/fixtures.js";
import { Ledger, turnsOf } from "./support/ledger.js";
import { graphOn } from "./support/workload.js";

const server = forSuite(() => startNode());
const ledger = new Ledger();
const lock = { waitMs: PATIENT_MS, leaseMs: PATIENT_MS };
let workers = [];

async function startProcess() {
  const child = fork(new URL("support/turn-taker.ts", import.meta.url), [server.url], {
    execArgv: ["--import", "tsx"],
  });
  child.on("message", ({ ack }) => ack && ledger.acks.push(ack));
  async function answerTo(label: string) {
    for await (const [message] of on(child, "message", { close: ["exit"] })) {
      if (message.label !== label) continue;
      if (message.error) throw Object.assign(new Error(message.error), { code: message.code });
      return;
    }
    throw new Error(`The process ended before "${label}"`);
  }
  await answerTo("started");
  return { child, turn: (order) => (child.send(order), answerTo(order.label)) };
}

beforeAll(async () => void (workers = await Promise.all(names(4).map(startProcess))));
afterAll(() => workers.forEach(({ child }) => child.kill("SIGKILL")));

/** Every process takes five turns on each of the threads, all at once. Resolves to the labels of each thread. */
function contend(threadIds: string[], terms?: object) {
  const takeTurns = async (worker, at: number, threadId: string) => {
    const labels = names(5, `${threadId} by ${at}`);
    for (const label of labels) await worker.turn({ threadId, label, lock: terms });
    return labels;
  };
  return Promise.all(threadIds.map((id) => Promise.all(workers.map((worker, at) => takeTurns(worker, at, id)))));
}

it("four processes continue a thread in turn, each with a cache that is out of date", async () => {
  const labels = names(12);
  for (const [at, label] of labels.entries()) await workers[at % 4].turn({ threadId: "relay", label });
  const reader = await open(server);
  expect(await turnsOf(reader, "relay")).toEqual(labels);
  await ledger.expectKept(reader);
});

it("with the lock, every turn of every process is in the thread once", async () => {
  const ids = names(2, "locked");
  const taken = await contend(ids, lock);
  const reader = await open(server);
  for (const [at, id] of ids.entries()) {
    const turns = await turnsOf(reader, id);
    expect(turns).toHaveLength(20);
    for (const own of taken[at]) expect(turns.filter((label) => own.includes(label))).toEqual(own);
  }
  await ledger.expectKept(reader);
});

it.each(["sync", "async", "exit"])("without the lock, a turn is in the head or is refused: %s", async (durability) => {
  const threadId = `free ${durability}`;
  const [taken, refused] = [[], []];
  const takeTurns = async (worker, at: number) => {
    for (const label of names(8, `by ${at}`)) {
      await worker.turn({ threadId, label, durability }).then(
        () => taken.push(label),
        (error) => refused.push(error.code),
      );
    }
  };
  // All four ask for the thread before any of them can write to it.
  await server.admin.client("PAUSE", PATIENT_MS, "WRITE");
  const contending = Promise.all(workers.map(takeTurns));
  await until(async () => (await server.info("blocked_clients")) === "4");
  await server.admin.client("UNPAUSE");
  await contending;

  expect(new Set(refused)).toEqual(new Set(["THREAD_CONFLICT"]));
  const reader = await open(server);
  const { messages, diff, delta } = (await graphOn(reader).getState(threadConfig(threadId))).values;
  const ids = messages.map(({ id }) => id);
  expect(taken).not.toEqual([]);
  expect(taken.map((label) => ids[ids.indexOf(label) + 1])).toEqual(taken.map((label) => `re ${label}`));
  // A refused turn may have left its input behind, but no channel has more than the others.
  const texts = ids.map((id) => textOf(id, 200));
  expect({ diff, delta }).toEqual({ diff: texts, delta: texts });
});

it("forks that processes make at once from a named checkpoint all read back whole", async () => {
  await workers[0].turn({ threadId: "forked", label: "first" });
  const reader = await open(server);
  const from = (await reader.getTuple(threadConfig("forked"))).config.configurable;
  await workers[0].turn({ threadId: "forked", label: "second" });
  const labels = names(4, "fork");
  await Promise.all(workers.map((worker, at) => worker.turn({ threadId: "forked", label: labels[at], from })));
  const tuples = await collect(reader.list(threadConfig("forked")));
  const parents = new Set(tuples.map(({ parentConfig }) => parentConfig?.configurable.checkpoint_id));
  const branches = [];
  for (const { config } of tuples.filter(({ checkpoint }) => !parents.has(checkpoint.id))) {
    branches.push(await turnsOf(reader, "forked", config.configurable, { forked: true }));
    const request = { config, channels: ["delta"] };
    const walked = await BaseCheckpointSaver.prototype.getDeltaChannelHistory.call(reader, request);
    expect(await reader.getDeltaChannelHistory(request)).toEqual(walked);
  }
  expect(branches.toSorted()).toEqual([...labels, "second"].map((label) => ["first", label]));
});

it("a process that is killed while it holds the lock frees it, as does one killed while it waits", async () => {
  const [holder, waiter, ...others] = workers;
  const threadId = "crash";
  const lockKey = await lockKeyOf(server.admin, await open(server), threadId);
  const lineKey = async () => (await server.admin.keys(`${lockKey}?*`)).toSorted()[0];
  const waiting = (count: number) => until(async () => (await server.admin.hlen(await lineKey())) >= count);
  await holder.turn({ threadId, label: "holder", lock, hang: true });
  waiter.child.send({ threadId, label: "waiter", lock });
  await waiting(1);
  const turns = others.map((worker, at) => worker.turn({ threadId, label: `survivor ${at}`, lock }));
  await waiting(3);
  await Promise.all([waiter, holder].map(({ child }) => (child.kill("SIGKILL"), once(child, "exit"))));
  // Nobody renews the lease now, so the rest of it can be cut short.
  expect(await server.admin.pttl(lockKey)).toBeGreaterThan(0);
  await server.admin.pexpire(lockKey, 100);
  await Promise.all(turns);

  const reader = await open(server);
  const [first, ...rest] = await turnsOf(reader, threadId);
  expect([first, ...rest.toSorted()]).toEqual(["holder", "survivor 0", "survivor 1"]);
  await ledger.expectKept(reader);
  await expect.poll(() => server.admin.keys(`${lockKey}*`)).toEqual([]);
});
