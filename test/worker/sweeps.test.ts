import { MessagesAnnotation, START, StateGraph } from "@langchain/langgraph";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { chatGraph, readChat, transcript } from "../integration/graphs.js";
import { threadConfig } from "../support/scripted-thread.js";
import { useRedis } from "../support/use-redis.js";
import { listed, nextSweeps, startWorker, talk, untilCompacted } from "./rig.js";

const redis = useRedis();
const HOUR = 3_600_000;

function setUp() {
  const prefix = redis.prefix();
  const sweeper = (options) => startWorker({ url: redis.url, prefix, every: "1s", idle: "0s", ...options });
  return { prefix, saver: redis.saver({ prefix }), sweeper };
}

/** Two sweeps may have begun before the last job ended. Those after them must find nothing. */
async function expectRest(worker) {
  await nextSweeps(worker, 2);
  expect((await nextSweeps(worker, 2)).filter(({ queued }) => queued > 0)).toEqual([]);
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
    const worker = await sweeper({ after: 12, idle: "1h" });
    await untilCompacted(saver, "due");
    await expectRest(worker);
    expect(await listed(saver, "young")).toMatchObject({ uncompacted: 9 });
  });

  it("compacts an idle thread, leaves it alone, and comes back when it is written", async () => {
    const { saver, sweeper } = setUp();
    await talk(saver, "t", 2);
    const worker = await sweeper({ idle: "300ms" });
    await untilCompacted(saver, "t");
    await expectRest(worker);
    await talk(saver, "t", 1, 2);
    await untilCompacted(saver, "t");
    expect(await readChat(saver)).toEqual(transcript(3));
  });

  it("fails a torn thread once, and goes on counting it", async () => {
    const { prefix, saver, sweeper } = setUp();
    for (const id of ["torn", "whole"]) await talk(saver, id, 2);
    await redis.client.del(`${prefix}:{torn}:index`);
    const worker = await sweeper({});
    await untilCompacted(saver, "whole");
    await expect.poll(() => worker.logged("job failed")[0]).toMatchObject({ threadId: "torn", code: "THREAD_TORN" });
    await expectRest(worker);
    expect(worker.logged("sweep finished").at(-1)).toMatchObject({ threads: 2, damaged: 1 });
  });
});

describe("retention", () => {
  it("reaches a fully compacted thread as its checkpoints age, and not in between", async () => {
    const { saver, sweeper } = setUp();
    await backdated(2 * HOUR, () => talk(saver, "t", 1));
    await backdated(HOUR - 12_000, () => talk(saver, "t", 1, 1));
    await talk(saver, "t", 1, 2);
    await saver.compact("t");
    const worker = await sweeper({ retention: { olderThan: "1h" } });
    await expect.poll(() => listed(saver, "t")).toMatchObject({ checkpoints: 6 });
    await expectRest(worker);
    await expect.poll(() => listed(saver, "t")).toMatchObject({ checkpoints: 3 });
    await expectRest(worker);
    expect(await readChat(saver)).toEqual(transcript(3));
  });

  it("leaves alone a thread whose subgraph keeps it above keepLast", async () => {
    const { saver, sweeper } = setUp();
    const graph = new StateGraph(MessagesAnnotation)
      .addNode("sub", chatGraph().builder.compile({ interruptBefore: ["reply"] }))
      .addEdge(START, "sub");
    await graph.compile({ checkpointer: saver }).invoke({ messages: ["Hi."] }, threadConfig());
    const worker = await sweeper({ retention: { keepLast: 1 } });
    await expect.poll(() => worker.logged("thread compacted")).not.toEqual([]);
    await expectRest(worker);
    expect((await listed(saver, "t")).checkpoints).toBeGreaterThan(1);
  });

  it("applies a stricter policy to the threads that the last one had finished with", async () => {
    const { saver, sweeper } = setUp();
    await backdated(2 * HOUR, () => talk(saver, "t", 3));
    const lenient = await sweeper({ retention: { olderThan: 24 * 60 } });
    await untilCompacted(saver, "t");
    await expectRest(lenient);
    await lenient.close();
    expect(await listed(saver, "t")).toMatchObject({ checkpoints: 9 });
    await sweeper({ retention: { olderThan: 60, keepLast: 2 } });
    await expect.poll(() => listed(saver, "t")).toMatchObject({ checkpoints: 2 });
  });
});
