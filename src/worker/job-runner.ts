import { setMaxListeners } from "node:events";
import { type Job, type Queue, UnrecoverableError, WaitingError } from "bullmq";
import { type ErrorCode, isError } from "../errors.js";
import type { Client } from "../redis/ioredis/client.js";
import { pauseAfter } from "../retry.js";
import type { RedisDeltaSaver } from "../saver/redis-delta-saver.js";
import { addSweepJob, type JobName, QUEUE_NAME, queueOptions, type ThreadJob } from "./jobs.js";
import { maintainThread } from "./maintain-thread.js";
import type { WorkerSettings } from "./options.js";
import { queueError } from "./queue-client.js";
import type { Attempt, Reporter } from "./reporter.js";
import type { Settled } from "./settled.js";
import { SteadyWorker } from "./steady-worker.js";
import { sweep } from "./sweep.js";

export interface Tools {
  readonly settings: WorkerSettings;
  readonly saver: RedisDeltaSaver;
  readonly queue: Queue;
  readonly settled: Settled;
  readonly reporter: Reporter;
}

type AnyJob = Job<ThreadJob, void, JobName>;

const MAY_PASS: ErrorCode[] = ["THREAD_BUSY", "OBJECT_STORE_FAILED", "TIMEOUT", "OUT_OF_MEMORY", "CONNECTION_FAILED"];
const BACKOFF = { firstMs: 1000, maxMs: 60_000 };
/** How many failed jobs the queue remembers, for its backlog to count. */
const HISTORY = { count: 100 };

function attemptAt(job: AnyJob, started: number): Attempt {
  const durationMs = Math.round(performance.now() - started);
  return { job: job.name, threadId: job.data.threadId, attempt: job.attemptsMade + 1, durationMs };
}

/** A job that stays in the history must not name its thread, which may be erased later. */
async function forgetThread(job: AnyJob): Promise<void> {
  await job.updateData({ threadId: "" }).catch(() => {});
}

/** Maintenance is safe beside another run of itself, so a job is handed back without waiting for its current step. */
function unlessAborted<Result>(signal: AbortSignal, work: Promise<Result>): Promise<Result> {
  return new Promise((resolve, reject) => {
    signal.addEventListener("abort", reject);
    void work.then(resolve, reject).finally(() => signal.removeEventListener("abort", reject));
  });
}

/** Takes jobs from the queue and runs them. */
export class JobRunner {
  private readonly handBack = new AbortController();
  private readonly jobs: SteadyWorker<ThreadJob, JobName>;

  constructor(
    private readonly client: Client,
    prefix: string,
    private readonly tools: Tools,
  ) {
    const { concurrency, attempts, leaseMs } = tools.settings;
    this.jobs = new SteadyWorker<ThreadJob, JobName>(QUEUE_NAME, (job, token) => this.attempt(job, token), {
      ...queueOptions(client, prefix),
      concurrency,
      lockDuration: leaseMs,
      stalledInterval: leaseMs,
      // A worker's death counts as an attempt, so a thread that kills workers is given up in the end.
      maxStalledCount: attempts - 1,
      removeOnComplete: { count: 0 },
      removeOnFail: HISTORY,
      settings: { backoffStrategy: (attempts) => pauseAfter(attempts, BACKOFF) },
    });
    // Each running job listens.
    setMaxListeners(0, this.handBack.signal);
    this.jobs.worker.on("error", (error) => tools.reporter.queueTrouble(queueError(error)));
    this.jobs.worker.on("stalled", (jobId) => tools.reporter.log.warn({ jobId }, "job taken back from a lost worker"));
    this.jobs.worker.on("failed", (job, error) => {
      // BullMQ fails a job that has stalled too often without running it.
      if (!job?.deferredFailure) return;
      tools.reporter.jobFailed(attemptAt(job, performance.now()), error, false);
      void forgetThread(job);
    });
  }

  waitUntilReady(): Promise<void> {
    return this.jobs.worker.waitUntilReady();
  }

  run(): Promise<void> {
    return this.jobs.worker.run();
  }

  /** Hands running jobs back to the queue. If it does not answer within `timeoutMs`, they are left to their lease. */
  async stop(): Promise<void> {
    const { settings, reporter } = this.tools;
    await this.jobs.stopFetching();
    this.handBack.abort();
    const isSettled = await this.jobs.close(this.client, settings.timeoutMs);
    if (!isSettled) reporter.log.warn({}, "stopped without reaching the queue");
  }

  private async attempt(job: AnyJob, token: string | undefined): Promise<void> {
    const { tools } = this;
    const { reporter } = tools;
    const { signal } = this.handBack;
    const started = performance.now();
    try {
      signal.throwIfAborted();
      if (job.name === "tick") return await addSweepJob(tools.queue);
      reporter.log.debug({ job: job.name, threadId: job.data.threadId }, "job started");
      if (job.name === "sweep") {
        const report = await unlessAborted(signal, sweep(tools, signal));
        reporter.sweepDone(attemptAt(job, started), report);
      } else {
        const report = await unlessAborted(signal, maintainThread(tools, job.data, signal));
        reporter.threadDone(attemptAt(job, started), report);
      }
    } catch (error) {
      if (signal.aborted) {
        await job.moveToWait(token);
        reporter.log.info(attemptAt(job, started), "job handed back");
        throw new WaitingError();
      }
      const mayPass = job.name !== "tick" && (!isError(error) || isError(error, ...MAY_PASS));
      const willRetry = mayPass && job.attemptsMade + 1 < tools.settings.attempts;
      reporter.jobFailed(attemptAt(job, started), error, willRetry);
      // The queue keeps the reason, and a message may name the thread.
      const reason = isError(error) ? error.code : "UNKNOWN";
      if (willRetry) throw new Error(reason);
      await forgetThread(job);
      throw new UnrecoverableError(reason);
    }
  }
}
