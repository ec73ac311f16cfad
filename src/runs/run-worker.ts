import { setTimeout as sleep } from "node:timers/promises";
import { DelayedError, type Job, WaitingError } from "bullmq";
import { pino } from "pino";
import { isError, messageOf } from "../errors.js";
import { unescape } from "../format/keys.js";
import { parseOptions } from "../options.js";
import type { Client } from "../redis/ioredis/client.js";
import { inTime } from "../redis/within.js";
import { queueOptions } from "../worker/jobs.js";
import type { WorkerLogger } from "../worker/options.js";
import { queueError } from "../worker/queue-client.js";
import { SteadyWorker } from "../worker/steady-worker.js";
import { Attempt, type Attempted } from "./attempt.js";
import { type RunWorkerOptions, runWorkerOptions, type RunWorkerSettings } from "./options.js";
import { QUEUE_NAME, type RunJob, RunQueue } from "./queue.js";
import { tryFiling } from "./run-index.js";
import { needsWorker, Sweeper } from "./sweep.js";

/** A running worker. */
export interface RunWorker {
  /** Takes no more runs, lets those under way finish for `graceMs`, and hands the rest back. The saver stays open. */
  close(): Promise<void>;
}

/** During a deploy only some workers have a new graph. A run is offered to them for so long before it fails. */
const [OFFERS, OFFER_PAUSE_MS] = [30, 1000];
const LONGEST_SWEEP_PAUSE_MS = 1000;

const fieldsOf = (error: unknown): object => ({
  code: isError(error) ? error.code : undefined,
  error: messageOf(error),
});

class Runner {
  private readonly jobs: SteadyWorker<RunJob>;
  private readonly attempts = new Map<Attempt, Promise<unknown>>();
  private readonly closing = new AbortController();
  private sweeping: Promise<void> | undefined;

  constructor(
    private readonly settings: RunWorkerSettings,
    private readonly queue: RunQueue,
    private readonly client: Client,
    private readonly log: WorkerLogger,
  ) {
    const { concurrency, leaseMs } = settings;
    this.jobs = new SteadyWorker<RunJob>(QUEUE_NAME, (job, token) => this.take(job, token), {
      ...queueOptions(client, queue.prefix),
      concurrency,
      lockDuration: leaseMs,
      stalledInterval: leaseMs,
    });
    this.jobs.worker.on("error", (error) => this.trouble("queue trouble", queueError(error)));
  }

  async start(): Promise<void> {
    // BullMQ never recovers a blocking connection whose first attempt failed.
    await inTime(this.timeoutMs, this.jobs.worker.waitUntilReady()).catch((error) => Promise.reject(queueError(error)));
    const { saver, leaseMs } = this.settings;
    // A user who may not subscribe could cancel nothing, and is told so now.
    const { connection, settings } = saver.keyspace;
    (await connection.subscribe(`${connection.keyPrefix}${settings.prefix}:{%runs}`, () => {}))();
    this.jobs.worker.run().catch((error: unknown) => this.trouble("queue trouble", queueError(error)));
    this.sweeping = this.keepSweeping(new Sweeper(saver.keyspace, this.queue, leaseMs));
  }

  async close(): Promise<void> {
    this.closing.abort();
    await this.jobs.stopFetching();
    const timer = setTimeout(() => this.attempts.forEach((_, attempt) => attempt.handBack()), this.settings.graceMs);
    await Promise.allSettled([...this.attempts.values(), this.sweeping]);
    clearTimeout(timer);
    await this.jobs.close(this.client, this.timeoutMs);
    await this.queue.close();
  }

  private get timeoutMs(): number {
    return this.settings.saver.keyspace.settings.timeoutMs;
  }

  private trouble(message: string, error: unknown, fields: object = {}): void {
    if (!this.closing.signal.aborted) this.log.warn({ ...fields, ...fieldsOf(error) }, message);
  }

  private async keepSweeping(sweeper: Sweeper): Promise<void> {
    const { signal } = this.closing;
    const pauseMs = Math.min(this.settings.leaseMs / 6, LONGEST_SWEEP_PAUSE_MS);
    const failed = (error: unknown): undefined => void this.trouble("sweep of runs failed", error);
    let rebuilding: Promise<unknown> = Promise.resolve();
    do {
      const isChosen = await sweeper.sweep(signal).catch(failed);
      if (isChosen) rebuilding = rebuilding.then(() => sweeper.rebuild(signal)).catch(failed);
    } while (await sleep(pauseMs, true, { signal }).catch(() => false));
    await rebuilding;
  }

  private async take(job: Job<RunJob>, token: string | undefined): Promise<void> {
    if (this.closing.signal.aborted) {
      await job.moveToWait(token);
      throw new WaitingError();
    }
    const { threadId } = job.data;
    const attempted = await this.attempt(threadId, job.attemptsStarted >= OFFERS).catch((error: unknown) =>
      this.log.warn({ threadId, ...fieldsOf(error) }, "run left for another attempt"),
    );
    if (attempted !== "unknown graph") return;
    await job.moveToDelayed(Date.now() + OFFER_PAUSE_MS, token);
    throw new DelayedError();
  }

  private async attempt(threadId: string, takesAnyGraph: boolean): Promise<Attempted> {
    const thread = this.settings.saver.coldThread("run", threadId);
    const attempt = new Attempt(this.settings, thread, takesAnyGraph);
    const work = thread.operation.run(async () => {
      const attempted = await attempt.run();
      if (attempted === "unknown graph") return attempted;
      const { report, outcome } = attempted;
      await Promise.all([needsWorker(report) && this.queue.add(threadId), tryFiling(thread, report)]);
      if (!outcome || !report.record) return attempted;
      const { id, graph, status, attempts } = report.record;
      const fields = { threadId, runId: unescape(id), graph: unescape(graph), status, attempts };
      if (status === "failed") this.log.error({ ...fields, err: outcome.error }, "run failed");
      else this.log.debug(fields, status === "pending" ? "run handed back" : "run ended");
      return attempted;
    });
    this.attempts.set(attempt, work);
    return work.finally(() => this.attempts.delete(attempt));
  }
}

/**
 * Starts a worker, which executes the runs that `start` has stored. Any number can share a saver's prefix. Rejects if
 * Redis cannot be used now; once started, it rides out outages.
 */
export async function createRunWorker(options: RunWorkerOptions): Promise<RunWorker> {
  const settings = parseOptions(runWorkerOptions, options, "createRunWorker");
  const queue = new RunQueue(settings, settings.saver.keyspace);
  const { client } = await queue.connect();
  const runner = new Runner(settings, queue, client, settings.logger ?? pino({ level: "warn" }));
  await runner.start().catch(async (error: unknown) => {
    await runner.close();
    throw error;
  });
  let closed: Promise<void> | undefined;
  return { close: () => (closed ??= runner.close()) };
}
