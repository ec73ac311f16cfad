import { type ErrorCode, isError, messageOf, quote, RedisDeltaError } from "../errors.js";
import { escape, unescape } from "../format/keys.js";
import { lockTokenOf } from "../lock/lock.js";
import { outcomeOf, ThreadChanged } from "../log/refusals.js";
import type { Thread } from "../log/thread.js";
import { toMs } from "../options.js";
import { EventWriter, type Held } from "./event-writer.js";
import { execute } from "./execute.js";
import type { RunWorkerSettings } from "./options.js";
import { loadValue, storeValue } from "../codec/stored-value.js";
import { readRun, type Report, reportOf, send } from "./report.js";
import type { RunRequest } from "./request.js";
import { rollBack } from "./rollback.js";
import { tryFiling } from "./run-index.js";
import { type RunFailure, runNotFound, type RunStatus } from "./run.js";
import { wakeUps } from "./wake-ups.js";

/** These say nothing about the run, so another attempt may succeed. */
const MAY_PASS: ErrorCode[] = [
  "TIMEOUT",
  "CONNECTION_FAILED",
  "NOT_REPLICATED",
  "OUT_OF_MEMORY",
  "LOCK_LOST",
  "SAVER_CLOSED",
];
/** A job waits no longer for the lock, so that it holds up neither other jobs nor `close()`. */
const LOCK_WAIT_MS = 1000;
const MAX_MESSAGE_LENGTH = 4096;

/** Why a run's signal aborts when nothing has gone wrong. */
class Stopped extends Error {
  override readonly name = "AbortError";

  constructor(readonly status: "cancelled" | "pending") {
    super(status === "cancelled" ? "The run was cancelled." : "The worker is closing, and hands the run back.");
  }
}

export interface Outcome {
  readonly status: RunStatus;
  readonly error?: unknown;
}

/** What a job came to: the thread as it was left, or that the worker lacks the graph of its next run. */
export type Attempted = { readonly report: Report; readonly outcome?: Outcome } | "unknown graph";

/** Middleware wraps what a node throws, a failed write of a subgraph included. */
function mayPass(error: unknown): boolean {
  for (let cause = error, depth = 0; cause instanceof Error && depth < 8; cause = cause.cause, depth++) {
    if (cause instanceof ThreadChanged || isError(cause, ...MAY_PASS)) return true;
  }
  return false;
}

function failureOf(error: unknown): RunFailure {
  const { name, code, lc_error_code: langchainCode } = Object(error) as Record<string, unknown>;
  const known = [code, langchainCode].find((text) => typeof text === "string");
  const message = messageOf(error).slice(0, MAX_MESSAGE_LENGTH);
  return { name: typeof name === "string" ? name : "Error", message, ...(known === undefined ? {} : { code: known }) };
}

/** One worker's go at a thread's next run. If it rejects, the run is left as a dead worker would leave it. */
export class Attempt {
  private stop = new AbortController();
  private isHandedBack = false;
  private held: Held | undefined;
  private hasRolledBack = false;

  /** With `takesAnyGraph`, a run whose graph this worker lacks is failed, and not left for another worker. */
  constructor(
    private readonly settings: RunWorkerSettings,
    private readonly thread: Thread,
    private readonly takesAnyGraph: boolean,
  ) {}

  handBack(): void {
    this.isHandedBack = true;
    this.stop.abort(new Stopped("pending"));
  }

  async run(): Promise<Attempted> {
    const { thread } = this;
    for (;;) {
      const outcome = await this.underLock();
      if (outcome === "unknown") return "unknown graph";
      if (!outcome) return { report: await readRun(thread) };
      // The lock has been released, so every write of the run has landed or will be refused.
      const { token, number } = this.held!;
      const failure = outcome.status === "failed" ? await this.storedFailure(outcome.error) : "";
      const args = [token, number, outcome.status, failure, this.hasRolledBack ? "1" : ""];
      const reply = await send(thread, "end-run", args, true);
      if (String(reply[0]) !== "cancelled") return { report: reportOf(reply), outcome };
      // Another job may do the rollback first. The run that is taken next has then not been stopped.
      this.stop = new AbortController();
      if (this.isHandedBack) this.handBack();
    }
  }

  /** Nothing when there is no run to take, or the lock is not to be had. */
  private async underLock(): Promise<Outcome | "unknown" | undefined> {
    const { saver, leaseMs } = this.settings;
    this.held = undefined;
    try {
      return await saver.tryWithLock(this.thread.id, (lost) => this.work(lost), { leaseMs, waitMs: LOCK_WAIT_MS });
    } catch (error) {
      if (!this.held) return isError(error, "LOCK_TIMEOUT") ? undefined : Promise.reject(error);
      if (error instanceof Stopped) return { status: error.status };
      if (!mayPass(error)) return { status: "failed", error };
      // A run that has gone with its thread leaves nothing for another attempt.
      const wasRefused = error instanceof ThreadChanged || isError(error, "LOCK_LOST");
      if (wasRefused && !(await readRun(this.thread)).record) return undefined;
      throw error;
    }
  }

  private async work(lost: AbortSignal): Promise<Outcome | "unknown" | undefined> {
    const { thread, settings } = this;
    const token = lockTokenOf(thread);
    const graphs = this.takesAnyGraph ? "" : `\n${Object.keys(settings.graphs).map(escape).join("\n")}\n`;
    const args = [token, settings.attempts, toMs(settings.events.keepFor), graphs];
    const reply = await send(thread, "begin-run", args, true);
    const answer = outcomeOf(reply);
    if (answer !== "ok") return answer === "unknown" ? answer : undefined;
    const report = reportOf(reply);
    const record = report.record!;
    const held = (this.held = { thread, token, number: report.number, record });
    void tryFiling(thread, report);
    // Even a rollback is given up in the end, since it may be what kills the workers.
    if (record.lost >= settings.attempts + (record.cancel ? 2 : 0)) {
      this.hasRolledBack = record.cancel === "rollback";
      const problem = `The run lost its worker, or its worker lost Redis, ${record.lost} times, and was given up.`;
      throw new RedisDeltaError("LIMIT_EXCEEDED", problem);
    }
    if (record.cancel === "rollback") {
      this.hasRolledBack = true;
      await rollBack(thread, token);
    }
    if (record.cancel) return { status: "cancelled" };
    return { status: await this.runGraph(held, reply[5] as Buffer, lost) };
  }

  private async runGraph(held: Held, stored: Buffer, lost: AbortSignal): Promise<RunStatus> {
    const { saver, graphs, events } = this.settings;
    const { thread, stop } = this;
    const name = unescape(held.record.graph);
    if (!Object.hasOwn(graphs, name)) {
      throw new RedisDeltaError("INVALID_ARGUMENT", `No worker that was asked has a graph named ${quote(name)}.`);
    }
    const over = new AbortController();
    const abort = (reason: unknown): void => void (over.signal.aborted || stop.abort(reason));
    if (lost.aborted) abort(lost.reason);
    lost.addEventListener("abort", () => abort(lost.reason), { signal: over.signal });
    this.watch(held, over.signal).then(abort, abort);
    const writer = new EventWriter(held, events.maxBytes, abort);
    try {
      const request = await loadValue<RunRequest>(thread.keyspace.codec, stored);
      const situation = { saver, graph: graphs[name], threadId: thread.id, request };
      const status = await execute(held, situation, writer, stop.signal);
      await writer.drained();
      if (!(stop.signal.reason instanceof Stopped)) stop.signal.throwIfAborted();
      return status;
    } catch (error) {
      // LangGraph reports an abort in words of its own. Nodes that are still at work are told of any other failure.
      abort(error);
      await writer.drained();
      throw stop.signal.reason;
    } finally {
      over.abort();
    }
  }

  /** Resolves to why the run must stop: it has been cancelled, or is gone, or another worker has it. */
  private async watch({ thread, token, number }: Held, over: AbortSignal): Promise<Error> {
    // Each call also gives the events the time that the thread has left.
    for await (const _ of wakeUps(thread, thread.keys.runs, over, thread.keyspace.settings.ttlMs / 4 || undefined)) {
      const [status, cancel] = (await send(thread, "log-run", [token, number])).map(String);
      if (status !== "ok") break;
      if (cancel !== "") return new Stopped("cancelled");
    }
    return runNotFound();
  }

  /** A serde that fails must not keep a run from ending, and must not be passed by. */
  private storedFailure(error: unknown): Promise<Buffer | ""> {
    return storeValue(this.thread.keyspace.codec, failureOf(error)).catch(() => "");
  }
}
