import { type ErrorCode, isError } from "../errors.js";
import type { RedisDeltaSaver } from "../saver/redis-delta-saver.js";
import { recordSets } from "../log/history.js";
import { read, type Reader } from "../log/reader.js";
import type { ThreadJob } from "./jobs.js";
import { isOffloaded, offloadIfIdle, type OffloadPolicy } from "./offloading.js";
import type { Retention } from "./options.js";
import type { Settled } from "./settled.js";

/** Sweeps come back to a damaged thread this often, so that it stays in the logs without filling them. */
const DAMAGED_FOR_MS = 86_400_000;
const DAMAGE: ErrorCode[] = [
  "THREAD_TORN",
  "DATA_DAMAGED",
  "ANCESTOR_MISSING",
  "FORMAT_TOO_NEW",
  "OBJECT_MISSING",
  "OBJECT_DAMAGED",
];

export interface ThreadReport {
  /** Checkpoints newly packed. */
  compacted: number;
  /** Checkpoints removed. */
  pruned: number;
  bytesBefore: number;
  bytesAfter: number;
  notes: string[];
  /** Set when the job left the thread in the object store. */
  offloaded?: true;
}

interface Tools {
  readonly saver: RedisDeltaSaver;
  readonly settled: Settled;
  readonly settings: OffloadPolicy;
}

/** When `olderThan` next takes a checkpoint from a thread that was pruned at `prunedAt`, if nothing is written to it. */
async function nextExpiry(reader: Reader, policy: Retention, prunedAt: number): Promise<number> {
  if (policy.olderThanMs === undefined) return Infinity;
  const ranks = new Map<string, number>();
  let soonest = Infinity;
  for await (const { namespace, checkpoint } of recordSets(reader, {})) {
    if (!checkpoint) continue;
    const rank = (ranks.get(namespace) ?? 0) + 1;
    ranks.set(namespace, rank);
    if (rank <= (policy.keepLast ?? 1)) continue;
    const expiry = checkpoint.time + policy.olderThanMs;
    if (expiry >= prunedAt) soonest = Math.min(soonest, expiry);
  }
  return soonest;
}

async function pruneAndCompact(
  tools: Tools,
  { threadId, seen }: ThreadJob,
  signal: AbortSignal,
): Promise<ThreadReport> {
  const { saver, settled } = tools;
  const { retention } = tools.settings;
  const { keepLast, keepTurns } = retention ?? {};
  const now = Date.now();
  const olderThan = retention?.olderThanMs === undefined ? undefined : new Date(now - retention.olderThanMs);
  // Pruning first spares packing what is about to go.
  const pruned = retention && (await saver.prune(threadId, { keepLast, keepTurns, olderThan, signal }));
  const compacted = await saver.compact(threadId, { signal });
  if (seen !== undefined && pruned && pruned.kept > retention.leastKept) {
    const expiry = await saver.maintain("list", threadId, (thread) =>
      read(thread, (reader) => nextExpiry(reader, retention, now)),
    );
    await settled.note(threadId, seen, expiry - Date.now());
  }
  return {
    compacted: compacted.checkpoints,
    pruned: pruned?.removed ?? 0,
    bytesBefore: (pruned ?? compacted).bytesBefore,
    bytesAfter: compacted.bytesAfter,
    notes: [...(pruned?.notes ?? []), ...compacted.notes],
  };
}

async function maintainAndOffload(tools: Tools, job: ThreadJob, signal: AbortSignal): Promise<ThreadReport> {
  const { saver, settled, settings } = tools;
  const { threadId, seen, leaves } = job;
  const wasOut = (settings.offload ?? settings.retention) !== undefined && (await isOffloaded(saver, threadId));
  if (wasOut && !settings.offload) return { compacted: 0, pruned: 0, bytesBefore: 0, bytesAfter: 0, notes: [] };
  const idleMs = wasOut ? 0 : leaves && settings.offloadAfter;
  if (idleMs === undefined) return pruneAndCompact(tools, job, signal);
  // Without `seen` it makes no note, which would keep sweeps from trying again if the offload fails.
  const report = await pruneAndCompact(tools, { threadId }, signal);
  // A thread that the prune brought back goes out again at once.
  const offloaded = (!wasOut || report.pruned > 0) && (await offloadIfIdle(saver, threadId, idleMs, signal));
  if (wasOut && seen?.endsWith(" offloaded")) await settled.note(threadId, seen, Infinity);
  return offloaded ? { ...report, offloaded } : report;
}

/** Applies the retention policy, if any, compacts, and offloads if that is due. A thread that has gone meanwhile counts as empty. */
export async function maintainThread(tools: Tools, job: ThreadJob, signal: AbortSignal): Promise<ThreadReport> {
  try {
    return await maintainAndOffload(tools, job, signal);
  } catch (error) {
    if (job.seen !== undefined && isError(error, ...DAMAGE)) {
      await tools.settled.note(job.threadId, job.seen, DAMAGED_FOR_MS);
    }
    throw error;
  }
}
