import { ownerStem, ownerTagOf } from "../format/keys.js";
import type { Operation } from "../redis/operation.js";
import { threadIdPages } from "../log/lifecycle.js";
import type { Shared } from "../log/thread.js";
import { indexOf, repair } from "./confirm.js";
import { lookAt } from "./label.js";
import { OwnerIndex } from "./owner-index.js";
import { groupBy } from "../group-by.js";

export interface RebuildResult {
  /** How many threads have an owner. */
  threads: number;
  /** How many of them had no entry. */
  added: number;
  /** How many entries were of threads that are gone or are another's. */
  removed: number;
}

const INDEXES_AT_ONCE = 8;

/** Gives each thread that has an owner its entry, and removes every entry that is spare. Writers may go on meanwhile. */
export async function rebuildIndexes(
  keyspace: Shared,
  operation: Operation,
  onProgress: (threads: number) => void = () => {},
): Promise<RebuildResult> {
  const result = { threads: 0, added: 0, removed: 0 };
  for await (const ids of threadIdPages(keyspace, operation)) {
    const looks = await operation.together(ids, (id) => lookAt(keyspace, operation, id));
    const owned = looks.flatMap((looked, i) =>
      looked.status === "ok" && looked.owner !== undefined
        ? [{ ...looked, owner: looked.owner, threadId: ids[i] }]
        : [],
    );
    await operation.together([...groupBy(owned, ({ owner }) => owner)], async ([owner, threads]) => {
      const index = indexOf({ keyspace, operation }, owner);
      const missing = new Set(
        await index.update(threads.map(({ threadId, updated }) => ({ threadId, score: updated }))),
      );
      // These entries are pending until the second step, which also notices a thread that has been erased since.
      const adding = threads.filter(({ threadId }) => missing.has(threadId));
      await Promise.all(adding.map(({ threadId, ttlMs }) => index.add(threadId, ttlMs)));
      result.added += adding.length;
    });
    onProgress((result.threads += owned.length));
  }
  const { prefix } = keyspace.settings;
  for await (const keys of keyspace.connection.scan(operation, ownerStem(prefix))) {
    const tags = new Set(keys.flatMap((key) => ownerTagOf(prefix, key) ?? []));
    const remaining = tags.values();
    const repairEach = async (): Promise<void> => {
      for (const tag of remaining) {
        const index = new OwnerIndex(keyspace, operation, tag);
        for await (const page of index.scan()) result.removed = (await repair(index, page)) + result.removed;
      }
    };
    await Promise.all(Array.from({ length: INDEXES_AT_ONCE }, repairEach));
  }
  return result;
}
