import {
  Annotation,
  DeltaChannel,
  MemorySaver,
  messagesDeltaReducer,
  messagesStateReducer,
} from "@langchain/langgraph";
import { START, UntrackedValueChannel } from "@langchain/langgraph";
import { RemoteGraph } from "@langchain/langgraph/remote";
import { expect, test } from "vitest";
import { checkChannels, DiffChannel, stampMessageIds, withDiffChains } from "../../src/index.js";
import { delta, diff, diffMessages, echo, plain, stateGraph, thread } from "./graphs.js";

const wrapped = () => withDiffChains(new MemorySaver());
const windowed = (list, write) => messagesStateReducer(list, write).slice(-10);

test("says how each channel is stored, in subgraphs too", async () => {
  const middle = stateGraph({ log: plain() }).addNode("inner", echo(diff(), true)).addEdge(START, "inner").compile();
  const graph = stateGraph({ a: Annotation(), b: diffMessages(), c: delta(), d: new UntrackedValueChannel() })
    .addNode("middle", middle)
    .addNode("unsaved", echo(diff(), false))
    .addEdge(START, "middle")
    .addEdge(START, "unsaved")
    .addNode("last", () => ({}))
    .addEdge(["middle", "unsaved"], "last")
    .compile({ checkpointer: wrapped() });
  const { channels, problems } = await checkChannels(graph);
  expect(channels.map(Object.values)).toEqual([
    ["", "a", "plain", "whole values"],
    ["", "b", "DiffChannel", "deltas"],
    ["", "c", "DeltaChannel", "pending writes"],
    ["", "d", "plain", "nothing"],
    ["middle", "log", "plain", "whole values"],
    ["unsaved", "log", "DiffChannel", "nothing"],
    ["middle|inner", "log", "DiffChannel", "deltas"],
  ]);
  expect(problems).toEqual([]);
});

test.each([
  ["NO_CHECKPOINTER", diff(), undefined],
  ["SAVER_NOT_WRAPPED", diff(), new MemorySaver()],
  ["UNBOUNDED_REPLAY", diff({ snapshotEvery: Infinity }), wrapped()],
  ["WRONG_REDUCER", new DiffChannel(messagesDeltaReducer), wrapped()],
  ["WRONG_REDUCER", new DeltaChannel(messagesStateReducer), wrapped()],
  ["REDUCER_NOT_DETERMINISTIC", new DiffChannel(windowed), wrapped()],
  ["REDUCER_MUTATES", new DiffChannel((list, write) => (list.push(...write), list)), wrapped()],
])("finds %s", async (code, channel, saver) => {
  expect((await checkChannels(echo(channel, saver))).problems).toMatchObject([{ graph: "", channel: "log", code }]);
});

test.each([
  ["a prepared reducer", new DiffChannel(windowed, { prepare: stampMessageIds }), wrapped()],
  ["a reducer of other writes", new DiffChannel((list, write) => [...list, write.toUpperCase()]), wrapped()],
  ["a saver with a history walk of its own", delta(), new MemorySaver()],
])("has nothing against %s", async (_, channel, saver) => {
  expect((await checkChannels(echo(channel, saver))).problems).toEqual([]);
});

test("a subgraph is judged by its parent's saver, which is the one it gets", async () => {
  const graph = stateGraph({ log: plain() })
    .addNode("child", echo(diff(), wrapped()))
    .addEdge(START, "child")
    .compile({ checkpointer: new MemorySaver() });
  expect((await checkChannels(graph)).problems).toMatchObject([{ graph: "child", code: "SAVER_NOT_WRAPPED" }]);
});

test("a graph that stores nothing still lends its parent's saver to its own subgraphs", async () => {
  const middle = stateGraph({ log: plain() })
    .addNode("inner", echo(diff(), undefined))
    .addEdge(START, "inner")
    .compile({ checkpointer: false });
  const checkpointer = new MemorySaver();
  const graph = stateGraph({ log: plain() })
    .addNode("middle", middle)
    .addEdge(START, "middle")
    .compile({ checkpointer });
  expect((await checkChannels(graph)).problems).toMatchObject([{ graph: "middle|inner", code: "SAVER_NOT_WRAPPED" }]);
  await graph.invoke({}, thread());
  expect(Object.keys(checkpointer.storage.t)).toContainEqual(expect.stringContaining("|inner:"));
});

test.each([
  [undefined, [{ graph: "child", code: "NO_CHECKPOINTER" }]],
  [false, []],
])("a subgraph's delta channel under checkpointer: %s", async (checkpointer, problems) => {
  const builder = stateGraph({ log: plain() }).addNode("child", echo(diff(), undefined)).addEdge(START, "child");
  expect((await checkChannels(builder.compile({ checkpointer }))).problems).toMatchObject(problems);
});

test("a remote subgraph is left to its own server", async () => {
  const graph = stateGraph({ log: diff() })
    .addNode("remote", new RemoteGraph({ graphId: "agent", client: {} }))
    .addEdge(START, "remote")
    .compile({ checkpointer: wrapped() });
  expect((await checkChannels(graph)).channels).toMatchObject([{ graph: "", channel: "log" }]);
});

test("a graph that is not compiled is refused", async () => {
  await expect(checkChannels(stateGraph({ log: diff() }))).rejects.toThrow("builder.compile()");
});
