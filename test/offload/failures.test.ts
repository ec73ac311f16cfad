import { beforeEach, describe, expect, it, onTestFinished, vi } from "vitest";
import { collectObjects } from "../../src/transfer/offload/collect.js";
import { chat, readChat, transcript } from "../support/graphs.js";
import { putValues, threadConfig } from "../support/scripted-thread.js";
import { useKeyspace } from "../support/use-keyspace.js";
import { MapStore, onlyGetting, outage } from "./objects.js";

const keyspace = useKeyspace();
let url: MapStore;
const saver = (offload = {}) => keyspace.saver({ offload: { url, ...offload } });
const meta = () => `${keyspace.prefix}:{t}:meta`;
const names = () => [...url.objects.keys()];

beforeEach(async () => {
  url = new MapStore();
  await chat(saver(), 0, 2);
});

async function expectRefusals(reader, code: string) {
  const refusal = { code, threadId: "t" };
  await expect(readChat(reader)).rejects.toMatchObject(refusal);
  await expect(chat(reader, 2, 3)).rejects.toMatchObject(refusal);
  await expect(putValues(reader, threadConfig(), { a: 1 })).rejects.toMatchObject(refusal);
  await expect(reader.list(threadConfig()).next()).rejects.toMatchObject(refusal);
  await expect(reader.copyThread("t", "copy")).rejects.toMatchObject(refusal);
  expect(await keyspace.keys()).toEqual([meta()]);
}

describe("an offloaded thread never reads as a new one", () => {
  beforeEach(async () => void (await saver().offload("t")));

  it("for a saver without the option", async () => {
    await expectRefusals(keyspace.saver(), "THREAD_OFFLOADED");
    await expect(keyspace.saver().deleteThread("t")).rejects.toMatchObject({ code: "THREAD_OFFLOADED" });
    await expect(keyspace.saver().offload("t")).rejects.toMatchObject({ code: "INVALID_OPTION" });
    expect(await readChat(saver())).toEqual(transcript(2));
  });

  it("when its object is missing", async () => {
    url.objects.clear();
    await expectRefusals(saver(), "OBJECT_MISSING");
    expect(await saver().verify("t")).toMatchObject({
      ok: false,
      problems: [expect.stringContaining("does not have")],
    });
    await saver().deleteThread("t");
    expect(await readChat(saver())).toBeUndefined();
  });

  it("when its object is changed, cut short, empty or another thread's", async () => {
    const [[name, whole]] = url.objects;
    await chat(saver(), 0, 1, threadConfig("other"));
    await saver().offload("other");
    const other = [...url.objects.values()][1];
    await saver().deleteThread("other");
    const flipped = [0, 4, 7, 20, whole.length >> 1, whole.length - 1].map((at) => whole.with(at, whole[at] ^ 1));
    for (const bytes of [...flipped, whole.subarray(0, -1), new Uint8Array(), other]) {
      url.objects.set(name, bytes);
      await expect(readChat(saver())).rejects.toMatchObject({ code: "OBJECT_DAMAGED" });
    }
    await expectRefusals(saver(), "OBJECT_DAMAGED");
    expect(await saver().verify("t")).toMatchObject({ ok: false });
    url.objects.set(name, whole);
    expect(await readChat(saver())).toEqual(transcript(2));
  });

  it.each([
    ["is down", outage],
    ["never answers", () => new Promise(() => {})],
    ["answers with text", async () => "text"],
  ])("when the store %s", async (_, get) => {
    await expectRefusals(saver({ url: onlyGetting(get), timeoutMs: 20 }), "OBJECT_STORE_FAILED");
    expect(await readChat(saver())).toEqual(transcript(2));
  });

  it.each(["nonsense", "nonsense 6 100"])("when its stub is %j, and its object is then kept", async (stub) => {
    await keyspace.redis.client.hset(meta(), "stub", stub);
    await expectRefusals(saver(), "DATA_DAMAGED");
    expect(await collectObjects(saver({ graceMs: 0 }).keyspace, { force: true })).toMatchObject({
      objects: 1,
      removed: 0,
    });
  });
});

it("names the package to install when an s3:// URL finds no SDK, and loses nothing", async () => {
  // Were the SDK loaded after all, it must not go looking for credentials.
  for (const name of ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"]) vi.stubEnv(name, "test");
  vi.stubEnv("AWS_EC2_METADATA_DISABLED", "true");
  onTestFinished(() => void vi.unstubAllEnvs());
  vi.doMock("@aws-sdk/client-s3", () => Promise.reject(new Error("Cannot find package")));
  onTestFinished(() => void vi.doUnmock("@aws-sdk/client-s3"));
  const bare = saver({ url: `s3://bucket/path?endpoint=http://${new URL(keyspace.redis.url).host}` });
  const refusal = { code: "INVALID_OPTION", message: expect.stringContaining("npm install @aws-sdk/client-s3") };
  await expect(bare.offload("t")).rejects.toMatchObject(refusal);
  expect(await readChat(bare)).toEqual(transcript(2));
  await saver().offload("t");
  await expect(readChat(bare)).rejects.toMatchObject(refusal);
  expect(await readChat(saver())).toEqual(transcript(2));
});

describe("an offload", () => {
  it.each([
    ["a turn", () => chat(saver(), 2, 3), 3],
    ["a prune", () => saver().prune("t", { keepLast: 1 }), 2],
    ["a sweep that gives its object up", () => collectObjects(saver({ graceMs: 0 }).keyspace), 2],
  ])("that is overtaken by %s is refused, and removes its object", async (_, other, turns) => {
    url.before("get", other);
    await expect(saver().offload("t")).rejects.toMatchObject({ code: "THREAD_BUSY" });
    expect(names()).toEqual([]);
    expect(await readChat(keyspace.saver())).toEqual(transcript(turns));
  });

  it.each(["put", "get"] as const)("does not undo a deletion before its %s", async (verb) => {
    url.before(verb, () => saver().deleteThread("t"));
    await expect(saver().offload("t")).rejects.toMatchObject({ code: "THREAD_BUSY" });
    expect([...names(), ...(await keyspace.keys())]).toEqual([]);
  });

  it("that is overtaken by another leaves the other's object", async () => {
    url.before("put", () => saver().offload("t"));
    await expect(saver().offload("t")).rejects.toMatchObject({ code: "THREAD_BUSY" });
    expect(names()).toHaveLength(1);
    expect(await readChat(saver())).toEqual(transcript(2));
  });

  it.each([
    ["is down", () => url.before("put", outage)],
    ["loses what it accepted", () => url.before("get", () => url.objects.clear())],
  ])("leaves the thread in Redis if the store %s", async (_, arrange) => {
    arrange();
    await expect(saver().offload("t")).rejects.toMatchObject({ code: "OBJECT_STORE_FAILED" });
    expect(await readChat(keyspace.saver())).toEqual(transcript(2));
  });

  it("straight after a return keeps the earlier object, for a failover that undoes both", async () => {
    await saver().offload("t");
    const stub = await keyspace.redis.client.hgetall(meta());
    await chat(saver(), 2, 3);
    await saver().offload("t");
    expect(await collectObjects(saver().keyspace)).toMatchObject({ objects: 2, removed: 0 });
    await keyspace.redis.client.multi().del(meta()).hset(meta(), stub).exec();
    expect(await readChat(saver())).toEqual(transcript(2));
  });

  it("removes the earlier object once its grace is over", async () => {
    await saver().offload("t");
    const [earlier] = names();
    await readChat(saver());
    await saver({ graceMs: 200 }).offload("t");
    await expect.poll(names, { timeout: 10_000 }).not.toContain(earlier);
    expect(await readChat(saver())).toEqual(transcript(2));
  });

  it("stops at its signal", async () => {
    const stop = new AbortController();
    url.before("put", () => stop.abort());
    await expect(saver().offload("t", { signal: stop.signal })).rejects.toMatchObject({ name: "AbortError" });
    expect(names()).toEqual([]);
  });

  it("refuses a torn thread", async () => {
    await saver().compact("t");
    await keyspace.redis.client.del(`${keyspace.prefix}:{t}:blocks`);
    await expect(saver().offload("t")).rejects.toMatchObject({ code: "THREAD_TORN" });
    expect(url.calls).toEqual([]);
  });

  it("works on a full server, as does deleting the thread", async () => {
    await keyspace.redis.client.config("SET", "maxmemory", 1);
    try {
      await saver().offload("t");
      await saver().deleteThread("t");
    } finally {
      await keyspace.redis.client.config("SET", "maxmemory", 0);
    }
    expect([...names(), ...(await keyspace.keys())]).toEqual([]);
  });
});

describe("deleting", () => {
  beforeEach(async () => void (await saver().offload("t")));

  it.each([
    ["is out", async () => {}],
    ["has just come back", () => readChat(saver())],
    [
      "has been overwritten by a copy",
      async () => {
        await chat(saver(), 0, 1, threadConfig("other"));
        await saver().copyThread("other", "t", { overwrite: true });
        expect(await readChat(saver())).toEqual(transcript(1));
        await saver().deleteThread("other");
      },
    ],
  ])("a thread that %s removes its object", async (_, arrange) => {
    await arrange();
    await saver().deleteThread("t");
    expect([...names(), ...(await keyspace.keys())]).toEqual([]);
  });

  it("needs the option as long as the thread has an object", async () => {
    await readChat(saver());
    await expect(keyspace.saver().deleteThread("t")).rejects.toMatchObject({ code: "THREAD_OFFLOADED" });
    expect(await readChat(keyspace.saver())).toEqual(transcript(2));
  });

  it("removes every object through a store that cannot list", async () => {
    const unlisted = { put: url.put.bind(url), get: url.get.bind(url), delete: url.delete.bind(url) };
    for (const turn of [2, 3]) {
      await chat(saver({ url: unlisted }), turn, turn + 1);
      await saver({ url: unlisted }).offload("t");
    }
    expect(names()).toHaveLength(3);
    await saver({ url: unlisted }).deleteThread("t");
    expect([...names(), ...(await keyspace.keys())]).toEqual([]);
  });

  it("removes nothing for a caller that has lost the lock", async () => {
    const holder = saver();
    const deleting = holder.withLock("t", async () => {
      await keyspace.redis.client.del(`${keyspace.prefix}:{t}:lock`);
      await holder.deleteThread("t");
    });
    await expect(deleting).rejects.toMatchObject({ code: "LOCK_LOST" });
    expect(await readChat(saver())).toEqual(transcript(2));
  });

  it.each([
    ["a second call", () => saver().deleteThread("t")],
    ["a read", async () => expect(await readChat(saver())).toBeUndefined()],
    ["a sweep", () => collectObjects(saver().keyspace)],
  ])("fails while the store is down, and is finished by %s", async (_, finish) => {
    url.before("delete", outage);
    await expect(saver().deleteThread("t")).rejects.toMatchObject({ code: "OBJECT_STORE_FAILED" });
    await finish();
    expect([...names(), ...(await keyspace.keys())]).toEqual([]);
  });

  it("is not undone by a read that has fetched the object", async () => {
    const get = async (name) => {
      const bytes = await url.get(name);
      await saver().deleteThread("t");
      return bytes;
    };
    expect(await readChat(saver({ url: onlyGetting(get) }))).toBeUndefined();
    expect(await keyspace.keys()).toEqual([]);
  });
});
