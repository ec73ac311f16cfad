// A thread's objects outlive it when it expires, and its entry in the owner's index does not. So an owner also has a list of
// the threads that have had objects, which never expires. An entry goes with a deletion, an erasure, or the sweep that
// finds no object of its thread.
//
// The list is the sorted set `<prefix>:o:{<owner's tag>}:objects`. A member is a thread's id as `memberOf` gives it, and its
// score is when it was last listed, in ms by Redis's clock.
import { ownerStem, ownerTag, ownerTagOf } from "../format/keys.js";
import type { Caller, Thread } from "../log/thread.js";
import { lookAt } from "./label.js";
import { type IndexEntry, OwnerIndex } from "./owner-index.js";

/** What the list's key has after the name of the index's. */
const SUFFIX = ":objects";

const listAt = ({ keyspace, operation }: Caller, tag: string): OwnerIndex =>
  new OwnerIndex(keyspace, operation, tag, SUFFIX);

export const objectListOf = (caller: Caller, owner: string): OwnerIndex => listAt(caller, ownerTag(owner));

/** To call before an object of a thread is written. `tag` is its owner's. */
export function listThread(caller: Caller, tag: string, threadId: string): Promise<void> {
  return listAt(caller, tag).noteObjects(threadId);
}

/** To call before a thread that may exist gets the owner of this index. */
export async function listIfItHasObjects(index: OwnerIndex, threadId: string): Promise<void> {
  const looked = await lookAt(index.keyspace, index.operation, threadId);
  if (looked.status === "ok" && looked.hasObjects) await listThread(index, index.tag, threadId);
}

export async function unlistThread(thread: Thread, owner: string): Promise<void> {
  await objectListOf(thread, owner).update([{ threadId: thread.id, seen: Number.MAX_SAFE_INTEGER }]);
}

/** Removes the entries that `isSpare` picks from the lists of all owners. */
export async function trimObjectLists(caller: Caller, isSpare: (entry: IndexEntry) => boolean): Promise<void> {
  const { keyspace, operation } = caller;
  const { prefix } = keyspace.settings;
  for await (const keys of keyspace.connection.scan(operation, ownerStem(prefix))) {
    const lists = keys.filter((key) => key.endsWith(SUFFIX));
    const tags = lists.flatMap((key) => ownerTagOf(prefix, key.slice(0, -SUFFIX.length)) ?? []);
    await operation.together(tags, async (tag) => {
      const list = listAt(caller, tag);
      for await (const { entries } of list.scan()) {
        await list.update(entries.filter(isSpare).map(({ threadId, score }) => ({ threadId, seen: score })));
      }
    });
  }
}
