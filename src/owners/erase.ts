import { isError, locate } from "../errors.js";
import type { Keyspace } from "../log/keyspace.js";
import { deleteThread } from "../log/lifecycle.js";
import { indexOf, restoreEntries } from "./confirm.js";
import { ownerOf } from "./label.js";
import { type IndexUpdate, isAwaited } from "./owner-index.js";
import type { Operation } from "../redis/operation.js";
import type { Facts, Thread } from "../log/thread.js";

const THREADS_AT_ONCE = 128;

export interface OwnerErasure {
  readonly owner: string;
  /** How long writes to the erased threads are refused, in ms. */
  readonly markMs: number;
  /** Called for each id that has been erased, before its entry goes. `existed` says whether it had a thread. */
  readonly onErased: (threadId: string, existed: boolean) => Promise<void>;
}

/**
 * Erases every thread of an owner, a page of the index at a time. An entry goes only after its thread, so an erasure
 * that is cut short can be repeated. One thread that cannot be erased does not save the others.
 */
export async function eraseOwner(keyspace: Keyspace, operation: Operation, erasure: OwnerErasure): Promise<void> {
  const { owner, markMs, onErased } = erasure;
  const index = indexOf({ keyspace, operation }, owner);
  const passedOver = new Set<string>();
  let failure: unknown;
  // From here on a run that has begun can add no entry, so its thread is either found below or never written.
  await index.changeErasureToken(markMs);
  // An entry that moves up is missed by the pass under way, so the last pass is one that finds nothing.
  for (let found = true; found;) {
    found = false;
    for await (const { now, entries } of index.pages(THREADS_AT_ONCE)) {
      const removals: IndexUpdate[] = [];
      const foreign: string[] = [];
      const due = entries.filter(({ threadId }) => !passedOver.has(threadId));
      await operation.together(due, async (entry) => {
        const { threadId, score } = entry;
        const awaited = isAwaited(entry, now);
        try {
          const applies = (facts: Facts): boolean => (ownerOf(facts) ?? (awaited ? owner : undefined)) === owner;
          const { outcome } = await deleteThread(keyspace.coldThread(threadId, operation), { markMs, applies });
          if (outcome !== "kept") await onErased(threadId, outcome === "deleted");
          else if (!awaited) foreign.push(threadId);
          // The thread of another owner may be about to be handed over, and then needs its entry.
          if (outcome === "kept" && awaited) passedOver.add(threadId);
          else removals.push({ threadId, seen: score });
        } catch (error) {
          if (isError(error, "TIMEOUT", "CONNECTION_FAILED", "SAVER_CLOSED")) throw error;
          passedOver.add(threadId);
          failure ??= locate(error, { threadId });
        }
      });
      await index.update(removals);
      await restoreEntries(index, foreign);
      found ||= due.length > 0;
    }
  }
  if (failure !== undefined) throw failure;
}

/** Lets the id of an erased thread be used again. Says whether it was refused until now. */
export async function reopen({ keyspace, operation, keys }: Thread): Promise<boolean> {
  const call = { script: "reopen-thread", keys: keys.all, args: [], replicate: true } as const;
  return (await keyspace.connection.run(operation, call)) === 1;
}
