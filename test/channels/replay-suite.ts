import { AIMessage, RemoveMessage, SystemMessage } from "@langchain/core/messages";
import { END, Overwrite, START } from "@langchain/langgraph";
import { describe, expect, test } from "vitest";
import { DiffChannel } from "../../src/index.js";
import { diff, diffMessages, ids, range, stateGraph, storedValue, texts, thread, valuesOf } from "./graphs.js";

class Clear {
  reason = "asked";
}

/** Steps that a plain reducer stores rightly, and that replaying the stored writes would get wrong. */
export function replaySuite(newStore) {
  /** Runs the nodes in a row on the channel `x`, and returns what the run ended with and what a new saver loads. */
  async function run(x, nodes) {
    const open = await newStore();
    const graph = () =>
      stateGraph({ x })
        .addSequence(nodes.map((node, i) => [`n${i}`, (state) => ({ x: node(state.x) })]))
        .addEdge(START, "n0")
        .compile({ checkpointer: open() });
    const live = (await graph().invoke({}, thread())).x;
    return { live, loaded: (await valuesOf(graph())).x, chain: await storedValue(open(), "x") };
  }
  const writing = (writes) => writes.map((write) => () => write);

  describe("a step that cannot be replayed", () => {
    const RESET = Symbol("reset");
    const orClear = (isClear) => (list, write) => (isClear(write) ? [] : [...list, write]);

    test.each([
      ["an instance of a class", orClear((write) => write instanceof Clear), new Clear()],
      ["a symbol", orClear((write) => write === RESET), RESET],
      ["a function", orClear((write) => typeof write === "function"), () => []],
      ["a date", orClear((write) => write instanceof Date), new Date(0)],
      ["a buffer", orClear(Buffer.isBuffer), Buffer.from("a")],
      ["NaN", orClear(Number.isNaN), NaN],
    ])("writes %s", async (_, reducer, write) => {
      const { live, loaded } = await run(new DiffChannel(reducer), writing(["a", write, "b"]));
      expect([live, loaded]).toEqual([["b"], ["b"]]);
    });

    test.each([
      ["Infinity", Math.min, Infinity, 3],
      ["a record with Infinity", ({ min }, n) => ({ min: Math.min(min, n) }), { min: Infinity }, { min: 3 }],
    ])("starts from %s", async (_, reducer, initial, expected) => {
      const { live, loaded } = await run(new DiffChannel(reducer, { default: () => initial }), writing([5, 3, 4]));
      expect([live, loaded]).toEqual([expected, expected]);
    });

    test.each([
      ["added", (messages) => messages.unshift(new SystemMessage("prompt")), ["a", "b"]],
      ["swapped", (messages) => messages.fill(new SystemMessage("prompt")), ["b"]],
    ])("builds on a list to which a node %s a message in place", async (_, change, expected) => {
      const { live, loaded } = await run(diffMessages(), [
        () => new AIMessage("a"),
        (messages) => (change(messages), new AIMessage("b")),
        (messages) => new RemoveMessage({ id: messages[0].id }),
      ]);
      expect([texts(live), texts(loaded)]).toEqual([expected, expected]);
    });

    test("gives ids to an Overwrite's messages when a conditional edge has looked first", async () => {
      const open = await newStore();
      const graph = () =>
        stateGraph({ messages: diffMessages() })
          .addNode("summarise", () => ({ messages: new Overwrite([new SystemMessage("summary")]) }))
          .addNode("reply", () => ({ messages: new AIMessage("a") }))
          .addEdge(START, "summarise")
          .addEdge("summarise", "reply")
          .addConditionalEdges("reply", () => END)
          .compile({ checkpointer: open() });
      const { messages } = await graph().invoke({}, thread());
      expect(ids((await valuesOf(graph())).messages)).toEqual(ids(messages));
    });

    test("is not one whose write only carries dates and instances", async () => {
      const { chain } = await run(diff(), writing(range(3).map((n) => [{ at: new Date(n) }, new Clear()])));
      expect(chain.deltas).toHaveLength(3);
    });
  });
}
