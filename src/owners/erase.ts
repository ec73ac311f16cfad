import { isError, locate, RedisDeltaError } from "../errors.js";
import type { Keyspace } from "../log/keyspace.js";
import { deleteThread } from "../log/lifecycle.js";
import { threadOffloaded } from "../log/refusals.js";
import { indexOf, restoreEntries } from "./confirm.js";
import { ownerOf } from "./label.js";
import { objectListOf } from "./object-list.js";
import {
  type IndexEntry,
  type IndexPage,
  type IndexUpdate,
  isAwaited,
  isOfCopy,
  type OwnerIndex,
} from "./owner-index.js";
import type { Operation } from "../redis/operation.js";
import type { Facts, Thread } from "../log/thread.js";

export interface OwnerErasure {
  readonly owner: string;
  /** How long writes to the erased threads are refused, in ms. */
  readonly markMs: number;
  /** Called for each id that has been erased, before its entry goes. `existed` says whether it had a thread. */
  readonly onErased: (threadId: string, existed: boolean) => Promise<void>;
}

/** What is to become of an entry. */
type Fate = "erased" | "spare" | "stays";

function copyUnderWay(): RedisDeltaError {
  const problem = "One of the owner's threads is being copied over this one, which is not theirs";
  return new RedisDeltaError("THREAD_BUSY", `${problem}. Erase again once that copy has ended, or in an hour.`);
}

/** Erases the thread of one entry, if it is the owner's or about to be. */
async function erase(thread: Thread, entry: IndexEntry, now: number, erasure: OwnerErasure): Promise<Fate> {
  const { owner, markMs, onErased } = erasure;
  const awaited = isAwaited(entry, now);
  const applies = (facts: Facts): boolean => (ownerOf(facts) ?? (awaited ? owner : undefined)) === owner;
  const { outcome } = await deleteThread(thread, { markMs, applies });
  if (outcome === "kept" && awaited && isOfCopy(entry)) throw copyUnderWay();
  // The thread of another owner may be about to be handed over, and then needs its entry.
  if (outcome === "kept") return awaited ? "stays" : "spare";
  await onErased(thread.id, outcome === "deleted");
  return "erased";
}

async function eraseObjects(thread: Thread): Promise<Fate> {
  if (!thread.keyspace.coldTier) throw threadOffloaded();
  await thread.keyspace.coldTier.removeExpired(thread);
  return "erased";
}

/**
 * Erases the threads that an owner has, a page of the index at a time. An entry goes only after its thread, so an erasure
 * that is cut short can be repeated. One thread that cannot be erased does not save the others.
 */
export async function eraseOwner(keyspace: Keyspace, operation: Operation, erasure: OwnerErasure): Promise<void> {
  const index = indexOf({ keyspace, operation }, erasure.owner);
  const passedOver = new Set<string>();
  let failure: unknown;

  async function erasePage(set: OwnerIndex, { now, entries }: IndexPage, work: typeof erase): Promise<void> {
    const removals: IndexUpdate[] = [];
    const spare: string[] = [];
    await operation.together(entries, async (entry) => {
      const { threadId, score } = entry;
      const thread = keyspace.coldThread(threadId, operation);
      const fate = await work(thread, entry, now, erasure).catch((error: unknown): Fate => {
        if (isError(error, "TIMEOUT", "CONNECTION_FAILED", "SAVER_CLOSED")) throw error;
        failure ??= locate(error, { threadId });
        return "stays";
      });
      if (fate === "stays") passedOver.add(threadId);
      else removals.push({ threadId, seen: score });
      if (fate === "spare") spare.push(threadId);
    });
    await set.update(removals);
    await restoreEntries(set, spare);
  }

  // From here on a run that has begun can add no entry, so its thread is either found below or never written.
  await index.changeErasureToken(erasure.markMs);
  let pages = await scanned(index, () => true);
  // Later passes are for a copy, which is pending or has its source's time, and for an entry that stayed because a write
  // moved it. They leave the threads that are started after the first pass, so that they end.
  for (let earlier = new Set<string>(), upTo = Infinity; pages.length > 0;) {
    for (const page of pages) await erasePage(index, page, erase);
    const ids = pages.flatMap(({ entries }) => entries.map(({ threadId }) => threadId));
    earlier = new Set(ids.filter((id) => !earlier.has(id)));
    const isDue = (entry: IndexEntry): boolean => entry.score <= upTo || isOfCopy(entry) || earlier.has(entry.threadId);
    pages = await scanned(index, (entry) => !passedOver.has(entry.threadId) && isDue(entry));
    upTo = Math.min(upTo, pages[0]?.now ?? upTo);
  }
  const list = objectListOf({ keyspace, operation }, erasure.owner);
  for (const page of await scanned(list, ({ threadId }) => !passedOver.has(threadId))) {
    await erasePage(list, page, eraseObjects);
  }
  if (failure !== undefined) throw failure;
}

/** The whole scan comes before any of the work, during which the owner could add entries faster than they go. */
async function scanned(index: OwnerIndex, isDue: (entry: IndexEntry) => boolean): Promise<IndexPage[]> {
  const pages: IndexPage[] = [];
  for await (const { now, entries } of index.scan()) pages.push({ now, entries: entries.filter(isDue) });
  return pages.filter(({ entries }) => entries.length > 0);
}

/** Lets the id of an erased thread be used again. Says whether it was refused until now. */
export async function reopen({ keyspace, operation, keys }: Thread): Promise<boolean> {
  const call = { script: "reopen-thread", keys: keys.all, args: [], replicate: true } as const;
  return (await keyspace.connection.run(operation, call)) === 1;
}
