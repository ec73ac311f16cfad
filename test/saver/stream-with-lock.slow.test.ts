import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { Annotation, MessagesAnnotation, START, StateGraph } from "@langchain/langgraph";
import { beforeEach, describe, expect, it } from "vitest";
import { collect } from "../support/collect.js";
import { ask, chat, chatGraph, plainList, readChat, reply, transcript } from "../support/graphs.js";
import { lockKeyOf } from "../support/inspect-redis.js";
import { putValues, readValues, threadConfig } from "../support/scripted-thread.js";
import { useKeyspace } from "../support/use-keyspace.js";
import { watchOperations } from "../support/watch-operations.js";

const keyspace = useKeyspace();
// In this mode the first item comes before any node has run.
const VALUES = { ...threadConfig(), streamMode: "values" } as const;
let lockKey: string;
beforeEach(async () => void (lockKey = await lockKeyOf(keyspace.redis.client, keyspace.saver(), "t")));
const isLocked = async () => (await keyspace.redis.client.exists(lockKey)) === 1;
const graphOf = (checkpointer, node) =>
  new StateGraph(MessagesAnnotation).addNode("reply", node).addEdge(START, "reply").compile({ checkpointer });
const block = (ms: number) => void Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);

const slowSaver = async () => (await keyspace.intercepted(() => sleep(20))).saver;

/** Its steps are quicker than a slow Redis, so their checkpoints queue up in LangGraph. The last node waits for its abort. */
function hastyGraph(checkpointer, onLast: () => void) {
  const names = ["a", "b", "c", "d"];
  const last = (_, { signal }) => {
    const aborted = once(signal, "abort");
    onLast();
    return aborted.then(() => Promise.reject(signal.reason));
  };
  return new StateGraph(Annotation.Root({ notes: plainList() }))
    .addSequence([...names.map((name) => [name, () => ({ notes: [name] })]), ["last", last]] as never)
    .addEdge(START, "a" as never)
    .compile({ checkpointer });
}

describe.each(["async", "exit"] as const)("a run that is cut short keeps its finished steps: %s", (durability) => {
  const config = { ...VALUES, durability };
  const expectKept = async () => {
    expect(await isLocked()).toBe(false);
    expect((await readValues(keyspace.saver(), threadConfig())).notes).toEqual(["a", "b", "c", "d"]);
  };

  it.each([undefined, "v2", "v3"])("when the reader leaves, with events of version %s", async (version) => {
    const saver = await slowSaver();
    let onLast;
    const reached = new Promise((resolve) => (onLast = resolve));
    const graph: any = hastyGraph(saver, onLast);
    const stream = await saver.streamWithLock("t", (signal) =>
      graph[version ? "streamEvents" : "stream"]({ notes: [] }, { ...config, signal, ...(version && { version }) }),
    );
    const reading = collect(stream).catch(() => {});
    await reached;
    await stream.return();
    await expectKept();
    await reading;
  });

  it("when its own signal aborts it under withLock", async () => {
    const saver = await slowSaver();
    const stop = new AbortController();
    const graph = hastyGraph(saver, () => stop.abort(new Error("The client has gone.")));
    const turn = saver.withLock("t", () => graph.invoke({ notes: [] }, { ...config, signal: stop.signal }));
    await expect(turn).rejects.toThrow();
    await expectKept();
  });
});

describe("streamWithLock", () => {
  it.each([
    ["stream", (graph, input, config) => graph.stream(input, { ...config, streamMode: "values" })],
    ["streamEvents", (graph, input, config) => graph.streamEvents(input, { ...config, version: "v2" })],
  ])("takes turns through %s", async (_, open) => {
    const turn = async (saver, at) => {
      const graph = chatGraph(saver);
      const stream = await saver.streamWithLock("t", (signal) => open(graph, ask(at), { ...threadConfig(), signal }));
      expect(await isLocked()).toBe(true);
      return stream;
    };
    const first = await turn(keyspace.saver(), 0);
    const second = turn(keyspace.saver(), 1).then(collect);
    expect((await collect(first)).length).toBeGreaterThan(1);
    await second;
    expect(await isLocked()).toBe(false);
    expect(await readChat(keyspace.saver())).toEqual(transcript(2));
  });

  it("carries the lock into a generator that writes as it is read", async () => {
    const saver = keyspace.saver();
    const stream = await saver.streamWithLock("t", async function* () {
      yield await putValues(saver, threadConfig(), { n: 1 });
      yield await putValues(saver, threadConfig(), { n: 2 });
    });
    await stream.next();
    await keyspace.redis.client.set(lockKey, "another holder");
    await expect(stream.next()).rejects.toMatchObject({ code: "LOCK_LOST" });
    expect(await readValues(saver, threadConfig())).toEqual({ n: 1 });
  });

  it("passes on a run's error, and has freed the lock by then", async () => {
    const saver = keyspace.saver();
    const graph = graphOf(saver, () => Promise.reject(new Error("from the node")));
    const stream = await saver.streamWithLock("t", (signal) => graph.stream(ask(0), { ...VALUES, signal }));
    await expect(collect(stream)).rejects.toThrow("from the node");
    expect(await isLocked()).toBe(false);
    await expect(saver.streamWithLock("t", () => Promise.reject(new Error("at once")))).rejects.toThrow("at once");
    await expect(saver.streamWithLock("t", async () => ({}) as never)).rejects.toThrow("returned no stream");
    expect(await isLocked()).toBe(false);
  });

  it("aborts the run and frees the lock when the reader leaves, also while it waits for an item", async () => {
    const saver = keyspace.saver();
    await chat(saver, 0, 1);
    let running: Promise<unknown> | undefined;
    const graph = graphOf(saver, (_, { signal }) => (running = once(signal, "abort")).then(() => ({})));
    const stream = await saver.streamWithLock("t", (signal) => graph.stream(ask(1), { ...VALUES, signal }));
    const waiting = collect(stream).catch(() => {});
    await expect.poll(() => running !== undefined).toBe(true);
    await stream.return();
    await running;
    await waiting;
    expect(await isLocked()).toBe(false);
    expect((await readChat(keyspace.saver())).slice(0, 2)).toEqual(transcript(1));
  });

  it("frees the lock of a stream that was dropped unread", async () => {
    setFlagsFromString("--expose-gc");
    const collectGarbage = runInNewContext("gc");
    await keyspace
      .saver()
      .streamWithLock("t", async function* () {})
      .then(() => {});
    await expect.poll(() => (collectGarbage(), isLocked())).toBe(false);
  });

  it("is what the error of a stream under withLock points to", async () => {
    const saver = keyspace.saver();
    let goOn;
    const released = new Promise((resolve) => (goOn = resolve));
    const graph = graphOf(saver, (state) => released.then(() => reply(state)));
    const stream = await saver.withLock("t", () => graph.stream(ask(0), VALUES));
    goOn();
    await expect(collect(stream)).rejects.toThrow("streamWithLock");
  });

  it("reports its wait", async () => {
    await keyspace.redis.client.set(lockKey, "another holder", "PX", 60);
    const { operations } = await watchOperations(async () =>
      collect(await keyspace.saver().streamWithLock("t", async function* () {})),
    );
    expect(operations).toMatchObject([{ operation: "streamWithLock", waitMs: expect.any(Number) }]);
    expect(operations[0].waitMs).toBeLessThanOrEqual(operations[0].durationMs);
  });
});

describe("a holder that is busy for longer than the lease", () => {
  const terms = { leaseMs: 900 };

  it.each(["sync", "async", "exit"] as const)("keeps the lock, and runs its node once: %s", async (durability) => {
    const saver = keyspace.saver();
    await chat(saver, 0, 1);
    let runs = 0;
    const graph = graphOf(saver, (state) => (runs++, block(1000), reply(state)));
    const work = async (signal) => {
      await graph.invoke(ask(1), { ...threadConfig(), durability, signal });
      return [await isLocked(), signal.aborted];
    };
    expect(await saver.withLock("t", work, terms)).toEqual([true, false]);
    expect([runs, await readChat(keyspace.saver())]).toEqual([1, transcript(2)]);
  });

  it("keeps it when the work ends just as the lease does", async () => {
    const asked = performance.now();
    const work = async (signal) => {
      block(asked + terms.leaseMs + 10 - performance.now());
      await sleep(50);
      return signal.aborted;
    };
    expect(await keyspace.saver().withLock("t", work, terms)).toBe(false);
  });

  it("loses it to a worker that has written meanwhile", async () => {
    const [saver, other] = [keyspace.saver(), keyspace.saver()];
    let write;
    const written = new Promise((resolve) => (write = resolve)).then(() => putValues(other, threadConfig(), { n: 2 }));
    const work = async () => {
      const head = await putValues(saver, threadConfig(), { n: 1 });
      write();
      await written;
      await keyspace.redis.client.del(lockKey);
      await putValues(saver, head, { n: 3 });
    };
    await expect(saver.withLock("t", work)).rejects.toMatchObject({ code: "LOCK_LOST" });
    expect(await readValues(saver, threadConfig())).toEqual({ n: 2 });
  });
});
