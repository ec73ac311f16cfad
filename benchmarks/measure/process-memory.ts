import { Prose } from "../workloads/prose.js";
import { converse, openEmpty, type Target } from "./target.js";

const READINGS = 10;

export interface ProcessMemoryJob extends Target {
  threads: number;
  cacheBytes: number;
}

export interface MemoryReading {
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
  const store = await openEmpty(job);
  const prose = new Prose();
  const graphWith = (cache: false | { maxBytes: number }) =>
    converse(job, "chat", { prose }).graphOn(store.newSaver!({ cache }));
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
