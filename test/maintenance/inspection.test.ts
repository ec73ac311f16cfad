import { describe, expect, it } from "vitest";
import { frozen, thaw } from "../fixtures/releases.js";
import { chat, deltaList, LISTS } from "../support/graphs.js";
import { useKeyspace } from "../support/use-keyspace.js";
import { collect } from "../support/collect.js";
import { encryptingSerde } from "../support/encrypting-serde.js";
import { putLine, putValues, threadConfig } from "../support/scripted-thread.js";
import { textOf } from "../support/seeded-random.js";
import { imageOf, notesGraph, takeTurn } from "../transfer/threads.js";

const keyspace = useKeyspace();
const key = (name, id = "t") => `${keyspace.prefix}:{${id}}:${name}`;
const growing = (step) => ({ list: Array.from({ length: step + 1 }, (_, i) => textOf(i)) });

async function turns(list, count) {
  const graph = notesGraph(keyspace.saver(), list);
  for (let turn = 0; turn < count; turn++) await takeTurn(graph, threadConfig(), turn);
}

describe("verify", () => {
  it.each(Object.entries(LISTS))("names the last checkpoint before a lost delta of %s", async (_, list) => {
    await turns(list, 4);
    const configs = (await collect<any>(keyspace.saver().list(threadConfig()))).map(({ config }) => config);
    const stream = key(`stream:${(await imageOf(keyspace.saver())).streams.indexOf("notes")}`);
    const entries = await keyspace.redis.client.xrange(stream, "-", "+");
    await keyspace.redis.client.xdel(stream, entries[Math.floor(entries.length * 0.7)][0]);

    const result = await keyspace.saver().verify("t");
    expect(result).toMatchObject({ ok: false, problems: [expect.stringMatching(/delta.*missing/)] });
    const isRoot = (config) => config.configurable.checkpoint_ns === "";
    const read = (config) =>
      isRoot(config) ? notesGraph(keyspace.saver(), list).getState(config) : keyspace.saver().getTuple(config);
    const reads = await Promise.allSettled(configs.map(read));
    const readable = configs.filter((_config, i) => reads[i].status === "fulfilled");
    expect(reads[0].status).toBe("rejected");
    expect(result.lastGoodCheckpointId).toBe(readable.find(isRoot).configurable.checkpoint_id);
    expect(result.damagedCheckpoints).toBe(configs.length - readable.length);
  });

  it("notices a flipped byte in any field of the archive", async () => {
    await thaw(keyspace.redis.client, keyspace.prefix, frozen("0.1", "short, compacted"), { as: "t" });
    const { client } = keyspace.redis;
    const fields = (await client.callBuffer("HKEYS", key("archive"))) as Buffer[];
    expect(fields).toHaveLength(6);
    for (const field of fields) {
      const sound = await client.hgetBuffer(key("archive"), field);
      const flipped = Buffer.from(sound);
      flipped[flipped.length >> 1] ^= 1;
      await client.hset(key("archive"), field, flipped);
      expect(await keyspace.saver().verify("t")).toMatchObject({ ok: false });
      await client.hset(key("archive"), field, sound);
    }
    expect(await keyspace.saver().verify("t")).toMatchObject({ ok: true, checkpoints: 15 });
  });

  it("notices any record that is taken from the index", async () => {
    await turns(deltaList, 2);
    const { client } = keyspace.redis;
    const members = await client.zrangeBuffer(key("index"), 0, -1);
    expect(members.length).toBeGreaterThan(1);
    for (const member of members) {
      await client.zrem(key("index"), member);
      expect(await keyspace.saver().verify("t")).toMatchObject({ ok: false });
      await client.zadd(key("index"), 0, member);
    }
    expect(await keyspace.saver().verify("t")).toMatchObject({ ok: true });
  });

  it.each(["meta", "index", "stream:1"])("reports a thread that lost its %s", async (name) => {
    await chat(keyspace.saver(), 0, 2);
    await keyspace.redis.client.del(key(name));
    expect((await keyspace.saver().verify("t")).problems[0]).toMatch(/keys are gone/);
  });

  it("blames the serde when its key is wrong, and rejects for a missing thread", async () => {
    await chat(keyspace.saver({ serde: encryptingSerde() }), 0, 1);
    const saver = keyspace.saver({ serde: encryptingSerde(Buffer.alloc(32, 1)) });
    expect(await saver.verify("t")).toMatchObject({ ok: false, problems: [expect.stringMatching(/^The serde/)] });
    await expect(saver.verify("nobody")).rejects.toMatchObject({ code: "THREAD_NOT_FOUND" });
    await expect(saver.stats("nobody")).rejects.toMatchObject({ code: "THREAD_NOT_FOUND" });
  });
});

describe("stats", () => {
  it("follows a chain as it grows, is compacted and is pruned", async () => {
    const saver = keyspace.saver();
    const list = async () => (await saver.stats("t")).channels.find(({ channel }) => channel === "list");
    const configs = await putLine(saver, threadConfig(), 12, (step) => ({ ...growing(step), small: step }));
    expect((await saver.stats("t")).channels).toHaveLength(1);
    expect(await list()).toMatchObject({ deltas: 12, chainDepth: 12, snapshots: 1 });
    await saver.compact("t");
    expect(await list()).toMatchObject({ deltas: 1, chainDepth: 1, snapshots: 1 });
    await putValues(saver, configs.at(-1), growing(12));
    expect(await list()).toMatchObject({ deltas: 2, chainDepth: 2, snapshots: 1 });
    await saver.prune("t", { keepLast: 1 });
    expect(await list()).toMatchObject({ deltas: 1, chainDepth: 1, snapshots: 1 });
  });
});

describe("listThreads", () => {
  it("gives each thread once with its id as written, and none of a prefix that starts the same", async () => {
    const ids = [
      "{a}",
      "%007b",
      "a:meta",
      "*",
      "\u001b[2J",
      "\ud800",
      "漢",
      ...Array.from({ length: 70 }, (_, i) => `t${i}`),
    ];
    for (const id of ids) await putValues(keyspace.saver(), threadConfig(id), growing(0));
    await putValues(keyspace.saver({ prefix: `${keyspace.prefix}:more` }), threadConfig("hidden"), { a: 1 });
    expect((await collect(keyspace.saver().listThreads())).map(({ threadId }) => threadId).toSorted()).toEqual(
      ids.toSorted(),
    );
  });

  it("marks a torn thread and goes on, and renews no TTL", async () => {
    const saver = keyspace.saver({ defaultTTL: 100, refreshOnRead: true });
    for (const id of ["torn", "whole"]) await chat(keyspace.saver({ defaultTTL: 10 }), 0, 1, threadConfig(id));
    await keyspace.redis.client.del(key("index", "torn"));
    await Promise.all([saver.verify("whole"), saver.stats("whole")]);
    const [torn, whole] = (await collect(saver.listThreads())).toSorted((a, b) => a.threadId.localeCompare(b.threadId));
    expect(torn.error).toMatchObject({ code: "THREAD_TORN", threadId: "torn" });
    expect(whole.error).toBeUndefined();
    expect(whole.ttlMs).toSatisfy((ms) => ms > 0 && ms <= 600_000);
  });
});
