import { AsyncLocalStorage } from "node:async_hooks";
import { setTimeout as sleep } from "node:timers/promises";
import { RedisDeltaError } from "../errors.js";
import { randomToken } from "./bytes.js";
import { lockLost, type Thread } from "./thread.js";

export interface LeaseTerms {
  readonly waitMs: number;
  readonly leaseMs: number;
}

const MAX_POLL_MS = 100;

/** The tokens held by the code that is running, by lock key. Any saver's writes in that code carry them. */
const held = new AsyncLocalStorage<ReadonlyMap<string, Lease>>();

class Lease {
  readonly token = randomToken();
  readonly lost = new AbortController();
  private timer: NodeJS.Timeout | undefined;
  private expiry: NodeJS.Timeout | undefined;
  over = false;

  constructor(
    private readonly thread: Thread,
    private readonly terms: LeaseTerms,
  ) {}

  async take(): Promise<void> {
    const deadline = performance.now() + this.terms.waitMs;
    for (let pause = 5; !(await this.extend("take")); pause = Math.min(2 * pause, MAX_POLL_MS)) {
      const left = deadline - performance.now();
      if (left <= 0) {
        const problem = `Another holder kept the thread's lock for more than ${this.terms.waitMs} ms`;
        throw new RedisDeltaError("LOCK_TIMEOUT", `${problem}. Try again later, or raise waitMs.`);
      }
      await sleep(Math.min(left, pause * (0.5 + Math.random())));
    }
    this.scheduleRenewal();
  }

  /** A lease that cannot be released runs out by itself. */
  async release(): Promise<void> {
    this.over = true;
    clearTimeout(this.timer);
    clearTimeout(this.expiry);
    await this.ask("release").catch(() => false);
  }

  private async ask(action: "take" | "renew" | "release"): Promise<boolean> {
    const { store, keys, operation } = this.thread;
    const args = [action, this.token, this.terms.leaseMs];
    return (
      (await store.connection.run(operation, {
        script: "lock",
        keys: [keys.lock],
        args,
        replicate: action === "take",
      })) === 1
    );
  }

  /** The holder is told when the lease may have run out, even if Redis cannot be reached to say so. */
  private async extend(action: "take" | "renew"): Promise<boolean> {
    const holds = await this.ask(action);
    if (holds && !this.over) {
      clearTimeout(this.expiry);
      this.expiry = setTimeout(() => this.lost.abort(lockLost()), this.terms.leaseMs).unref();
    }
    return holds;
  }

  private scheduleRenewal(): void {
    const renew = async (): Promise<void> => {
      const holds = await this.extend("renew").catch(() => true);
      if (this.over) return;
      if (holds) this.scheduleRenewal();
      else this.lost.abort(lockLost());
    };
    this.timer = setTimeout(() => void renew(), this.terms.leaseMs / 3).unref();
  }
}

/** The token that the running code's writes to a thread must carry; "" outside `withLease`. */
export function leaseToken(thread: Thread): string {
  return held.getStore()?.get(thread.keys.lock)?.token ?? "";
}

/** Runs `work` holding the thread's lease. Code that holds it already goes straight on. */
export async function withLease<Result>(
  thread: Thread,
  terms: LeaseTerms,
  work: (signal: AbortSignal) => Promise<Result>,
): Promise<Result> {
  const outer = held.getStore();
  const current = outer?.get(thread.keys.lock);
  if (current && !current.over) return work(current.lost.signal);
  const lease = new Lease(thread, terms);
  await lease.take();
  try {
    return await held.run(new Map(outer).set(thread.keys.lock, lease), work, lease.lost.signal);
  } finally {
    await lease.release();
  }
}
