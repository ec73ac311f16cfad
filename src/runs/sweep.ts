// The queue and the index are hints. Sweeps confirm them against the threads, and so find the runs of workers that have
// died, of callers that died in `start`, and of jobs that Redis has lost.
import { isError } from "../errors.js";
import { threadIdOf } from "../format/keys.js";
import type { Keyspace } from "../log/keyspace.js";
import type { Operation } from "../redis/operation.js";
import { digestOf } from "../worker/jobs.js";
import type { RunQueue } from "./queue.js";
import { readRun, type Report } from "./report.js";
import { type Entry, RunIndex } from "./run-index.js";

const THREADS_AT_ONCE = 200;
/** A thread that waits in a long queue gets one more job in this many sweeps of it, in case its job is stuck. */
const SWEEPS_PER_JOB = 40;
const REBUILD_LEASE_MS = 30_000;

const NO_RUNS = { latest: undefined, owner: undefined, changed: 0, progress: "idle", ttlMs: undefined } as Report;

/** One worker's sweeps. */
export class Sweeper {
  private readonly againMs: number;

  constructor(
    private readonly keyspace: Keyspace,
    private readonly queue: RunQueue,
    leaseMs: number,
  ) {
    this.againMs = Math.ceil(leaseMs / 3);
  }

  /** Looks at the threads that are due. Resolves to whether this worker has been chosen to rebuild the index. */
  sweep(signal: AbortSignal): Promise<boolean> {
    const { keyspace, againMs } = this;
    const operation = keyspace.operation("sweepRuns", undefined, { paged: true });
    const index = new RunIndex({ keyspace, operation });
    return operation.run(async () => {
      for (let isChosen = false; ;) {
        const { rebuilds, claim, due } = await index.claim(againMs, THREADS_AT_ONCE);
        isChosen ||= rebuilds;
        await operation.together(due, async ({ threadId, changed }: Entry) => {
          const report = await this.read(threadId, operation);
          await index.file(threadId, report, { changed, sweep: { claim, againMs } });
          if (report.progress !== "waiting" && report.progress !== "locked") return;
          const period = Math.floor(Date.now() / (SWEEPS_PER_JOB * againMs));
          await this.queue.add(threadId, { jobId: `${digestOf(threadId)}-${report.changed}-${period}` });
        });
        if (due.length < THREADS_AT_ONCE || signal.aborted) return isChosen;
      }
    });
  }

  /** Files every thread that has runs, and makes it due. It scans the keyspace. */
  rebuild(signal: AbortSignal): Promise<void> {
    const { keyspace } = this;
    const { prefix } = keyspace.settings;
    const operation = keyspace.operation("rebuildRunIndex", undefined, { paged: true });
    const index = new RunIndex({ keyspace, operation });
    return operation.run(async () => {
      for await (const keys of keyspace.connection.scan(operation, `${prefix}:{`)) {
        // Another worker begins again, once the lease of this one is over.
        if (signal.aborted) return;
        await index.noteRebuild(Math.max(this.againMs, Math.min(REBUILD_LEASE_MS, 10 * this.againMs)));
        const ids = keys.flatMap(
          (key) => (key.endsWith("}:runs") && threadIdOf(prefix, `${key.slice(0, -4)}meta`)) || [],
        );
        await operation.together(ids, async (id) => index.file(id, await this.read(id, operation)));
      }
      await index.noteRebuild();
    });
  }

  /** Nothing can be done for a thread that has lost its runs. */
  private read(threadId: string, operation: Operation): Promise<Report> {
    return readRun(this.keyspace.coldThread(threadId, operation)).catch((error: unknown) =>
      isError(error, "THREAD_TORN") ? NO_RUNS : Promise.reject(error),
    );
  }
}
