import { createHash } from "node:crypto";
import { MessagesAnnotation, START, StateGraph } from "@langchain/langgraph";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { addSweepJob, digestOf, openQueue } from "../../src/worker/jobs.js";
import { thaw } from "../fixtures/releases.js";
import { STAGES } from "../legacy/support.js";
import { collect } from "../support/collect.js";
import { chatGraph, readChat, transcript, wholeHistory } from "../support/graphs.js";
import { tear } from "../support/inspect-redis.js";
import { putValues, threadConfig } from "../support/scripted-thread.js";
import { useRedis } from "../support/use-redis.js";
import { listed, queueKey, startWorker, talk, untilDrained } from "./rig.js";

const redis = useRedis();
const MINUTE = 60_000;
const HOUR = 60 * MINUTE;

function setUp() {
  const prefix = redis.prefix();
  const queue = openQueue(redis.client, prefix);
  onTestFinished(() => queue.close());

  /** A worker without a schedule. Its `sweep` runs one, and all the jobs that it queues, and returns its log line. */
  async function sweeper(options = {}) {
    const worker = await startWorker({ url: redis.url, prefix, idle: "0s", ...options });
    async function sweep() {
      const before = worker.logged("sweep finished").length;
      await addSweepJob(queue);
      await untilDrained(redis.client, prefix);
      return worker.logged("sweep finished")[before];
    }
    return { ...worker, sweep };
  }
  const noteOf = (threadId: string) => queueKey(prefix, `settled:${digestOf(threadId)}`);
  return { prefix, saver: redis.saver({ prefix }), sweeper, noteOf };
}

/** Puts this process's clock ahead until the test ends. */
function skipAhead(ms: number) {
  const now = Date.now;
  const clock = vi.spyOn(Date, "now").mockImplementation(() => now() + ms);
  onTestFinished(() => clock.mockRestore());
}

async function backdated(ms: number, work: () => Promise<unknown>) {
  onTestFinished(() => void vi.useRealTimers());
  vi.useFakeTimers({ toFake: ["Date"], now: Date.now() - ms });
  await work();
  vi.useRealTimers();
}

describe("a sweep", () => {
  it("compacts a busy thread only once it is due", async () => {
    const { saver, sweeper } = setUp();
    await talk(saver, "due", 4);
    await talk(saver, "young", 3);
    const { sweep } = await sweeper({ after: 12, idle: "1h" });
    expect(await sweep()).toMatchObject({ threads: 2, queued: 1 });
    expect(await sweep()).toMatchObject({ queued: 0 });
    expect(await listed(saver, "due")).toMatchObject({ uncompacted: 0 });
    expect(await listed(saver, "young")).toMatchObject({ uncompacted: 9 });
  });

  it("packs a thread of one turn once it is idle", async () => {
    const { saver, sweeper } = setUp();
    await talk(saver, "t", 1);
    const { bytes } = await listed(saver, "t");
    expect(await (await sweeper()).sweep()).toMatchObject({ queued: 1 });
    expect((await listed(saver, "t")).bytes).toBeLessThan(bytes);
    expect(await readChat(saver)).toEqual(transcript(1));
  });

  it("converts the idle threads of release 0.2, those that it had compacted too, and does so once", async () => {
    const { prefix, saver, sweeper } = setUp();
    const stages = Object.values<any>(STAGES);
    for (const [at, thread] of stages.entries()) await thaw(redis.client, prefix, thread, { as: `t${at}` });
    const histories = () =>
      Promise.all(stages.map((_, at) => wholeHistory(redis.saver({ prefix }), threadConfig(`t${at}`))));
    const before = await histories();
    const threads = () => collect<any>(saver.listThreads());
    expect(await threads()).toContainEqual(expect.objectContaining({ legacy: true, uncompacted: 0 }));
    const { sweep } = await sweeper();
    expect(await sweep()).toMatchObject({ queued: stages.length });
    expect((await threads()).filter(({ legacy, uncompacted }) => legacy || uncompacted > 0)).toEqual([]);
    expect(await sweep()).toMatchObject({ queued: 0 });
    expect(await histories()).toEqual(before);
  });

  it("does not come back to threads that compaction cannot shrink", async () => {
    const { prefix, saver, sweeper } = setUp();
    const noise = (outputLength: number) => createHash("shake256", { outputLength }).update(`${outputLength}`).digest();
    const sizes = [1000, 300_000, 5_000_000];
    for (const size of sizes) await putValues(saver, threadConfig(`sealed ${size}`), { file: noise(size) });
    await saver.end();
    const writer = redis.saver({ prefix });
    await putValues(writer, threadConfig("just written"), { file: noise(2000) });
    const { sweep, logged } = await sweeper();
    expect(await sweep()).toMatchObject({ queued: 4 });
    expect(logged("thread compacted").flatMap(({ notes }) => notes)).toContainEqual(expect.stringContaining("smaller"));
    expect(await sweep()).toMatchObject({ threads: 4, queued: 0 });
  });

  it("keeps the newest turns under keepTurns, and does not come back for them", async () => {
    const { saver, sweeper } = setUp();
    await talk(saver, "t", 5);
    const { sweep } = await sweeper({ retention: { keepTurns: 2 } });
    expect(await sweep()).toMatchObject({ queued: 1 });
    expect(await listed(saver, "t")).toMatchObject({ checkpoints: 6, uncompacted: 0 });
    expect(await sweep()).toMatchObject({ queued: 0 });
  });

  it("compacts a thread once it is idle, leaves it alone, and comes back when it is written", async () => {
    const { saver, sweeper } = setUp();
    await talk(saver, "t", 2);
    const { sweep } = await sweeper({ idle: "1h" });
    expect(await sweep()).toMatchObject({ queued: 0 });
    skipAhead(2 * HOUR);
    expect(await sweep()).toMatchObject({ queued: 1 });
    expect(await sweep()).toMatchObject({ queued: 0 });
    await talk(saver, "t", 1, 2);
    expect(await sweep()).toMatchObject({ queued: 1 });
    expect(await listed(saver, "t")).toMatchObject({ uncompacted: 0 });
    expect(await readChat(saver)).toEqual(transcript(3));
  });

  it("fails a torn thread once a day, and goes on counting it", async () => {
    const { prefix, saver, sweeper, noteOf } = setUp();
    for (const id of ["torn", "whole"]) await talk(saver, id, 2);
    await tear(redis.client, prefix, "torn");
    const { sweep, logged } = await sweeper();
    expect(await sweep()).toMatchObject({ threads: 2, queued: 2, damaged: 1 });
    expect(await sweep()).toMatchObject({ threads: 2, queued: 0, damaged: 1 });
    expect(logged("job failed")).toMatchObject([{ threadId: "torn", code: "THREAD_TORN" }]);
    expect(await listed(saver, "whole")).toMatchObject({ uncompacted: 0 });
    expect(Math.round((await redis.client.pttl(noteOf("torn"))) / HOUR)).toBe(24);
  });
});

describe("retention", () => {
  it("reaches a fully compacted thread as its checkpoints age, and not in between", async () => {
    const { saver, sweeper, noteOf } = setUp();
    await backdated(12 * HOUR, () => talk(saver, "t", 1));
    await backdated(7 * HOUR, () => talk(saver, "t", 1, 1));
    await talk(saver, "t", 1, 2);
    await saver.compact("t");
    const { sweep } = await sweeper({ retention: { olderThan: "10h" } });
    expect(await sweep()).toMatchObject({ queued: 1 });
    expect(await listed(saver, "t")).toMatchObject({ checkpoints: 6 });
    expect(await sweep()).toMatchObject({ queued: 0 });

    // Redis's clock cannot be put ahead, so the note that it would expire is removed by hand.
    const restsMs = await redis.client.pttl(noteOf("t"));
    expect(Math.round(restsMs / HOUR)).toBe(3);
    skipAhead(restsMs + 5 * MINUTE);
    await redis.client.del(noteOf("t"));
    expect(await sweep()).toMatchObject({ queued: 1 });
    expect(await listed(saver, "t")).toMatchObject({ checkpoints: 3 });
    expect(await sweep()).toMatchObject({ queued: 0 });
    expect(await readChat(saver)).toEqual(transcript(3));
  });

  it("leaves alone a thread whose subgraph keeps it above keepLast", async () => {
    const { saver, sweeper } = setUp();
    const graph = new StateGraph(MessagesAnnotation)
      .addNode("sub", chatGraph().builder.compile({ interruptBefore: ["reply"] }))
      .addEdge(START, "sub");
    await graph.compile({ checkpointer: saver }).invoke({ messages: ["Hi."] }, threadConfig());
    const { sweep } = await sweeper({ retention: { keepLast: 1 } });
    expect(await sweep()).toMatchObject({ queued: 1 });
    expect(await sweep()).toMatchObject({ queued: 0 });
    expect((await listed(saver, "t")).checkpoints).toBeGreaterThan(1);
  });

  it("applies a stricter policy to the threads that the last one had finished with", async () => {
    const { saver, sweeper } = setUp();
    await backdated(2 * HOUR, () => talk(saver, "t", 3));
    const lenient = await sweeper({ retention: { olderThan: 24 * 60 } });
    expect(await lenient.sweep()).toMatchObject({ queued: 1 });
    expect(await lenient.sweep()).toMatchObject({ queued: 0 });
    await lenient.close();
    expect(await listed(saver, "t")).toMatchObject({ checkpoints: 9, uncompacted: 0 });
    await (await sweeper({ retention: { olderThan: 60, keepLast: 2 } })).sweep();
    expect(await listed(saver, "t")).toMatchObject({ checkpoints: 2 });
  });
});
