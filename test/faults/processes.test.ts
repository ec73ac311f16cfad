import { fork } from "node:child_process";
import { on, once } from "node:events";
import { BaseCheckpointSaver } from "@langchain/langgraph-checkpoint";
import { afterAll, beforeAll, expect, it } from "vitest";
import { collect } from "../support/collect.js";
import { lockKeyOf } from "../support/inspect-redis.js";
import { startNode, until } from "../support/servers/redis-node.js";
import { threadConfig } from "../support/scripted-thread.js";
import { forSuite, names, open, PATIENT_MS } from "./support/fixtures.js";
import { Ledger, turnsOf } from "./support/ledger.js";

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
      if (message.label === label) return expect(message.error).toBeUndefined();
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

it("without the lock, threads fork and every branch reads back whole", async () => {
  // All four ask for the thread before any of them can write to it.
  await server.admin.client("PAUSE", PATIENT_MS, "WRITE");
  const contending = contend(["free"]);
  await until(async () => (await server.info("blocked_clients")) === "4");
  await server.admin.client("UNPAUSE");
  const [taken] = await contending;
  const reader = await open(server);
  const tuples = await collect(reader.list(threadConfig("free")));
  const parents = new Set(tuples.map(({ parentConfig }) => parentConfig?.configurable.checkpoint_id));
  const heads = tuples.filter(({ checkpoint }) => !parents.has(checkpoint.id));
  expect(heads.length).toBeGreaterThan(1);
  const seen = new Set();
  for (const { checkpoint } of heads) {
    const turns = await turnsOf(reader, "free", { checkpoint_id: checkpoint.id }, { forked: true });
    const request = { config: threadConfig("free", { checkpoint_id: checkpoint.id }), channels: ["delta"] };
    const walked = await BaseCheckpointSaver.prototype.getDeltaChannelHistory.call(reader, request);
    expect(await reader.getDeltaChannelHistory(request)).toEqual(walked);
    expect(new Set(turns).size).toBe(turns.length);
    for (const label of turns) seen.add(label);
  }
  expect(seen).toEqual(new Set(taken.flat()));
  await ledger.expectKept(reader);
});

it("a process that is killed while it holds the lock frees it, as does one killed while it waits", async () => {
  const [holder, waiter, ...others] = workers;
  const threadId = "crash";
  const lockKey = await lockKeyOf(server.admin, await open(server), threadId);
  const lineKey = async () => (await server.admin.keys(`${lockKey}?*`))[0];
  const waiting = (count: number) => until(async () => (await server.admin.hlen(await lineKey())) >= count);
  await holder.turn({ threadId, label: "holder", lock, hang: true });
  waiter.child.send({ threadId, label: "waiter", lock });
  await waiting(1);
  const turns = others.map((worker, at) => worker.turn({ threadId, label: `survivor ${at}`, lock }));
  await waiting(3);
  await Promise.all([waiter, holder].map(({ child }) => (child.kill("SIGKILL"), once(child, "exit"))));
  // Nobody renews the lease now, so the rest of it can be cut short.
  const left = await server.admin.pttl(lockKey);
  expect(left).toBeGreaterThan(0);
  expect(left).toBeLessThanOrEqual(lock.leaseMs);
  await server.admin.pexpire(lockKey, 100);
  await Promise.all(turns);

  const reader = await open(server);
  const [first, ...rest] = await turnsOf(reader, threadId);
  expect([first, ...rest.toSorted()]).toEqual(["holder", "survivor 0", "survivor 1"]);
  await ledger.expectKept(reader);
  await expect.poll(() => server.admin.keys(`${lockKey}*`)).toEqual([]);
});
