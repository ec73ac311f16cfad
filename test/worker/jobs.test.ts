import { describe, expect, it, onTestFinished } from "vitest";
import { RedisDeltaSaver } from "../../src/index.js";
import { readBacklog } from "../../src/worker/backlog.js";
import { persistently } from "../faults/support/persistently.js";
import { readChat, transcript, wholeHistory } from "../support/graphs.js";
import { collect } from "../support/collect.js";
import { encryptingSerde } from "../support/encrypting-serde.js";
import { keysOf, readableText, scribble, tear } from "../support/inspect-redis.js";
import { threadConfig } from "../support/scripted-thread.js";
import { useRedis } from "../support/use-redis.js";
import { listed, ownRedis, startQueue, startWorker, talk, untilCompacted, untilDrained } from "./rig.js";

const redis = useRedis();

function setUp(saverOptions = {}, prefix = redis.prefix()) {
  const place = { url: redis.url, prefix };
  const saver = () => redis.saver({ prefix, ...saverOptions });
  return { place, prefix, saver, queue: startQueue(place) };
}

describe("a thread's job", () => {
  it("compacts it, and every checkpoint reads as before", async () => {
    const { place, saver, queue } = setUp();
    await talk(saver(), "t", 20);
    const history = await wholeHistory(saver());
    await queue.enqueue("t");
    const worker = await startWorker(place);
    await expect.poll(() => worker.logged("thread compacted")).toMatchObject([{ threadId: "t", pruned: 0 }]);
    const [{ bytesBefore, bytesAfter }] = worker.logged("thread compacted");
    expect(bytesAfter).toBeLessThan(bytesBefore);
    expect(await listed(saver(), "t")).toMatchObject({ checkpoints: 60, uncompacted: 0 });
    expect(await wholeHistory(saver())).toEqual(history);
  });

  it("keeps up with a busy thread", async () => {
    const { place, prefix, saver, queue } = setUp();
    const worker = await startWorker(place);
    await talk(redis.saver({ prefix, compaction: { queue, after: 15 } }), "t", 20);
    await expect.poll(async () => (await listed(saver(), "t")).uncompacted).toBeLessThan(15);
    expect(worker.lines.filter(({ level }) => level >= 50)).toEqual([]);
    expect(await readChat(saver())).toEqual(transcript(20));
  });

  it("prunes and then compacts, given a policy", async () => {
    const { place, saver, queue } = setUp();
    await talk(saver(), "t", 10);
    const history = await wholeHistory(saver());
    await queue.enqueue("t");
    const worker = await startWorker({ ...place, retention: { keepLast: 4 } });
    await expect.poll(() => worker.logged("thread compacted")).toMatchObject([{ pruned: 26 }]);
    expect(await listed(saver(), "t")).toMatchObject({ checkpoints: 4, uncompacted: 0 });
    expect(await wholeHistory(saver())).toEqual(history.slice(0, 4));
  });

  it("takes any text as a thread id, and as a prefix", async () => {
    const ids = ["a:b", "12345", "0", "\ud83d", "\ud83e", "x".repeat(5000), "%queue", "{}", "sweep", "a\n\0*"];
    const { place, saver, queue } = setUp({}, `my app:é*${redis.prefix().slice(5)}`);
    for (const id of ids) await talk(saver(), id, 2);
    for (const id of ids) await queue.enqueue(id);
    const worker = await startWorker(place);
    await expect.poll(() => worker.logged("thread compacted")).toHaveLength(ids.length);
    const threads = await collect<any>(saver().listThreads());
    expect(new Map(threads.map((t) => [t.threadId, t.uncompacted]))).toEqual(new Map(ids.map((id) => [id, 0])));
    for (const id of ids) expect(await readChat(saver(), threadConfig(id))).toEqual(transcript(2));
  });

  it.each([true, false])(
    "of an encrypted thread has a note on the serde only without it (given: %s)",
    async (given) => {
      const serde = encryptingSerde();
      const { place, saver, queue } = setUp({ serde });
      await talk(saver(), "t", 10);
      await queue.enqueue("t");
      const worker = await startWorker({ ...place, serde: given ? serde : undefined, retention: { keepTurns: 5 } });
      await expect.poll(() => worker.logged("thread compacted")).toHaveLength(1);
      expect(worker.logged("thread compacted")[0].notes.some((note) => note.includes("serde"))).toBe(!given);
      expect(await readChat(saver())).toEqual(transcript(10));
    },
  );

  it("succeeds for a thread that has gone, and leaves no job behind", async () => {
    const { place, prefix, queue } = setUp();
    for (let i = 0; i < 5; i++) await queue.enqueue(`gone-${i}`);
    await startWorker({ ...place, retention: { keepLast: 1 } });
    await untilDrained(redis.client, prefix);
    expect(await readBacklog(redis.client, prefix)).toMatchObject({ failed: 0 });
    const keys = await keysOf(redis.client, prefix);
    expect(keys.filter((key) => /:\d+$/.test(key))).toEqual([]);
    expect(keys.filter((key) => !key.startsWith(`${prefix}:{%queue}:`))).toEqual([]);
  });
});

describe("a failure", () => {
  it.each([
    ["THREAD_TORN", tear],
    ["DATA_DAMAGED", scribble],
  ])("%s ends that thread's job at once, and no other", async (code, damage) => {
    const { place, prefix, saver, queue } = setUp();
    const writer = saver();
    for (const id of ["bad", "good"]) await talk(writer, id, 3);
    await writer.end();
    await damage(redis.client, prefix, "bad");
    for (const id of ["bad", "good"]) await queue.enqueue(id);
    const worker = await startWorker({ ...place, concurrency: 1 });
    await untilCompacted(saver(), "good");
    await untilDrained(redis.client, prefix);
    expect(worker.logged("job failed")).toMatchObject([{ threadId: "bad", code, attempt: 1 }]);
    expect(worker.logged("job will be retried")).toEqual([]);
    expect(await readBacklog(redis.client, prefix)).toMatchObject({ failed: 1 });
    for (const id of ["bad", "good"]) await saver().deleteThread(id);
    expect(await readableText(redis.client, prefix)).not.toMatch(/"(bad|good)\\?"/);
  });

  it("TIMEOUT is retried until it passes, with the queue on another Redis", async () => {
    const { place, prefix, queue } = setUp();
    const { server, client, url } = await ownRedis();
    const saver = new RedisDeltaSaver(client, { prefix });
    await talk(saver, "t", 3);
    const options = { url, prefix, queue: { url: place.url }, timeoutMs: 1000, attempts: 100 };
    const worker = await persistently(() => startWorker(options));
    process.kill(server.pid, "SIGSTOP");
    await queue.enqueue("t");
    await expect.poll(() => worker.logged("job will be retried")[0]).toMatchObject({ code: "TIMEOUT", attempt: 1 });
    process.kill(server.pid, "SIGCONT");
    await untilCompacted(saver, "t");
    expect(worker.logged("job failed")).toEqual([]);
    expect(await client.keys("*queue*")).toEqual([]);
  });

  it("is given up after `attempts`, with a pause between them, and the thread can be queued again", async () => {
    const { place, prefix, saver, queue } = setUp();
    await talk(saver(), "t", 3);
    const client = redis.client.duplicate();
    onTestFinished(() => client.disconnect());
    const worker = await startWorker({ client, prefix, queue: { url: place.url }, attempts: 2 });
    await client.quit();
    await queue.enqueue("t");
    await expect.poll(() => worker.logged("job failed")).toMatchObject([{ code: "CONNECTION_FAILED", attempt: 2 }]);
    const [[first], [last]] = [worker.logged("job will be retried"), worker.logged("job failed")];
    expect(last.time - first.time).toBeGreaterThan(700);
    await client.connect();
    await queue.enqueue("t");
    await untilCompacted(saver(), "t");
  });
});
