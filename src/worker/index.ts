export { type CompactionQueue, createCompactionQueue } from "./compaction-queue.js";
export { type CompactionWorker, createCompactionWorker } from "./compaction-worker.js";
export type { CompactionQueueOptions, CompactionWorkerOptions, WorkerLogger } from "./options.js";
