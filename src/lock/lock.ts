import { AsyncLocalStorage } from "node:async_hooks";
import type { Thread } from "../log/thread.js";
import { Lease, lockName, type LockTerms, lockTimeout } from "./lease.js";
import type { ReadAhead } from "./read-ahead.js";

export { type LockTerms, released } from "./lease.js";

/** What code under a lock knows of it. That code may outlive the lock, and keeps only the token alive then. */
interface Hold {
  readonly token: string;
  lost: AbortSignal | undefined;
  ahead: ReadAhead | undefined;
}

/** The locks of the code that is running, by `lockName`. Any saver's writes in that code carry their tokens. */
const held = new AsyncLocalStorage<ReadonlyMap<string, Hold>>();

/** The token that the running code's writes to a thread must carry; "" outside `withLock`. */
export function lockTokenOf(thread: Thread): string {
  return held.getStore()?.get(lockName(thread))?.token ?? "";
}

/** The read that was sent with the running code's lock on a thread. */
export function readAheadOf(thread: Thread): ReadAhead | undefined {
  return held.getStore()?.get(lockName(thread))?.ahead;
}

/**
 * Runs `work` holding the thread's lock. Code that holds it already goes straight on. Taking the lock is reported as the
 * thread's operation, and nothing waits for the release.
 */
export async function withLock<Result>(
  thread: Thread,
  terms: LockTerms,
  work: (signal: AbortSignal) => Promise<Result>,
  ahead?: ReadAhead,
): Promise<Result> {
  const { operation } = thread;
  const outer = held.getStore();
  if (outer) await thread.keyspace.connection.learnScope(operation);
  const current = outer?.get(lockName(thread))?.lost;
  if (current) return work(current);
  const lease = new Lease(thread, terms);
  const asked = performance.now();
  const take = (): Promise<boolean> => lease.take(ahead).finally(() => (operation.waitMs = performance.now() - asked));
  if (!(await operation.run(take))) throw lockTimeout(terms);
  const hold: Hold = { token: lease.token, lost: lease.lost.signal, ahead };
  const holds = new Map([...(outer ?? [])].filter(([, { lost }]) => lost)).set(lockName(thread), hold);
  try {
    return await held.run(holds, work, lease.lost.signal);
  } finally {
    hold.lost = hold.ahead = undefined;
    lease.release();
  }
}
