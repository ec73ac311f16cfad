import { converse, openEmpty, type Subject } from "../measure/subject.js";
import { bytes, count } from "../report/units.js";
import { type Section, table } from "../section.js";
import { Prose } from "../workloads/prose.js";

const READINGS = 4;

interface ProcessMemoryJob extends Subject {
  threads: number;
  cacheBytes: number;
}

interface MemoryReading {
  threads: number;
  /** Heap and buffers in use after a collection, over what they were before the first thread. */
  growthBytes: number;
  rssBytes: number;
}

function liveBytes(): number {
  // The second collection waits for the buffers that the first one found dead.
  globalThis.gc!();
  globalThis.gc!();
  const { heapUsed, external } = process.memoryUsage();
  return heapUsed + external;
}

export async function measureProcessMemory(job: ProcessMemoryJob): Promise<MemoryReading[]> {
  const backend = await openEmpty(job);
  const prose = new Prose();
  const graphWith = (cache: false | { maxBytes: number }) =>
    converse(job, "chat", { prose }).graphOn(backend.newSaver!({ cache }));
  const graph = await graphWith({ maxBytes: job.cacheBytes });

  // Compiled code and the libraries' own tables grow at first, and are not the cache.
  await converse(job, "chat", { prose }).talk(await graphWith(false), 50);
  const baseline = liveBytes();

  const readings: MemoryReading[] = [];
  for (let threads = 1; threads <= job.threads; threads++) {
    await converse(job, "chat", { prose }).talk(graph);
    if (threads % Math.ceil(job.threads / READINGS) !== 0) continue;
    readings.push({ threads, growthBytes: liveBytes() - baseline, rssBytes: process.memoryUsage.rss() });
  }
  // Used once more, so that the cache was reachable, and so counted, at the last reading.
  await converse(job, "chat", { prose }).talk(graph);
  return readings;
}

const section: Section<{ cacheBytes: number; readings: MemoryReading[] }> = {
  title: "Process memory",
  method:
    "One saver runs thread after thread of one turn. The gain is the heap and buffers in use after garbage collection, less what was in use before the first thread.",
  async measure(bench) {
    const input = { threads: bench.size(4000), cacheBytes: bench.size(8_000_000) };
    return { cacheBytes: input.cacheBytes, readings: (await bench.run(measureProcessMemory, "ours", input)) ?? [] };
  },
  tables: ({ cacheBytes, readings }) => [
    table(`With the cache bound at ${bytes(cacheBytes)}`, readings, {
      Threads: (reading) => count(reading.threads),
      Gain: (reading) => bytes(reading.growthBytes),
      Resident: (reading) => bytes(reading.rssBytes),
    }),
  ],
};
export default section;
