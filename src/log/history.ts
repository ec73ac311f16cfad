// Reads that go by the order of checkpoints, or by their ancestry.
import { newestFirst } from "../format/address.js";
import { ancestorMissing, Ancestry } from "../format/ancestry.js";
import { boundOf, mayHold } from "../format/directory.js";
import { type RecordSet, recordSetsOf } from "../format/record-set.js";
import type { StoredRecord, TaskCell } from "../format/records.js";
import type { Reader } from "./reader.js";

/** About what the hundred updates between two of a `DeltaChannel`'s snapshots fill. */
const ANCESTRY_BLOCKS = 12;

/** Which record sets are wanted. Each field that is absent stands for all. */
export interface Range {
  readonly namespace?: string | undefined;
  readonly id?: string | undefined;
  readonly before?: string | undefined;
}

export function newestSetFirst(a: RecordSet, b: RecordSet): number {
  return newestFirst(a, b) || (a.namespace < b.namespace ? -1 : Number(a.namespace > b.namespace));
}

/** The record sets in a range, greatest id first. A block is opened only when its turn may have come. */
export async function* recordSets(reader: Reader, { namespace, id, before }: Range): AsyncGenerator<RecordSet> {
  const holds = mayHold(namespace, id);
  const unopened = reader.blocks
    .filter(({ row }) => holds(row) && (before === undefined || row.low <= boundOf(before)))
    .toSorted((a, b) => (a.row.high === b.row.high ? a.firstEvent - b.firstEvent : a.row.high < b.row.high ? -1 : 1));
  const isWanted = (record: StoredRecord): boolean =>
    (namespace ?? record.namespace) === record.namespace &&
    (id ?? record.id) === record.id &&
    (before === undefined || record.id < before);
  let waiting = [{ at: Infinity, records: reader.tail.flatMap((event) => event.records).filter(isWanted) }];
  for (;;) {
    const block = unopened.pop();
    const isComplete = (record: StoredRecord): boolean => !block || boundOf(record.id) > block.row.high;
    waiting.sort((a, b) => a.at - b.at);
    yield* recordSetsOf(waiting.flatMap(({ records }) => records.filter(isComplete))).sort(newestSetFirst);
    if (!block) return;
    waiting = waiting
      .map(({ at, records }) => ({ at, records: records.filter((record) => !isComplete(record)) }))
      .filter(({ records }) => records.length > 0);
    if (!block.hasRecords) await reader.fetchAhead([block]);
    waiting.push({ at: block.firstEvent, records: block.records().filter(isWanted) });
  }
}

async function newestIn(reader: Reader, namespace: string): Promise<RecordSet | undefined> {
  for await (const recordSet of recordSets(reader, { namespace })) if (recordSet.checkpoint) return recordSet;
  return undefined;
}

/** The record set with an id, or else that of the namespace's newest checkpoint. */
export function recordSetAt(reader: Reader, namespace: string, id?: string): Promise<RecordSet | undefined> {
  if (id === undefined && namespace !== "") return newestIn(reader, namespace);
  id ??= reader.head;
  return id === undefined ? Promise.resolve(undefined) : reader.find(namespace, id);
}

/** Takes `ancestry` to its end, and tells `onVisited` of each ancestor. */
export async function walk(
  reader: Reader,
  namespace: string,
  ancestry: Ancestry,
  onVisited?: (id: string) => void,
): Promise<void> {
  reader.expectWalk(ANCESTRY_BLOCKS);
  for (let id = ancestry.next; id !== undefined; id = ancestry.next) {
    ancestry.visit(await reader.find(namespace, id));
    onVisited?.(id);
  }
}

/** What some channels of a checkpoint are rebuilt from: for each its seed, which has no task, and then its writes. */
export async function ancestryOf(
  reader: Reader,
  namespace: string,
  id: string | undefined,
  channels: readonly string[],
): Promise<TaskCell[]> {
  const checkpoint = (await recordSetAt(reader, namespace, id))?.checkpoint;
  // It may have been read just before a prune removed it, and no history would pass for an empty channel.
  if (!checkpoint && id !== undefined && reader.directory.retained > 0) throw ancestorMissing(id, channels[0]);
  const ancestry = new Ancestry(channels, checkpoint?.parentId);
  await walk(reader, namespace, ancestry);
  return ancestry.cells();
}
