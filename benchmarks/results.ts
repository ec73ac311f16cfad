import type { LatencyResult } from "./measure/latency.js";
import type { MemoryReading } from "./measure/process-memory.js";
import type { StorageCase, Weight } from "./measure/storage.js";
import type { Throughput } from "./measure/throughput.js";
import type { WorkerResult } from "./measure/with-worker.js";
import type { Plan } from "./plan.js";
import type { SaverName } from "./savers/contenders.js";
import type { WorkloadName } from "./workloads/conversation.js";

export type LatencyRow = LatencyResult & { saver: SaverName; workload: WorkloadName };
/** The first weight is at the stated length, the second, if any, at twice that. */
export type StorageRow = StorageCase & { saver: SaverName; weights: Weight[] };

/** One run, as it is saved in benchmarks/results/. Times are in milliseconds. */
export interface Results {
  plan: Plan;
  startedAt: string;
  seconds: number;
  machine: string;
  versions: Record<string, string>;
  /** What was left out or failed, and why. */
  notes: string[];
  chat: LatencyRow[];
  workloads: LatencyRow[];
  delay: LatencyRow[];
  /** A PING through the delaying proxy, less one without it. */
  addedDelayMs?: number;
  /** The shorter thread, the longer, and the shorter again with its calls as far apart as the longer one's. */
  long: (LatencyRow & { paced?: boolean })[];
  storage: StorageRow[];
  throughput: (Throughput & { saver: SaverName })[];
  processes: (Throughput & { saver: SaverName; processes: number })[];
  worker: WorkerResult[];
  processMemory: MemoryReading[];
}
