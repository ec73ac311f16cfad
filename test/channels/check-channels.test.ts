import {
  Annotation,
  DeltaChannel,
  MemorySaver,
  messagesDeltaReducer,
  messagesStateReducer,
} from "@langchain/langgraph";
import { START, UntrackedValueChannel } from "@langchain/langgraph";
import { expect, test } from "vitest";
import { checkChannels } from "../../src/channels/check-channels.js";
import { DiffChannel } from "../../src/channels/diff-channel.js";
import { stampMessageIds } from "../../src/channels/messages.js";
import { withDiffChains } from "../../src/channels/with-diff-chains.js";
import { delta, diff, diffMessages, echo, plain, stateGraph } from "./graphs.js";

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

test("a graph that is not compiled is refused", async () => {
  await expect(checkChannels(stateGraph({ log: diff() }))).rejects.toThrow("builder.compile()");
});
