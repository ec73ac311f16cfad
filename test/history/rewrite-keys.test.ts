import { Document } from "@langchain/core/documents";
import { Command } from "@langchain/langgraph";
import { describe, expect, it } from "vitest";
import { RedisDeltaSaver } from "../../src/index.js";
import { FROZEN, readingOf, thaw } from "../fixtures/releases.js";
import { optionsFor } from "../fixtures/threads.js";
import { MapStore, outage } from "../offload/objects.js";
import { begin, notesOf, say } from "../saver/held-runs.js";
import { collect } from "../support/collect.js";
import { approvalsGraph, chat, LISTS, question, readChat, transcript, wholeHistory } from "../support/graphs.js";
import { dieAtEachRequest } from "../support/intercept.js";
import { putLine, putValues, readValues, threadConfig } from "../support/scripted-thread.js";
import { textOf } from "../support/seeded-random.js";
import { useKeyspace } from "../support/use-keyspace.js";
import { keyed } from "./support.js";

const keyspace = useKeyspace();
const config = threadConfig();
const withKeys = (names: string, options = {}) => keyspace.saver({ serde: keyed(...names.split(" ")), ...options });

it.each(Object.entries(LISTS))("changes the key of %s, pruned and paused in a subgraph", async (_, list) => {
  const ran = [];
  const graph = (saver) => approvalsGraph(saver, ran, { nested: true, list });
  const old = withKeys("old");
  await graph(old).invoke({ done: ["start"] }, config);
  for (const resume of ["a", "b", "c"]) await graph(old).invoke(new Command({ resume }), config);
  await graph(old).invoke({ done: ["again"] }, config);
  await graph(old).invoke(new Command({ resume: "d" }), config);
  await old.prune("t", { keepLast: 1 });
  const [history, { values }] = [await wholeHistory(old), await graph(old).getState(config)];
  expect(await keyspace.text()).toContain("old-key");

  expect(await withKeys("new old").rewrite("t")).toMatchObject({ checkpoints: history.length, changed: false });
  expect(await keyspace.text()).not.toContain("old-key");
  expect(await wholeHistory(withKeys("new"))).toEqual(history);
  expect((await graph(withKeys("new")).getState(config)).values).toEqual(values);
  for (const resume of ["e", "f"]) await graph(withKeys("new")).invoke(new Command({ resume }), config);
  expect(ran).toEqual(["first", "second", "third", "first", "second", "third"]);
});

it("encrypts a thread that was stored in the clear, and keeps its forks, owner, info and times", async () => {
  const clear = keyspace.saver({ ownerKey: "user" });
  const own = threadConfig("t", { user: "ada" });
  await chat(clear, 0, 3, own);
  await chat(
    clear,
    7,
    8,
    threadConfig("t", { ...own.configurable, checkpoint_id: (await wholeHistory(clear))[3].checkpoint.id }),
  );
  await clear.setThreadInfo("t", { title: "Travel plans" });
  await clear.setThreadTTL("t", 10);
  const [history, details] = [await wholeHistory(clear), await clear.getThreadInfo("t")];

  const saver = withKeys("new", { defaultTTL: 60 });
  expect(await saver.rewrite("t", { dryRun: true })).toMatchObject({ checkpoints: 12, dryRun: true });
  expect(await keyspace.text()).toContain(question(0));
  await saver.rewrite("t");
  for (const text of [question(0).slice(0, 40), "Travel"]) expect(await keyspace.text()).not.toContain(text);
  expect([await wholeHistory(saver), await saver.getThreadInfo("t")]).toEqual([history, details]);
  const [{ ttlMs }] = await collect<any>(saver.listThreads());
  expect(Math.ceil(ttlMs / 60_000)).toBe(10);
  expect((await saver.findThreads({ owner: "ada" })).threads).toMatchObject([{ threadId: "t" }]);
});

it.each([
  ["Date", new Date(0)],
  ["NaN", NaN],
  ["Float32Array", Float32Array.of(1)],
])("does not let the serde change a %s, unless told to", async (name, value) => {
  await putValues(keyspace.saver(), config, { odd: { value } });
  const refusal = { code: "UNSUPPORTED_VALUE", channel: "odd", message: expect.stringContaining(name) };
  await expect(withKeys("new").rewrite("t")).rejects.toMatchObject(refusal);
  expect(await readValues(keyspace.saver(), config)).toEqual({ odd: { value } });
  await withKeys("new").rewrite("t", { acceptLoss: true });
  expect(await keyspace.text()).toContain("new-key");
});

it("encrypts an object that many checkpoints share once", async () => {
  const values = { source: new Document({ pageContent: textOf("page", 20_000) }) };
  const [first] = await putLine(keyspace.saver(), config, 10, () => values);
  expect((await withKeys("new").rewrite("t")).bytesAfter).toBeLessThan(30_000);
  for (const at of [first, config]) expect(await readValues(withKeys("new"), at)).toEqual(values);
});

it("reads every frozen thread as before", async () => {
  const threads = FROZEN.filter(({ release, summary }) => release === "0.2" && summary && !summary.offloaded);
  expect(threads.length).toBeGreaterThan(10);
  for (const thread of threads) {
    const [{ threadId, graph, read }, store] = [thread, new MapStore()];
    await thaw(keyspace.redis.client, keyspace.prefix, thread, { store });
    const saver = keyspace.saver({ ...optionsFor(threadId), offload: { url: store } });
    await saver.rewrite(threadId, { text: (text) => text });
    expect([threadId, await readingOf(saver, threadId, graph)]).toEqual([threadId, read]);
  }
});

it("changes nothing when it lacks the old key, is aborted, or has no thread", async () => {
  await chat(withKeys("old"), 0, 1);
  await expect(withKeys("new").rewrite("t")).rejects.toMatchObject({ code: "SERDE_FAILED" });
  await expect(keyspace.saver().rewrite("t")).rejects.toMatchObject({ code: "SERDE_REQUIRED" });
  await expect(withKeys("new old").rewrite("t", { signal: AbortSignal.abort() })).rejects.toThrow(/abort/);
  await expect(withKeys("new old").rewrite("u")).rejects.toMatchObject({ code: "THREAD_NOT_FOUND" });
  expect(await readChat(withKeys("old"))).toEqual(transcript(1));
});

describe("beside a writer", () => {
  it("keeps the turns and the info that are stored before each of its steps, under the new key", async () => {
    const writer = withKeys("old new");
    await chat(writer, 0, 2);
    let turns = 2;
    // The fourth request is the first try at committing.
    const meanwhile = async ({ index }) => {
      if (index < 4) await chat(writer, turns, ++turns);
      if (index === 3) await writer.setThreadInfo("t", { title: "Late" });
      if (index === 7) await chat(writer, turns, ++turns);
    };
    const { saver } = await keyspace.intercepted(meanwhile, { serde: keyed("new", "old") });
    await saver.rewrite("t");
    expect(turns).toBe(7);
    expect(await readChat(withKeys("new"))).toEqual(transcript(7));
    expect(await withKeys("new").getThreadInfo("t")).toMatchObject({ info: { title: "Late" } });
    expect(await keyspace.text()).not.toContain("old-key");
  });

  it("loses none of the turns of one that never pauses", async () => {
    const writer = withKeys("new old");
    await chat(withKeys("old"), 0, 5);
    let [turns, isDone] = [5, false];
    const writing = (async () => {
      while (!isDone) await chat(writer, turns, ++turns);
    })();
    await withKeys("new old")
      .rewrite("t")
      .finally(() => (isDone = true));
    await writing;
    expect(await readChat(withKeys("new"))).toEqual(transcript(turns));
  });

  it("lets a run go on that has the new key, and refuses one that lacks it", async () => {
    await say(withKeys("old"), "a");
    const able = await begin(withKeys("new old"), "b", { durability: "sync" });
    await withKeys("new old").rewrite("t");
    expect(await able.finish()).toMatchObject({ value: { notes: ["a", "re a", "b", "re b"] } });

    const behind = await begin(withKeys("new"), "c", { durability: "sync" });
    await withKeys("newest new").rewrite("t");
    expect(await behind.finish()).toMatchObject({ error: { code: "SERDE_FAILED" } });
    expect(await keyspace.text()).not.toContain("new-key");
    expect(await notesOf(withKeys("newest"))).toEqual(["a", "re a", "b", "re b", "c"]);
  });

  it("leaves it to verify to find what one has since written with the old key, and mends that", async () => {
    await chat(withKeys("old"), 0, 1);
    await withKeys("new old").rewrite("t");
    await chat(withKeys("old new"), 1, 2);
    const isSound = () =>
      withKeys("new")
        .verify("t")
        .then(
          ({ ok, notes }) => ({ ok, notes }),
          ({ code }) => code,
        );
    expect(await isSound()).not.toEqual({ ok: true, notes: [] });
    await withKeys("new old").rewrite("t");
    expect(await isSound()).toEqual({ ok: true, notes: [] });
  });
});

describe("an offloaded thread", () => {
  async function offloaded() {
    const store = new MapStore();
    const options = { offload: { url: store } };
    for (const turn of [0, 1]) {
      await chat(withKeys("old", options), turn, turn + 1);
      await withKeys("old", options).offload("t");
    }
    expect(store.objects.size).toBe(2);
    return { store, options, names: [...store.objects.keys()] };
  }

  it("is left in one new object", async () => {
    const { store, options, names } = await offloaded();
    await withKeys("new old", options).rewrite("t");
    expect([...store.objects.keys()].map((name) => names.includes(name))).toEqual([false]);
    expect(await collect(keyspace.saver().listThreads())).toMatchObject([{ offloaded: true }]);
    expect(await readChat(withKeys("new", options))).toEqual(transcript(2));
    expect(await keyspace.text()).not.toContain("old-key");
  });

  it("is no success while an old object is left", async () => {
    const { store, options } = await offloaded();
    await readChat(withKeys("old", options));
    await expect(withKeys("new old").rewrite("t")).rejects.toMatchObject({ code: "THREAD_OFFLOADED" });
    store.before("delete", outage);
    await expect(withKeys("new old", options).rewrite("t")).rejects.toMatchObject({ code: "OBJECT_STORE_FAILED" });
    await withKeys("new old", options).rewrite("t");
    expect(store.objects.size).toBe(0);
  });
});

it("loses nothing when it is killed at any step, and is then whole under one key", async () => {
  const options = { offload: { url: new MapStore() } };
  const old = withKeys("old", options);
  // Large enough to be staged in several requests.
  await putLine(old, config, 3, (step) => ({ file: textOf(step, 250_000) }));
  await old.setThreadInfo("t", { title: "Plans" });
  await old.offload("t");
  const history = await wholeHistory(old);
  const keys = new Set();
  const deaths = await dieAtEachRequest(
    keyspace.redis.server,
    (client) =>
      new RedisDeltaSaver(client, { prefix: keyspace.prefix, serde: keyed("new", "old"), ...options }).rewrite("t"),
    async () => {
      // A killed process's stage runs out by itself, and the next would wait for that.
      await keyspace.redis.client.del("none", ...(await keyspace.keys()).filter((key) => key.endsWith(":stage")));
      const key = (await keyspace.text()).includes("old-key") ? "old" : "new";
      keys.add(key);
      expect(await wholeHistory(withKeys(key, options))).toEqual(history);
      expect(await withKeys(key, options).getThreadInfo("t")).toMatchObject({ info: { title: "Plans" } });
    },
  );
  expect(deaths).toBeGreaterThan(6);
  expect([...keys]).toEqual(["old", "new"]);
  expect(await wholeHistory(withKeys("new", options))).toEqual(history);
  expect(options.offload.url.objects.size).toBe(0);
});
