import { Command, MessagesAnnotation, START, StateGraph } from "@langchain/langgraph";
import { describe, expect, it } from "vitest";
import { putValues, threadConfig } from "../support/scripted-thread.js";
import { textOf } from "../support/seeded-random.js";
import { approvalsGraph, ask, chat, readChat, transcript } from "../support/graphs.js";
import { useKeyspace } from "../support/use-keyspace.js";

const keyspace = useKeyspace();
const MINUTE = 60_000;

/** The distinct TTLs of the thread's keys, in whole minutes. */
const ttls = async () => [...new Set((await keyspace.ttls()).map((ms) => (ms < 0 ? "none" : Math.ceil(ms / MINUTE))))];

/** Stands in for waiting until only a minute is left. */
async function age() {
  for (const key of await keyspace.keys()) await keyspace.redis.client.pexpire(key, MINUTE);
}

describe("defaultTTL", () => {
  it("is off by default", async () => {
    await chat(keyspace.saver(), 0, 2);
    expect(await ttls()).toEqual(["none"]);
  });

  it("is renewed on every key by a put, also on those that the put does not touch", async () => {
    const saver = keyspace.saver({ defaultTTL: 30 });
    const config = await putValues(saver, threadConfig(), { early: [textOf(1)] });
    expect(await ttls()).toEqual([30]);
    await age();
    await putValues(keyspace.saver({ defaultTTL: 30 }), config, { late: [textOf(2)] });
    expect(await ttls()).toEqual([30]);
  });

  it("covers a pending write that opens a thread", async () => {
    const config = threadConfig("t", { checkpoint_ns: "", checkpoint_id: "not-yet-stored" });
    await keyspace.saver({ defaultTTL: 30 }).putWrites(config, [["items", [textOf(1)]]], "task");
    expect(await ttls()).toEqual([30]);
  });

  it("leaves no key of a finished, an interrupted or an aborted run", async () => {
    const saver = keyspace.saver({ defaultTTL: 30 });
    await chat(saver, 0, 2, threadConfig("finished"));
    const approvals = approvalsGraph(saver, [], { nested: true });
    await approvals.invoke({ done: transcript(1) }, threadConfig("interrupted"));
    await approvals.invoke(new Command({ resume: "yes" }), threadConfig("interrupted"));
    const controller = new AbortController();
    const aborted = new StateGraph(MessagesAnnotation)
      .addNode("hang", () => new Promise(() => controller.abort()))
      .addEdge(START, "hang")
      .compile({ checkpointer: saver })
      .invoke(ask(0), { ...threadConfig("aborted"), signal: controller.signal });
    await expect(aborted).rejects.toThrow(/abort/i);
    await saver.end();
    expect(await ttls()).toEqual([30]);
    for (const key of await keyspace.keys()) await keyspace.redis.client.pexpire(key, 1);
    await expect.poll(keyspace.keys).toEqual([]);

    expect(await keyspace.saver().getTuple(threadConfig("finished"))).toBeUndefined();
  });

  it("lets a warm saver start an expired thread afresh", async () => {
    const saver = keyspace.saver({ defaultTTL: 30 });
    await chat(saver, 0, 3);
    for (const key of await keyspace.keys()) await keyspace.redis.client.pexpire(key, 1);
    await expect.poll(keyspace.keys).toEqual([]);
    await chat(saver, 0, 2);
    expect(await readChat(keyspace.saver())).toEqual(transcript(2));
  });
});

describe("a read", () => {
  it.each([
    [false, 1],
    [true, 30],
  ])("with refreshOnRead %s leaves %i minutes on every key", async (refreshOnRead, minutes) => {
    const saver = keyspace.saver({ defaultTTL: 30, refreshOnRead });
    await putValues(saver, await putValues(saver, threadConfig(), { early: [textOf(1)] }), { late: [textOf(2)] });
    for (const reader of [saver, keyspace.saver({ defaultTTL: 30, refreshOnRead })]) {
      await age();
      await reader.getTuple(threadConfig());
      expect(await ttls()).toEqual([minutes]);
    }
  });

  it("of an unused thread writes nothing", async () => {
    expect(await keyspace.saver({ defaultTTL: 30, refreshOnRead: true }).getTuple(threadConfig())).toBeUndefined();
    expect(await keyspace.keys()).toEqual([]);
  });
});

describe("setThreadTTL", () => {
  const saver = () => keyspace.saver({ defaultTTL: 30, refreshOnRead: true });

  it.each([
    [90, 90],
    [5, 5],
    [null, "none"],
  ])("to %s outlasts later turns, reads and new channels", async (setting, expected) => {
    const warm = saver();
    await chat(warm, 0, 1);
    expect(await saver().setThreadTTL("t", setting)).toBe(true);
    expect(await ttls()).toEqual([expected]);
    await chat(warm, 1, 2);
    await putValues(saver(), (await saver().getTuple(threadConfig())).config, { other: [textOf(1)] });
    expect(await ttls()).toEqual([expected]);
    await saver().setThreadTTL("t", "default");
    expect(await ttls()).toEqual([30]);
  });

  it("gives a TTL under a saver that has no default, and takes it away again", async () => {
    await chat(keyspace.saver(), 0, 1);
    await keyspace.saver().setThreadTTL("t", 10);
    await chat(keyspace.saver(), 1, 2);
    expect(await ttls()).toEqual([10]);
    await keyspace.saver().setThreadTTL("t", "default");
    expect(await ttls()).toEqual(["none"]);
  });

  it("answers false for an unused thread, and writes nothing", async () => {
    expect(await saver().setThreadTTL("t", null)).toBe(false);
    expect(await keyspace.keys()).toEqual([]);
  });

  it("is forgotten with the thread", async () => {
    const warm = saver();
    await chat(warm, 0, 1);
    await warm.setThreadTTL("t", null);
    await saver().deleteThread("t");
    await chat(warm, 0, 1);
    expect(await ttls()).toEqual([30]);
  });

  it.each([0, -1, NaN, Infinity, 1e300, "10", undefined])("refuses %s and keeps the thread", async (minutes) => {
    await chat(saver(), 0, 1);
    await expect(saver().setThreadTTL("t", minutes)).rejects.toMatchObject({
      code: expect.stringMatching(/^INVALID_/),
    });
    expect(await ttls()).toEqual([30]);
  });
});
