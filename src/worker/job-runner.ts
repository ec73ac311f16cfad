import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { type Job, type Queue, UnrecoverableError, WaitingError, Worker } from "bullmq";
import { type ErrorCode, isError, messageOf } from "../errors.js";
import type { Client } from "../redis/ioredis/client.js";
import { isReply } from "../redis/redis-errors.js";
import { inTime } from "../redis/within.js";
import { pauseAfter } from "../retry.js";
import type { RedisDeltaSaver } from "../saver/redis-delta-saver.js";
import { addSweepJob, type JobName, QUEUE_NAME, queueOptions, type ThreadJob } from "./jobs.js";
import { maintainThread } from "./maintain-thread.js";
import type { WorkerSettings } from "./options.js";
import { queueError } from "./queue-client.js";
import type { Attempt, Reporter } from "./reporter.js";
import type { Settled } from "./settled.js";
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
/** How many completed jobs the queue remembers, and how many failed ones. */
const HISTORY = { count: 100 };
const PAUSE_AFTER_ERROR_MS = 1000;
const HANG_UP_MS = 1000;
const DRAIN_POLL_MS = 10;

function attemptAt(job: AnyJob, started: number): Attempt {
  const durationMs = Math.round(performance.now() - started);
  return { job: job.name, threadId: job.data.threadId, attempt: job.attemptsMade + 1, durationMs };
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
  private readonly worker: Worker<ThreadJob, void, JobName>;
  private isStopping = false;

  constructor(
    private readonly client: Client,
    prefix: string,
    private readonly tools: Tools,
  ) {
    const { concurrency, attempts, leaseMs } = tools.settings;
    this.worker = new Worker<ThreadJob, void, JobName>(QUEUE_NAME, (job, token) => this.attempt(job, token), {
      ...queueOptions(client, prefix),
      autorun: false,
      concurrency,
      lockDuration: leaseMs,
      stalledInterval: leaseMs,
      // A worker's death counts as an attempt, so a thread that kills workers is given up in the end.
      maxStalledCount: attempts - 1,
      runRetryDelay: PAUSE_AFTER_ERROR_MS,
      removeOnComplete: HISTORY,
      removeOnFail: HISTORY,
      settings: { backoffStrategy: (attempts) => pauseAfter(attempts, BACKOFF) },
    });
    // Each running job listens.
    setMaxListeners(0, this.handBack.signal);
    this.worker.on("error", (error) => {
      tools.reporter.queueTrouble(queueError(error));
      if (isReply(error) && !this.worker.isPaused()) void this.rest();
    });
    this.worker.on("stalled", (jobId) => tools.reporter.log.warn({ jobId }, "job taken back from a lost worker"));
    this.worker.on("failed", (job, error) => {
      // BullMQ fails a job that has stalled too often without running it.
      if (job?.deferredFailure) tools.reporter.jobFailed(attemptAt(job, performance.now()), error, false);
    });
  }

  waitUntilReady(): Promise<void> {
    return this.worker.waitUntilReady();
  }

  run(): Promise<void> {
    return this.worker.run();
  }

  /** Hands running jobs back to the queue. If it does not answer within `timeoutMs`, they are left to their lease. */
  async stop(): Promise<void> {
    const { worker, tools } = this;
    this.isStopping = true;
    await worker.pause(true);
    // A fetch that is still blocked would take the very job that is handed back.
    await inTime(HANG_UP_MS, this.hangUp()).catch(() => {});
    this.handBack.abort();
    const giveUp = AbortSignal.timeout(tools.settings.timeoutMs);
    while (worker.isRunning() && this.client.status === "ready" && !giveUp.aborted) await sleep(DRAIN_POLL_MS);
    if (worker.isRunning()) tools.reporter.log.warn({}, "stopped without reaching the queue");
    // BullMQ's graceful close waits for Redis without end, and cannot be forced once it has begun.
    await worker.close(true);
  }

  /** Ends the wait for a job. BullMQ answers that by connecting again, which would keep the process alive. */
  private async hangUp(): Promise<void> {
    const backend = this.worker.getBackend();
    const client = await backend.blockingClient;
    client?.on("connecting", () => client.disconnect());
    await backend.disconnectBlocking(true);
  }

  /** BullMQ asks again at once when Redis refuses a fetch, as it does at maxmemory, and that would spin. */
  private async rest(): Promise<void> {
    const { signal } = this.handBack;
    await this.worker.pause(true);
    await sleep(PAUSE_AFTER_ERROR_MS, undefined, { signal }).catch(() => {});
    if (!this.isStopping) await this.worker.resume();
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
      throw willRetry ? new Error(messageOf(error)) : new UnrecoverableError(messageOf(error));
    }
  }
}
