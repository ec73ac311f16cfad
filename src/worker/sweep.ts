import type { Queue } from "bullmq";
import type { ThreadSummary } from "../maintenance/inspect/summaries.js";
import type { RedisDeltaSaver } from "../saver/redis-delta-saver.js";
import type { Collection } from "../transfer/offload/collect.js";
import { addThreadJob } from "./jobs.js";
import { collectIfDue, isDueForLastPrune, isDueToLeave, type OffloadPolicy } from "./offloading.js";
import type { WorkerSettings } from "./options.js";
import type { Settled } from "./settled.js";

type Policy = Pick<WorkerSettings, "after" | "idle"> & OffloadPolicy;

export interface SweepReport {
  threads: number;
  queued: number;
  damaged: number;
  /** Set when the sweep also went through the object store. */
  collection?: Collection;
}

function mayHaveWork(thread: ThreadSummary, { after, idle, retention }: Policy): boolean {
  if (thread.error || thread.uncompacted >= after) return true;
  const isIdle = Date.now() - thread.updatedAt.getTime() >= Math.min(idle, retention?.olderThanMs ?? Infinity);
  const mayLoseSome = retention !== undefined && thread.checkpoints > retention.leastKept;
  return isIdle && (thread.uncompacted > 0 || thread.legacy === true || mayLoseSome);
}

/** Queues every thread that is due, or idle with something left to do, and then removes leftover objects. */
export async function sweep(
  { saver, queue, settled, settings }: { saver: RedisDeltaSaver; queue: Queue; settled: Settled; settings: Policy },
  signal: AbortSignal,
): Promise<SweepReport> {
  const report = { threads: 0, queued: 0, damaged: 0 };
  for await (const thread of saver.listThreads()) {
    signal.throwIfAborted();
    report.threads++;
    if (thread.error) report.damaged++;
    const leaves = isDueToLeave(thread, settings);
    if (!leaves && !(thread.offloaded ? isDueForLastPrune : mayHaveWork)(thread, settings)) continue;
    // A note made while the thread was in one place says nothing about its work in the next.
    const place = leaves ? " leaving" : thread.offloaded ? " offloaded" : "";
    const seen = thread.error?.code ?? `${thread.updatedAt.getTime()}${place}`;
    if (await settled.has(thread.threadId, seen)) continue;
    await addThreadJob(queue, { threadId: thread.threadId, seen, ...(leaves && { leaves }) });
    report.queued++;
  }
  const collection = await collectIfDue(saver, signal);
  return collection ? { ...report, collection } : report;
}
