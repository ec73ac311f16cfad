import { Command, interrupt, messagesStateReducer, START } from "@langchain/langgraph";
import { describe, expect, test } from "vitest";
import { DiffChannel, flattenDiffChannels } from "../../src/index.js";
import { approval, chat, delta, diff, diffMessages, echo, historyOf, ids, plain, range } from "./graphs.js";
import { stateGraph, storedValue, thread, valuesOf } from "./graphs.js";

const refused = { code: "CHAIN_AS_DATA", message: expect.stringContaining("flattenDiffChannels") };

/** `newStore()` makes an empty store, and returns a function that opens a new saver on it. */
export function switchingSuite(newStore) {
  describe("switching", () => {
    const kinds = { plain, diff, delta };
    const pairs = Object.keys(kinds).flatMap((from) => Object.keys(kinds).map((to) => [from, to]));

    test.each(pairs.filter(([from, to]) => from !== to))("from %s to %s keeps everything, once", async (from, to) => {
      const open = await newStore();
      for (const i of range(2)) await echo(kinds[from](), open()).invoke({ log: [i] }, thread());
      if (from === "diff") await flattenDiffChannels(echo(diff(), open()), thread());
      for (const i of [2, 3]) await echo(kinds[to](), open()).invoke({ log: [i] }, thread());
      expect(await valuesOf(echo(kinds[to](), open()))).toEqual({ log: [0, "r1", 1, "r3", 2, "r5", 3, "r7"] });
    });

    test("flattening keeps the head's id, metadata and message ids, and is done once", async () => {
      const open = await newStore();
      const graph = chat(diffMessages(), open());
      await graph.invoke({ messages: ["a"] }, thread());
      const before = await historyOf(graph);
      expect(await flattenDiffChannels(graph, thread())).toContainEqual({ namespace: "", channel: "messages" });
      expect(ids(await storedValue(open(), "messages"))).toEqual(ids(before[0].values.messages));
      const outline = ({ config, parentConfig, metadata, values }) => [
        config,
        parentConfig,
        metadata,
        ids(values.messages),
      ];
      expect((await historyOf(chat(diffMessages(), open()))).map(outline)).toEqual(before.map(outline));
      expect(await flattenDiffChannels(graph, thread())).toEqual([]);
    });

    test.each(["sync", "exit"])("a flattened thread resumes its paused subgraph (%s)", async (durability) => {
      const [open, ran] = [await newStore(), []];
      const { __interrupt__ } = await approval(diff, open(), ran).invoke({ log: ["q"] }, { ...thread(), durability });
      expect(await flattenDiffChannels(approval(diff, open()), thread())).toHaveLength(2);
      const resume = new Command({ resume: { [__interrupt__[0].id]: "yes" } });
      const { log } = await approval(() => plain(), open(), ran).invoke(resume, thread());
      expect(log).toEqual(["q", "q", "draft", "answer yes", "done"]);
      expect(ran.toSorted()).toEqual(["ask", "done", "draft"]);
    });

    test("a flattened thread passes the breakpoint it stopped at", async () => {
      const open = await newStore();
      const config = { ...thread(), interruptBefore: ["reply"] };
      await echo(diff(), open()).invoke({ log: ["q"] }, config);
      await flattenDiffChannels(echo(diff(), open()), thread());
      expect(await echo(plain(), open()).invoke(null, config)).toEqual({ log: ["q", "r1"] });
    });

    test("flattening covers a subgraph that keeps its own history, and skips finished calls", async () => {
      const open = await newStore();
      const graph = (channel) =>
        stateGraph({ log: channel() })
          .addNode("kept", echo(channel(), true))
          .addNode("once", echo(channel(), undefined))
          .addEdge(START, "kept")
          .addEdge("kept", "once")
          .compile({ checkpointer: open() });
      await graph(diff).invoke({ log: ["q"] }, thread());
      const flattened = await flattenDiffChannels(graph(diff), thread());
      expect(flattened.map(({ namespace }) => namespace).toSorted()).toEqual(["", "kept"]);
      expect((await graph(() => plain()).invoke({ log: ["again"] }, thread())).log).toContain("again");
    });

    test("a paused subgraph that the graph does not show is refused until it is named", async () => {
      const open = await newStore();
      const graph = (channel, named) => {
        const child = stateGraph({ log: channel() })
          .addNode("ask", () => ({ log: [interrupt("ok?")] }))
          .addEdge(START, "ask")
          .compile();
        return stateGraph({ log: channel() })
          .addNode("call", () => child.invoke({ log: ["inner"] }), named ? { subgraphs: [child] } : {})
          .addEdge(START, "call")
          .compile({ checkpointer: open() });
      };
      await graph(diff, false).invoke({ log: ["q"] }, thread());
      await expect(flattenDiffChannels(graph(diff, false), thread())).rejects.toThrow("subgraphs: [child]");
      expect(await flattenDiffChannels(graph(diff, true), thread())).toHaveLength(2);
      const resumed = await graph(() => plain(), false).invoke(new Command({ resume: "yes" }), thread());
      expect(resumed).toEqual({ log: ["q", "inner", "yes"] });
    });

    test.each([true, false])("flattening passes over a dropped channel (a run since: %s)", async (ranSince) => {
      const open = await newStore();
      const earlier = stateGraph({ log: diff(), dropped: diff() })
        .addNode("reply", () => ({ log: ["q"], dropped: ["x"] }))
        .addEdge(START, "reply");
      await earlier.compile({ checkpointer: open() }).invoke({}, thread());
      if (ranSince) await echo(diff(), open()).invoke({}, thread());
      const before = (await valuesOf(echo(diff(), open()))).log;
      expect(await flattenDiffChannels(echo(diff(), open()), thread())).toEqual([{ namespace: "", channel: "log" }]);
      expect(await valuesOf(echo(plain(), open()))).toEqual({ log: before });
    });

    test("flattening refuses an unknown thread and a single checkpoint", async () => {
      const graph = echo(diff(), (await newStore())());
      await expect(flattenDiffChannels(graph, thread())).rejects.toMatchObject({ code: "THREAD_NOT_FOUND" });
      await graph.invoke({ log: ["q"] }, thread());
      const { config } = await graph.getState(thread());
      await expect(flattenDiffChannels(graph, config)).rejects.toMatchObject({ code: "INVALID_ARGUMENT" });
    });

    test("a DeltaChannel declared too early is refused, and the error's advice works", async () => {
      const open = await newStore();
      await echo(diff(), open()).invoke({ log: ["q"] }, thread());
      await expect(echo(delta(), open()).invoke({ log: ["early"] }, thread())).rejects.toMatchObject(refused);
      await flattenDiffChannels(echo(diff(), open()), thread());
      await echo(delta(), open()).invoke({ log: ["again"] }, thread());
      expect(await valuesOf(echo(delta(), open()))).toEqual({ log: ["q", "r1", "again", "r3"] });
    });

    describe.each(["sync", "async", "exit"])("without flattening (%s)", (durability) => {
      test.each([
        ["concat", (a, b) => a.concat(b), [], ["x"]],
        ["spread", (a, b) => [...a, ...b], [], ["x"]],
        ["merge", (a, b) => ({ ...a, ...b }), {}, { x: 1 }],
        ["field", (a, b) => ({ items: [...(a.items ?? []), ...b] }), { items: [] }, ["x"]],
        ["written field", (a, b) => ({ n: (a.n ?? 0) + b.n }), {}, { n: 1 }],
        ["length", (a, b) => (a.length > 0 ? [...a, ...b] : b), [], ["x"]],
        ["reduce", (a, b) => a.reduceRight((list, item) => [item, ...list], b), [], ["x"]],
        ["sum", (a, b) => a + b, 0, 1],
        ["messages", messagesStateReducer, [], ["x"]],
      ])("a plain %s reducer is refused, and nothing is lost", async (_, reducer, initial, x) => {
        const open = await newStore();
        const graph = (channel) =>
          stateGraph({ x: channel })
            .addNode("idle", () => ({}))
            .addEdge(START, "idle")
            .compile({ checkpointer: open() });
        const declared = () => new DiffChannel(reducer, { default: () => initial });
        await graph(declared()).invoke({ x }, thread());
        const before = await valuesOf(graph(declared()));
        const switched = graph(plain(reducer, () => initial));
        await expect(switched.invoke({ x }, { ...thread(), durability })).rejects.toMatchObject(refused);
        await expect(switched.updateState(thread(), { x }, "idle")).rejects.toMatchObject(refused);
        expect(await valuesOf(graph(declared()))).toEqual(before);
      });
    });
  });
}
