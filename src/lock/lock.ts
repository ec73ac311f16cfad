import { AsyncLocalStorage } from "node:async_hooks";
import { isError, RedisDeltaError } from "../errors.js";
import { randomToken } from "../format/bytes.js";
import { retry } from "../retry.js";
import { lockLost } from "../log/refusals.js";
import type { Thread } from "../log/thread.js";

export interface LockTerms {
  readonly waitMs: number;
  readonly leaseMs: number;
}

/** A timer that is later than this was held up by a busy process. */
const LATE_MS = 25;
const NOT_YET = new Error("Others stand before this caller.");
const POLL_MS_PER_PLACE = 20;
/** Well within the time for which lua/lock.lua keeps the place of a waiter that has gone quiet. */
const POLLING = { firstMs: 4, maxMs: 250 };

/** The tokens held by the code that is running, by `lockName`. Any saver's writes in that code carry them. */
const held = new AsyncLocalStorage<ReadonlyMap<string, Lock>>();

/** The lock's database and whole key. Servers are not told apart, since one can go by many addresses. */
function lockName({ keyspace, keys }: Thread): string {
  return keyspace.connection.scope + keys.lock;
}

/** The locks that this process holds, by token. */
const byToken = new Map<string, Lock>();

class Lock {
  readonly token = randomToken();
  readonly lost = new AbortController();
  private timer: NodeJS.Timeout | undefined;
  private expiry: NodeJS.Timeout | undefined;
  over = false;
  /** The last write to the thread that the holder knows of, as lua/lock.lua names it. */
  lastWrite = "";
  /** The holder's latest write, which may be under way. */
  writing: Promise<unknown> | undefined;

  constructor(
    private readonly thread: Thread,
    private readonly terms: LockTerms,
  ) {}

  async take(): Promise<void> {
    const deadline = performance.now() + this.terms.waitMs;
    let ahead = 0;
    const tryOnce = async (): Promise<void> => {
      const asked = performance.now();
      ahead = await this.ask("take");
      if (ahead > 0 || !(await this.confirm(asked))) throw NOT_YET;
    };
    await retry(tryOnce, POLLING, (error) => {
      if (error !== NOT_YET) throw error;
      const left = deadline - performance.now();
      // The lock stands idle until the first in line asks again.
      if (left > 0) return Math.min(left, ahead * POLL_MS_PER_PLACE);
      const problem = `Others kept the thread's lock for more than ${this.terms.waitMs} ms`;
      throw new RedisDeltaError("LOCK_TIMEOUT", `${problem}. Try again later, or raise waitMs.`);
    });
    byToken.set(this.token, this);
    this.scheduleRenewal();
  }

  /** Takes back a lock whose lease ran out while the process was busy, unless someone holds it or has written since. */
  async regain(): Promise<boolean> {
    // A write from before the stall may be stored and not yet noted, and must not pass for someone else's.
    await this.writing?.catch(() => {});
    if (this.over || this.lost.signal.aborted) return false;
    const [asked, known] = [performance.now(), this.lastWrite];
    const holds = (await this.ask("regain", true)) === 0;
    if (holds && !this.over) this.expireAt(asked + this.terms.leaseMs);
    return holds || (known !== this.lastWrite && this.regain());
  }

  /** Gives up the lock or the place in line. One that cannot be given up runs out by itself. */
  async release(): Promise<void> {
    this.over = true;
    byToken.delete(this.token);
    clearTimeout(this.timer);
    clearTimeout(this.expiry);
    await this.ask("release").catch(() => {});
  }

  /** Resolves to how many stand before this caller: 0 when it holds the lock. */
  private async ask(action: "take" | "renew" | "regain" | "release", replicate = false): Promise<number> {
    const { keyspace, keys, operation } = this.thread;
    // A Cluster refuses a call with a missing key while its slot moves, and a renewal must get through.
    const declared = action === "renew" ? [keys.lock] : [keys.lock, `${keys.lock}:line`, keys.meta];
    const args = [action, this.token, this.terms.leaseMs, this.lastWrite];
    const reply = await keyspace.connection.run(operation, { script: "lock", keys: declared, args, replicate });
    const [ahead, lastWrite] = reply as [number, Buffer?];
    if (lastWrite) this.lastWrite = lastWrite.toString();
    return ahead;
  }

  /** A lease that was slow to come may be nearly over, and one that no replica holds would not outlive a failover. */
  private async confirm(asked: number): Promise<boolean> {
    const slow = performance.now() - asked > this.terms.leaseMs / 3;
    if (slow || this.thread.keyspace.connection.minReplicas > 0) return this.renew(true);
    this.expireAt(asked + this.terms.leaseMs);
    return true;
  }

  private async renew(replicate = false): Promise<boolean> {
    const asked = performance.now();
    const holds = (await this.ask("renew", replicate)) === 0;
    if (holds && !this.over) this.expireAt(asked + this.terms.leaseMs);
    return holds;
  }

  /** The holder is told when the lease may have run out, even if Redis cannot be reached to say so. */
  private expireAt(deadline: number): void {
    clearTimeout(this.expiry);
    const third = this.terms.leaseMs / 3;
    // A process that was busy has had no chance to renew. So the lease's last third must pass with its timer on time.
    const lastThird = (): void => {
      const due = performance.now() + third;
      const expire = (): void => (performance.now() - due > LATE_MS ? lastThird() : this.lost.abort(lockLost()));
      this.expiry = setTimeout(expire, third).unref();
    };
    this.expiry = setTimeout(lastThird, Math.max(1, deadline - third - performance.now())).unref();
  }

  private scheduleRenewal(): void {
    const renew = async (): Promise<void> => {
      const holds = await this.renew()
        .then((renewed) => renewed || this.regain())
        .catch(() => true);
      if (this.over) return;
      if (holds) this.scheduleRenewal();
      else this.lost.abort(lockLost());
    };
    this.timer = setTimeout(() => void renew(), this.terms.leaseMs / 3).unref();
  }
}

/** The token that the running code's writes to a thread must carry; "" outside `withLock`. */
export function lockTokenOf(thread: Thread): string {
  return held.getStore()?.get(lockName(thread))?.token ?? "";
}

/** Tells the holder of `token`, if any, of a write that it made. */
export function noteLockedWrite(token: string, version: string): void {
  const lock = byToken.get(token);
  if (lock) lock.lastWrite = version;
}

/** Runs a write that carries `token`, and again if it was refused for a lock that could be taken back. */
export async function holding<Result>(token: string, write: () => Promise<Result>): Promise<Result> {
  const lock = byToken.get(token);
  try {
    const writing = write();
    if (lock) lock.writing = writing;
    return await writing;
  } catch (error) {
    if (!isError(error, "LOCK_LOST") || !(await lock?.regain())) throw error;
    return write();
  }
}

/** Runs `work` holding the thread's lock. Code that holds it already goes straight on. */
export async function withLock<Result>(
  thread: Thread,
  terms: LockTerms,
  work: (signal: AbortSignal) => Promise<Result>,
): Promise<Result> {
  const outer = held.getStore();
  const current = outer?.get(lockName(thread));
  if (current && !current.over) return work(current.lost.signal);
  const lock = new Lock(thread, terms);
  const asked = performance.now();
  const taken = lock.take().finally(() => (thread.operation.waitMs = performance.now() - asked));
  await taken.catch(async (error: unknown) => {
    const released = lock.release();
    // After any other error Redis may not answer, and the caller has waited long enough.
    if (isError(error, "LOCK_TIMEOUT")) await released;
    throw error;
  });
  try {
    return await held.run(new Map(outer).set(lockName(thread), lock), work, lock.lost.signal);
  } finally {
    await lock.release();
  }
}
