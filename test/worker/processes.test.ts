import { describe, expect, it } from "vitest";
import { RedisDeltaSaver } from "../../src/index.js";
import { readBacklog } from "../../src/worker/backlog.js";
import { persistently } from "../faults/support/persistently.js";
import { readChat, transcript, wholeHistory } from "../support/graphs.js";
import { collect } from "../support/collect.js";
import { intercept } from "../support/intercept.js";
import { putLine, threadConfig } from "../support/scripted-thread.js";
import { textOf } from "../support/seeded-random.js";
import { useRedis } from "../support/use-redis.js";
import { listed, ownRedis, queueKey, startQueue, startWorker, talk, untilCompacted, untilDrained } from "./rig.js";
import { startWorkerProcess } from "./worker-process.js";

const redis = useRedis();

const CHECKPOINTS = 120;

/** A queued thread of several blocks, and a worker that stops hearing from Redis once `isFarEnough` says so of it. */
async function stuckMidJob(isFarEnough: (now, before) => boolean, ...flags: string[]) {
  const prefix = redis.prefix();
  const fresh = () => redis.saver({ prefix });
  const writer = fresh();
  await putLine(writer, threadConfig(), CHECKPOINTS, (step) => ({ note: textOf(`note ${step}`, 3000) }));
  await writer.end();
  const [history, before] = [await wholeHistory(fresh()), await listed(fresh(), "t")];
  await startQueue({ url: redis.url, prefix }).enqueue("t");

  let stuck = false;
  const proxy = await intercept(redis.server, async ({ keys }) => {
    stuck ||= keys.length > 0 && isFarEnough(await listed(fresh(), "t"), before);
    if (stuck) await new Promise(() => {});
  });
  const place = ["--url", proxy.url, "--queue-url", redis.url, "--prefix", prefix];
  const worker = await startWorkerProcess(...place, "--lease", "1h", "--timeout", "1h", ...flags);
  await expect.poll(() => stuck).toBe(true);
  expect(await readBacklog(redis.client, prefix)).toMatchObject({ active: 1 });

  /** Kills the worker, and ends its lease as Redis would within the hour. */
  async function kill() {
    expect(await worker.end("SIGKILL")).toBe("SIGKILL");
    const leased = [queueKey(prefix, "1:lock"), queueKey(prefix, "stalled-check")];
    for (const key of leased) expect(Math.round((await redis.client.pttl(key)) / 3_600_000)).toBe(1);
    await redis.client.del(leased);
  }
  return { prefix, history, worker, kill, fresh };
}

const atOnce = () => true;
const oncePacked = (now, before) => now.bytes < before.bytes;
const oncePruned = (now) => now.checkpoints < CHECKPOINTS;

describe("a worker that is killed", () => {
  it("between two blocks loses nothing, and another finishes its job", async () => {
    const { prefix, history, kill, fresh } = await stuckMidJob(oncePacked);
    await kill();
    expect((await listed(fresh(), "t")).uncompacted).toBeGreaterThan(0);
    expect(await wholeHistory(fresh())).toEqual(history);

    const heir = await startWorkerProcess("--url", redis.url, "--prefix", prefix, "--lease", "2s");
    await untilCompacted(fresh(), "t");
    await expect.poll(() => heir.logged("job taken back from a lost worker")[0]).toMatchObject({ jobId: "1" });
    expect(await wholeHistory(fresh())).toEqual(history);
  });

  it("between pruning and compacting leaves the kept checkpoints whole", async () => {
    const { prefix, history, kill, fresh } = await stuckMidJob(oncePruned, "--keep-last", "50");
    await kill();
    expect(await wholeHistory(fresh())).toEqual(history.slice(0, 50));
    await startWorker({ url: redis.url, prefix, leaseMs: 2000, retention: { keepLast: 50 } });
    await untilDrained(redis.client, prefix);
    expect(await listed(fresh(), "t")).toMatchObject({ checkpoints: 50, uncompacted: 0 });
    expect(await wholeHistory(fresh())).toEqual(history.slice(0, 50));
  });

  it("on a job's last attempt has that job reported as failed", async () => {
    const { prefix, history, kill, fresh } = await stuckMidJob(atOnce, "--attempts", "1");
    await kill();
    expect(await wholeHistory(fresh())).toEqual(history);
    const heir = await startWorker({ url: redis.url, prefix, leaseMs: 2000, attempts: 1 });
    await expect
      .poll(() => heir.logged("job failed")[0])
      .toMatchObject({ threadId: "t", error: expect.stringMatching(/stalled/) });
  });
});

describe("on SIGTERM a worker", () => {
  it("hands its job back, for another to take without waiting out a lease", async () => {
    const { prefix, history, worker, fresh } = await stuckMidJob(oncePacked);
    expect(await worker.end("SIGTERM")).toBe(0);
    expect(worker.logged("job handed back")).toMatchObject([{ threadId: "t" }]);
    expect(await readBacklog(redis.client, prefix)).toMatchObject({ waiting: 1, active: 0, failed: 0 });
    await startWorker({ url: redis.url, prefix });
    await untilCompacted(fresh(), "t");
    expect(await wholeHistory(fresh())).toEqual(history);
  });

  it.each([
    ["down", (server) => server.kill()],
    ["frozen", (server) => process.kill(server.pid, "SIGSTOP")],
  ])("stops even though Redis is %s", async (_state, fail) => {
    const { server, url } = await ownRedis();
    const flags = ["--url", url, "--every", "1s", "--timeout", "2s", "--port", "0"];
    const worker = await persistently(() => startWorkerProcess(...flags));
    await expect.poll(() => worker.logged("sweep finished")).not.toEqual([]);
    await fail(server);
    expect(await worker.end("SIGTERM")).toBe(0);
    expect(worker.stderr()).toBe("");
  });
});

it("two workers share the threads of a live application, and do each job once", async () => {
  const prefix = redis.prefix();
  const { server, url, client } = await ownRedis();
  const flags = ["--url", url, "--queue-url", redis.url, "--prefix", prefix, "--concurrency", "1", "--timeout", "1h"];
  const workers = await Promise.all([startWorkerProcess(...flags), startWorkerProcess(...flags)]);
  const queue = startQueue({ url: redis.url, prefix });
  const ids = Array.from({ length: 8 }, (_, i) => `thread-${i}`);
  const saver = (options = {}) => new RedisDeltaSaver(client, { prefix, ...options });
  await Promise.all(ids.map((id) => talk(saver(), id, 3)));

  // Held up in their first jobs, both workers have one, whichever is quicker.
  process.kill(server.pid, "SIGSTOP");
  await Promise.all(ids.map((id) => queue.enqueue(id)));
  await expect.poll(() => readBacklog(redis.client, prefix)).toMatchObject({ active: 2 });
  process.kill(server.pid, "SIGCONT");
  await talk(saver({ compaction: { queue, after: 6 } }), "live", 12);
  await untilDrained(redis.client, prefix);
  const doneBy = (worker) => worker.logged("thread compacted").map(({ threadId }) => threadId);
  await expect
    .poll(() =>
      workers
        .flatMap(doneBy)
        .filter((id) => id !== "live")
        .toSorted(),
    )
    .toEqual(ids.toSorted());
  for (const worker of workers) expect(doneBy(worker)).not.toEqual([]);

  const reader = saver();
  const due = async () => (await collect<any>(reader.listThreads())).filter(({ uncompacted }) => uncompacted >= 6);
  await expect.poll(due).toEqual([]);
  expect(await readChat(reader, threadConfig("live"))).toEqual(transcript(12));
  for (const id of ids) expect(await readChat(reader, threadConfig(id))).toEqual(transcript(3));
  expect(await Promise.all(workers.map((worker) => worker.end("SIGINT")))).toEqual([0, 0]);
});
