import type { RedisDeltaSaver } from "langgraph-redis-delta";
import { ensureSeaweed, startS3 } from "../../test/support/servers/s3-server.js";
import { summarise, time, type Timing } from "../measure/sampling.js";
import { openEmpty, type Subject } from "../measure/subject.js";
import { bytes, count, ms } from "../report/units.js";
import { type Section, table } from "../section.js";
import { holdConversations } from "../workloads/service.js";

interface Input {
  threads: number;
  bucket: string;
  /** What points the AWS SDK at the server. */
  env: Record<string, string>;
}

interface Offloading {
  threads: number;
  objectBytes: number;
  out: Timing;
  firstRead: Timing;
  /** By a process that does not have the thread cached either. */
  readFromRedis: Timing;
}

async function timeEach(threadIds: string[], work: (threadId: string) => Promise<unknown>): Promise<Timing> {
  const times: number[] = [];
  for (const threadId of threadIds) times.push(await time(() => work(threadId)));
  return summarise(times);
}

function readEach(saver: RedisDeltaSaver, threadIds: string[]): Promise<Timing> {
  return timeEach(threadIds, async (thread_id) => {
    if (!(await saver.getTuple({ configurable: { thread_id } }))) throw new Error("A thread was lost.");
  });
}

export async function measureOffloading(job: Subject & Input): Promise<Offloading> {
  Object.assign(process.env, job.env);
  const backend = await openEmpty(job);
  // The first write to a SeaweedFS that has just started can take over ten seconds, so it is made before the timed ones.
  const offload = { url: `s3://${job.bucket}/benchmark`, timeoutMs: 60_000 };
  const newSaver = () => backend.newSaver!({ offload });
  const writer = newSaver();
  const [warmUp, ...threadIds] = (await holdConversations(writer, job.threads + 1)).threadIds;
  await writer.offload(warmUp!);
  for (const threadId of threadIds) await writer.compact(threadId);
  const readFromRedis = await readEach(newSaver(), threadIds);
  let objectBytes = 0;
  const out = await timeEach(threadIds, async (threadId) => {
    const result = await writer.offload(threadId);
    if (!result.offloaded) throw new Error("A thread stayed in Redis.");
    objectBytes += result.objectBytes;
  });
  const firstRead = await readEach(newSaver(), threadIds);
  return { threads: job.threads, objectBytes: objectBytes / job.threads, out, firstRead, readFromRedis };
}

const section: Section<Offloading | null> = {
  title: "Offloading",
  method:
    "The conversations of the section on idle threads, compacted and then offloaded to SeaweedFS on loopback. Each read is one `getTuple`, by a saver that has never seen the thread. A remote object store adds its own time for one `GET`.",
  async measure(bench) {
    if (!(await ensureSeaweed())) return null;
    const s3 = await startS3();
    try {
      const input = { threads: bench.size(100), bucket: s3.bucket, env: s3.env };
      return (await bench.run(measureOffloading, "ours", input)) ?? null;
    } finally {
      await s3.stop();
    }
  },
  tables(data) {
    if (!data) return [];
    const rows: [string, Timing][] = [
      ["Going out", data.out],
      ["The first read, which brings it back", data.firstRead],
      ["A read of the same thread from Redis", data.readFromRedis],
    ];
    return [
      table("", rows, {
        [`${count(data.threads)} threads, in objects of ${bytes(data.objectBytes)} on average`]: ([name]) => name,
        Median: ([, timing]) => ms(timing.median),
        "99th percentile": ([, timing]) => ms(timing.p99),
      }),
    ];
  },
};
export default section;
