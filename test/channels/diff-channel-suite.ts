import { AIMessage, HumanMessage, RemoveMessage } from "@langchain/core/messages";
import { Annotation, Command, END, MemorySaver, Overwrite, Send, START } from "@langchain/langgraph";
import { describe, expect, test } from "vitest";
import { DiffChannel } from "../../src/index.js";
import { isDiffChain } from "../../src/delta/write-log.js";
import { collect } from "../support/collect.js";
import { approval, chat, diff, diffMessages, echo, historyOf, historyValues, ids, plain, range } from "./graphs.js";
import { stateGraph, storedValue, texts, thread, valuesOf } from "./graphs.js";

const DURABILITIES = ["sync", "async", "exit"];

/** `newStore()` makes an empty store, and returns a function that opens a new saver on it. */
export function diffChannelSuite(newStore) {
  /** Runs `script` on a DiffChannel and on a plain twin, and expects the same result and the same history. */
  async function againstTwin(build, script, channel = diff) {
    const [open, twin] = [await newStore(), new MemorySaver()];
    const [ours, theirs] = [() => build(channel, open()), () => build(() => plain(), twin)];
    expect(await script(ours)).toEqual(await script(theirs));
    expect(await historyValues(ours())).toEqual(await historyValues(theirs()));
    return open;
  }
  const echoing = (channel, saver) => echo(channel(), saver);

  describe("DiffChannel", () => {
    test("stores each step's writes, and loads them oldest first", async () => {
      const open = await newStore();
      for (const turn of range(2)) await echo(diff(), open()).invoke({ log: [`q${turn}`] }, thread());
      const chain = await storedValue(open(), "log");
      expect(isDiffChain(chain)).toBe(true);
      expect([chain.base, chain.deltas]).toEqual([[], [[["q0"]], [["r1"]], [["q1"]], [["r3"]]]]);
    });

    describe.each(DURABILITIES)("durability %s", (durability) => {
      test.each([1, 3, 100])("ten turns equal a plain twin, with a snapshot every %i", async (snapshotEvery) => {
        const script = async (graph) => {
          const warm = graph();
          for (const i of range(10)) await (i % 3 ? warm : graph()).invoke({ log: [i] }, { ...thread(), durability });
          return valuesOf(graph());
        };
        await againstTwin(echoing, script, () => diff({ snapshotEvery }));
      });

      test("a loop of conditional edges applies each write once", async () => {
        const build = (channel, checkpointer) =>
          stateGraph({ log: channel() })
            .addNode("add", (state) => ({ log: [state.log.length] }))
            .addEdge(START, "add")
            .addConditionalEdges("add", (state) => (state.log.length < 9 ? "add" : END))
            .compile({ checkpointer });
        const script = (graph) => graph().invoke({}, { ...thread(), durability });
        const open = await againstTwin(build, script, () => diff({ snapshotEvery: 4 }));
        expect(await valuesOf(build(diff, open()))).toEqual({ log: range(9) });
      });

      test("a paused subgraph and its finished sibling resume after a reload", async () => {
        await againstTwin(approval, async (graph) => {
          await graph().invoke({ log: ["q"] }, { ...thread(), durability });
          const { values, tasks } = await graph().getState(thread(), { subgraphs: true });
          const inner = tasks.find((task) => task.name === "child").state.values;
          expect(inner).toEqual({ log: ["q", "draft"] });
          return [values, await graph().invoke(new Command({ resume: "yes" }), { ...thread(), durability })];
        });
      });

      test("a node may reuse the array it wrote", async () => {
        const buffer = [];
        const build = (channel, checkpointer) =>
          stateGraph({ log: channel() })
            .addNode("add", (state) => ((buffer[0] = state.log.length), { log: buffer }))
            .addEdge(START, "add")
            .addConditionalEdges("add", (state) => (state.log.length < 4 ? "add" : END))
            .compile({ checkpointer });
        const open = await newStore();
        await build(diff, open()).invoke({}, { ...thread(), durability });
        expect(await valuesOf(build(diff, open()))).toEqual({ log: [0, 1, 2, 3] });
      });
    });

    test("time travel shows only what was written by then", async () => {
      const open = await newStore();
      for (const i of range(5)) await echo(diff(), open()).invoke({ log: [`q${i}`] }, thread());
      const { config } = (await historyOf(echo(diff(), open()))).find((state) => state.values.log.length === 5);
      expect(await valuesOf(echo(diff(), open()), config)).toEqual({ log: ["q0", "r1", "q1", "r3", "q2"] });
    });

    test("two equally long branches, a replay and an edit of the past keep their own values", async () => {
      await againstTwin(echoing, async (graph) => {
        await graph().invoke({ log: ["q"] }, thread());
        const fork = (await graph().getState(thread())).config;
        const heads = [];
        for (const name of ["left", "right"]) {
          await graph().invoke({ log: [name] }, fork);
          heads.push((await graph().getState(thread())).config);
        }
        heads.push(await graph().updateState(fork, { log: ["edit"] }));
        await graph().invoke(null, (await graph().getState(heads[0])).parentConfig);
        await graph().invoke({ log: ["more"] }, heads[1]);
        return Promise.all(heads.map((head) => valuesOf(graph(), head)));
      });
    });

    test("updateState is one more delta, on an unused thread too", async () => {
      const open = await againstTwin(echoing, async (graph) => {
        for (const write of ["a", "b"]) await graph().updateState(thread(), { log: [write] }, "reply");
        return valuesOf(graph());
      });
      expect((await storedValue(open(), "log")).deltas).toEqual([[["a"]], [["b"]]]);
    });

    test("a copy of any checkpoint, and an empty update, can be continued", async () => {
      await againstTwin(echoing, async (graph) => {
        for (const i of range(2)) await graph().invoke({ log: [i] }, thread());
        const results = [];
        for (const { config } of await historyOf(graph())) {
          const copy = await graph().updateState(config, null, "__copy__");
          results.push(await valuesOf(graph(), copy), await graph().invoke({ log: ["next"] }, copy));
        }
        await graph().updateState(thread(), null);
        return [results, await graph().invoke({ log: ["last"] }, thread())];
      });
    });

    test("an Overwrite starts a new root", async () => {
      const open = await againstTwin(echoing, async (graph) => {
        await graph().invoke({ log: ["old"] }, thread());
        return graph().invoke({ log: new Overwrite(["new"]) }, thread());
      });
      const { base, deltas } = await storedValue(open(), "log");
      expect([base, deltas]).toEqual([["new"], [[["r1"]]]]);
    });

    test("parallel writes keep their order, and lose to an Overwrite beside them", async () => {
      const build = (channel, checkpointer) =>
        stateGraph({ log: channel() })
          .addNode("work", ({ n, reset }) => ({ log: n === reset ? new Overwrite([n]) : [n] }))
          .addConditionalEdges(START, ({ log }) => range(5).map((n) => new Send("work", { n, reset: log.at(-1) })))
          .compile({ checkpointer });
      await againstTwin(build, async (graph) => {
        const results = [];
        for (const reset of ["none", 2, "none"]) results.push(await graph().invoke({ log: [reset] }, thread()));
        return results;
      });
    });

    test("a value that becomes undefined behaves as in a plain channel", async () => {
      const build = (channel, checkpointer) =>
        stateGraph({ log: channel() })
          .addNode("idle", () => ({}))
          .addEdge(START, "idle")
          .compile({ checkpointer });
      await againstTwin(build, async (graph) => {
        const results = [];
        for (const log of [["a"], new Overwrite(undefined), ["b"], ["c"]]) {
          await graph().updateState(thread(), { log }, "idle");
          results.push(await valuesOf(graph()));
        }
        return results;
      });
    });

    test.each([[null], [""], [0], [false], [{}], ["\0"]])("%j survives as a write and as a base", async (value) => {
      const open = await newStore();
      const graph = () =>
        stateGraph({ x: new DiffChannel((_, write) => write, { default: () => "default", snapshotEvery: 2 }) })
          .addNode("idle", () => ({}))
          .addEdge(START, "idle")
          .compile({ checkpointer: open() });
      for (const _ of range(2)) {
        await graph().invoke({ x: value }, thread());
        expect(await valuesOf(graph())).toEqual({ x: value });
      }
    });

    test("plain channels, records, counters and channels that are seldom written share a graph", async () => {
      const open = await newStore();
      const graph = () =>
        stateGraph({
          list: plain(),
          last: Annotation(),
          files: new DiffChannel((files, write) => ({ ...files, ...write }), { default: () => ({}) }),
          count: new DiffChannel((sum, n) => sum + n, { default: () => 10 }),
          seldom: diff(),
          never: diff(),
        })
          .addNode("work", ({ count }) => ({ list: [count], last: count, files: { [`f${count}`]: "x" }, count: 1 }))
          .addEdge(START, "work")
          .compile({ checkpointer: open() });
      for (const input of [{}, { seldom: ["s"] }, {}]) await graph().invoke(input, thread());
      const files = { f10: "x", f11: "x", f12: "x" };
      expect(await valuesOf(graph())).toEqual({
        list: [10, 11, 12],
        last: 12,
        files,
        count: 13,
        seldom: ["s"],
        never: [],
      });
    });

    test("a plain value from before the switch is the base", async () => {
      const open = await newStore();
      await echo(plain(), open()).invoke({ log: ["before"] }, thread());
      expect(await valuesOf(echo(diff(), open()))).toEqual({ log: ["before", "r1"] });
      await echo(diff(), open()).invoke({ log: ["after"] }, thread());
      const { base, deltas } = await storedValue(open(), "log");
      expect([base, deltas]).toEqual([
        ["before", "r1"],
        [[["after"]], [["r3"]]],
      ]);
      expect(await historyOf(echo(diff(), open()))).toHaveLength(6);
    });

    test("replayed messages keep their ids, so they can be removed and replaced", async () => {
      const open = await newStore();
      const graph = () => chat(diffMessages(), open());
      const input = [{ role: "user", content: "a" }, "b", ["user", "c"], new HumanMessage("d")];
      const { messages } = await graph().invoke({ messages: input }, thread());
      expect(ids((await valuesOf(graph())).messages)).toEqual(ids(messages));
      const edits = [new RemoveMessage({ id: messages[0].id }), new HumanMessage({ id: messages[1].id, content: "B" })];
      await graph().updateState(thread(), { messages: edits });
      expect(texts((await valuesOf(graph())).messages)).toEqual(["B", "c", "d", "re: d"]);
    });

    test("messages that an Overwrite left without ids get lasting ones", async () => {
      const open = await newStore();
      const input = { messages: new Overwrite([{ role: "user", content: "a" }, new AIMessage("b")]) };
      const { messages } = await chat(diffMessages(), open()).invoke(input, thread());
      expect(ids((await valuesOf(chat(diffMessages(), open()))).messages)).toEqual(ids(messages));
    });

    test("a message edited in place and written back changes the head and not the past", async () => {
      const open = await newStore();
      const graph = chat(diffMessages(), open());
      await graph.invoke({ messages: ["a"] }, thread());
      const { values, config } = await graph.getState(thread());
      values.messages[1].content = "edited";
      await graph.updateState(thread(), { messages: [values.messages[1]] });
      expect(texts((await valuesOf(chat(diffMessages(), open()))).messages)).toEqual(["a", "edited"]);
      expect(texts((await valuesOf(graph, config)).messages)).toEqual(["a", "re: a"]);
    });

    test("the states of a history share no objects", async () => {
      const graph = echo(diff(), (await newStore())());
      for (const n of range(2)) await graph.invoke({ log: [{ n }] }, thread());
      const [newest, older] = await historyOf(graph);
      newest.values.log[0].n = "changed";
      expect(older.values.log[0]).toEqual({ n: 0 });
    });

    test.each(["values", "checkpoints", "debug", "tasks"])(
      "the %s stream shows values, not handles",
      async (streamMode) => {
        const lists = (chunk) =>
          Object.entries(chunk ?? {}).flatMap(([key, value]) => {
            if (key === "log") return [value];
            return typeof value === "object" && key !== "config" ? lists(value) : [];
          });
        await againstTwin(echoing, async (graph) => {
          await graph().invoke({ log: ["q0"] }, thread());
          const seen = lists(await collect(await graph().stream({ log: ["q1"] }, { ...thread(), streamMode })));
          expect(seen).toContainEqual(["q0", "r1", "q1"]);
          return seen;
        });
      },
    );

    test("a subgraph with a checkpointer of its own continues its chain across turns", async () => {
      const build = (channel, checkpointer) => {
        const child = stateGraph({ log: channel(), notes: channel() })
          .addNode("note", ({ notes }) => ({ notes: [notes.length], log: [`notes ${notes.length}`] }))
          .addEdge(START, "note")
          .compile({ checkpointer: true });
        return stateGraph({ log: channel() }).addNode("child", child).addEdge(START, "child").compile({ checkpointer });
      };
      await againstTwin(build, async (graph) => {
        for (const _ of range(3)) await graph().invoke({}, thread());
        expect((await valuesOf(graph())).log.at(-1)).toBe("notes 2");
      });
    });
  });
}
