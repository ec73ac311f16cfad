import { setTimeout as sleep } from "node:timers/promises";
import { RemoveMessage } from "@langchain/core/messages";
import { Annotation, Command, DeltaChannel, MessagesAnnotation, START, StateGraph } from "@langchain/langgraph";
import { uuid6 } from "@langchain/langgraph-checkpoint";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { RedisDeltaSaver } from "../../src/index.js";
import { collect } from "../support/collect.js";
import { encryptingSerde } from "../support/encrypting-serde.js";
import { storedParts } from "../support/inspect-redis.js";
import { intercept } from "../support/intercept.js";
import { putLine, readValues, threadConfig } from "../support/scripted-thread.js";
import { textOf } from "../support/seeded-random.js";
import { answerTo, approvalsGraph, chat, chatGraph, LISTS, question } from "../support/graphs.js";
import { ask, readChat, transcript, wholeHistory } from "../support/graphs.js";
import { useKeyspace } from "../support/use-keyspace.js";

const keyspace = useKeyspace();
const config = threadConfig();

describe.each([
  ["as written", async () => {}],
  ["after compaction", () => keyspace.saver().compact("t")],
])("prune, %s", (_name, maintain) => {
  it("keeps the newest checkpoints as they were, and reports the rest", async () => {
    const warm = keyspace.saver();
    await chat(warm, 0, 10);
    await maintain();
    const history = await wholeHistory(warm);
    const report = await keyspace.saver().prune("t", { keepLast: 5 });
    expect(report).toMatchObject({ kept: 5, removed: 25, dryRun: false });
    const removed = history.slice(5).map(({ checkpoint }) => ({ namespace: "", id: checkpoint.id }));
    expect(new Set(report.removedCheckpoints)).toEqual(new Set(removed));
    for (const reader of [warm, keyspace.saver()]) {
      expect(await wholeHistory(reader)).toEqual(history.slice(0, 5));
      expect(await reader.getTuple({ configurable: history[5].config })).toBeUndefined();
    }
    await chat(warm, 10, 11);
    expect(await readChat(keyspace.saver())).toEqual(transcript(11));
  });

  it("with dryRun reports the same and changes nothing", async () => {
    const writer = keyspace.saver();
    await chat(writer, 0, 6).then(() => writer.end());
    await maintain();
    const before = await storedParts(keyspace.redis.client, keyspace.prefix);
    const dry = await keyspace.saver().prune("t", { keepLast: 2, dryRun: true });
    expect(await storedParts(keyspace.redis.client, keyspace.prefix)).toEqual(before);
    const { kept, removed, removedCheckpoints } = await keyspace.saver().prune("t", { keepLast: 2 });
    expect(dry).toMatchObject({ dryRun: true, kept, removed, removedCheckpoints });
    expect(removed).toBe(16);
  });

  it("frees the text of a removed message and of an abandoned branch", async () => {
    const graph = chatGraph(keyspace.saver());
    await chat(keyspace.saver(), 0, 3);
    const base = await graph.getState(config);
    await graph.invoke(ask(99), config);
    await graph.updateState(base.config, { messages: [new RemoveMessage({ id: base.values.messages[2].id })] });
    await chat(keyspace.saver(), 3, 4);
    await maintain();
    const gone = [question(1), question(99), answerTo(question(99))];
    const found = async () => (await keyspace.text().then((all) => gone.filter((text) => all.includes(text)))).length;
    expect(await found()).toBe(3);
    await keyspace.saver().prune("t", { keepLast: 1 });
    expect(await found()).toBe(0);
    expect(await readChat(keyspace.saver())).toEqual(transcript(4).toSpliced(2, 1));
  });

  it("removes finished subgraphs with the checkpoints that ran them", async () => {
    const graph = new StateGraph(MessagesAnnotation).addNode("sub", chatGraph()).addEdge(START, "sub");
    for (let turn = 0; turn < 5; turn++)
      await graph.compile({ checkpointer: keyspace.saver() }).invoke(ask(turn), config);
    await maintain();
    await keyspace.saver().prune("t", { keepLast: 1 });
    expect(await collect(keyspace.saver().list(config))).toHaveLength(1);
    expect(await readChat(keyspace.saver())).toEqual(transcript(5));
  });

  describe.each(Object.entries(LISTS))("with %s", (_kind, list) => {
    it.each(["at the root", "in a subgraph"])("between three approvals %s runs each tool once", async (where) => {
      const ran = [];
      const graph = () => approvalsGraph(keyspace.saver(), ran, { nested: where === "in a subgraph", list });
      await graph().invoke({ done: [] }, config);
      for (const resume of ["a", "b", "c"]) {
        await maintain();
        const before = await graph().getState(config, { subgraphs: true });
        await keyspace.saver().prune("t", { keepLast: 1 });
        expect(await graph().getState(config, { subgraphs: true })).toEqual(before);
        await graph().invoke(new Command({ resume }), config);
      }
      expect(ran).toEqual(["first", "second", "third"]);
      const { done } = (await graph().getState(config)).values;
      expect(done).toEqual(["first: a", textOf("first"), "second: b", textOf("second"), "third: c", textOf("third")]);
    });

    it.each([{}, { serde: encryptingSerde() }])("after every turn loses nothing, with options %#", async (options) => {
      const graph = () =>
        new StateGraph(Annotation.Root({ items: list() }))
          .addNode("reply", ({ items }) => ({ items: [answerTo(items.at(-1))] }))
          .addEdge(START, "reply")
          .compile({ checkpointer: keyspace.saver(options) });
      for (let turn = 0; turn < 6; turn++) {
        await graph().invoke({ items: [question(turn)] }, config);
        await maintain();
        // The pruning saver never has the serde.
        expect(await keyspace.saver().prune("t", { keepLast: 1 })).toMatchObject({ kept: 1 });
        expect((await graph().getState(config)).values.items).toEqual(transcript(turn + 1));
      }
    });
  });
});

describe("prune", () => {
  it("gets through beside a writer that never pauses, however slow its own connection", async () => {
    await chat(keyspace.saver(), 0, 5);
    const { client } = await intercept(keyspace.redis.server, () => sleep(40));
    let [turn, isPruning] = [5, true];
    const pruning = new RedisDeltaSaver(client, { prefix: keyspace.prefix }).prune("t", { keepLast: 2 });
    const report = pruning.finally(() => (isPruning = false));
    for (const writer = keyspace.saver(); isPruning;) await chat(writer, turn, ++turn);
    expect((await report).removed).toBeGreaterThan(10);
    expect(await readChat(keyspace.saver())).toEqual(transcript(turn));
  });

  it("keeps a checkpoint that is forked from while it works", async () => {
    await chat(keyspace.saver(), 0, 1);
    const { config: old } = await keyspace.saver().getTuple(config);
    await chat(keyspace.saver(), 1, 4);
    const { client } = await intercept(
      keyspace.redis.server,
      ({ index }) => index === 2 && chatGraph(keyspace.saver()).invoke(ask(1), old),
    );
    await new RedisDeltaSaver(client, { prefix: keyspace.prefix }).prune("t", { keepLast: 1 });
    expect(await readChat(keyspace.saver(), old)).toEqual(transcript(1));
    expect(await readChat(keyspace.saver())).toEqual(transcript(2));
  });

  it("holds a writer up only for a moment when it dies while catching up", async () => {
    await chat(keyspace.saver(), 0, 3);
    const proxy = await intercept(keyspace.redis.server, async ({ index, send }) => {
      if (index === 2) await chat(keyspace.saver(), 3, 4).then(send).then(proxy.kill);
    });
    await expect(
      new RedisDeltaSaver(proxy.client, { prefix: keyspace.prefix }).prune("t", { keepLast: 1 }),
    ).rejects.toThrow();
    await chat(keyspace.saver(), 4, 5);
    expect(await collect(keyspace.saver().list(config))).toHaveLength(15);
  });

  it("does not let a DeltaChannel that was read just before it come back empty", async () => {
    const saver = keyspace.saver();
    const graph = approvalsGraph(saver, [], { list: LISTS["a DeltaChannel"] });
    await graph.invoke({ done: ["start"] }, config);
    const read = await saver.getTuple(config);
    for (const resume of ["yes", "yes"]) await graph.invoke(new Command({ resume }), config);
    await keyspace.saver().prune("t", { keepLast: 1 });
    const history = saver.getDeltaChannelHistory({ config: read.config, channels: ["done"] });
    await expect(history).rejects.toMatchObject({ code: "ANCESTOR_MISSING" });
  });

  it("keeps a DeltaChannel's history for a fork that was under way, though the kept sibling is a snapshot", async () => {
    const log = () => new DeltaChannel((items, writes) => [...items, ...writes.flat()], { snapshotFrequency: 4 });
    const graphOn = (checkpointer) =>
      new StateGraph(Annotation.Root({ log: log() }))
        .addNode("reply", () => ({ log: ["answer"] }))
        .addEdge(START, "reply")
        .compile({ checkpointer });
    const saver = keyspace.saver();
    for (const text of ["one", "two"]) await graphOn(saver).invoke({ log: [text] }, config);
    const [head, parent] = await collect(saver.list(config, { limit: 2 }));
    expect([head, parent].map(({ checkpoint }) => "log" in checkpoint.channel_values)).toEqual([true, false]);

    await keyspace.saver().prune("t", { keepLast: 1 });
    await saver.put(parent.config, { ...parent.checkpoint, id: uuid6(0) }, parent.metadata, {});
    expect((await graphOn(keyspace.saver()).getState(config)).values.log).toEqual(["one", "answer", "two", "answer"]);
  });

  it("keeps the seed of a channel that was never written before it became a DeltaChannel", async () => {
    const append = (items, writes) => [...items, ...writes.flat()];
    const graphOn = (log) =>
      new StateGraph(Annotation.Root({ log, turn: Annotation() }))
        .addNode("reply", () => ({}))
        .addEdge(START, "reply")
        .compile({ checkpointer: keyspace.saver() });
    await graphOn(Annotation({ reducer: append, default: () => ["default"] })).invoke({ turn: 1 }, config);
    const switched = graphOn(new DeltaChannel(append));
    await switched.invoke({ turn: 2 }, config);
    const { config: head } = await switched.getState(config);
    const history = () => keyspace.saver().getDeltaChannelHistory({ config: head, channels: ["log"] });
    expect(await history()).toEqual({ log: { seed: ["default"], writes: [] } });

    await keyspace.saver().prune("t", { keepLast: 1 });
    expect(await history()).toEqual({ log: { seed: ["default"], writes: [] } });
    const { log } = await switched.invoke({ log: ["first"] }, config);
    expect(log.at(-1)).toBe("first");
  });

  /** Six checkpoints, written 50, 40 … 0 minutes ago. */
  async function agedThread() {
    const now = Date.now();
    onTestFinished(() => void vi.useRealTimers());
    vi.useFakeTimers({ toFake: ["Date"] });
    let head = config;
    for (let step = 0; step < 6; step++) {
      vi.setSystemTime(now - (5 - step) * 600_000);
      const id = `checkpoint-${step}`;
      const checkpoint = {
        v: 4,
        id,
        ts: new Date().toISOString(),
        channel_values: {},
        channel_versions: {},
        versions_seen: {},
      };
      head = await keyspace.saver().put(head, checkpoint, { source: "loop", step, parents: {} }, {});
    }
    vi.useRealTimers();
  }

  it.each([
    ["minutes", () => ({ olderThan: 25 }), [5, 4, 3]],
    ["a date", () => ({ olderThan: new Date(Date.now() - 15 * 60_000) }), [5, 4]],
    ["a date after the latest, which stays", () => ({ olderThan: new Date(Date.now() + 60_000) }), [5]],
    ["minutes, beside a larger keepLast", () => ({ olderThan: 5, keepLast: 4 }), [5, 4, 3, 2]],
    ["minutes, beside a smaller keepLast", () => ({ olderThan: 25, keepLast: 1 }), [5, 4, 3]],
  ])("takes olderThan as %s", async (_name, policy, steps) => {
    await agedThread();
    await keyspace.saver().prune("t", policy());
    expect((await collect(keyspace.saver().list(config))).map(({ metadata }) => metadata.step)).toEqual(steps);
  });

  it.each([{}, { keepLast: -1 }, { keepLast: 1.5 }, { keeplast: 1 }, { olderThan: new Date(NaN) }, { olderThan: -5 }])(
    "refuses the policy %o and removes nothing",
    async (policy) => {
      await chat(keyspace.saver(), 0, 1);
      await expect(keyspace.saver().prune("t", policy)).rejects.toMatchObject({
        code: expect.stringMatching(/^INVALID_/),
      });
      expect(await collect(keyspace.saver().list(config))).toHaveLength(3);
    },
  );
});

describe("on a server at maxmemory", () => {
  // A server of its own, with no other test's buffers to give back.
  const keyspace = useKeyspace();
  const valuesAt = (step: number) => ({ report: textOf(step, 20_000) });

  /** Until Redis frees them, a connection's buffers and Lua's garbage count as memory in use. This leaves neither. */
  async function tidily(work) {
    const { client, url } = keyspace.redis;
    const saver = await RedisDeltaSaver.fromUrl(url, { prefix: keyspace.prefix });
    const result = await work(saver).finally(() => saver.end());
    await expect.poll(() => client.info("clients")).toContain("connected_clients:1\r");
    await client.script("FLUSH", "SYNC");
    return result;
  }

  /** Fills the thread, then lowers the limit to half a thread below what is in use. */
  async function overfill(maintain) {
    const { client } = keyspace.redis;
    const configs = await tidily((saver) => putLine(saver, config, 150, valuesAt));
    await tidily(maintain);
    const { bytesBefore } = await tidily((saver) => saver.prune("t", { keepLast: 1, dryRun: true }));
    onTestFinished(() => client.config("SET", "maxmemory", "0"));
    const used = Number(/used_memory:(\d+)/.exec(await client.info("memory"))[1]);
    await client.config("SET", "maxmemory", used - Math.round(bytesBefore / 2));
    await expect(putLine(keyspace.saver(), configs.at(-1), 1, valuesAt)).rejects.toMatchObject({
      code: "OUT_OF_MEMORY",
    });
    return configs.at(-1);
  }

  it.each([
    ["as written", async () => {}],
    ["after compaction", (saver) => saver.compact("t")],
  ])("prune frees enough of a thread %s to write again", async (_name, maintain) => {
    const head = await overfill(maintain);
    await tidily((saver) => saver.prune("t", { keepLast: 1 }));
    expect(await readValues(keyspace.saver(), config)).toEqual(valuesAt(149));
    const [next] = await putLine(keyspace.saver(), head, 1, valuesAt);
    expect(await readValues(keyspace.saver(), next)).toEqual(valuesAt(0));
  });

  it("reads and deleteThread work", async () => {
    await overfill(async () => {});
    expect(await readValues(keyspace.saver({ defaultTTL: 5, refreshOnRead: true }), config)).toEqual(valuesAt(149));
    await keyspace.saver().deleteThread("t");
    expect(await keyspace.keys()).toEqual([]);
  });
});
