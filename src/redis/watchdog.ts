import type { ScriptInput } from "./driver.js";
import type { Operation } from "./operation.js";

/** Time limits are counted in ticks. */
const TICK_MS = 25;
/** A tick that comes later than this was held up by our own process, and the rest is not Redis's time. */
const LONGEST_TICK_MS = 100;
const LOOK_MS = 500;

/** One call that is waiting on Redis. */
export class Wait {
  /** Why the last attempt failed. */
  lastError: unknown;
  /** Whether the request is large, and a connection has closed on it without an answer. */
  wasLargeAndCut = false;
  hasSignedInAgain = false;
  over = false;

  constructor(
    readonly operation: Operation,
    readonly input: ScriptInput | undefined,
    readonly reject: (error: unknown) => void,
    /** On the watchdog's clock. */
    readonly since: number,
  ) {}
}

export interface Alarms {
  /** The call has used up its operation's time. */
  expired(wait: Wait): void;
  /** Raised at intervals while a call is slow. `waits` are all that are under way, the oldest first. */
  slow(waits: readonly Wait[], oldestMs: number, intervalMs: number): void;
}

/**
 * Times all the calls of a connection with one timer, on a clock that stands still while the event loop is blocked. The
 * timer runs only while there are calls, and keeps the process alive for them.
 */
export class Watchdog {
  private readonly waits = new Set<Wait>();
  private timer: NodeJS.Timeout | undefined;
  private clock = 0;
  private tickedAt = 0;
  private lookedAt = 0;

  constructor(private readonly alarms: Alarms) {}

  begin(operation: Operation, input: ScriptInput | undefined, reject: (error: unknown) => void): Wait {
    if (!this.timer) {
      this.tickedAt = performance.now();
      this.timer = setInterval(() => this.tick(), TICK_MS);
    }
    const wait = new Wait(operation, input, reject, this.now());
    this.waits.add(wait);
    return wait;
  }

  /** Charges the wait to its operation. Returns false if it had ended already. */
  end(wait: Wait): boolean {
    if (wait.over) return false;
    wait.over = true;
    this.waits.delete(wait);
    wait.operation.waited(this.now() - wait.since);
    return true;
  }

  private now(): number {
    return this.clock + Math.min(performance.now() - this.tickedAt, LONGEST_TICK_MS);
  }

  private tick(): void {
    this.clock = this.now();
    this.tickedAt = performance.now();
    if (this.waits.size === 0) {
      clearInterval(this.timer);
      this.timer = undefined;
      return;
    }
    // Replies may be waiting behind the work that made the timer late.
    setImmediate(() => this.inspect());
  }

  private inspect(): void {
    const { clock, waits, alarms } = this;
    for (const wait of waits) {
      // However little time is left, a request that has been sent gets a tick without a stall for its reply.
      if (clock - wait.since >= Math.max(wait.operation.leftMs, LONGEST_TICK_MS + TICK_MS)) alarms.expired(wait);
    }
    const [oldest] = waits;
    if (!oldest) return;
    const intervalMs = Math.min(LOOK_MS, oldest.operation.timeoutMs / 4);
    if (clock - Math.max(oldest.since, this.lookedAt) < intervalMs) return;
    this.lookedAt = clock;
    alarms.slow([...waits], clock - oldest.since, intervalMs);
  }
}
