import { inspect } from "node:util";
import { MemorySaver } from "@langchain/langgraph";
import { beforeEach, describe, expect, it, onTestFinished, vi } from "vitest";
import { migrate } from "../../src/index.js";
import { chat, readChat, transcript } from "../support/graphs.js";
import { useKeyspace } from "../support/use-keyspace.js";
import { collect } from "../support/collect.js";
import { serverCost } from "../support/inspect-redis.js";
import { putValues, readValues, threadConfig } from "../support/scripted-thread.js";
import { holdReads, tuplesOf } from "./use-savers.js";

const keyspace = useKeyspace();
const config = threadConfig();
let old, head;
const switched = (options = {}) => keyspace.saver({ migrateFrom: old, ...options });
const onlyStatus = () => [`${keyspace.prefix}:{t}:moved`];

beforeEach(async () => {
  old = new MemorySaver();
  await chat(old, 0, 3);
  head = (await old.getTuple(config)).config;
});

it.each([
  ["getTuple", 9, (saver) => saver.getTuple(config)],
  ["getTuple in a subgraph", 9, (saver) => saver.getTuple(threadConfig("t", { checkpoint_ns: "child:1" }))],
  ["list", 9, (saver) => collect(saver.list(config, { limit: 1 }))],
  ["put", 10, (saver) => putValues(saver, head, { x: 1 })],
  ["putWrites", 9, (saver) => saver.putWrites(head, [["x", 1]], "task")],
  ["getDeltaChannelHistory", 9, (saver) => saver.getDeltaChannelHistory({ config: head, channels: ["messages"] })],
  ["setThreadTTL", 9, async (saver) => expect(await saver.setThreadTTL("t", null)).toBe(true)],
  ["copyThread", 9, (saver) => saver.copyThread("t", "copy")],
])("%s migrates the whole thread first", async (_, checkpoints, use) => {
  await use(switched());
  expect(await tuplesOf(keyspace.saver())).toHaveLength(checkpoints);
});

it("does not copy over a thread that is still in the old saver", async () => {
  await chat(switched(), 0, 1, threadConfig("u"));
  await expect(switched().copyThread("u", "t")).rejects.toMatchObject({ code: "THREAD_EXISTS" });
  expect(await readChat(switched())).toEqual(transcript(3));
});

it("migrates nothing for a listing of all threads, or for maintenance", async () => {
  const saver = switched();
  expect([...(await collect(saver.list({}))), ...(await collect(saver.listThreads()))]).toEqual([]);
  await expect(saver.stats("t")).rejects.toMatchObject({ code: "THREAD_NOT_FOUND" });
  expect(await keyspace.keys()).toEqual([]);
});

it("captures values before the migration, keeps writes in order, and migrates once for concurrent calls", async () => {
  const [saver, reads, value] = [switched(), vi.spyOn(old, "getTuple"), ["as given"]];
  const calls = [
    putValues(saver, head, { value }),
    ...["first", "second"].map((text) => saver.putWrites(head, [["x", text]], "task")),
    saver.getTuple(head),
    collect(saver.list(config)),
  ];
  value.push("changed");
  await Promise.all(calls);
  expect(reads).toHaveBeenCalledTimes(9);
  expect(await readValues(keyspace.saver(), config)).toEqual({ value: ["as given"] });
  expect((await saver.getTuple(head)).pendingWrites).toEqual([["task", "x", "first"]]);
});

it("shows no half-migrated thread, and the slower of two workers keeps the faster one's turn", async () => {
  const { held, reached, release } = holdReads(old, 5);
  const slow = readChat(switched({ migrateFrom: held }));
  await reached;
  expect(await keyspace.saver().getTuple(config)).toBeUndefined();
  expect(await collect(keyspace.saver().listThreads())).toEqual([]);
  await chat(switched(), 3, 4);
  release();
  expect(await slow).toEqual(transcript(4));
  expect((await keyspace.keys()).filter((key) => key.includes(":stage:"))).toEqual([]);
});

it("serves eight workers that race for a thread", async () => {
  await Promise.all(Array.from({ length: 8 }, (_, i) => switched().putWrites(head, [["x", i]], `task ${i}`)));
  expect((await keyspace.saver().getTuple(config)).pendingWrites).toHaveLength(8);
  expect(await keyspace.saver().verify("t")).toMatchObject({ ok: true });
});

describe("an old saver that is slow or down", () => {
  it.each(["read", "write"])("lets a %s outlast timeoutMs while each step is within it", async (use) => {
    const getTuple = old.getTuple.bind(old);
    const now = performance.now.bind(performance);
    let skipped = 0;
    const clock = vi.spyOn(performance, "now").mockImplementation(() => now() + skipped);
    onTestFinished(() => clock.mockRestore());
    old.getTuple = (at) => ((skipped += 50_000), getTuple(at));
    const saver = switched({ timeoutMs: 60_000 });
    await (use === "read" ? saver.getTuple(config) : saver.putWrites(head, [["x", 1]], "task"));
    expect(await readChat(keyspace.saver())).toEqual(transcript(3));
  });

  it("times out when one step hangs, and succeeds later", async () => {
    const { held, reached, release } = holdReads(old, 5);
    const saver = switched({ migrateFrom: held, timeoutMs: 60_000 });
    vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
    onTestFinished(() => void vi.useRealTimers());
    const reading = saver.getTuple(config);
    await reached;
    vi.advanceTimersByTime(60_000);
    await expect(reading).rejects.toMatchObject({ code: "TIMEOUT", threadId: "t" });
    release();
    expect(await readChat(saver)).toEqual(transcript(3));
  });

  it("fails rather than start the thread afresh", async () => {
    const saver = switched();
    const reads = vi.spyOn(old, "getTuple").mockRejectedValue(new Error("connection refused"));
    await expect(chat(saver, 0, 1)).rejects.toThrow(/MemorySaver could not be read: connection refused/);
    await expect(putValues(saver, head, { x: 1 })).rejects.toMatchObject({ code: "CANNOT_MIGRATE" });
    expect(await keyspace.keys()).toEqual([]);
    reads.mockRestore();
    expect(await readChat(saver)).toEqual(transcript(3));
  });

  it("is not asked about threads that were migrated or began here, which cost no more than usual", async () => {
    const [saver, plain] = [switched(), keyspace.saver()];
    for (const id of ["t", "new"]) await chat(saver, 3, 4, threadConfig(id));
    const down = () => Promise.reject(new Error("down"));
    const gone = { getTuple: down, list: down, put: down, putWrites: down };
    for (const id of ["t", "new"]) {
      const at = threadConfig(id);
      expect(await readChat(switched({ migrateFrom: gone }), at)).toEqual(await readChat(plain, at));
      expect((await serverCost(keyspace.redis.client, () => saver.getTuple(at))).scripts).toBe(1);
    }
  });
});

describe("a thread does not come back", () => {
  const ARRIVALS = {
    "migrated on first use": () => switched().getTuple(config),
    "migrated in bulk": () => migrate(old, switched()),
    "migrated in bulk without a migration status, then used": () =>
      migrate(old, keyspace.saver()).then(() => readChat(switched())),
  };

  it.each(Object.keys(ARRIVALS))("once it has expired, after being %s", async (arrival) => {
    await ARRIVALS[arrival]();
    await keyspace.saver().setThreadTTL("t", 0.0005);
    await expect.poll(keyspace.keys).toEqual(onlyStatus());
    expect(await migrate(old, keyspace.saver())).toMatchObject({ threads: 0, skipped: 1 });
    expect(await switched().getTuple(config)).toBeUndefined();
  });

  it.each([
    ["before any migration", async () => {}],
    ["after a bulk migration without a migration status", () => migrate(old, keyspace.saver())],
    ...Object.entries(ARRIVALS),
  ])("once it is deleted: %s", async (_, arrive) => {
    await arrive();
    await switched().deleteThread("t");
    expect(await keyspace.keys()).toEqual(onlyStatus());
    await chat(old, 3, 4);
    expect(await switched().getTuple(config)).toBeUndefined();
    await chat(switched(), 0, 1);
    expect(await readChat(switched())).toEqual(transcript(1));
    expect(await readChat(old)).toEqual(transcript(4));
  });

  it.each(["first use", "migrate"])("when it is deleted while %s is migrating it elsewhere", async (migrator) => {
    const { held, reached, release } = holdReads(old, 5);
    const migrating =
      migrator === "migrate" ? migrate(held, keyspace.saver()) : readChat(switched({ migrateFrom: held }));
    await reached;
    await switched().deleteThread("t");
    release();
    await migrating;
    expect(await keyspace.keys()).toEqual(onlyStatus());
  });
});

it("leaves no migration status for a thread that the old saver never had", async () => {
  const at = threadConfig("new");
  await switched().getTuple(threadConfig("nowhere"));
  await switched().deleteThread("nowhere");
  await chat(switched(), 0, 2, at);
  await switched().deleteThread("new");
  await chat(switched(), 0, 2, at);
  await switched().setThreadTTL("new", 0.0005);
  await expect.poll(keyspace.keys).toEqual([]);
});

it("finds a thread that the old saver gained after it was first asked", async () => {
  const [saver, at] = [switched(), threadConfig("late")];
  expect(await saver.getTuple(at)).toBeUndefined();
  await chat(old, 0, 2, at);
  expect(await readChat(saver, at)).toEqual(transcript(2));
});

it.each([false, true])("fetches the turns taken since a bulk migration (the copy has expired: %s)", async (expired) => {
  await migrate(old, switched({ defaultTTL: expired ? 0.0005 : 60 }));
  if (expired) await expect.poll(keyspace.keys).toEqual(onlyStatus());
  await chat(old, 3, 5);
  await chat(switched(), 5, 6);
  expect(await readChat(keyspace.saver())).toEqual(transcript(6));
});

it("migrates threads from another prefix, which is itself still migrating them in", async () => {
  const between = keyspace.redis.saver({ migrateFrom: old });
  expect(await readChat(switched({ migrateFrom: between }))).toEqual(transcript(3));
});

it("does not show the old saver's settings when it is logged", () => {
  old.url = "postgres://user:hunter2@db";
  expect(inspect(switched(), { depth: 20 })).not.toContain("hunter2");
});
