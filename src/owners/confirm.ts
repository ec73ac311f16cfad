import { ownerTag } from "../format/keys.js";
import type { Thread } from "../log/thread.js";
import { type LabelledThread, lookAt, type Looked } from "./label.js";
import { listIfItHasObjects, listThread } from "./object-list.js";
import { type IndexEntry, type IndexPage, type IndexUpdate, isAwaited, OwnerIndex } from "./owner-index.js";

export interface Confirmed {
  /** The entries whose threads are the owner's. */
  readonly owned: readonly { readonly entry: IndexEntry; readonly thread: LabelledThread }[];
  /** The entries of threads that are torn, damaged or of a newer format. They stay, so that an erasure finds them. */
  readonly unreadable: readonly IndexEntry[];
  /** What removes the entries that are spare. */
  readonly removals: readonly IndexUpdate[];
}

export function indexOf({ keyspace, operation }: Pick<Thread, "keyspace" | "operation">, owner: string): OwnerIndex {
  return new OwnerIndex(keyspace, operation, ownerTag(owner));
}

function isOwned(index: OwnerIndex, looked: Looked): looked is LabelledThread {
  return looked.status === "ok" && looked.owner !== undefined && ownerTag(looked.owner) === index.tag;
}

/** Asks the threads of a page whose they are, all at once. */
export async function confirm(index: OwnerIndex, { now, entries }: IndexPage): Promise<Confirmed> {
  const { keyspace, operation } = index;
  const looks = await operation.together(entries, ({ threadId }) => lookAt(keyspace, operation, threadId));
  const owned: Confirmed["owned"][number][] = [];
  const unreadable: IndexEntry[] = [];
  const removals: IndexUpdate[] = [];
  for (const [i, entry] of entries.entries()) {
    const looked = looks[i];
    const stays = looked.status !== "erased" && isAwaited(entry, now);
    if (isOwned(index, looked)) owned.push({ entry, thread: looked });
    else if (looked.status === "unreadable") unreadable.push(entry);
    else if (!stays) removals.push({ threadId: entry.threadId, seen: entry.score });
  }
  return { owned, unreadable, removals };
}

/** What gives the entries of `owned` the time of their threads' last writes. */
export function corrections(owned: Confirmed["owned"]): IndexUpdate[] {
  return owned
    .filter(({ entry, thread }) => entry.score !== thread.updated)
    .map(({ entry, thread }) => ({ threadId: entry.threadId, seen: entry.score, score: thread.updated }));
}

/** The longest of some threads' TTLs, where 0 is for ever. */
export function longest(ttls: readonly number[]): number | undefined {
  if (ttls.length === 0) return undefined;
  return ttls.includes(0) ? 0 : Math.max(...ttls);
}

/** Brings some entries, and the owner's list of objects, into line with their threads. Resolves to how many it removed. */
export async function repair(index: OwnerIndex, page: IndexPage): Promise<number> {
  const { owned, removals } = await confirm(index, page);
  await index.update([...removals, ...corrections(owned)], longest(owned.map(({ thread }) => thread.ttlMs)));
  const withObjects = owned.filter(({ thread }) => thread.hasObjects);
  await index.operation.together(withObjects, ({ entry }) => listThread(index, index.tag, entry.threadId));
  await restoreEntries(
    index,
    removals.map(({ threadId }) => threadId),
  );
  return removals.length;
}

/**
 * Gives threads that have lost their entries new ones, if they are the owner's. Every removal is followed by this: a thread
 * that was handed back or imported just before it has the same score as ever, so the removal cannot tell.
 */
export async function restoreEntries(index: OwnerIndex, threadIds: readonly string[]): Promise<void> {
  await index.operation.together(threadIds, (threadId) => restoreEntry(index, threadId));
}

async function restoreEntry(index: OwnerIndex, threadId: string): Promise<void> {
  const looked = await lookAt(index.keyspace, index.operation, threadId);
  if (!isOwned(index, looked)) return;
  const { score } = await index.add(threadId, looked.ttlMs);
  // The thread may have been erased in between.
  await repair(index, { now: score, entries: [{ threadId, score }] });
}

/**
 * Runs `work`, which may make the thread the owner's, after adding its entry. The entry then follows what became of the
 * thread.
 *
 * A copy passes `checkSource`, which throws unless its source is still the owner's. If that passes, the entry was there
 * before the source was erased, and the erasure finds it when it looks again.
 */
export async function withEntry<Result>(
  index: OwnerIndex,
  threadId: string,
  ttlMs: number,
  work: () => Promise<Result>,
  checkSource?: () => Promise<void>,
): Promise<Result> {
  const adding = index.add(threadId, ttlMs, { isCopy: checkSource !== undefined });
  const [{ score }] = await Promise.all([adding, listIfItHasObjects(index, threadId)]);
  await checkSource?.().catch(async (error: unknown) => {
    await drop(index, threadId, score);
    throw error;
  });
  try {
    return await work();
  } finally {
    // A pending entry does all that an entry must, so a failure here is none of the caller's concern.
    await repair(index, { now: score, entries: [{ threadId, score }] }).catch(() => {});
  }
}

/** Removes the entry of a thread that has ceased to be the owner's. One that a failure leaves behind is only spare. */
export function dropEntry(thread: Thread, owner: string, updated: number): Promise<void> {
  return drop(indexOf(thread, owner), thread.id, updated);
}

async function drop(index: OwnerIndex, threadId: string, seen: number): Promise<void> {
  await index
    .update([{ threadId, seen }])
    .then(() => restoreEntry(index, threadId))
    .catch(() => {});
}
