import { Annotation, emptyCheckpoint, MemorySaver, messagesStateReducer, Overwrite, START } from "@langchain/langgraph";
import { describe, expect, test } from "vitest";
import { checkChannels, withDiffChains } from "../../src/index.js";
import { storedBytes } from "../support/inspect-redis.js";
import { seededBytes } from "../support/seeded-random.js";
import { useRedis } from "../support/use-redis.js";
import { watchOperations } from "../support/watch-operations.js";
import { deltaChannelSuite } from "./delta-channel-suite.js";
import { diffChannelSuite } from "./diff-channel-suite.js";
import { chat, delta, diff, diffMessages, echo, historyValues, plain, range } from "./graphs.js";
import { stateGraph, thread, valuesOf } from "./graphs.js";
import { replaySuite } from "./replay-suite.js";
import { switchingSuite } from "./switching-suite.js";

const noiseBytes = seededBytes("redis");
const redis = useRedis();
const TEXT = 2000;
const text = () => noiseBytes(TEXT / 2).toString("hex");

function newStore() {
  const prefix = redis.prefix();
  return Object.assign(() => redis.saver({ prefix }), { prefix, bytes: () => storedBytes(redis.client, prefix) });
}

diffChannelSuite(newStore);
deltaChannelSuite(newStore);
replaySuite(newStore);
switchingSuite(newStore);

describe("storage", () => {
  test.each([
    ["DiffChannel", () => diff({ snapshotEvery: 3 })],
    ["DeltaChannel", () => delta({ snapshotFrequency: 3 })],
  ])("a %s with frequent snapshots stays linear when every turn has a new saver", async (_, channel) => {
    const open = newStore();
    const sizes = [];
    for (const i of range(60)) {
      await echo(channel(), open()).invoke({ log: [text()] }, thread());
      if (i === 19 || i === 59) sizes.push(await open.bytes());
    }
    expect(sizes[1] / sizes[0]).toBeLessThan(3.5);
    expect(sizes[1]).toBeLessThan(4 * 60 * TEXT);
  });

  test.each([
    ["DiffChannel", diff],
    ["DeltaChannel", delta],
  ])("a node's write to a %s is stored once", async (_, channel) => {
    const open = newStore();
    const graph = stateGraph({ log: channel() })
      .addNode("write", () => ({ log: [noiseBytes(50_000).toString("hex")] }))
      .addEdge(START, "write")
      .compile({ checkpointer: open() });
    for (const _ of range(3)) await graph.invoke({}, thread());
    expect(await open.bytes()).toBeLessThan(1.2 * 300_000);
  });

  test("a DiffChannel's step costs the delta whatever the value", async () => {
    const open = newStore();
    const graph = echo(diff(), open());
    await graph.invoke({ log: new Overwrite(range(200).map(text)) }, thread());
    const { sent } = await watchOperations(() => echo(diff(), open()).invoke({ log: [text()] }, thread()));
    expect(sent).toBeGreaterThan(TEXT);
    expect(sent).toBeLessThan(10 * TEXT);
  });

  test("a DiffChannel stores less than whole values do, at every length", async () => {
    const [open, memory] = [newStore(), new MemorySaver()];
    const graphs = [chat(diffMessages(), open()), chat(plain(messagesStateReducer), memory)];
    for (const _ of range(10)) {
      for (const graph of graphs) await graph.invoke({ messages: [text()] }, thread());
      const stored = [...Object.values(memory.storage.t[""]), ...Object.values(memory.writes).flatMap(Object.values)];
      expect(await open.bytes()).toBeLessThan(stored.flat().reduce((sum, part) => sum + (part?.length ?? 0), 0));
    }
  });
});

describe("getDeltaChannelHistory", () => {
  const twoChannels = (checkpointer) =>
    stateGraph({ a: delta(), b: delta() })
      .addNode("write", () => ({ a: [text()], b: [text()] }))
      .addEdge(START, "write")
      .compile({ checkpointer });

  async function filled() {
    const open = newStore();
    const writer = open();
    for (const _ of range(30)) await twoChannels(writer).invoke({}, thread());
    await writer.end();
    return open;
  }

  /** As LangGraph does it: the checkpoint first, then its history. */
  async function load(saver) {
    const { config } = await saver.getTuple(thread());
    let histories;
    const { operations } = await watchOperations(async () => {
      histories = await saver.getDeltaChannelHistory({ config, channels: ["a", "b"] });
    });
    expect(operations).toHaveLength(1);
    return { ...operations[0], histories };
  }

  test("takes a cold process two calls for all channels: to confirm, and to fetch", async () => {
    const open = await filled();
    // Once before, so that the server has the script.
    await load(open());
    const { histories, roundTrips } = await load(open());
    expect([histories.a.writes.length, histories.b.writes.length]).toEqual([30, 30]);
    expect(roundTrips).toBeLessThanOrEqual(2);
  });

  test("sends a warm process only what is new", async () => {
    const open = await filled();
    const saver = open();
    expect((await load(saver)).bytesReceived).toBeGreaterThan(20 * TEXT);
    await twoChannels(open()).invoke({}, thread());
    const { histories, bytesReceived, roundTrips } = await load(saver);
    expect(histories).toEqual((await load(open())).histories);
    expect(roundTrips).toBe(1);
    expect(bytesReceived).toBeLessThan(5 * TEXT);
  });

  test("a caller's changes to a history do not reach the next caller", async () => {
    const saver = (await filled())();
    (await load(saver)).histories.a.writes[0][2].pop();
    expect((await load(saver)).histories.a.writes[0][2]).toHaveLength(1);
  });

  const missing = { code: "ANCESTOR_MISSING", threadId: "t" };

  test("throws when an ancestor is missing", async () => {
    const saver = redis.saver();
    const parent = { configurable: { thread_id: "t", checkpoint_ns: "", checkpoint_id: emptyCheckpoint().id } };
    const config = await saver.put(parent, emptyCheckpoint(), { source: "loop", step: 1, parents: {} }, {});
    // A channel that the thread has never written is empty without a walk.
    await saver.putWrites(config, [["log", ["a"]]], "task");
    await expect(saver.getDeltaChannelHistory({ config, channels: ["log"] })).rejects.toMatchObject(missing);
  });

  test("a checkpoint is refused when the ancestors that it is rebuilt from are not there", async () => {
    const source = new MemorySaver();
    for (const i of range(2)) await echo(delta(), source).invoke({ log: [i] }, thread());
    const { parentConfig, checkpoint, metadata } = await source.getTuple(thread());
    const put = redis.saver().put(parentConfig, checkpoint, metadata, checkpoint.channel_versions);
    await expect(put).rejects.toMatchObject(missing);
  });
});

test.each([
  ["DiffChannel", diff],
  ["DeltaChannel", delta],
])("a %s reads the same after compaction, and continues after pruning", async (_, channel) => {
  const open = newStore();
  const graph = () => echo(channel(), open());
  for (const i of range(5)) await graph().invoke({ log: [text(), i] }, thread());
  const before = await historyValues(graph());
  await open().compact("t");
  expect(await historyValues(graph())).toEqual(before);
  await open().prune("t", { keepLast: 1 });
  await graph().invoke({ log: ["q"] }, thread());
  expect((await valuesOf(graph())).log).toEqual([...before[0].log, "q", "r16"]);
});

test("the Redis saver needs no wrapper, and the check knows it", async () => {
  const checkpointer = redis.saver();
  expect(withDiffChains(checkpointer)).toBe(checkpointer);
  const graph = stateGraph({ a: Annotation(), b: diff(), c: delta() })
    .addNode("idle", () => ({}))
    .addEdge(START, "idle")
    .compile({ checkpointer });
  const { channels, problems } = await checkChannels(graph);
  expect(channels.map(({ storedAs }) => storedAs)).toEqual(["patches", "deltas", "pending writes"]);
  expect(problems).toEqual([]);
});
