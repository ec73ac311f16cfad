import { once } from "node:events";
import { PassThrough, Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { Annotation, MessagesAnnotation, START, StateGraph } from "@langchain/langgraph";
import { describe, expect, it } from "vitest";
import { collect } from "../support/collect.js";
import { ask, chat, chatGraph, plainList, readChat, reply, transcript } from "../support/graphs.js";
import { putValues, readValues, threadConfig } from "../support/scripted-thread.js";
import { useKeyspace } from "../support/use-keyspace.js";
import { isHeld, stalling } from "./support.js";

const keyspace = useKeyspace();
// In this mode the first item comes before any node has run.
const VALUES = { ...threadConfig(), streamMode: "values" } as const;
const isLocked = () => isHeld(keyspace.saver());
const graphOf = (checkpointer, node) =>
  new StateGraph(MessagesAnnotation).addNode("reply", node).addEdge(START, "reply").compile({ checkpointer });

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
    async function* write() {
      yield await putValues(saver, threadConfig(), { n: 1 });
      yield await putValues(saver, threadConfig(), { n: 2 });
    }
    const stream = await saver.streamWithLock("t", write, stalling());
    await stream.next();
    await saver.withLock("t", () => {});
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
});

describe("streamWithLock gives the kind of stream that it was given", () => {
  const v3 = (saver, graph) =>
    saver.streamWithLock("t", (signal) => graph.streamEvents(ask(0), { ...threadConfig(), version: "v3", signal }));

  it("a web stream, for a Response", async () => {
    const saver = keyspace.saver();
    const stream = await saver.streamWithLock("t", (signal) =>
      chatGraph(saver).stream(ask(0), { ...VALUES, encoding: "text/event-stream", signal }),
    );
    expect(await isLocked()).toBe(true);
    expect(await new Response(stream).text()).toMatch(/^event: values/);
    expect([await isLocked(), await readChat(saver)]).toEqual([false, transcript(1)]);
  });

  it("a web stream whose cancellation stops the run", async () => {
    const saver = keyspace.saver();
    let running: Promise<unknown> | undefined;
    const graph = graphOf(saver, (_, { signal }) => (running = once(signal, "abort")).then(() => ({})));
    const stream = await saver.streamWithLock("t", (signal) => graph.stream(ask(0), { ...VALUES, signal }));
    await expect.poll(() => running !== undefined).toBe(true);
    await stream.cancel();
    await running;
    expect(await isLocked()).toBe(false);
  });

  it("a run of version 3, which is locked until it ends, however it is read", async () => {
    const saver = keyspace.saver();
    let goOn;
    const opened = new Promise((resolve) => (goOn = resolve));
    const run = await v3(
      saver,
      graphOf(saver, (state) => opened.then(() => reply(state))),
    );
    expect(await isLocked()).toBe(true);
    goOn();
    const texts = [];
    for await (const message of run.messages) texts.push(await message.text);
    expect(texts).toEqual(transcript(1).slice(1));
    expect((await run.output).messages).toHaveLength(2);
    expect([await isLocked(), await readChat(saver)]).toEqual([false, transcript(1)]);
    const events = await collect(run);
    expect([events.length > 0, await collect(run)]).toEqual([true, events]);
  });

  it("a run of version 3 that nobody reads, or that is aborted", async () => {
    const saver = keyspace.saver();
    await v3(saver, chatGraph(saver));
    expect(await saver.withLock("t", () => readChat(saver))).toEqual(transcript(1));
    const run = await v3(
      saver,
      graphOf(saver, (_, { signal }) => once(signal, "abort").then(() => ({}))),
    );
    run.abort(new Error("Stopped."));
    await expect(run.output).rejects.toThrow();
    expect(await isLocked()).toBe(false);
  });

  it("a Node.js stream, and a generator", async () => {
    const saver = keyspace.saver();
    const stream = await saver.streamWithLock("t", () => Readable.from(["a", "b"]));
    expect(await text(stream.pipe(new PassThrough()))).toBe("ab");
    const generator = await saver.streamWithLock("t", async function* () {
      yield yield "first";
    });
    expect([(await generator.next()).value, (await generator.next("echo")).value]).toEqual(["first", "echo"]);
    await expect(generator.throw(new Error("thrown in"))).rejects.toThrow("thrown in");
    expect(await isLocked()).toBe(false);
  });
});
