import { MemorySaver } from "@langchain/langgraph-checkpoint";
import { beforeEach, describe, expect, it } from "vitest";
import { migrate } from "../../src/index.js";
import { frozen, readingOf, thaw } from "../fixtures/releases.js";
import { collect } from "../support/collect.js";
import { chat, readChat, transcript, wholeHistory } from "../support/graphs.js";
import { threadConfig } from "../support/scripted-thread.js";
import { useKeyspace } from "../support/use-keyspace.js";
import { exportText, importText } from "../transfer/threads.js";
import { MapStore } from "./objects.js";

const keyspace = useKeyspace();
let url: MapStore;
beforeEach(() => void (url = new MapStore()));
const saver = (options = {}) => keyspace.saver({ offload: { url }, ...options });
const isOut = async () =>
  (await collect<any>(saver().listThreads())).find(({ threadId }) => threadId === "t").offloaded;

describe("on an offloaded thread", () => {
  let before;
  beforeEach(async () => {
    const writer = saver();
    await chat(writer, 0, 3);
    await writer.end();
    const [listed] = await collect<any>(saver().listThreads());
    before = { listed, stats: await saver().stats("t"), history: await wholeHistory(saver()) };
    await saver().offload("t");
    url.calls.length = 0;
  });

  it("listThreads and compact need no object, and no option", async () => {
    expect(await collect(keyspace.saver().listThreads())).toEqual([
      { ...before.listed, uncompacted: 0, offloaded: true },
    ]);
    expect(await keyspace.saver().compact("t")).toMatchObject({ checkpoints: 0 });
  });

  it("stats, verify, copyThread and export read the object, and leave the thread out", async () => {
    expect(await saver().stats("t")).toEqual({ ...before.stats, uncompacted: 0, offloaded: true });
    expect(await saver().verify("t")).toMatchObject({ ok: true, checkpoints: 9 });
    await saver().copyThread("t", "copy");
    const elsewhere = keyspace.redis.saver();
    await importText(elsewhere, await exportText(saver()));
    expect(await isOut()).toBe(true);
    await saver().deleteThread("t");
    expect(await readChat(keyspace.saver(), threadConfig("copy"))).toEqual(transcript(3));
    expect(await wholeHistory(elsewhere)).toEqual(before.history);
  });

  it("list with no thread id reads it and leaves it out, and a read of it then brings it back", async () => {
    const reader = saver();
    expect(await collect(reader.list({}))).toHaveLength(9);
    expect(await isOut()).toBe(true);
    expect(await readChat(reader)).toEqual(transcript(3));
    expect(await isOut()).toBeUndefined();
  });

  it("a copy does not take its place unasked", async () => {
    await chat(saver(), 0, 1, threadConfig("other"));
    await expect(saver().copyThread("other", "t")).rejects.toMatchObject({ code: "THREAD_EXISTS" });
    const overwriting = keyspace.saver().copyThread("other", "t", { overwrite: true });
    await expect(overwriting).rejects.toMatchObject({ code: "THREAD_OFFLOADED" });
    expect(await readChat(saver())).toEqual(transcript(3));
  });

  it("prune brings it back and prunes it", async () => {
    expect(await saver().prune("t", { keepLast: 2 })).toMatchObject({ removed: 7, kept: 2 });
    expect(await readChat(keyspace.saver())).toEqual(transcript(3));
  });

  it("migrate takes all of it to another saver", async () => {
    for (const to of [new MemorySaver(), keyspace.redis.saver()]) {
      await saver().offload("t");
      await migrate(saver(), to);
      expect(await wholeHistory(to)).toHaveLength(9);
      expect(await readChat(to)).toEqual(transcript(3));
    }
  });
});

it("does not fetch an offloaded thread from the old saver again", async () => {
  const migrateFrom = new MemorySaver();
  await chat(migrateFrom, 0, 1);
  await chat(saver({ migrateFrom }), 1, 2);
  await saver().offload("t");
  expect(await readChat(saver({ migrateFrom }))).toEqual(transcript(2));
});

it("keeps a thread's owner and info in its stub, with changes made there", async () => {
  const owning = () => saver({ ownerKey: "user" });
  await chat(owning(), 0, 1, threadConfig("t", { user: "ann" }));
  await owning().setThreadInfo("t", { title: "Refund" });
  await owning().offload("t");
  url.calls.length = 0;
  await owning().setThreadInfo("t", { owner: "bob", pinned: true });
  const found = { threads: [{ threadId: "t", info: { title: "Refund", pinned: true } }] };
  expect(await owning().findThreads({ owner: "bob" })).toMatchObject(found);
  expect(url.calls).toEqual([]);
  await chat(owning(), 1, 2, threadConfig("t", { user: "bob" }));
  expect(await owning().findThreads({ owner: "bob" })).toMatchObject(found);
  await owning().offload("t");
  await owning().deleteThreads({ owner: "bob" });
  expect(url.objects.size).toBe(0);
});

it("removes the objects of an owner's thread when another's is copied over it", async () => {
  const owning = saver({ ownerKey: "user" });
  for (const user of ["ann", "bob"]) await chat(owning, 0, 1, threadConfig(user, { user }));
  await owning.offload("bob");
  await owning.copyThread("ann", "bob", { overwrite: true });
  expect(url.objects.size).toBe(0);
});

describe("a TTL", () => {
  async function minutesLeft() {
    const keys = (await keyspace.keys()).filter((key) => key.includes("{t}"));
    const ttls = await Promise.all(keys.map((key) => keyspace.redis.client.pttl(key)));
    return [...new Set(ttls.map((ms) => (ms < 0 ? ms : Math.ceil(ms / 60_000))))];
  }

  it("runs on while the thread goes out and comes back", async () => {
    await chat(saver({ defaultTTL: 10 }), 0, 1);
    await saver({ defaultTTL: 99 }).offload("t");
    expect(await minutesLeft()).toEqual([10]);
    await readChat(saver({ defaultTTL: 99 }));
    expect(await minutesLeft()).toEqual([10]);
    await saver().offload("t");
    await readChat(saver({ defaultTTL: 99, refreshOnRead: true }));
    expect(await minutesLeft()).toEqual([99]);
  });

  it.each([
    [20, 20],
    [null, -1],
  ])("of %s is set on the stub, and comes back with the thread", async (ttl, left) => {
    await chat(saver({ defaultTTL: 10 }), 0, 1);
    await saver().offload("t");
    expect(await keyspace.saver().setThreadTTL("t", ttl)).toBe(true);
    expect([await isOut(), ...(await minutesLeft())]).toEqual([true, left]);
    await chat(saver({ defaultTTL: 10 }), 1, 2);
    expect(await minutesLeft()).toEqual([left]);
  });
});

it("sets the TTL and the info of a thread that release 0.2 offloaded, without its object", async () => {
  const old = frozen("0.2", "offloaded, owned");
  await thaw(keyspace.redis.client, keyspace.prefix, old, { store: url });
  expect(await keyspace.saver().setThreadTTL(old.threadId, 10)).toBe(true);
  expect(await keyspace.saver().setThreadInfo(old.threadId, { seen: true })).toMatchObject({
    owner: "bob",
    updatedAt: new Date(old.details.updatedAt),
    info: { ...old.details.info, seen: true },
  });
  expect(await collect(keyspace.saver().listThreads())).toMatchObject([{ offloaded: true }]);
  expect(await readingOf(saver(), old.threadId, old.graph)).toEqual(old.read);
  expect(Math.ceil((await saver().stats(old.threadId)).ttlMs / 60_000)).toBe(10);
});
