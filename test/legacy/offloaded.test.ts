import { expect, it, onTestFinished } from "vitest";
import { frozen, readingOf, thaw } from "../fixtures/releases.js";
import { MapStore } from "../offload/objects.js";
import { collect } from "../support/collect.js";
import { chat, readChat, transcript } from "../support/graphs.js";
import { threadConfig } from "../support/scripted-thread.js";
import { useKeyspace } from "../support/use-keyspace.js";
import { formatOf } from "./support.js";

const keyspace = useKeyspace();

async function offloaded(id: string) {
  const store = new MapStore();
  await thaw(keyspace.redis.client, keyspace.prefix, frozen("0.2", id), { store });
  return { store, saver: keyspace.saver({ offload: { url: store } }) };
}

it("reads an old object on a full server, and leaves its stub", async () => {
  const { threadId, graph, read } = frozen("0.2", "offloaded, pruned");
  const { saver } = await offloaded(threadId);
  await keyspace.redis.client.config("SET", "maxmemory", 1);
  onTestFinished(async () => void (await keyspace.redis.client.config("SET", "maxmemory", 0)));
  expect(await readingOf(saver, threadId, graph)).toEqual(read);
  expect(await formatOf(keyspace, threadId)).toBe("2");
});

it("brings an old object back as a log, with its owner, info and TTL", async () => {
  const { threadId, details } = frozen("0.2", "offloaded, owned");
  await chat((await offloaded(threadId)).saver, 2, 3, threadConfig(threadId));
  expect(await formatOf(keyspace, threadId)).toBe("3");
  expect(await readChat(keyspace.saver(), threadConfig(threadId))).toEqual(transcript(3));
  expect(await keyspace.saver().getThreadInfo(threadId)).toMatchObject({ owner: "bob", info: details.info });
  expect(await collect(keyspace.saver().listThreads())).toMatchObject([{ ttlMs: expect.closeTo(36_000_000, -6) }]);
});

it.each(["back, with a spare", "offloaded, with a spare", "offloaded, half deleted"])(
  "deletes every object of a thread that is %s",
  async (id) => {
    const { saver, store } = await offloaded(id);
    expect(store.objects.size).toBeGreaterThan(0);
    await saver.deleteThread(id);
    expect([await keyspace.keys(), store.objects.size]).toEqual([[], 0]);
  },
);

it("offloads an old thread, and still knows its spare afterwards", async () => {
  const { threadId, graph, read } = frozen("0.2", "back, with a spare");
  const { saver, store } = await offloaded(threadId);
  await saver.offload(threadId);
  expect(await keyspace.keys()).toHaveLength(1);
  expect(await readingOf(saver, threadId, graph)).toEqual(read);
  await saver.deleteThread(threadId);
  expect(store.objects.size).toBe(0);
});
