import { channel } from "node:diagnostics_channel";
import { type ErrorCode, isError, locate } from "../errors.js";
import { byteLength, requestBytes, type ScriptInput } from "./driver.js";

/** What each operation publishes on the diagnostics channel `langgraph-redis-delta:operation` when it ends. */
export interface OperationEvent {
  /** The saver's method, such as `"getTuple"` or `"put"`. */
  operation: string;
  threadId: string | undefined;
  durationMs: number;
  /** Writes that share a round trip count it, and its bytes, once: on the first of them. */
  roundTrips: number;
  bytesSent: number;
  bytesReceived: number;
  /** Whether the process held the thread already. */
  cache: "hit" | "miss" | "off";
  /** For `withLock` and `streamWithLock`, how long the call waited for the lock. */
  waitMs?: number;
  /** The error's code, if it failed. */
  error?: ErrorCode | "UNKNOWN";
}

const events = channel("langgraph-redis-delta:operation");

/** One call to the saver: its time limit, and what it has cost so far. */
export class Operation {
  cache: OperationEvent["cache"] = "miss";
  waitMs: number | undefined;
  private readonly started = performance.now();
  /** How long it has stood aside for the application's work, and how many pieces of that are under way. */
  private asideMs = 0;
  private asides = 0;
  private asideSince = 0;
  private waitedMs = 0;
  private roundTrips = 0;
  private bytesSent = 0;
  private bytesReceived = 0;

  /** The work of a `paged` operation has no bound, so its time limit applies to each call to Redis instead. */
  constructor(
    readonly name: string,
    readonly threadId: string | undefined,
    readonly timeoutMs: number,
    private readonly paged: boolean,
  ) {}

  /** How long the next call may wait on Redis. Our own work, queues and stalls take nothing from it. */
  get leftMs(): number {
    return this.paged ? this.timeoutMs : this.timeoutMs - this.waitedMs;
  }

  waited(ms: number): void {
    this.waitedMs += ms;
  }

  /** For an operation that is queued behind one that has timed out: all its time so far was spent waiting on Redis. */
  waitedThroughout(): void {
    this.waitedMs = performance.now() - this.started;
  }

  count(sent: ScriptInput, received: unknown): void {
    this.roundTrips++;
    if (!events.hasSubscribers) return;
    this.bytesSent += requestBytes(sent);
    this.bytesReceived += byteLength(received);
  }

  /** Starts `call` for all items before any has its answer. Their first calls to Redis then share one round trip. */
  async together<Item, Result>(items: readonly Item[], call: (item: Item) => Promise<Result>): Promise<Result[]> {
    const results = await Promise.all(items.map((item) => call(item)));
    this.roundTrips -= Math.max(0, items.length - 1);
    return results;
  }

  /** Runs the operation's work, names the thread in its errors, and reports it. */
  run<Result>(work: () => Promise<Result>): Promise<Result> {
    const fail = (error: unknown): Promise<never> => Promise.reject(this.failed(error));
    try {
      return work().then(events.hasSubscribers ? (result) => (this.report(), result) : undefined, fail);
    } catch (error) {
      return fail(error);
    }
  }

  /** Leaves the time of the application's own work, such as a model's, out of the duration that is reported. */
  aside<Result>(work: Promise<Result>): Promise<Result> {
    if (!events.hasSubscribers) return work;
    this.stepAside();
    return work.finally(() => this.stepBack());
  }

  /** As `run`, for work that yields. The time that the caller spends on an item is left out. */
  async *each<Item>(items: AsyncIterable<Item>): AsyncGenerator<Item> {
    let failed = false;
    try {
      for await (const item of items) yield* this.handOver(item);
    } catch (error) {
      failed = true;
      throw this.failed(error);
    } finally {
      if (!failed) this.report();
    }
  }

  private *handOver<Item>(item: Item): Generator<Item> {
    this.stepAside();
    try {
      yield item;
    } finally {
      this.stepBack();
    }
  }

  private stepAside(): void {
    if (this.asides++ === 0) this.asideSince = performance.now();
  }

  private stepBack(): void {
    if (--this.asides === 0) this.asideMs += performance.now() - this.asideSince;
  }

  private failed(error: unknown): unknown {
    this.report({ error: isError(error) ? error.code : "UNKNOWN" });
    return locate(error, { threadId: this.threadId });
  }

  private report(failure?: Pick<OperationEvent, "error">): void {
    if (!events.hasSubscribers) return;
    const { name: operation, threadId, roundTrips, bytesSent, bytesReceived, cache } = this;
    const durationMs = (this.asides > 0 ? this.asideSince : performance.now()) - this.started - this.asideMs;
    const event: OperationEvent = { operation, threadId, durationMs, roundTrips, bytesSent, bytesReceived, cache };
    if (this.waitMs !== undefined) event.waitMs = this.waitMs;
    events.publish({ ...event, ...failure });
  }
}
