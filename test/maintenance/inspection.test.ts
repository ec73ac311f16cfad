import { describe, expect, it } from "vitest";
import { chat, deltaList, LISTS } from "../support/graphs.js";
import { useKeyspace } from "../support/use-keyspace.js";
import { collect } from "../support/collect.js";
import { encryptingSerde } from "../support/encrypting-serde.js";
import { putLine, putValues, threadConfig } from "../support/scripted-thread.js";
import { textOf } from "../support/seeded-random.js";
import { notesGraph, takeTurn } from "../transfer/threads.js";

const keyspace = useKeyspace();
const growing = (step) => ({ list: Array.from({ length: step + 1 }, (_, i) => textOf(i)) });

async function turns(list, count) {
  const saver = keyspace.saver();
  for (let turn = 0; turn < count; turn++) await takeTurn(notesGraph(saver, list), threadConfig(), turn);
  await saver.end();
}

describe("verify", () => {
  it.each(Object.entries(LISTS))(
    "reports any part of the blocks of %s that is altered, and names the last good checkpoint",
    async (_, list) => {
      await turns(list, 24);
      const { client } = keyspace.redis;
      const configs = (await collect<any>(keyspace.saver().list(threadConfig()))).map(({ config }) => config);
      const roots = configs.filter((config) => config.configurable.checkpoint_ns === "");
      const lastGood = [];
      for (const key of await keyspace.keys()) {
        const fields = (await client.type(key)) === "hash" ? Object.entries(await client.hgetallBuffer(key)) : [];
        for (const [field, sound] of fields.filter(([, value]) => value.length > 100)) {
          await client.hset(key, field, Buffer.from(sound.with(sound.length >> 1, sound[sound.length >> 1] ^ 1)));
          const result = await keyspace.saver().verify("t");
          expect(result).toMatchObject({
            ok: false,
            problems: expect.arrayContaining([expect.stringMatching(/checksum/)]),
          });
          const reads = await Promise.allSettled(
            roots.map((config) => notesGraph(keyspace.saver(), list).getState(config)),
          );
          const readable = roots.find((_config, i) => reads[i].status === "fulfilled");
          expect(result.lastGoodCheckpointId).toBe(readable?.configurable.checkpoint_id);
          lastGood.push(result.lastGoodCheckpointId);
          await client.hset(key, field, sound);
        }
      }
      expect(new Set(lastGood).size).toBeGreaterThan(1);
      expect(await keyspace.saver().verify("t")).toMatchObject({ ok: true, checkpoints: configs.length });
    },
  );

  it("reports a thread that lost any one key", async () => {
    for (let at = 0; at < 3; at++) {
      await keyspace.saver().deleteThread("t");
      await turns(deltaList, 1).then(() => chat(keyspace.saver(), 0, 1));
      await keyspace.redis.client.del((await keyspace.keys())[at]);
      expect((await keyspace.saver().verify("t")).problems[0]).toMatch(/keys are gone/);
    }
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
    expect(await list()).toMatchObject({ deltas: 12, chainDepth: 12, snapshots: 1 });
    await putValues(saver, configs.at(-1), growing(12));
    expect(await list()).toMatchObject({ deltas: 13, chainDepth: 13, snapshots: 1 });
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
    await keyspace.redis.client.del((await keyspace.keys()).find((key) => key.includes("torn")));
    await Promise.all([saver.verify("whole"), saver.stats("whole")]);
    const [torn, whole] = (await collect(saver.listThreads())).toSorted((a, b) => a.threadId.localeCompare(b.threadId));
    expect(torn.error).toMatchObject({ code: "THREAD_TORN", threadId: "torn" });
    expect(whole.error).toBeUndefined();
    expect(whole.ttlMs).toSatisfy((ms) => ms > 0 && ms <= 600_000);
  });
});
