import { Redis } from "ioredis";
import { describe, expect, it, onTestFinished } from "vitest";
import { RedisDeltaSaver } from "../../src/index.js";
import { FROZEN, frozen, readingOf, thaw } from "../fixtures/releases.js";
import { optionsFor } from "../fixtures/threads.js";
import { collect } from "../support/collect.js";
import { readChat, transcript } from "../support/graphs.js";
import { storedParts } from "../support/inspect-redis.js";
import { useKeyspace } from "../support/use-keyspace.js";
import { become, formatOf, STAGES, withSegment } from "./support.js";

const keyspace = useKeyspace();
const PAGE_BYTES = 512 * 1024;
const inRedis = FROZEN.filter(
  ({ release, summary, threadId }) => release === "0.2" && !summary?.offloaded && !threadId.startsWith("long"),
);

describe("a read of an old thread", () => {
  async function fullServer() {
    const { client } = keyspace.redis;
    await client.config("SET", "maxmemory", 1);
    onTestFinished(async () => void (await client.config("SET", "maxmemory", 0)));
    return client;
  }

  async function readOnlyUser() {
    await keyspace.redis.client.call("ACL", "SETUSER", "reader", "reset", "on", ">secret", "~*", "+@all", "-@write");
    const client = new Redis(keyspace.redis.url, { username: "reader", password: "secret" });
    onTestFinished(() => client.disconnect());
    await expect(client.set("a", "b")).rejects.toThrow("NOPERM");
    return client;
  }

  it.each([
    ["where it could", async () => keyspace.redis.client, {}],
    ["on a full server", fullServer, {}],
    ["for a user who may only read", readOnlyUser, { defaultTTL: 60, refreshOnRead: true }],
  ])("writes nothing, %s", async (_, connect, options) => {
    const { prefix } = keyspace;
    for (const thread of inRedis) await thaw(keyspace.redis.client, prefix, thread);
    const before = await storedParts(keyspace.redis.client, prefix);
    const client = await connect();
    for (const { threadId, graph, read, summary } of inRedis) {
      const saver = new RedisDeltaSaver(client, { prefix, ...options, ...optionsFor(threadId) });
      expect(await readingOf(saver, threadId, graph), threadId).toEqual(read);
      if (!summary) continue;
      expect(await saver.verify(threadId), threadId).toMatchObject({ ok: true, checkpoints: summary.checkpoints });
      expect(await saver.stats(threadId), threadId).toMatchObject({ checkpoints: summary.checkpoints });
    }
    expect(Buffer.concat(await storedParts(keyspace.redis.client, prefix)).equals(Buffer.concat(before))).toBe(true);
  });

  it("starts its TTL anew under refreshOnRead", async () => {
    await become(keyspace, frozen("0.2", "default ttl"));
    expect(await readChat(keyspace.saver({ defaultTTL: 1000, refreshOnRead: true }))).toEqual(transcript(1));
    expect(Math.min(...(await keyspace.ttls()))).toBeGreaterThan(999 * 60_000);
  });

  it("is fetched once while the thread does not change", async () => {
    await become(keyspace, STAGES["two turns"]);
    const { saver, proxy } = await keyspace.intercepted();
    await readChat(saver);
    const before = proxy.requests;
    expect(await readChat(saver)).toEqual(transcript(2));
    expect(proxy.requests - before).toBe(1);
    await become(keyspace, STAGES["three turns"]);
    expect(await readChat(saver)).toEqual(transcript(3));
  });
});

describe("no reply is larger than a page,", () => {
  async function readInPages() {
    const sizes = [];
    const { saver } = await keyspace.intercepted(async ({ send }) => sizes.push((await send()).length));
    const reading = await readingOf(saver, "t");
    expect(sizes.reduce((sum, size) => sum + size)).toBeGreaterThan(2 * PAGE_BYTES);
    expect(Math.max(...sizes)).toBeLessThan(PAGE_BYTES);
    return reading;
  }

  it("with a large index and a large stream", async () => {
    await become(keyspace, frozen("0.2", "large"));
    expect((await readInPages()).checkpoints).toMatch(/^10 checkpoints/);
  });

  it("with a large segment", async () => {
    // A segment may end in padding.
    await withSegment(keyspace, (bytes) => Buffer.concat([bytes], 3 * PAGE_BYTES));
    expect((await readInPages()).checkpoints).toBe(STAGES.compacted.read.checkpoints);
  });
});

it.each(["three turns", "compacted"])(
  "reads the thread of one moment when an old worker brings it to %s meanwhile",
  async (stage) => {
    const seen = new Set();
    for (let step = 0, requests = Infinity; step < requests; step++) {
      await become(keyspace, STAGES["two turns"]);
      const { saver, proxy } = await keyspace.intercepted(
        ({ index }) => index === step && become(keyspace, STAGES[stage]),
      );
      seen.add((await readingOf(saver, "t")).checkpoints);
      requests = proxy.requests;
    }
    seen.delete(STAGES["two turns"].read.checkpoints);
    expect([...seen]).toEqual([STAGES[stage].read.checkpoints]);
    expect(await formatOf(keyspace)).toBe("1");
  },
);

it("lists old threads as their release did, and finds them by their owners", async () => {
  const threads = FROZEN.filter(({ release }) => release === "0.2");
  for (const thread of threads) await thaw(keyspace.redis.client, keyspace.prefix, thread);
  const comparable = (summaries) =>
    Object.fromEntries(
      summaries.map(({ ttlMs, ...rest }) => [
        rest.threadId,
        { ...rest, hours: ttlMs && Math.round(ttlMs / 3_600_000) },
      ]),
    );
  const listed = JSON.parse(JSON.stringify(await collect(keyspace.saver().listThreads())));
  expect(comparable(listed)).toEqual(
    comparable(threads.flatMap(({ summary }) => (summary ? { ...summary, legacy: true } : []))),
  );
  const owned = threads.filter(({ details }) => details?.owner);
  expect(owned).toHaveLength(3);
  for (const { threadId, details } of owned) {
    const { threads: found } = await keyspace.saver().findThreads({ owner: details.owner });
    expect(found).toEqual([{ threadId, info: details.info, updatedAt: new Date(details.updatedAt) }]);
  }
});
