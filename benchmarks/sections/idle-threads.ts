import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { Redis } from "ioredis";
import type { RedisDeltaSaver } from "langgraph-redis-delta";
import { openEmpty, type Subject } from "../measure/subject.js";
import { bytes, count, number, times } from "../report/units.js";
import { type Section, table } from "../section.js";
import { holdConversations } from "../workloads/service.js";

const AT_ONCE = 4;

/** What is done to every thread, in this order, before the server is weighed. */
const STAGES = {
  Hot: async () => {},
  Compacted: (saver: RedisDeltaSaver, threadId: string) => saver.compact(threadId),
  Offloaded: (saver: RedisDeltaSaver, threadId: string) => saver.offload(threadId),
};
type Stage = keyof typeof STAGES;

interface IdleThreads {
  threads: number;
  /** These are means, for one thread. */
  turns: number;
  textBytes: number;
  storedBytes: Record<Stage, number>;
}

async function usedMemory(admin: Redis): Promise<number> {
  return Number(/^used_memory:(\d+)/m.exec(await admin.info("memory"))![1]);
}

/** The threads are made once, so each stage counts as what the last flush frees, plus what was freed since that stage. */
async function weigh(open: () => RedisDeltaSaver, admin: Redis, threads: number): Promise<IdleThreads> {
  const [writer, saver] = [open(), open()];
  const { threadIds, turns, textBytes } = await holdConversations(writer, threads);
  // A thread is sealed about a second after its last turn, or now.
  await writer.end();
  const readings: [string, number][] = [];
  for (const [stage, apply] of Object.entries(STAGES)) {
    const waiting = threadIds.values();
    const work = async () => {
      for (const threadId of waiting) await apply(saver, threadId);
    };
    await Promise.all(Array.from({ length: AT_ONCE }, work));
    readings.push([stage, await usedMemory(admin)]);
  }
  await admin.flushall("SYNC");
  const empty = await usedMemory(admin);
  const storedBytes = Object.fromEntries(readings.map(([stage, used]) => [stage, (used - empty) / threads]));
  return { threads, turns: turns / threads, textBytes: textBytes / threads, storedBytes } as IdleThreads;
}

export async function measureIdleThreads(job: Subject & { threads: number }): Promise<IdleThreads> {
  const backend = await openEmpty(job);
  const admin = new Redis(job.url);
  // The server's histograms and its log of slow commands would count as the threads' memory.
  await admin.config("SET", "slowlog-max-len", 0);
  await admin.config("SET", "latency-tracking", "no").catch(() => {});
  const directory = await mkdtemp(join(tmpdir(), "idle-threads-"));
  try {
    const open = () => backend.newSaver!({ offload: { url: pathToFileURL(directory).href } });
    // This loads every script, which no flush frees.
    await weigh(open, admin, 1);
    return await weigh(open, admin, job.threads);
  } finally {
    await rm(directory, { recursive: true, force: true });
  }
}

const section: Section<IdleThreads | null> = {
  title: "Idle threads",
  method:
    "Conversations of 3 to 15 turns with a `createAgent` that calls a tool once a turn, with prose of varied length and JSON results. All history is kept. Memory is the `used_memory` that a flush frees, and a million threads are that many times the mean.",
  async measure(bench) {
    return (await bench.run(measureIdleThreads, "ours", { threads: bench.size(1000) })) ?? null;
  },
  tables: (idle) =>
    idle
      ? [
          table("What a million threads cost", Object.entries(idle.storedBytes), {
            [`${count(idle.threads)} threads, of ${number(idle.turns)} turns and ${bytes(idle.textBytes)} of text on average`]:
              ([stage]) => stage,
            "One thread": ([, stored]) => bytes(stored),
            "Against its text": ([, stored]) => times(stored / idle.textBytes),
            "A million threads": ([, stored]) => `${number(stored / 1000)} GB`,
          }),
        ]
      : [],
};
export default section;
