import { inspect } from "node:util";
import { emptyCheckpoint } from "@langchain/langgraph-checkpoint";
import { Redis } from "ioredis";
import { describe, expect, it, onTestFinished } from "vitest";
import { RedisDeltaSaver } from "../../src/index.js";
import { collect } from "../support/collect.js";
import { putValues, threadConfig } from "../support/scripted-thread.js";
import { useRedis } from "../support/use-redis.js";
import { chat, readChat, transcript } from "../support/graphs.js";
import { useKeyspace } from "../support/use-keyspace.js";

const keyspace = useKeyspace();
const failureOf = async (work: () => unknown) => {
  try {
    await work();
  } catch (error) {
    return error;
  }
  return expect.unreachable("It did not fail.");
};
const naming = (code: string, text: string) => ({ code, message: expect.stringContaining(text) });

describe("options", () => {
  it.each([
    [{ defaultTtl: 5 }, "defaultTtl"],
    [{ cache: { maxEntries: 5 } }, "maxEntries"],
    [{ limits: { maxSize: 5 } }, "maxSize"],
    [{ defaultTTL: 0 }, "defaultTTL"],
    [{ defaultTTL: "60" }, "defaultTTL"],
    [{ defaultTTL: NaN }, "defaultTTL"],
    [{ refreshOnRead: "yes" }, "refreshOnRead"],
    [{ prefix: 7 }, "prefix"],
    [{ prefix: "a{}" }, "prefix"],
    [{ serde: {} }, "serde"],
    [{ cache: { maxBytes: -1 } }, "maxBytes"],
    [{ timeoutMs: -1 }, "timeoutMs"],
    [{ limits: { maxDepth: 0 } }, "maxDepth"],
  ])("%o is refused by name", async (options, name) => {
    const expected = naming("INVALID_OPTION", name);
    expect(await failureOf(() => new RedisDeltaSaver(keyspace.redis.client, options))).toMatchObject(expected);
    await expect(RedisDeltaSaver.fromUrl(keyspace.redis.url, options)).rejects.toMatchObject(expected);
  });

  it("a client takes no connection option", async () => {
    const error = await failureOf(() => new RedisDeltaSaver(keyspace.redis.client, { connection: { cluster: true } }));
    expect(error).toMatchObject(naming("INVALID_OPTION", "connection"));
  });

  it("the default prefix is langgraph", async () => {
    await chat(new RedisDeltaSaver(keyspace.redis.client), 0, 1, threadConfig("default-prefix"));
    const keys = await keyspace.redis.client.keys("*default-prefix*");
    expect(keys).not.toEqual([]);
    expect(keys.filter((key) => !key.startsWith("langgraph:"))).toEqual([]);
  });
});

describe("connections", () => {
  it("end() leaves a borrowed client open", async () => {
    await keyspace.saver().end();
    expect(await keyspace.redis.client.ping()).toBe("PONG");
  });

  it("end() closes an owned one, may be repeated, and later calls say so", async () => {
    const clients = async () => (await keyspace.redis.client.client("LIST")).trim().split("\n").length;
    const before = await clients();
    const saver = await RedisDeltaSaver.fromUrl(keyspace.redis.url, { prefix: keyspace.prefix });
    await chat(saver, 0, 1);
    expect(await clients()).toBeGreaterThan(before);
    await saver.end();
    await saver.end();
    await expect.poll(clients).toBe(before);
    await expect(saver.getTuple(threadConfig())).rejects.toMatchObject({ code: "SAVER_CLOSED" });
  });

  it("a client's keyPrefix goes before every key", async () => {
    const client = new Redis(keyspace.redis.url, { keyPrefix: `${keyspace.prefix}:` });
    onTestFinished(() => client.disconnect());
    const saver = () => new RedisDeltaSaver(client, { prefix: "inner" });
    await chat(saver(), 0, 2);
    expect(await readChat(saver())).toEqual(transcript(2));
    expect(await collect(saver().list({}))).toHaveLength(6);
    expect(await readChat(keyspace.saver({ prefix: `${keyspace.prefix}:inner` }))).toEqual(transcript(2));
    await saver().deleteThread("t");
    expect(await keyspace.keys()).toEqual([]);
  });
});

describe("a URL", () => {
  const PASSWORD = "hunter2-secret";
  const guarded = useRedis();

  // Whatever a lenient parser made of these, they name only this test's own server.
  it.each([
    ["another scheme", (port) => `http://user:${PASSWORD}@127.0.0.1:${port}`],
    ["no scheme", (port) => `user:${PASSWORD}@127.0.0.1:${port}`],
    ["a database that is no number", (port) => `redis://user:${PASSWORD}@127.0.0.1:${port}/main`],
    ["a broken escape", (port) => `redis://user:${PASSWORD}%zz@127.0.0.1:${port}`],
  ])("with %s is refused without its password", async (_name, url) => {
    const error = await failureOf(() => RedisDeltaSaver.fromUrl(url(guarded.server.port)));
    expect(error).toMatchObject({ code: expect.stringMatching(/^INVALID_/), message: expect.stringMatching(/url/i) });
    expect(inspect(error, { depth: 10 })).not.toContain(PASSWORD);
  });

  it("with a wrong password is denied without showing it, and the right one works", async () => {
    await guarded.client.acl("SETUSER", "app", "on", ">p@ss/word", "~*", "+@all");
    const url = (password) => `redis://app:${encodeURIComponent(password)}@127.0.0.1:${guarded.server.port}/3`;
    const error = await failureOf(() => RedisDeltaSaver.fromUrl(url(PASSWORD)));
    expect(error.code).toBe("ACCESS_DENIED");
    expect(inspect(error, { depth: 10 })).not.toContain(PASSWORD);

    const saver = await RedisDeltaSaver.fromUrl(url("p@ss/word"));
    onTestFinished(() => saver.end());
    await chat(saver, 0, 1);
    expect(await guarded.client.info("keyspace")).toContain("db3:");
    expect(JSON.stringify(saver) + inspect(saver, { depth: 10 })).not.toMatch(/p@ss|p%40ss/);
  });
});

describe("thread_id", () => {
  it("may be a number, and is then the same thread as its text", async () => {
    await chat(keyspace.saver(), 0, 1, threadConfig(0));
    await chat(keyspace.saver(), 1, 2, threadConfig("0"));
    await chat(keyspace.saver(), 0, 1, threadConfig(1));
    expect(await readChat(keyspace.saver(), threadConfig(0))).toEqual(transcript(2));
    expect(await collect(keyspace.saver().list(threadConfig(0)))).toHaveLength(6);
    await Promise.all([0, 1].map((id) => keyspace.saver().deleteThread(id)));
    expect(await keyspace.keys()).toEqual([]);
  });

  it.each([undefined, null, {}, NaN])("of %s is refused by name, and nothing is written", async (thread_id) => {
    const [saver, expected] = [keyspace.saver(), naming("INVALID_ARGUMENT", "thread_id")];
    const config = { configurable: { thread_id, checkpoint_id: emptyCheckpoint().id } };
    await expect(putValues(saver, config, { x: 1 })).rejects.toMatchObject(expected);
    await expect(saver.putWrites(config, [["x", 1]], "task")).rejects.toMatchObject(expected);
    await expect(saver.deleteThread(thread_id)).rejects.toMatchObject({ code: "INVALID_ARGUMENT" });
    expect(await keyspace.keys()).toEqual([]);
  });

  it("is named when a graph runs without one", async () => {
    await expect(chat(keyspace.saver(), 0, 1, {})).rejects.toThrow("thread_id");
  });
});
