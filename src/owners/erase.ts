import { isError, locate } from "../errors.js";
import type { Keyspace } from "../log/keyspace.js";
import { deleteThread } from "../log/lifecycle.js";
import { indexOf, restoreEntries } from "./confirm.js";
import { ownerOf } from "./label.js";
import { type IndexEntry, type IndexUpdate, isAwaited } from "./owner-index.js";
import type { Operation } from "../redis/operation.js";
import type { Facts, Thread } from "../log/thread.js";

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
  /** The threads that the last pass dealt with. The entry of one stays if a write has moved it meanwhile. */
  let erased: Set<string> | undefined;
  let started: number | undefined;
  let failure: unknown;
  // From here on a run that has begun can add no entry, so its thread is either found below or never written.
  await index.changeErasureToken(markMs);
  // The first pass takes all it finds. The others leave the threads that have been started since, so that they end.
  do {
    const earlier = erased;
    const erasedNow = (erased = new Set<string>());
    for await (const { now, entries } of index.scan()) {
      started ??= now;
      const isDue = ({ threadId, score }: IndexEntry): boolean =>
        !passedOver.has(threadId) && (!earlier || score < started! || earlier.has(threadId));
      const removals: IndexUpdate[] = [];
      const foreign: string[] = [];
      await operation.together(entries.filter(isDue), async (entry) => {
        const { threadId, score } = entry;
        const awaited = isAwaited(entry, now);
        try {
          const applies = (facts: Facts): boolean => (ownerOf(facts) ?? (awaited ? owner : undefined)) === owner;
          const { outcome } = await deleteThread(keyspace.coldThread(threadId, operation), { markMs, applies });
          if (outcome !== "kept") await onErased(threadId, outcome === "deleted");
          // The thread of another owner may be about to be handed over, and then needs its entry.
          if (outcome === "kept" && awaited) return void passedOver.add(threadId);
          if (outcome === "kept") foreign.push(threadId);
          if (!earlier?.has(threadId)) erasedNow.add(threadId);
          removals.push({ threadId, seen: score });
        } catch (error) {
          if (isError(error, "TIMEOUT", "CONNECTION_FAILED", "SAVER_CLOSED")) throw error;
          passedOver.add(threadId);
          failure ??= locate(error, { threadId });
        }
      });
      await index.update(removals);
      await restoreEntries(index, foreign);
    }
  } while (erased.size > 0);
  if (failure !== undefined) throw failure;
}

/** Lets the id of an erased thread be used again. Says whether it was refused until now. */
export async function reopen({ keyspace, operation, keys }: Thread): Promise<boolean> {
  const call = { script: "reopen-thread", keys: keys.all, args: [], replicate: true } as const;
  return (await keyspace.connection.run(operation, call)) === 1;
}
