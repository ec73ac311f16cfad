import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { FakeListChatModel } from "@langchain/core/utils/testing";
import { MessagesAnnotation, START, StateGraph } from "@langchain/langgraph";
import { Redis } from "ioredis";
import { createAgent } from "langchain";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { RedisDeltaSaver } from "../../src/index.js";
import { MapStore } from "../offload/objects.js";
import { gate } from "../saver/held-runs.js";
import { collect } from "../support/collect.js";
import { ask, chat, readChat, reply, transcript } from "../support/graphs.js";
import { serverCost } from "../support/inspect-redis.js";
import { putValues, readValues, threadConfig } from "../support/scripted-thread.js";
import { useKeyspace } from "../support/use-keyspace.js";
import { watchOperations } from "../support/watch-operations.js";
import { block, hold, isHeld, outside, stalling } from "./support.js";

const keyspace = useKeyspace();
const config = threadConfig();
/** No stall of this process costs such a waiter its place, or such a holder its lock. */
const PATIENT = { waitMs: 600_000, leaseMs: 3_600_000 };
const aborted = (signal: AbortSignal) => signal.aborted || once(signal, "abort");
const numbers = (count: number) => Array.from({ length: count }, (_, at) => at);
const graphOf = (checkpointer, node) =>
  new StateGraph(MessagesAnnotation).addNode("reply", node).addEdge(START, "reply").compile({ checkpointer });

function onOwnClient(options = {}) {
  const client = new Redis(keyspace.redis.url, options);
  const saver = new RedisDeltaSaver(client, { prefix: keyspace.prefix });
  onTestFinished(() => saver.end().finally(() => client.disconnect()));
  return saver;
}

describe("waiters", () => {
  it.each([50, 300, 800])("get their turns in order, at a few calls each: %i", async (count) => {
    const savers = [keyspace.saver(), keyspace.saver(), keyspace.saver()];
    const release = await hold(savers[0]);
    await Promise.all(savers.map((saver) => isHeld(saver)));
    const [turns, started] = [[], performance.now()];
    const cost = await serverCost(keyspace.redis.client, async () => {
      const waiting = numbers(count).map((at) => savers[at % 3].withLock("t", () => turns.push(at), PATIENT));
      await Promise.all([release(), ...waiting]);
    });
    await Promise.all(savers.map((saver) => saver.end()));
    expect(turns).toEqual(numbers(count));
    // Waiters also ask as time passes, which takes a long line about 3,000 commands a second.
    expect(cost.commands).toBeLessThan(200 * count + 4 * (performance.now() - started));
    expect(await keyspace.keys()).toEqual([]);
  });

  it("keep their places through a stall of less than a fifth of their lease", async () => {
    const { saver: late, proxy } = await keyspace.intercepted();
    const [saver, turns] = [keyspace.saver(), []];
    const release = await hold(saver);
    const keys = await keyspace.keys();
    const first = late.withLock("t", () => turns.push("first"), PATIENT);
    await expect.poll(keyspace.keys).not.toEqual(keys);
    const stall = gate();
    proxy.visit = stall.pass;
    await stall.reached.then(() => sleep(2500));
    await release();
    expect(await isHeld(saver)).toBe(true);
    const second = saver.withLock("t", () => turns.push("second"), PATIENT);
    stall.open();
    await Promise.all([first, second]);
    await late.end();
    expect(turns).toEqual(["first", "second"]);
  });

  it("are woken over a subscription, which a free lock does not need", async () => {
    const { client } = keyspace.redis;
    const saver = onOwnClient();
    await client.config("RESETSTAT");
    for (const _ of numbers(3)) await saver.withLock("t", () => {});
    expect(await client.info("commandstats")).not.toMatch(/subscribe|publish/);
    const release = await hold(saver);
    const turn = saver.withLock("t", () => {});
    await expect.poll(() => client.pubsub("CHANNELS")).toHaveLength(1);
    await Promise.all([release(), turn]);
    expect(await client.info("commandstats")).toMatch(/publish:calls=1,/);
    await expect.poll(() => client.pubsub("CHANNELS")).toEqual([]);
  });

  it("get their turns where the user may use no channel", async () => {
    await keyspace.redis.client.acl("SETUSER", "mute", "on", ">word", "~*", "+@all", "resetchannels");
    const saver = onOwnClient({ username: "mute", password: "word" });
    const turns = [];
    await Promise.all(numbers(5).map((at) => saver.withLock("t", () => sleep(20).then(() => turns.push(at)), PATIENT)));
    expect(turns).toEqual(numbers(5));
  });

  it("give up after waitMs without running the work, and leave the line", async () => {
    const saver = keyspace.saver();
    const release = await hold(saver);
    const keys = await keyspace.keys();
    for (const waitMs of [0, 300]) {
      const started = performance.now();
      const turn = saver.withLock("t", () => expect.unreachable(), { waitMs });
      await expect(turn).rejects.toMatchObject({ code: "LOCK_TIMEOUT", threadId: "t" });
      expect(performance.now() - started).toBeGreaterThanOrEqual(waitMs);
      expect(await keyspace.keys()).toEqual(keys);
    }
    expect(await isHeld(saver, "another thread")).toBe(false);
    await release();
  });

  it("go past a holder and a waiter that have crashed, whose keys expire", async () => {
    const [holder, waiter] = [await keyspace.intercepted(), await keyspace.intercepted()];
    await new Promise((held) => void holder.saver.withLock("t", () => new Promise(held), PATIENT));
    const [lock] = await keyspace.keys();
    waiter.saver.withLock("t", () => expect.unreachable()).catch(() => {});
    await expect.poll(async () => (await keyspace.keys()).length).toBeGreaterThan(1);
    for (const { proxy } of [waiter, holder]) proxy.kill();
    expect(await keyspace.ttls()).not.toContain(-1);
    // The key outlasts the lease by an hour, so this is a lease that has run out.
    await keyspace.redis.client.pexpire(lock, 600_000);
    expect(await keyspace.saver().withLock("t", () => "mine")).toBe("mine");
    await expect.poll(keyspace.keys).toEqual([]);
  });
});

describe("a holder", () => {
  it("keeps the lock for as long as the work takes", async () => {
    const saver = keyspace.saver();
    const work = async (signal) => (await sleep(2000), [await isHeld(saver), signal.aborted]);
    expect(await saver.withLock("t", work, { leaseMs: 1500 })).toEqual([true, false]);
  });

  it("can take the lock again, and keeps it until the outer call ends", async () => {
    const [saver, other] = [keyspace.saver(), keyspace.saver()];
    await saver.withLock("t", async () => {
      await other.withLock("t", () => chat(other, 0, 1), { waitMs: 0 });
      expect(await isHeld(saver)).toBe(true);
      await chat(saver, 1, 2);
    });
    expect(await readChat(saver)).toEqual(transcript(2));
  });

  it.each([{ db: 1 }, { keyPrefix: "tenant:" }])("does not hold the lock of a client with %j", async (own) => {
    const other = onOwnClient(own);
    await keyspace.saver().withLock("t", async () => {
      await chat(other, 0, 1);
      await other.withLock("t", () => chat(other, 1, 2));
    });
    expect(await readChat(other)).toEqual(transcript(2));
  });

  it("passes on its error, which is not reported as the saver's, and nor is its time", async () => {
    const [saver, error] = [keyspace.saver(), new Error("from the work")];
    const { operations } = await watchOperations(async () => {
      const work = () => saver.getThreadInfo("t").then(() => Promise.reject(error));
      await expect(saver.withLock("t", work)).rejects.toBe(error);
    });
    expect(operations).toMatchObject([
      { operation: "withLock", roundTrips: 1, waitMs: expect.any(Number) },
      { operation: "getThreadInfo" },
    ]);
    expect([operations.filter((event) => event.error), await isHeld(saver)]).toEqual([[], false]);
  });

  it("is told when it is cut off from Redis for a lease", async () => {
    const { saver, proxy } = await keyspace.intercepted();
    const work = async (signal) => (proxy.kill(), await aborted(signal), signal.reason);
    expect(await saver.withLock("t", work, { leaseMs: 300 })).toMatchObject({ code: "LOCK_LOST", threadId: "t" });
  });

  it("keeps no finished lock alive in the work that it starts", async () => {
    setFlagsFromString("--expose-gc");
    const heap = () => (runInNewContext("gc")(), process.memoryUsage().heapUsed);
    const saver = keyspace.saver({ cache: false });
    const heaps = [];
    await new Promise<void>((done) => {
      const job = (at: number) =>
        saver.withLock(`job ${at}`, (signal) => {
          const state = Array(50_000).fill(at);
          signal.addEventListener("abort", () => state.pop());
          if (at % 200 === 0) heaps.push(heap());
          setImmediate(() => void (at < 200 ? job(at + 1) : done()));
        });
      void job(0);
    });
    expect(heaps[1] - heaps[0]).toBeLessThan(10e6);
  });
});

describe("a holder that stalls past its lease", () => {
  it.each(["sync", "async", "exit"] as const)("goes on if nobody took the lock: %s", async (durability) => {
    const saver = keyspace.saver();
    await chat(saver, 0, 1);
    let runs = 0;
    const graph = graphOf(saver, (state) => (runs++, block(150), vi.advanceTimersToNextTimer(), reply(state)));
    const work = async (signal) => {
      await graph.invoke(ask(1), { ...config, durability, signal });
      // Redis answers the late renewal before this.
      await saver.getThreadInfo("t");
      return signal.aborted;
    };
    expect(await saver.withLock("t", work, stalling())).toBe(false);
    expect([runs, await readChat(keyspace.saver())]).toEqual([1, transcript(2)]);
  });

  it("is told that another has taken it, and leaves that one's lock alone", async () => {
    const saver = keyspace.saver();
    let release;
    const work = async (signal) => {
      // The other's request is on its way before the late renewal.
      block(400);
      release = await hold(saver);
      await aborted(signal);
      return signal.reason.code;
    };
    expect(await saver.withLock("t", work, { leaseMs: 300 })).toBe("LOCK_LOST");
    expect(await isHeld(saver)).toBe(true);
    await release();
  });

  it("has every write refused once another has had the lock", async () => {
    const saver = keyspace.saver();
    const head = await putValues(saver, config, { n: 1 });
    const work = async () => {
      await outside(() => saver.withLock("t", () => {}));
      const writes = [
        putValues(saver, head, { n: 2 }),
        saver.putWrites(head, [["n", 2]], "task"),
        saver.deleteThread("t"),
      ];
      for (const { reason } of (await Promise.allSettled(writes)) as any) expect(reason.code).toBe("LOCK_LOST");
    };
    await saver.withLock("t", work, stalling());
    expect(await collect(saver.list(config))).toMatchObject([{ pendingWrites: [] }]);
    expect(await readValues(saver, config)).toEqual({ n: 1 });
  });

  it.each([true, false])("on an offloaded thread is refused only if another took a turn: %s", async (isTaken) => {
    const offload = { url: new MapStore() };
    const [saver, other] = [keyspace.saver({ offload }), keyspace.saver({ offload })];
    await chat(other, 0, 1);
    await other.offload("t");
    const work = async () => {
      await sleep(150);
      if (isTaken) await outside(() => other.withLock("t", () => chat(other, 1, 2)).then(() => other.offload("t")));
      await chat(saver, isTaken ? 7 : 1, isTaken ? 8 : 2);
    };
    const code = await saver.withLock("t", work, stalling()).catch((error) => error.code);
    expect([code, await readChat(other)]).toEqual([isTaken ? "LOCK_LOST" : undefined, transcript(2)]);
  });
});

describe("a locked turn", () => {
  it.each([true, false])("reads with the lock, also what another has written (cache: %s)", async (cache) => {
    const saver = keyspace.saver({ cache });
    const reads = [];
    for (const turn of [0, 2, 4, 6]) {
      const { operations } = await watchOperations(() => saver.withLock("t", () => chat(saver, turn, turn + 1)));
      expect(operations).toContainEqual(expect.objectContaining({ operation: "withLock", roundTrips: 1 }));
      reads.push(operations.find(({ operation }) => operation === "getTuple").roundTrips);
      await chat(keyspace.saver(), turn + 1, turn + 2);
    }
    // A process that is held up between the two asks again.
    expect(reads).toContain(0);
    expect(await readChat(saver)).toEqual(transcript(8));
  });

  it.each(["stream", "streamEvents"])("of an agent reads with the lock too, through %s", async (method) => {
    const saver = keyspace.saver();
    const agent = createAgent({ model: new FakeListChatModel({ responses: ["Hello"] }), checkpointer: saver });
    const terms = { ...config, ...(method === "streamEvents" && { version: "v3" }) };
    const turn = async (at: number) =>
      collect(await saver.streamWithLock("t", (signal) => agent[method](ask(at), { ...terms, signal })));
    const { operations } = await watchOperations(async () => {
      for (const at of numbers(5)) await turn(at);
    });
    expect(operations).toContainEqual(expect.objectContaining({ operation: "getTuple", roundTrips: 0 }));
  });

  it("sees what was written after the lock was taken", async () => {
    const [saver, other] = [keyspace.saver(), keyspace.saver()];
    const head = await putValues(saver, config, { n: 1 });
    const work = async () => (await outside(() => putValues(other, head, { n: 2 })), readValues(saver, config));
    expect(await saver.withLock("t", work)).toEqual({ n: 2 });
  });

  it("does not trust a read that Redis ran before it granted the lock", async () => {
    const [saver, other] = [keyspace.saver(), keyspace.saver()];
    const head = await putValues(other, config, { n: 1 });
    // As when the lock's request is redirected, or has to be sent again.
    const { connection } = saver.keyspace;
    const run = connection.run.bind(connection);
    let [calls, onRead] = [0, undefined];
    const overtaken = new Promise((resolve) => (onRead = resolve)).then(() => putValues(other, head, { n: 2 }));
    connection.run = (...call) => (calls++ === 0 ? overtaken.then(() => run(...call)) : run(...call).finally(onRead));
    expect(await saver.withLock("t", () => readValues(saver, config))).toEqual({ n: 2 });
  });

  it("fetches no offloaded thread for work that does not read it", async () => {
    const url = new MapStore();
    const saver = keyspace.saver({ offload: { url } });
    await chat(saver, 0, 1);
    await saver.offload("t");
    let fetched = false;
    url.before("get", () => (fetched = true));
    await saver.withLock("t", () => saver.setThreadInfo("t", { title: "Refund" }));
    expect(fetched).toBe(false);
  });

  it("waits for no release, though the next taker in the process gets in and end() waits", async () => {
    const { saver, proxy } = await keyspace.intercepted();
    let [letThrough, ended] = [undefined, false];
    const opened = new Promise((resolve) => (letThrough = resolve));
    await saver.withLock("t", () => void (proxy.visit = () => opened));
    const ending = saver.end().then(() => (ended = true));
    const release = await hold(keyspace.saver());
    expect(ended).toBe(false);
    letThrough();
    await ending;
    expect(await isHeld(keyspace.saver())).toBe(true);
    await release();
    await expect.poll(keyspace.keys).toEqual([]);
  });
});
