import { Redis } from "ioredis";
import { beforeEach, describe, expect, it, onTestFinished } from "vitest";
import { RedisDeltaSaver } from "../../src/index.js";
import { collectObjects } from "../../src/transfer/offload/collect.js";
import { frozen, thaw } from "../fixtures/releases.js";
import { putValues, readValues, threadConfig } from "../support/scripted-thread.js";
import { deployment, MapStore } from "./objects.js";

let url: MapStore;
let redis: Awaited<ReturnType<typeof deployment>>;
beforeEach(async () => void (redis = await deployment((url = new MapStore()))));

const sweep = (where = redis, terms = {}) => collectObjects(where.saver({ graceMs: 0 }).keyspace, terms);

async function offloaded(writer, ...ids: string[]) {
  for (const id of ids) {
    await putValues(writer, threadConfig(id), { id });
    await writer.offload(id);
  }
}

async function expectWhole(reader, ...ids: string[]) {
  for (const id of ids) expect(await readValues(reader, threadConfig(id))).toEqual({ id });
}

async function expire(id: string) {
  await redis.client.pexpire(`langgraph:{${id}}:meta`, 1);
  await expect.poll(() => redis.saver().getThreadInfo(id)).toBeUndefined();
}

function clientWith(server, options = {}) {
  const client = new Redis(server.url, { enableReadyCheck: false, ...options });
  onTestFinished(() => client.disconnect());
  return client;
}

describe("an expired thread's object", () => {
  it("is removed with what returns have left, and nothing else is", async () => {
    const long = "é".repeat(500);
    await offloaded(redis.saver({ defaultTTL: 10 }), "out", long, "expired", `${long} expired`, "back");
    const [name] = url.objects.keys();
    url.objects.set(`${name.slice(0, 15)}notes.txt`, new Uint8Array());
    for (const id of ["expired", `${long} expired`]) await expire(id);
    await expectWhole(redis.saver(), "back");
    expect(await collectObjects(redis.saver().keyspace)).toMatchObject({ objects: 5, removed: 0, foreign: 0 });
    expect(await sweep()).toMatchObject({ objects: 5, removed: 3 });
    expect(url.objects.size).toBe(3);
    await expectWhole(redis.saver(), "out", long, "back");
  });

  it("is removed after a restart, and when a new thread has the id", async () => {
    await offloaded(redis.saver({ defaultTTL: 10 }), "t");
    await redis.restore(await redis.backUp());
    await expire("t");
    await offloaded(redis.saver(), "t");
    expect(await sweep()).toMatchObject({ objects: 2, removed: 1 });
    await expectWhole(redis.saver(), "t");
  });

  it("is removed if it is of version 1, and a sweep has seen it with a TTL", async () => {
    const old = frozen("0.2", "offloaded, pruned");
    await thaw(redis.client, "langgraph", old, { store: url });
    await redis.client.pexpire(`langgraph:{${old.threadId}}:meta`, 600_000);
    expect(await sweep()).toMatchObject({ objects: 1, removed: 0 });
    await expire(old.threadId);
    expect(await sweep()).toMatchObject({ objects: 1, removed: 1 });
    expect(await redis.client.hkeys("langgraph:objects")).toEqual(["heartbeat"]);
  });

  it("is removed by an erasure if it is of version 1, and a sweep has seen it with a TTL", async () => {
    const old = frozen("0.2", "offloaded, owned");
    await thaw(redis.client, "langgraph", old, { store: url });
    await redis.client.pexpire(`langgraph:{${old.threadId}}:meta`, 600_000);
    await sweep();
    await expire(old.threadId);
    expect(await redis.saver().findThreads({ owner: "bob" })).toEqual({ threads: [] });
    await redis.saver().deleteThreads({ owner: "bob" });
    expect(url.objects.size).toBe(0);
  });

  it.each([
    ["deleteThread", (saver) => saver.deleteThread("t")],
    ["deleteThreads", (saver) => saver.deleteThreads({ owner: "ann" })],
  ])("is removed at once by %s", async (_, remove) => {
    const saver = redis.saver({ defaultTTL: 10, ownerKey: "user" });
    await putValues(saver, threadConfig("t", { user: "ann" }), { a: 1 });
    await saver.offload("t");
    await expire("t");
    await remove(saver);
    expect(url.objects.size).toBe(0);
  });
});

describe("in a place that is shared", () => {
  const options = () => ({ defaultTTL: 10, offload: { url, graceMs: 0 } });

  it("sweeps and deletions leave the objects of other prefixes and databases", async () => {
    const selecting = clientWith(redis.server);
    const others = [
      clientWith(redis.server, { db: 1 }),
      clientWith(redis.server, { keyPrefix: "app:" }),
      selecting,
    ].map((client) => new RedisDeltaSaver(client, options()));
    await selecting.select(2);
    others.push(redis.saver({ prefix: "other" }));
    for (const saver of [...others, redis.saver(options())]) await offloaded(saver, "t");
    await redis.saver().deleteThread("t");
    expect(await sweep(redis, { force: true })).toMatchObject({ objects: 0 });
    for (const other of others) await expectWhole(other, "t");
  });

  it("they leave those of another server, also where INFO is refused", async () => {
    const savers = [];
    for (const { client, server } of [redis, await deployment(url)]) {
      await client.call("ACL", "SETUSER", "no-info", "on", ">password", "~*", "+@all", "-info");
      savers.push(new RedisDeltaSaver(clientWith(server, { username: "no-info", password: "password" }), options()));
    }
    const [ours, theirs] = savers;
    await offloaded(ours, "both", "expired");
    await offloaded(theirs, "both", "theirs");
    await expire("expired");
    expect(await collectObjects(ours.keyspace)).toMatchObject({ objects: 4, removed: 1, foreign: 2 });
    for (const id of ["both", "theirs"]) await ours.deleteThread(id);
    expect(url.objects.size).toBe(2);
    await expectWhole(theirs, "both", "theirs");
  });

  it("a copy of a Redis leaves what the original has offloaded since", async () => {
    const writer = redis.saver({ defaultTTL: 10 });
    await offloaded(writer, "before");
    await putValues(writer, threadConfig("hot"), { id: "hot" });
    const copy = await deployment(url);
    await copy.restore(await redis.backUp());
    await offloaded(writer, "hot", "later");
    await offloaded(copy.saver({ defaultTTL: 10 }), "copy's");
    expect(await sweep(copy)).toMatchObject({ objects: 4, removed: 0, foreign: 2 });
    await expectWhole(writer, "before", "hot", "later");
  });

  it("an empty Redis removes nothing, unless forced", async () => {
    const writer = redis.saver({ defaultTTL: 10 });
    await Promise.all(Array.from({ length: 101 }, (_, at) => offloaded(writer, `t${at}`)));
    await redis.client.flushall();
    expect(await sweep()).toEqual({ objects: 101, removed: 0, foreign: 101, unrecognised: true });
    expect(await sweep(redis, { force: true })).toEqual({
      objects: 101,
      removed: 101,
      foreign: 0,
      unrecognised: false,
    });
  });
});
