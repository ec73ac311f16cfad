import { deserialize, serialize } from "node:v8";
import { runInNewContext } from "node:vm";
import { AIMessage, AIMessageChunk, HumanMessage, RemoveMessage } from "@langchain/core/messages";
import { Annotation, BinaryOperatorAggregate, END, MemorySaver, MessagesAnnotation } from "@langchain/langgraph";
import { messagesStateReducer, Overwrite, REMOVE_ALL_MESSAGES, START, StateGraph } from "@langchain/langgraph";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { DiffChannel, stampMessageIds } from "../../src/index.js";
import { createDiffChain } from "../../src/delta/write-log.js";
import { concat, diff, diffMessages, echo, ids, range, stateGraph, texts, thread, valuesOf } from "./graphs.js";

/** The chain that a saver would hand back for this channel. */
function chainOf(channel) {
  const steps = [];
  let node = channel.checkpoint().log;
  for (; node.kind === "step"; node = node.prev) steps.unshift(node.writes);
  return node.kind === "root"
    ? createDiffChain(node.base, steps)
    : createDiffChain(node.chain.base, [...node.chain.deltas, ...steps]);
}
const reloaded = (channel) => channel.fromCheckpoint(chainOf(channel));
const outcome = (run) => {
  try {
    return run();
  } catch (error) {
    return error.name;
  }
};

describe("the log", () => {
  test("holds each step apart, and checkpoint() changes nothing", () => {
    const channel = diff();
    channel.update([["a"], ["b"]]);
    const first = channel.checkpoint();
    expect(channel.update([])).toBe(false);
    expect(channel.checkpoint().log).toBe(first.log);
    channel.update([["c"]]);
    expect(channel.checkpoint().log.prev).toBe(first.log);
    expect(chainOf(channel).deltas).toEqual([[["a"], ["b"]], [["c"]]]);
    expect(first.toJSON()).toEqual(["a", "b"]);
  });

  test("a chain is replayed write by write, and kept as the log's start", () => {
    const chain = createDiffChain("x", [["a", "b"], ["c"]]);
    const channel = new DiffChannel((value, write) => `(${value}${write})`).fromCheckpoint(chain);
    expect(channel.get()).toBe("(((xa)b)c)");
    expect(channel.checkpoint().log.chain).toBe(chain);
    expect(
      diff({ default: () => [0] })
        .fromCheckpoint(createDiffChain(undefined, [[[1]]]))
        .get(),
    ).toEqual([0, 1]);
  });

  test("snapshots bound replay by default, across reloads", () => {
    let channel = diff();
    for (const i of range(250)) (channel = reloaded(channel)).update([[i]]);
    expect(chainOf(channel).deltas).toHaveLength(50);
    expect(reloaded(channel).get()).toEqual(range(250));
  });

  test("writes that repeat the whole value bring the snapshot forward", () => {
    const channel = new DiffChannel((_, write) => write);
    for (const i of range(20)) {
      channel.update([range(500 + i)]);
      expect(chainOf(channel).deltas.length).toBeLessThanOrEqual(1);
    }
  });

  test("changing a write or an Overwrite afterwards does not change it", () => {
    const make = () => [{ map: new Map([[1, [2]]]), set: new Set([3]), at: new Date(4), bytes: Buffer.from([5]) }];
    const [channel, base, write] = [diff(), make(), make()];
    channel.update([new Overwrite(base)]);
    channel.update([write]);
    for (const [{ map, set, at, bytes }] of [base, write]) {
      map.get(1).pop();
      set.clear();
      at.setTime(0);
      bytes.fill(0);
    }
    expect(reloaded(channel).get()).toEqual([...make(), ...make()]);
  });

  test("a record of another realm, as Jest makes them, is copied like any other", () => {
    const [channel, write] = [diff(), runInNewContext("({ n: 1 })")];
    channel.update([write]);
    write.n = 2;
    expect(chainOf(channel).deltas).toEqual([[{ n: 1 }]]);
  });

  test("a step that fails leaves the channel as it was", () => {
    const channel = diff();
    expect(() => channel.update([["a"], new Overwrite([1]), new Overwrite([2])])).toThrow("only one Overwrite");
    expect([channel.get(), chainOf(channel).deltas]).toEqual([[], []]);
  });

  test("any mix of writes, Overwrites and undefined matches BinaryOperatorAggregate", () => {
    const reducer = (value, write) => (write === 0 ? undefined : `${value},${write}`);
    const value = fc.option(fc.nat(5), { nil: undefined });
    const overwrites = [(v) => new Overwrite(v), (v) => ({ type: "__overwrite__", value: v })].map((as) =>
      value.map(as),
    );
    const steps = fc.array(fc.array(fc.oneof({ arbitrary: value, weight: 6 }, ...overwrites), { maxLength: 3 }));
    const property = fc.property(value, steps, (initial, batches) => {
      const ours = new DiffChannel(reducer, { default: () => initial, snapshotEvery: 4 });
      const theirs = new BinaryOperatorAggregate(reducer, () => initial);
      for (const batch of batches) {
        const expected = outcome(() => theirs.update(batch));
        expect(outcome(() => ours.update(batch))).toBe(expected);
        if (typeof expected === "string") return;
        expect(outcome(() => ours.get())).toBe(outcome(() => theirs.get()));
        if (ours.isAvailable()) expect(reloaded(ours).get()).toBe(theirs.get());
      }
    });
    fc.assert(property, { seed: 1, numRuns: 500 });
  });
});

describe("messages", () => {
  test("any mix of additions, edits and removals replays to the live value", () => {
    const id = fc.constantFrom("a", "b", "c", "d");
    const message = fc.oneof(
      { weight: 4, arbitrary: fc.tuple(id, fc.string()).map(([id, content]) => new HumanMessage({ id, content })) },
      fc.oneof(id, fc.constant(REMOVE_ALL_MESSAGES)).map((id) => new RemoveMessage({ id })),
    );
    const property = fc.property(fc.array(fc.array(message, { maxLength: 3 })), (writes) => {
      const channel = diffMessages();
      for (const write of writes) outcome(() => channel.update([write]));
      expect(reloaded(channel).get()).toEqual(channel.get());
    });
    fc.assert(property, { seed: 1, numRuns: 500 });
  });

  test("a conditional edge sees the ids that are stored, and a constant write is new each time", async () => {
    const [write, seen] = [[{ role: "assistant", content: "again" }], []];
    const graph = stateGraph({ messages: diffMessages() })
      .addNode("say", () => ({ messages: write }))
      .addEdge(START, "say")
      .addConditionalEdges("say", ({ messages }) => (seen.push(messages.at(-1).id) < 3 ? "say" : END))
      .compile();
    expect(ids((await graph.invoke({})).messages)).toEqual(seen);
    expect(new Set(seen).size).toBe(3);
    expect(write).toEqual([{ role: "assistant", content: "again" }]);
  });

  test("one write made twice in a step is two messages", () => {
    const channel = diffMessages();
    channel.fromCheckpoint(channel.checkpoint()).update(["hi"]);
    channel.update(["hi", "hi"]);
    expect(texts(channel.get())).toEqual(["hi", "hi"]);
  });

  test("a message is stamped in place and a chunk is not, as by the plain reducer", () => {
    const [channel, message, chunk] = [diffMessages(), new AIMessage("a"), new AIMessageChunk("b")];
    channel.update([[message, chunk]]);
    expect(ids(reloaded(channel).get())).toEqual([message.id, channel.get()[1].id]);
    expect(chunk.id).toBeUndefined();
  });

  test("stampMessageIds keeps the ids of a reducer that wraps the messages reducer", () => {
    const lastTwo = (list, write) => messagesStateReducer(list, write).slice(-2);
    const channel = new DiffChannel(lastTwo, { prepare: stampMessageIds });
    for (const content of "abc") channel.update([{ role: "user", content }]);
    expect(ids(reloaded(channel).get())).toEqual(ids(channel.get()));
  });

  test("prepare runs once for a write, and never on replay", () => {
    let next = 0;
    const channel = diff({ prepare: (text) => ({ text, n: next++ }) });
    channel.fromCheckpoint(channel.checkpoint()).update(["a"]);
    channel.update(["a", "b"]);
    expect(reloaded(channel).get()).toEqual([
      { text: "a", n: 0 },
      { text: "b", n: 1 },
    ]);
  });

  test("a prepare that works in place also runs once", () => {
    const [channel, write] = [diff({ prepare: (item) => (item.runs++, item) }), { runs: 0 }];
    channel.fromCheckpoint(channel.checkpoint()).update([write]);
    channel.update([write]);
    expect(reloaded(channel).get()).toEqual([{ runs: 1 }]);
  });

  test("the input schema may declare the same key with the plain reducer", async () => {
    const graph = new StateGraph({
      stateSchema: Annotation.Root({ messages: diffMessages() }),
      input: MessagesAnnotation,
    })
      .addNode("idle", () => ({}))
      .addEdge(START, "idle")
      .compile();
    expect(graph.channels.messages).toBeInstanceOf(DiffChannel);
    expect(diff().equals(diffMessages())).toBe(false);
  });
});

describe("on a saver that knows no handles", () => {
  test("a value with its own toJSON is stored through it", async () => {
    const graph = stateGraph({ last: new DiffChannel((_, write) => write, { default: () => null }) })
      .addNode("say", () => ({ last: new AIMessage("a") }))
      .addEdge(START, "say")
      .compile({ checkpointer: new MemorySaver() });
    await graph.invoke({}, thread());
    expect((await valuesOf(graph)).last).toBeInstanceOf(AIMessage);
  });

  test("a serializer that ignores toJSON still gives the value back", async () => {
    const serde = {
      dumpsTyped: async (value) => ["v8", serialize(value)],
      loadsTyped: async (_, data) => deserialize(data),
    };
    const graph = echo(diff(), new MemorySaver(serde));
    for (const i of range(2)) await graph.invoke({ log: [i] }, thread());
    expect(await valuesOf(graph)).toEqual({ log: [0, "r1", 1, "r3"] });
  });
});

test.each([
  ["reducer", undefined, {}],
  ["snapshotEvery", concat, { snapshotEvery: 0 }],
  ["snapshotEvery", concat, { snapshotEvery: 1.5 }],
  ["default", concat, { default: [] }],
  ["snapshotFrequency", concat, { snapshotFrequency: 5 }],
])("a bad %s is refused by name", (name, reducer, options) => {
  const error = expect.objectContaining({ code: "INVALID_OPTION", message: expect.stringContaining(name) });
  expect(() => new DiffChannel(reducer, options)).toThrow(error);
});
