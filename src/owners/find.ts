import { confirm, corrections } from "./confirm.js";
import type { LabelledThread } from "./label.js";
import { type IndexEntry, inIndexOrder, type OwnerIndex } from "./owner-index.js";

export interface Found {
  /** Where the thread stands in the list. */
  readonly place: IndexEntry;
  readonly thread: LabelledThread;
}

/** A page reads a few entries more than it needs, so that a spare one costs no further round trip. */
const EXTRA_ENTRIES = 4;
const MAX_ENTRIES = 512;

/**
 * The owner's `limit` threads that follow `cursor`, and whether there are more. It orders them by what the threads say,
 * and corrects the index to match, so that the next page goes on from the same order. Where Redis takes no write, it
 * keeps to the order of the index. `onRemoved` is told of the threads whose entries it took for spare.
 */
export async function findPage(
  index: OwnerIndex,
  limit: number,
  cursor: IndexEntry | undefined,
  onRemoved: (threadIds: string[]) => void,
): Promise<{ found: Found[]; hasMore: boolean }> {
  const found = new Map<string, Found>();
  const followsCursor = (place: IndexEntry): boolean => !cursor || inIndexOrder(cursor, place) < 0;
  for (let after = cursor, count = limit + 1 + EXTRA_ENTRIES; ; count = Math.min(2 * count, MAX_ENTRIES)) {
    const page = await index.read(count, after);
    const { owned, removals } = await confirm(index, page);
    const moving = owned.filter(({ entry, thread }) => {
      const truePlace = { threadId: entry.threadId, score: thread.updated };
      // A thread that belongs on an earlier page was not on it, and must not be skipped.
      const moves = page.isWritable && followsCursor(truePlace);
      found.set(entry.threadId, { place: moves ? truePlace : entry, thread });
      return moves;
    });
    if (page.isWritable) {
      await index.update([...removals, ...corrections(moving)]);
      onRemoved(removals.map(({ threadId }) => threadId));
    }
    const last = page.entries.length < count ? undefined : page.entries.at(-1);
    // A thread whose place is beyond the entries read so far may have others before it.
    const settled = [...found.values()]
      .filter(({ place }) => !last || inIndexOrder(place, last) <= 0)
      .toSorted((a, b) => inIndexOrder(a.place, b.place));
    if (!last || settled.length > limit) return { found: settled.slice(0, limit), hasMore: settled.length > limit };
    after = last;
  }
}

/** The ids of all the owner's threads, and of those in the index that cannot be read. */
export async function ownedIds(index: OwnerIndex): Promise<string[]> {
  const ids = new Set<string>();
  for await (const page of index.scan()) {
    const { owned, unreadable } = await confirm(index, page);
    for (const { threadId } of [...owned.map(({ entry }) => entry), ...unreadable]) ids.add(threadId);
  }
  return [...ids];
}
