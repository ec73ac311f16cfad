// A thread's objects outlive it when it expires, and its entry in the owner's index does not. So an owner also has a list of
// the threads that have had objects, which never expires. An entry goes with a deletion, an erasure, or the sweep that
// finds no object of its thread.
//
// The list is the sorted set `<prefix>:o:{<owner's tag>}:objects`. A member is a thread's id as `memberOf` gives it, and its
// score is when it was last listed, in ms by Redis's clock.
import { memberOf, ownerKeys, ownerStem, ownerTag, ownerTagOf } from "../format/keys.js";
import type { Thread } from "../log/thread.js";
import { lookAt } from "./label.js";
import { type IndexEntry, OwnerIndex } from "./owner-index.js";

type Caller = Pick<Thread, "keyspace" | "operation">;

/** What the list's key has after the name of the index's. */
const SUFFIX = ":objects";

export const objectListOf = ({ keyspace, operation }: Caller, owner: string): OwnerIndex =>
  new OwnerIndex(keyspace, operation, ownerTag(owner), SUFFIX);

/** To call before an object of a thread is written. `tag` is its owner's. */
export async function listThread({ keyspace, operation }: Caller, tag: string, threadId: string): Promise<void> {
  const keys = [ownerKeys(keyspace.settings.prefix, tag).index + SUFFIX];
  const args = [memberOf(threadId)];
  await keyspace.connection.run(operation, { script: "note-objects", keys, args, replicate: true });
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
      const list = new OwnerIndex(keyspace, operation, tag, SUFFIX);
      for await (const { entries } of list.scan()) {
        await list.update(entries.filter(isSpare).map(({ threadId, score }) => ({ threadId, seen: score })));
      }
    });
  }
}
