import { isError } from "../errors.js";
import type { ThreadSummary } from "../maintenance/inspect/summaries.js";
import type { RedisDeltaSaver } from "../saver/redis-delta-saver.js";
import { describe } from "../log/describe.js";
import { type Collection, collectObjects } from "../transfer/offload/collect.js";
import type { WorkerSettings } from "./options.js";

export type OffloadPolicy = Pick<WorkerSettings, "offload" | "offloadAfter" | "retention">;

/** Listing objects costs money, so the more there are, the more sweeps pass before they are listed again. */
const REST_MS_PER_OBJECT = 10;

const nextCollections = new WeakMap<RedisDeltaSaver, number>();

export function isDueToLeave(thread: ThreadSummary, { offloadAfter }: OffloadPolicy): boolean {
  if (offloadAfter === undefined || thread.offloaded || thread.error) return false;
  return Date.now() - Math.max(thread.updatedAt.getTime(), thread.broughtBackAt?.getTime() ?? 0) >= offloadAfter;
}

/**
 * Pruning an offloaded thread means fetching it, so it is done once, when `olderThan` covers all of it. Counts of
 * checkpoints or turns were applied before it left, and do not change while it is out.
 */
export function isDueForLastPrune(thread: ThreadSummary, { offload, retention }: OffloadPolicy): boolean {
  if (!offload || retention?.olderThanMs === undefined || thread.checkpoints <= retention.leastKept) return false;
  return Date.now() - thread.updatedAt.getTime() >= retention.olderThanMs;
}

export function isOffloaded(saver: RedisDeltaSaver, threadId: string): Promise<boolean> {
  return saver.maintain("stats", threadId, async (thread) => (await describe(thread))?.object !== undefined);
}

/** Says whether the thread went out. One that is in use again, or gone, is no failure. */
export async function offloadIfIdle(
  saver: RedisDeltaSaver,
  threadId: string,
  idleMs: number,
  signal: AbortSignal,
): Promise<boolean> {
  try {
    return (await saver.offload(threadId, { idleFor: idleMs / 60_000, signal })).offloaded;
  } catch (error) {
    if (isError(error, "THREAD_BUSY", "THREAD_NOT_FOUND")) return false;
    throw error;
  }
}

/** Removes the objects whose grace is over, unless this worker did so a short while ago. */
export async function collectIfDue(saver: RedisDeltaSaver, signal: AbortSignal): Promise<Collection | undefined> {
  if (!saver.keyspace.coldTier || Date.now() < (nextCollections.get(saver) ?? 0)) return undefined;
  const collection = await collectObjects(saver.keyspace, { signal });
  nextCollections.set(saver, Date.now() + collection.objects * REST_MS_PER_OBJECT);
  return collection;
}
