import { describe, expect, it } from "vitest";
import { frozen, thaw } from "../fixtures/releases.js";
import { MapStore } from "../offload/objects.js";
import { chat, readChat, transcript } from "../support/graphs.js";
import { useKeyspace } from "../support/use-keyspace.js";
import { putValues, readValues, threadConfig } from "../support/scripted-thread.js";
import { textOf } from "../support/seeded-random.js";

const keyspace = useKeyspace();
const keysOf = async (id) =>
  (await keyspace.keys()).filter((key) => key.includes(`{${id}}`)).map((key) => key.split("}")[1]);

describe("copyThread", () => {
  it("refuses a source that is missing and a target that exists, and writes nothing", async () => {
    const [writer, saver] = [keyspace.saver(), keyspace.saver()];
    await chat(writer, 0, 2);
    await chat(writer, 0, 1, threadConfig("other")).then(() => writer.end());
    const before = await keyspace.text();
    await expect(saver.copyThread("nobody", "new")).rejects.toMatchObject({
      code: "THREAD_NOT_FOUND",
      threadId: "nobody",
    });
    await expect(saver.copyThread("t", "other")).rejects.toMatchObject({ code: "THREAD_EXISTS", threadId: "other" });
    expect(await keyspace.text()).toBe(before);
  });

  it("with overwrite leaves no key of the old thread, and a warm saver follows", async () => {
    const [saver, warm] = [keyspace.saver(), keyspace.saver()];
    await chat(saver, 0, 2);
    await putValues(warm, threadConfig("old"), {
      files: textOf("files"),
      plan: textOf("plan"),
      messages: [textOf("old")],
    });
    await warm.compact("old");
    await readValues(warm, threadConfig("old"));
    await saver.copyThread("t", "old", { overwrite: true });
    expect(await keysOf("old")).toEqual([":blocks", ":meta"]);
    await chat(warm, 2, 3, threadConfig("old"));
    expect(await readChat(keyspace.saver(), threadConfig("old"))).toEqual(transcript(3));
    expect(await readChat(saver)).toEqual(transcript(2));
  });

  it.each(["meta", "blocks"])("overwrites a thread that lost its %s, and copies none", async (key) => {
    const saver = keyspace.saver();
    await chat(saver, 0, 2);
    await saver.copyThread("t", "torn");
    await keyspace.redis.client.del(`${keyspace.prefix}:{torn}:${key}`);
    await expect(saver.copyThread("torn", "new")).rejects.toMatchObject({ code: "THREAD_TORN", threadId: "torn" });
    await saver.copyThread("t", "torn", { overwrite: true });
    expect(await readChat(keyspace.saver(), threadConfig("torn"))).toEqual(transcript(2));
  });

  it("names a damaged source, and overwrites a damaged target", async () => {
    const saver = keyspace.saver();
    await chat(saver, 0, 3);
    await saver.copyThread("t", "bad");
    await keyspace.redis.client.hset(`${keyspace.prefix}:{bad}:meta`, "version", "nonsense");
    await expect(saver.copyThread("bad", "new")).rejects.toMatchObject({ code: "DATA_DAMAGED", threadId: "bad" });
    expect(await keysOf("new")).toEqual([]);
    await saver.copyThread("t", "bad", { overwrite: true });
    expect(await readChat(keyspace.saver(), threadConfig("bad"))).toEqual(transcript(3));
  });

  it("overwrites a thread of an older format, and leaves nothing of it", async () => {
    await chat(keyspace.saver(), 0, 1);
    const [old, store] = [frozen("0.2", "back, with a spare"), new MapStore()];
    await thaw(keyspace.redis.client, keyspace.prefix, old, { store });
    const saver = keyspace.saver({ offload: { url: store } });
    await saver.copyThread("t", old.threadId, { overwrite: true });
    expect(await keysOf(old.threadId)).toEqual([":blocks", ":meta"]);
    expect(await readChat(keyspace.saver(), threadConfig(old.threadId))).toEqual(transcript(1));
    await saver.deleteThread(old.threadId);
    expect(store.objects.size).toBe(0);
  });

  it("overwrites a thread that is being written without a pause, with its own owner and info", async () => {
    const writer = keyspace.saver({ ownerKey: "user" });
    await chat(writer, 0, 1, threadConfig("t", { user: "ann" }));
    await putValues(writer, threadConfig("busy", { user: "bob" }), { step: 0 });
    await writer.setThreadInfo("busy", { title: "Old" });
    let writing = true;
    const writes = (async () => {
      for (let step = 1; writing; step++) await putValues(writer, threadConfig("busy", { user: "bob" }), { step });
    })().catch((error) => error);
    await keyspace
      .saver()
      .copyThread("t", "busy", { overwrite: true })
      .finally(() => (writing = false));
    await writes;
    expect(await readChat(keyspace.saver(), threadConfig("busy"))).toEqual(transcript(1));
    expect(await writer.getThreadInfo("busy")).toEqual(expect.objectContaining({ owner: "ann", info: {} }));
    expect((await writer.findThreads({ owner: "ann" })).threads).toHaveLength(2);
  });

  it("lets one of several racing copies win", async () => {
    await chat(keyspace.saver(), 0, 2);
    const results = await Promise.allSettled([1, 2, 3, 4].map(() => keyspace.saver().copyThread("t", "new")));
    expect(results.map((result: any) => result.reason?.code ?? "won").toSorted()).toEqual([
      ...Array(3).fill("THREAD_EXISTS"),
      "won",
    ]);
    expect(await keysOf("new")).toEqual([":blocks", ":meta"]);
  });

  it("keeps a thread's own TTL, and otherwise gives the copy the default", async () => {
    const saver = keyspace.saver({ defaultTTL: 10 });
    await chat(keyspace.saver(), 0, 1);
    const copyLives = async () => {
      await saver.copyThread("t", "new", { overwrite: true });
      const { ttlMs } = await saver.stats("new");
      return ttlMs && Math.round(ttlMs / 600_000) * 10;
    };
    expect(await copyLives()).toBe(10);
    await saver.setThreadTTL("t", 500);
    expect(await copyLives()).toBe(500);
    await saver.setThreadTTL("t", null);
    expect(await copyLives()).toBe(null);
  });
});
