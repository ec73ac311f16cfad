import { FakeListChatModel } from "@langchain/core/utils/testing";
import { Annotation, START, StateGraph } from "@langchain/langgraph";
import { createAgent } from "langchain";
import { describe, expect, it } from "vitest";
import { z } from "zod";
import { collect } from "../support/collect.js";
import { ask, chat, chatGraph, plainList, readChat, transcript } from "../support/graphs.js";
import { useKeyspace } from "../support/use-keyspace.js";
import { as, codeOf, gate, idsOf, OWNED } from "./support.js";

const keyspace = useKeyspace();
const open = () => keyspace.saver(OWNED);
const inContext = (user_id: unknown, thread_id = "t") => ({ configurable: { thread_id }, context: { user_id } });

describe.each([
  ["configurable", (owner) => as(owner, "t")],
  ["context", inContext],
])("an owner in %s", (source, configOf) => {
  const callsWith = (config) => {
    const graph = chatGraph(open());
    const update = graph.updateState(config, ask(1));
    return [graph.invoke(ask(1), config), graph.getState(config), collect(graph.getStateHistory(config)), update];
  };

  it.each([undefined, null, ""])("that is %j neither reads nor continues a thread", async (owner) => {
    await chat(open(), 0, 1, as("ann", "t"));
    for (const { reason } of (await Promise.allSettled(callsWith(configOf(owner)))) as any) {
      expect(reason).toMatchObject({ code: "INVALID_ARGUMENT", message: expect.stringContaining(`${source}.user_id`) });
    }
    expect(await readChat(open())).toEqual(transcript(1));
  });

  it("gets the thread, and keeps others off it", async () => {
    await chat(open(), 0, 1, configOf("ann"));
    expect(await idsOf(open(), "ann")).toEqual(["t"]);
    expect(await Promise.all(callsWith(configOf("bob")).map(codeOf))).toEqual(Array(4).fill("WRONG_OWNER"));
  });
});

it("refuses two different owners in one call", async () => {
  const run = (owner) => codeOf(chatGraph(open()).invoke(ask(0), { ...as(42, "t"), context: { user_id: owner } }));
  expect([await run("bob"), await run("42")]).toEqual(["INVALID_ARGUMENT", "no error"]);
});

it.each([
  ["lists the owner", z.object({ user_id: z.string() })],
  ["does not list the owner", z.object({ locale: z.string().optional() })],
  ["is absent", undefined],
])("erases the thread of an agent whose context schema %s", async (_, contextSchema) => {
  const model = new FakeListChatModel({ responses: ["secret answer"] });
  const agent = createAgent({ model, tools: [], checkpointer: open(), contextSchema });
  await agent.invoke(ask(0), inContext("ann") as never);
  expect(await open().deleteThreads({ owner: "ann" })).toEqual({ deleted: 1 });
  expect(await collect(open().listThreads())).toEqual([]);
});

it("erases the thread of a graph whose context schema does not list the owner", async () => {
  const graph = new StateGraph(Annotation.Root({ said: plainList() }), z.object({ locale: z.string().optional() }))
    .addNode("say", () => ({ said: ["secret"] }))
    .addEdge(START, "say")
    .compile({ checkpointer: open() });
  await graph.invoke({ said: [] }, inContext("ann") as never);
  expect(await open().deleteThreads({ owner: "ann" })).toEqual({ deleted: 1 });
});

it.each(["sync", "async", "exit"] as const)(
  "holds a subgraph whose context has no owner to its run's: %s",
  async (durability) => {
    const [state, held] = [Annotation.Root({ said: plainList() }), gate()];
    const inner = new StateGraph(state, z.object({}))
      .addNode("inner", () => ({ said: ["secret"] }))
      .addEdge(START, "inner")
      .compile();
    const graph = new StateGraph(state)
      .addNode("outer", async (input, config) => (await held.pass(), inner.invoke(input, config)))
      .addEdge(START, "outer")
      .compile({ checkpointer: open() });
    const run = codeOf(graph.invoke({ said: [] }, { ...inContext("ann"), durability }));
    await held.reached;
    await open().deleteThreads({ owner: "ann" });
    held.open();
    expect(await run).toBe("THREAD_ERASED");
    expect(await collect(open().listThreads())).toEqual([]);
  },
);
