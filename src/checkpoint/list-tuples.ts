import type { CheckpointTuple } from "@langchain/langgraph-checkpoint";
import { isError } from "../errors.js";
import { cellsOf, type RecordSet } from "../format/record-set.js";
import { linksOf } from "../format/records.js";
import { newestSetFirst, type Range, recordSets } from "../log/history.js";
import { Reader } from "../log/reader.js";
import { ThreadChanged } from "../log/refusals.js";
import { sync } from "../log/sync.js";
import type { Thread } from "../log/thread.js";
import { ListedAncestry, listings } from "./listed-ancestry.js";
import { matchesFilter, toTuple } from "./tuples.js";

export interface Query extends Range {
  readonly filter: object | undefined;
  /** How many the caller wants at most. */
  readonly limit: number;
}

const MAX_GROUP = 32;
const GROUP_BYTES = 8 * 1024 * 1024;

/** The matching record sets in groups that grow as the caller reads on. A group's values are worked out in one pass. */
async function* groups(reader: Reader, query: Query, after: RecordSet | undefined): AsyncGenerator<RecordSet[]> {
  const { cache, keyspace } = reader.thread;
  const range = after ? { ...query, before: `${after.id}\0` } : query;
  const group: RecordSet[] = [];
  let [size, left] = [1, query.limit];
  const prepared = async (): Promise<RecordSet[]> => {
    cache.shrinkTo(Math.max(keyspace.settings.cacheBytes / 4, 4 * GROUP_BYTES));
    const held = reader.view.values.bytes;
    // Damage is reported when the checkpoint that has it is reached.
    await reader.stored(linksOf(group.flatMap(cellsOf))).catch((error: unknown) => {
      if (!isError(error, "DATA_DAMAGED")) throw error;
    });
    size = reader.view.values.bytes - held > GROUP_BYTES ? Math.ceil(size / 2) : Math.min(2 * size, MAX_GROUP);
    left -= group.length;
    return group.splice(0);
  };
  for await (const recordSet of recordSets(reader, range)) {
    if (!recordSet.checkpoint || (after && newestSetFirst(recordSet, after) <= 0)) continue;
    if (!(await matchesFilter(reader, recordSet.checkpoint, query.filter))) continue;
    if (group.push(recordSet) >= Math.min(size, left)) yield prepared();
  }
  yield prepared();
}

/** The checkpoints of one thread that match, newest first. If maintenance overtakes it, it goes on from where it was. */
export async function* listTuples(thread: Thread, threadId: unknown, query: Query): AsyncGenerator<CheckpointTuple> {
  // `getStateHistory` always names a namespace.
  const ancestry = query.namespace === undefined ? undefined : new ListedAncestry(thread.keyspace.codec);
  for (let last: RecordSet | undefined; ;) {
    const reader = new Reader(thread, await sync(thread, query.id === undefined && query.before === undefined));
    try {
      for await (const group of groups(reader, query, last)) {
        for (const recordSet of group) {
          const tuple = (await toTuple(reader, threadId, recordSet))!;
          const { config } = tuple;
          if (ancestry) {
            await ancestry.load(reader, recordSet.checkpoint!);
            listings.set(config, ancestry);
          }
          last = recordSet;
          try {
            yield tuple;
          } finally {
            listings.delete(config);
          }
        }
      }
      return;
    } catch (error) {
      if (!(error instanceof ThreadChanged)) throw error;
    }
  }
}
