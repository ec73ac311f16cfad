import { setTimeout } from "node:timers/promises";
import { AIMessage, RemoveMessage } from "@langchain/core/messages";
import { fakeModel } from "@langchain/core/testing";
import { Command, DeltaChannel, MemorySaver, messagesDeltaReducer, MessagesDeltaValue } from "@langchain/langgraph";
import { Overwrite, START, StateSchema } from "@langchain/langgraph";
import { BaseCheckpointSaver, DeltaSnapshot } from "@langchain/langgraph-checkpoint";
import { createAgent } from "langchain";
import { describe, expect, test } from "vitest";
import { approval, chat, delta, echo, historyOf, historyValues, plain, range } from "./graphs.js";
import { stateGraph, storedValue, texts, thread, valuesOf } from "./graphs.js";

/** `newStore()` makes an empty store, and returns a function that opens a new saver on it. */
export function deltaChannelSuite(newStore) {
  describe("DeltaChannel", () => {
    describe.each(["sync", "async", "exit"])("durability %s", (durability) => {
      test.each([3, 100])(
        "ten reloaded turns equal a plain twin, with a snapshot every %i",
        async (snapshotFrequency) => {
          const [open, twin] = [await newStore(), echo(plain(), new MemorySaver())];
          const graph = () => echo(delta({ snapshotFrequency }), open());
          for (const i of range(10)) {
            const run = (target) => target.invoke({ log: [i] }, { ...thread(), durability });
            expect(await run(graph())).toEqual(await run(twin));
          }
          // Under "exit" LangGraph adds an empty first checkpoint to hold the writes.
          const expected = await historyValues(twin);
          expect((await historyValues(graph())).slice(0, expected.length)).toEqual(expected);
        },
      );

      test("a paused subgraph resumes after a reload", async () => {
        const open = await newStore();
        await approval(delta, open()).invoke({ log: ["q"] }, { ...thread(), durability });
        await approval(delta, open()).invoke(new Command({ resume: "yes" }), { ...thread(), durability });
        expect(await valuesOf(approval(delta, open()))).toEqual({ log: ["q", "q", "draft", "answer yes", "done"] });
      });
    });

    test("a checkpoint holds no value until a snapshot, which comes back as one", async () => {
      const open = await newStore();
      const turn = () => echo(delta({ snapshotFrequency: 4 }), open()).invoke({ log: ["q"] }, thread());
      await turn();
      expect((await open().getTuple(thread())).checkpoint.channel_values).not.toHaveProperty("log");
      await turn();
      expect(await storedValue(open(), "log")).toStrictEqual(new DeltaSnapshot(["q", "r1", "q", "r3"]));
    });

    test("five parallel appends reload in the order that invoke returned", async () => {
      const open = await newStore();
      const graph = () => {
        const builder = stateGraph({ log: delta() });
        for (const [i, name] of ["c", "a", "e", "b", "d"].entries()) {
          builder.addNode(name, () => setTimeout(5 - i, { log: [name] })).addEdge(START, name);
        }
        return builder.compile({ checkpointer: open() });
      };
      const result = await graph().invoke({}, thread());
      expect(result.log).toHaveLength(5);
      expect(await valuesOf(graph())).toEqual(result);
    });

    test("branches, edits of the past and an Overwrite keep their own values", async () => {
      const open = await newStore();
      const graph = () => echo(delta(), open());
      const run = async (log, from) => (await graph().invoke({ log }, from), (await graph().getState(thread())).config);
      const fork = await run(["q"], thread());
      const heads = [fork, await run(["left"], fork), await run(["right"], fork)];
      heads.push(await graph().updateState(fork, { log: ["edit"] }), await run(new Overwrite(["new"]), thread()));
      expect(await Promise.all(heads.map(async (head) => (await valuesOf(graph(), head)).log))).toEqual([
        ["q", "r1"],
        ["q", "r1", "left", "r3"],
        ["q", "r1", "right", "r3"],
        ["q", "r1", "edit"],
        ["new", "r1"],
      ]);
    });

    test("the history of every checkpoint is what the base class's walk returns", async () => {
      const saver = (await newStore())();
      const graph = stateGraph({ often: delta({ snapshotFrequency: 5 }), seldom: delta(), never: delta() })
        .addNode("work", () => ({ often: ["w"] }))
        .addEdge(START, "work")
        .compile({ checkpointer: saver });
      for (const i of range(8)) await graph.invoke({ often: [i], ...(i % 3 ? {} : { seldom: [i] }) }, thread());
      await graph.invoke({ often: ["fork"] }, (await historyOf(graph)).at(-6).config);
      for (const { config } of [{ config: thread() }, { config: thread("unused") }, ...(await historyOf(graph))]) {
        const asked = { config, channels: ["often", "seldom", "never"] };
        const walked = await BaseCheckpointSaver.prototype.getDeltaChannelHistory.call(saver, asked);
        expect(await saver.getDeltaChannelHistory(asked)).toStrictEqual(walked);
      }
    });

    test("a message can be removed after a reload", async () => {
      const open = await newStore();
      const graph = () => chat(new DeltaChannel(messagesDeltaReducer), open());
      const { messages } = await graph().invoke({ messages: [{ role: "user", content: "a" }] }, thread());
      await graph().updateState(thread(), { messages: [new RemoveMessage({ id: messages[0].id })] });
      expect(texts((await valuesOf(graph())).messages)).toEqual(["re: a"]);
    });

    test("MessagesDeltaValue works in createAgent", async () => {
      const open = await newStore();
      const stateSchema = new StateSchema({ messages: MessagesDeltaValue });
      const agent = (reply) =>
        createAgent({ model: fakeModel().respond(new AIMessage(reply)), tools: [], stateSchema, checkpointer: open() });
      for (const i of range(3))
        await agent(`a${i}`).invoke({ messages: [{ role: "user", content: `q${i}` }] }, thread());
      expect(texts((await valuesOf(agent("").graph)).messages)).toEqual(["q0", "a0", "q1", "a1", "q2", "a2"]);
      expect(await storedValue(open(), "messages")).toBeUndefined();
    });
  });
}
