import { readFileSync } from "node:fs";
import { relative } from "node:path";
import { describe, expect, it, vi } from "vitest";
import { collect } from "../support/collect.js";
import { encryptingSerde } from "../support/encrypting-serde.js";
import { chat, LISTS, readChat, transcript } from "../support/graphs.js";
import { putValues, readValues, threadConfig } from "../support/scripted-thread.js";
import { textOf } from "../support/seeded-random.js";
import { useKeyspace } from "../support/use-keyspace.js";
import { watchOperations } from "../support/watch-operations.js";
import { everything, pausedThread, resume, STAGES } from "../transfer/threads.js";
import { MapStore, useDirectory } from "./objects.js";

const keyspace = useKeyspace();
const directory = useDirectory();
const saver = (options = {}) => keyspace.saver({ offload: { url: directory.url }, ...options });
const meta = () => `${keyspace.prefix}:{t}:meta`;

async function offloadedChat(options = {}) {
  const writer = saver(options);
  await chat(writer, 0, 2);
  await writer.offload("t");
  return writer;
}

describe("a thread that goes out and comes back", () => {
  it.each(Object.entries(LISTS))("is whole, and resumes its interrupt, with %s", async (_, list) => {
    await pausedThread(saver(), list);
    for (const stage of Object.values(STAGES)) {
      await stage(saver());
      const before = await everything(saver(), list);
      const writer = saver({ offload: { url: directory.url, graceMs: 0 } });
      expect(await writer.offload("t")).toMatchObject({ offloaded: true, checkpoints: before.tuples.length });
      expect(await keyspace.keys()).toEqual([meta()]);
      expect(directory.files()).toHaveLength(1);
      expect(await everything(saver(), list)).toEqual(before);
      expect(await saver().verify("t")).toMatchObject({ ok: true });
    }
    expect(await resume(saver(), list)).toMatchObject({ answer: "yes" });
  });

  it("leaves a stub in Redis's compact encoding, and is not written twice", async () => {
    const writer = await offloadedChat();
    expect(await keyspace.redis.client.object("ENCODING", meta())).toMatch(/listpack|ziplist/);
    expect(await keyspace.redis.client.memory("USAGE", meta())).toBeLessThan(240);
    expect(await writer.offload("t")).toMatchObject({ offloaded: false, checkpoints: 6, objectBytes: 0 });
    expect(directory.files()).toHaveLength(1);
    await expect(writer.offload("none")).rejects.toMatchObject({ code: "THREAD_NOT_FOUND" });
  });

  it.each([
    ["the process that wrote it", (writer) => writer],
    ["another process", () => saver()],
  ])("comes back for a write by %s", async (_, pick) => {
    const writer = saver();
    const first = await putValues(writer, threadConfig(), { notes: [textOf(1)] });
    await saver().offload("t");
    await putValues(pick(writer), first, { notes: [textOf(1), textOf(2)] });
    expect(await readValues(saver(), first)).toEqual({ notes: [textOf(1)] });
    expect(await readValues(saver(), threadConfig())).toEqual({ notes: [textOf(1), textOf(2)] });
  });

  it("comes back once for many processes, and with one fetch for many calls in one", async () => {
    const url = new MapStore();
    const writer = await offloadedChat({ offload: { url } });
    url.calls.length = 0;
    const readers = Array.from({ length: 8 }, () => saver({ offload: { url } }));
    const reads = await Promise.all(readers.flatMap((reader) => [readChat(reader), readChat(reader)]));
    expect(reads).toEqual(Array(16).fill(transcript(2)));
    expect(url.calls.length).toBeLessThanOrEqual(8);
    expect((await keyspace.keys()).filter((key) => key.endsWith(":stage"))).toEqual([]);
    await chat(writer, 2, 3);
    expect(await readChat(saver())).toEqual(transcript(3));
  });

  it("does not hold the wait for its object against the call's time limit", async () => {
    const url = new MapStore();
    await offloadedChat({ offload: { url } });
    url.before("get", () => new Promise((resolve) => setTimeout(resolve, 1100)));
    expect(await readChat(saver({ timeoutMs: 1000, offload: { url, timeoutMs: 30_000 } }))).toEqual(transcript(2));
  });

  it("gives up its object once the grace is over", async () => {
    await offloadedChat();
    await readChat(saver({ offload: { url: directory.url, graceMs: 0 } }));
    await expect.poll(directory.files, { timeout: 10_000 }).toEqual([]);
    // Only a thread that names no object can be deleted without the option.
    await vi.waitFor(() => keyspace.saver().deleteThread("t"), 10_000);
  });

  it("comes back again if Redis loses its return", async () => {
    await offloadedChat();
    const { client } = keyspace.redis;
    const stub = await client.dumpBuffer(meta());
    await readChat(saver());
    await client.del(await keyspace.keys());
    await client.restore(meta(), 0, stub);
    expect(await readChat(saver())).toEqual(transcript(2));
  });

  it("needs no serde to go out, and stays sealed", async () => {
    const serde = encryptingSerde();
    await chat(saver({ serde }), 0, 2);
    await saver().offload("t");
    expect(readFileSync(directory.files()[0], "latin1")).not.toContain(transcript(1)[0].slice(0, 20));
    await expect(readChat(saver())).rejects.toMatchObject({ code: "SERDE_REQUIRED" });
    expect(await readChat(saver({ serde }))).toEqual(transcript(2));
  });

  it("keeps any id apart, and inside the directory", async () => {
    const ids = ["../../up", "/root", "a/b", "A", "a", "_0041", ".", "a{b}*:é", "\ud800", "\ud801", "\0", "__proto__"];
    ids.push("x".repeat(180), "x".repeat(5000), `${"x".repeat(5000)}y`);
    const writer = saver();
    for (const [at, id] of ids.entries()) {
      await putValues(writer, threadConfig(id), { at });
      await writer.offload(id);
    }
    const names = directory.files().map((file) => relative(directory.path, file));
    expect(names).toEqual(ids.map(() => expect.stringMatching(/^[0-9a-f]{12}-2\/[0-9a-f]{3}\/[a-z0-9._-]{1,255}$/)));
    expect((await collect<any>(writer.listThreads())).map(({ threadId }) => threadId).toSorted()).toEqual(
      ids.toSorted(),
    );
    for (const [at, id] of ids.entries()) expect(await readValues(saver(), threadConfig(id))).toEqual({ at });
    for (const [at, id] of ids.entries()) {
      await writer.deleteThread(id);
      expect(directory.files()).toHaveLength(ids.length - at - 1);
    }
  });
});

describe("idleFor", () => {
  it("leaves a thread that was written lately, came back lately or is locked", async () => {
    const writer = saver();
    await chat(writer, 0, 1);
    expect(await writer.offload("t", { idleFor: 5 })).toMatchObject({ offloaded: false });
    expect(await writer.withLock("t", () => saver().offload("t", { idleFor: 0 }))).toMatchObject({ offloaded: false });
    const idleFor = 1 / 60;
    await vi.waitFor(async () => expect((await writer.offload("t", { idleFor })).offloaded).toBe(true), 10_000);
    const started = performance.now();
    await readChat(writer);
    const { offloaded } = await writer.offload("t", { idleFor });
    expect(offloaded && performance.now() - started < 1000).toBe(false);
  });
});

it("costs the reads and writes of a thread that is in Redis no round trip, and no object is read or written", async () => {
  const url = new MapStore();
  const roundTrips = async (options, id) => {
    const writer = keyspace.saver(options);
    const work = async () => {
      await readValues(writer, await putValues(writer, threadConfig(id), { note: textOf(1) }));
      await writer.deleteThread(id);
    };
    const { operations } = await watchOperations(work);
    const calls = operations.filter(({ operation }) => ["put", "getTuple"].includes(operation));
    expect(calls).toHaveLength(2);
    return calls.map((call) => call.roundTrips);
  };
  await roundTrips({}, "to load the scripts");
  expect(await roundTrips({ offload: { url } }, "with")).toEqual(await roundTrips({}, "without"));
  expect(url.calls).toEqual([]);
});

it.each([
  ["/var/threads", /expected file:/],
  ["https://example.test/threads", /expected file:/],
  ["file://threads/here", /three slashes/],
  ["file:///threads?x=1", /no parameters/],
  ["s3:///path", /expected s3:/],
  ["s3://localhost:9000/bucket", /\?endpoint=/],
  ["s3://key:hunter2@bucket/path", /^(?!.*hunter2).*credentials/],
  ["s3://bucket/path?regoin=x", /unknown parameter "regoin"/],
  ["s3://bucket?endpoint=localhost:9000", /endpoint must be/],
  [{ put() {}, get() {} }, /put, get and delete/],
  [undefined, /offload\.url/],
])("refuses the URL %j", (url, message) => {
  expect(() => saver({ offload: { url } })).toThrow(message);
});
