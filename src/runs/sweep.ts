// The queue and the index are hints. Sweeps confirm them against the threads, and so find the runs of workers that have
// died, of callers that died in `start`, and of jobs that Redis has lost.
import { isError } from "../errors.js";
import { threadIdOf } from "../format/keys.js";
import type { Keyspace } from "../log/keyspace.js";
import type { Operation } from "../redis/operation.js";
import { digestOf } from "../worker/jobs.js";
import type { RunQueue } from "./queue.js";
import { readRun } from "./report.js";
import { type Entry, RunIndex, type Standing } from "./run-index.js";

const THREADS_AT_ONCE = 200;
/** A thread that waits in a long queue gets one more job in this many sweeps of it, in case its job is stuck. */
const SWEEPS_PER_JOB = 40;

const NO_RUNS: Standing = { latest: undefined, owner: undefined, changed: 0, progress: "idle", ttlMs: undefined };

/** One worker's sweeps. */
export class Sweeper {
  /** How often a thread with an unfinished run is looked at. */
  private readonly againMs: number;

  constructor(
    private readonly keyspace: Keyspace,
    private readonly queue: RunQueue,
    private readonly leaseMs: number,
  ) {
    this.againMs = Math.ceil(leaseMs / 3);
  }

  /** Looks at the threads that are due. Resolves to whether this worker has been chosen to rebuild the index. */
  async sweep(signal: AbortSignal): Promise<boolean> {
    const { keyspace } = this;
    for (let isChosen = false; ;) {
      const operation = keyspace.operation("sweepRuns", undefined, { paged: true });
      const { rebuilds, claim, due } = await new RunIndex({ keyspace, operation }).claim(this.againMs, THREADS_AT_ONCE);
      isChosen ||= rebuilds;
      // A sweep that finds nothing due is not reported.
      if (due.length > 0) await operation.run(() => operation.together(due, (one) => this.look(one, claim, operation)));
      if (due.length < THREADS_AT_ONCE || signal.aborted) return isChosen;
    }
  }

  /** Files every thread that has runs, and makes it due. It scans the keyspace. */
  rebuild(signal: AbortSignal): Promise<void> {
    const { keyspace } = this;
    const { prefix } = keyspace.settings;
    const operation = keyspace.operation("rebuildRunIndex", undefined, { paged: true });
    const index = new RunIndex({ keyspace, operation });
    const idOf = (key: string): string | undefined =>
      key.endsWith("}:runs") ? threadIdOf(prefix, key.replace(/runs$/, "meta")) : undefined;
    return operation.run(async () => {
      for await (const keys of keyspace.connection.scan(operation, `${prefix}:{`)) {
        // Another worker begins again, once the lease of this one is over.
        if (signal.aborted) return;
        await index.noteRebuild(this.leaseMs);
        const ids = keys.flatMap((key) => idOf(key) ?? []);
        await operation.together(ids, async (id) => index.file(id, await this.read(id, operation)));
      }
      await index.noteRebuild();
    });
  }

  private async look(entry: Entry, claim: string, operation: Operation): Promise<void> {
    const { keyspace, againMs } = this;
    const standing = await this.read(entry.threadId, operation);
    await new RunIndex({ keyspace, operation }).settle(entry, standing, claim, againMs);
    if (!needsWorker(standing)) return;
    const period = Math.floor(Date.now() / (SWEEPS_PER_JOB * againMs));
    await this.queue.add(entry.threadId, { jobId: `${digestOf(entry.threadId)}-${standing.changed}-${period}` });
  }

  /** Nothing can be done for a thread that has lost its runs. */
  private read(threadId: string, operation: Operation): Promise<Standing> {
    return readRun(this.keyspace.coldThread(threadId, operation)).catch((error: unknown) =>
      isError(error, "THREAD_TORN") ? NO_RUNS : Promise.reject(error),
    );
  }
}

/** Whether a thread has a run to end, and no worker is at it. */
export function needsWorker({ progress }: Standing): boolean {
  return progress === "waiting" || progress === "locked";
}
