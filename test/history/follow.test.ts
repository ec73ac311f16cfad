import { expect, it, onTestFinished } from "vitest";
import { RedisDeltaSaver } from "../../src/index.js";
import { MapStore } from "../offload/objects.js";
import { collect } from "../support/collect.js";
import { chat } from "../support/graphs.js";
import { putValues, threadConfig } from "../support/scripted-thread.js";
import { useKeyspace } from "../support/use-keyspace.js";
import { follower } from "./support.js";

const keyspace = useKeyspace();

function ownSaver(options = {}, url = keyspace.redis.url) {
  const saver = new RedisDeltaSaver(url, { prefix: keyspace.prefix, ...options });
  onTestFinished(() => saver.end());
  return saver;
}

async function expectAll(following, saver = keyspace.saver()) {
  const stored = await collect(saver.changes("t"));
  await expect.poll(() => following.seen.length).toBeGreaterThanOrEqual(stored.length);
  expect(following.seen).toEqual(stored);
}

const published = async () =>
  Number(/cmdstat_publish:calls=(\d+)/.exec(await keyspace.redis.client.info("commandstats"))?.[1] ?? 0);

it("waits for a thread that does not exist yet, and makes no key for it", async () => {
  const { saver, proxy } = await keyspace.intercepted();
  const following = follower(saver);
  await expect.poll(() => proxy.requests).toBeGreaterThan(1);
  expect(await keyspace.keys()).toEqual([]);
  await chat(keyspace.saver(), 0, 2);
  await expectAll(following);
  expect(following.seen).toHaveLength(6);
});

it("has writers announce their appends only while the thread is followed", async () => {
  const before = await published();
  await chat(keyspace.saver(), 0, 1);
  expect(await published()).toBe(before);
  const following = follower(ownSaver());
  await expectAll(following);
  await chat(keyspace.saver(), 0, 1, threadConfig("other"));
  expect(await published()).toBe(before);
  await chat(keyspace.saver(), 1, 2);
  expect(await published()).toBeGreaterThan(before);
  const [channel] = (await keyspace.redis.client.pubsub("CHANNELS", `${keyspace.prefix}*`)) as string[];
  expect(await keyspace.keys()).toContain(channel);
  await expectAll(following);

  following.stop.abort(new Error("enough"));
  expect(await following.ended).toMatchObject({ message: "enough" });
  await expect.poll(() => keyspace.redis.client.pubsub("CHANNELS", `${keyspace.prefix}*`)).toEqual([]);
  const announcesAWrite = async () => {
    const earlier = await published();
    await putValues(keyspace.saver(), threadConfig(), {});
    return (await published()) > earlier;
  };
  await expect.poll(announcesAWrite, { interval: 1000 }).toBe(false);
});

it("has no gap or repeat across compaction, offloading, a rewrite and reconnects", async () => {
  const options = { offload: { url: new MapStore() } };
  const { saver, proxy } = await keyspace.intercepted(undefined, options);
  const writer = keyspace.saver(options);
  const following = follower(saver);
  const steps: (() => unknown)[] = [
    () => writer.compact("t"),
    proxy.cut,
    () => writer.offload("t"),
    () => writer.rewrite("t"),
    proxy.cut,
  ];
  for (const [at, step] of steps.entries()) {
    await chat(writer, 4 * at, 4 * at + 4);
    await step();
  }
  await chat(writer, 20, 21);
  await expectAll(following, writer);
  expect(following.seen).toHaveLength(63);

  await writer.offload("t");
  const requests = proxy.requests;
  await expect.poll(() => proxy.requests).toBeGreaterThan(requests + 3);
  expect(await collect(writer.listThreads())).toMatchObject([{ offloaded: true }]);
});

it("outlasts a Redis that does not answer for longer than timeoutMs", async () => {
  await chat(keyspace.saver(), 0, 1);
  const { saver, proxy } = await keyspace.intercepted(undefined, { timeoutMs: 1000 });
  const following = follower(saver);
  await expectAll(following);
  let hasStalled = false;
  proxy.visit = async () => {
    proxy.visit = () => {};
    await new Promise((resolve) => setTimeout(resolve, 1500));
    hasStalled = true;
  };
  await expect.poll(() => hasStalled).toBe(true);
  await chat(keyspace.saver(), 1, 2);
  await expectAll(following);
});

it.each([
  ["may not write", ["&*", "+@all", "-@write"]],
  ["may not subscribe", ["resetchannels", "+@all"]],
])("follows as a user who %s", async (_, rules) => {
  const { client, server } = keyspace.redis;
  await client.call("ACL", "SETUSER", keyspace.prefix, "on", ">password", "~*", ...rules);
  await chat(keyspace.saver(), 0, 1);
  const following = follower(ownSaver({}, `redis://${keyspace.prefix}:password@127.0.0.1:${server.port}`));
  await expectAll(following);
  await chat(keyspace.saver(), 1, 2);
  await expectAll(following);
});

it.each([
  ["THREAD_NOT_FOUND", "the thread is deleted", () => keyspace.saver().deleteThread("t")],
  ["THREAD_NOT_FOUND", "another takes its id", () => keyspace.saver().copyThread("u", "t", { overwrite: true })],
  ["SAVER_CLOSED", "its saver ends", (saver) => saver.end()],
])("ends with %s when %s", async (code, _, happen) => {
  for (const id of ["t", "u"]) await chat(keyspace.saver(), 0, 1, threadConfig(id));
  const saver = ownSaver();
  const following = follower(saver);
  await expectAll(following);
  await happen(saver);
  expect(await following.ended).toMatchObject({ code });
  expect(following.seen).toHaveLength(3);
});
