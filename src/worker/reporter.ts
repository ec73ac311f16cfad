import { collectDefaultMetrics, Counter, Gauge, Histogram, Registry } from "prom-client";
import { isError, messageOf } from "../errors.js";
import type { Backlog } from "./backlog.js";
import type { ThreadReport } from "./maintain-thread.js";
import type { WorkerLogger } from "./options.js";
import type { SweepReport } from "./sweep.js";

/** One attempt at a job. */
export interface Attempt {
  job: string;
  threadId: string | undefined;
  attempt: number;
  durationMs: number;
}

const SAME_TROUBLE_EVERY_MS = 30_000;

/** Only the code and the message: an error's other fields may hold a command, and so a password. */
function describe(error: unknown): { code: string; error: string } {
  return { code: isError(error) ? error.code : "UNKNOWN", error: messageOf(error) };
}

/** Turns what a worker does into logs and metrics. Thread ids are fields of a log line, and never a metric's labels. */
export class Reporter {
  readonly registry = new Registry();
  private readonly jobs = new Counter(this.metric("jobs_total", "Attempts at jobs.", "kind", "outcome"));
  private readonly errors = new Counter(this.metric("job_errors_total", "Failed attempts, by error code.", "code"));
  private readonly seconds = new Histogram({
    ...this.metric("job_duration_seconds", "How long an attempt took.", "kind"),
    buckets: [0.01, 0.05, 0.25, 1, 5, 30, 300],
  });
  private readonly checkpoints = new Counter(this.metric("checkpoints_total", "Checkpoints worked on.", "action"));
  private readonly freed = new Counter(this.metric("freed_bytes_total", "Bytes by which jobs shrank threads."));
  private readonly offloaded = new Counter(this.metric("offloaded_threads_total", "Threads that jobs offloaded."));
  private readonly collected = new Counter(this.metric("collected_objects_total", "Leftover objects removed."));
  private readonly swept = new Gauge(this.metric("last_sweep_threads", "What the last sweep here found.", "state"));
  private readonly sweptAt = new Gauge(this.metric("last_sweep_timestamp_seconds", "When the last sweep here ended."));
  private readonly queued = new Gauge(this.metric("queue_jobs", "Jobs in the shared queue.", "state"));
  private readonly up = new Gauge(this.metric("queue_up", "Whether the queue answered this scrape."));
  private readonly troubleLoggedAt = new Map<string, number>();

  constructor(readonly log: WorkerLogger) {}

  threadDone(attempt: Attempt, report: ThreadReport): void {
    this.ended(attempt, "completed");
    if (report.bytesBefore === 0) return this.log.debug(attempt, "thread is gone");
    this.checkpoints.inc({ action: "compacted" }, report.compacted);
    this.checkpoints.inc({ action: "pruned" }, report.pruned);
    this.freed.inc(Math.max(0, report.bytesBefore - report.bytesAfter));
    if (report.offloaded) this.offloaded.inc();
    this.log.info({ ...attempt, ...report }, report.offloaded ? "thread offloaded" : "thread compacted");
  }

  sweepDone(attempt: Attempt, report: SweepReport): void {
    this.ended(attempt, "completed");
    this.swept.set({ state: "found" }, report.threads);
    this.swept.set({ state: "queued" }, report.queued);
    this.swept.set({ state: "damaged" }, report.damaged);
    this.collected.inc(report.collection?.removed ?? 0);
    if (report.collection?.unrecognised) {
      this.log.warn(report.collection, "objects kept, because this Redis has the thread of none of them");
    }
    this.sweptAt.setToCurrentTime();
    this.log.info({ ...attempt, ...report }, "sweep finished");
  }

  jobFailed(attempt: Attempt, error: unknown, willRetry: boolean): void {
    const fields = { ...attempt, ...describe(error) };
    this.ended(attempt, willRetry ? "retried" : "failed");
    this.errors.inc({ code: fields.code });
    if (willRetry) this.log.warn(fields, "job will be retried");
    else this.log.error(fields, "job failed");
  }

  /** Each connection reports an outage at every attempt to reconnect, so repeats are left out. */
  queueTrouble(error: unknown): void {
    const fields = describe(error);
    if (Date.now() - (this.troubleLoggedAt.get(fields.code) ?? 0) < SAME_TROUBLE_EVERY_MS) return;
    this.troubleLoggedAt.set(fields.code, Date.now());
    this.log.error(fields, "queue unavailable");
  }

  includeProcessMetrics(): void {
    collectDefaultMetrics({ register: this.registry });
  }

  /** The Prometheus text. Without a `backlog` its gauges are left out, since old figures would look like new ones. */
  metrics(backlog: Backlog | undefined): Promise<string> {
    this.queued.reset();
    this.up.set(backlog ? 1 : 0);
    for (const state of ["waiting", "active", "retrying", "failed"] as const) {
      if (backlog) this.queued.set({ state }, backlog[state]);
    }
    return this.registry.metrics();
  }

  /** Prometheus keeps the label `job` for what it scrapes, and would rename ours. */
  private ended({ job: kind, durationMs }: Attempt, outcome: string): void {
    this.jobs.inc({ kind, outcome });
    this.seconds.observe({ kind }, durationMs / 1000);
  }

  private metric(name: string, help: string, ...labelNames: string[]) {
    return { name: `langgraph_redis_delta_${name}`, help, labelNames, registers: [this.registry] };
  }
}
