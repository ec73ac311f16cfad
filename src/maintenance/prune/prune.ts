import { addressName, newestFirst } from "../../format/address.js";
import { blockBytes } from "../../format/directory.js";
import type { Image } from "../../format/image.js";
import { type RecordSet, recordSetsOf } from "../../format/record-set.js";
import type { StoredRecord } from "../../format/records.js";
import { successorOf, type Version, versionText, isSameEdition } from "../../format/version.js";
import { LogBuilder } from "../../log/builder.js";
import { markOf, readMark, recordsSince } from "../../log/mark.js";
import { Reader } from "../../log/reader.js";
import { ThreadChanged } from "../../log/refusals.js";
import { replace, replacing } from "../../log/replace.js";
import { sync } from "../../log/sync.js";
import type { Thread } from "../../log/thread.js";
import { untilSettled } from "../../log/until-settled.js";
import { allRecords, appendedSince } from "../appended.js";
import { chainCopier, type Copier, valueCopier, whyUnreadable } from "../copier.js";
import { historyRecords } from "./history-records.js";
import { keptCheckpoints, type Retention } from "./retention.js";

/** What a prune did, or with `dryRun` would do. Bytes are those of the stored data, without Redis's own overhead. */
export interface PruneResult {
  /** How many checkpoints stay and go, in all namespaces. */
  kept: number;
  removed: number;
  /** Newest first. */
  removedCheckpoints: { namespace: string; id: string }[];
  bytesBefore: number;
  bytesAfter: number;
  dryRun: boolean;
  /** What it could not do, and why. */
  notes: string[];
}

export interface PruneRequest extends Retention {
  readonly dryRun: boolean;
  readonly signal?: AbortSignal | undefined;
}

/** Pending writes with no checkpoint may be early for one that is on its way, until this many records follow them. */
const EARLY_RECORDS = 500;

/** What a prune learns in one attempt, and uses in the next. */
interface Lessons {
  /** The checkpoints that were written to or forked from meanwhile. */
  readonly inUse: Set<string>;
  /** The version that the first attempt on this edition read. */
  began?: Version;
  /** Why values cannot be stored anew, if they cannot. */
  unreadable?: string;
}

function select(
  records: readonly StoredRecord[],
  all: readonly RecordSet[],
  retention: Retention,
  inUse: ReadonlySet<string>,
): Set<RecordSet> {
  const kept = keptCheckpoints(all, retention);
  const recent = new Set(records.slice(-EARLY_RECORDS).map(addressName));
  for (const recordSet of all) {
    const name = addressName(recordSet);
    if (inUse.has(name) || (!recordSet.checkpoint && !recordSet.history && recent.has(name))) kept.add(recordSet);
  }
  return kept;
}

/** The records that stay, in the order stored. What stands in for their removed parents comes first. */
function recordsToKeep(
  records: readonly StoredRecord[],
  all: readonly RecordSet[],
  kept: ReadonlySet<RecordSet>,
): StoredRecord[] {
  const staying = new Set([...kept].flatMap((recordSet) => recordSet.records));
  return [...historyRecords(all, kept), ...records.filter((record) => staying.has(record))];
}

/** The checkpoints that a record writes to or goes on from. */
function namesUsedBy(record: StoredRecord): string[] {
  const parentId = record.kind === "checkpoint" ? record.parentId : undefined;
  return [addressName(record), ...(parentId === undefined ? [] : [addressName({ ...record, id: parentId })])];
}

async function pruneOnce(thread: Thread, request: PruneRequest, lessons: Lessons): Promise<PruneResult> {
  const { dryRun, signal } = request;
  signal?.throwIfAborted();
  const [mark, view] = await Promise.all([readMark(thread), sync(thread)]);
  let reader = new Reader(thread, view);
  if (!lessons.began || !isSameEdition(lessons.began, reader.version)) lessons.began = reader.version;
  const terms = replacing(thread);
  const bytesBefore = reader.view.storedBytes;
  // A run may yet be rolled back, so the thread is pruned as it was when the run began, and the run's records follow.
  const ofRun = mark === "" ? [] : await recordsSince(reader, mark);
  const records = (await allRecords(reader)).slice(0, -ofRun.length || undefined);
  const meanwhile = await reader.recordsAfter(lessons.began.events);
  for (const name of [...ofRun, ...meanwhile].flatMap(namesUsedBy)) lessons.inUse.add(name);
  const all = recordSetsOf(records);
  const kept = select(records, all, request, lessons.inUse);
  const removed = all.filter((recordSet) => recordSet.checkpoint && !kept.has(recordSet));
  const result: PruneResult = {
    kept: [...kept, ...recordSetsOf(ofRun)].filter((recordSet) => recordSet.checkpoint).length,
    removed: removed.length,
    removedCheckpoints: removed.toSorted(newestFirst).map(({ namespace, id }) => ({ namespace, id })),
    bytesBefore,
    bytesAfter: bytesBefore,
    dryRun,
    notes: lessons.unreadable
      ? [`${lessons.unreadable}, so every delta that a kept value builds on was kept as it is.`]
      : [],
  };
  if (removed.length === 0) return result;

  const builder = new LogBuilder(successorOf(reader.version));
  const copy: Copier = lessons.unreadable ? chainCopier(builder) : valueCopier(builder);
  const compacted = Math.max(0, result.kept - (reader.version.checkpoints - reader.directory.compacted));
  const imageWith = async (added: readonly StoredRecord[]): Promise<Image> => {
    try {
      for (const record of added) {
        signal?.throwIfAborted();
        await copy(reader, record);
      }
    } catch (error) {
      lessons.unreadable = whyUnreadable(error);
      throw new ThreadChanged();
    }
    const { directory, blocks } = await builder.finish();
    const upkeep = { compacted, retained: directory.version.checkpoints, retainedBytes: blockBytes(directory) };
    return { directory: { ...directory, ...upkeep }, blocks };
  };
  const removedNames = new Set(removed.map(addressName));
  const catchUp = async (): Promise<{ image: Image; stamp: string }> => {
    const since = await appendedSince(reader);
    reader = since.reader;
    if (since.records.flatMap(namesUsedBy).some((name) => removedNames.has(name))) throw new ThreadChanged();
    return { image: await imageWith(since.records), stamp: versionText(reader.version) };
  };
  const before = await imageWith(recordsToKeep(records, all, kept));
  const image = ofRun.length > 0 ? await imageWith(ofRun) : before;
  const marks = { expect: { mark }, fields: { ...terms.fields, mark: mark && markOf(before.directory.version) } };
  const freesMemory = !thread.cache.shelved?.isOffloaded;
  if (!dryRun) await replace(thread, image, { ...terms, ...marks, freesMemory, signal, catchUp });
  return { ...result, bytesAfter: blockBytes(image.directory) };
}

/** Removes the checkpoints that `request` does not keep, and frees what only they depended on. All or nothing. */
export function prune(thread: Thread, request: PruneRequest): Promise<PruneResult> {
  const lessons: Lessons = { inUse: new Set() };
  return untilSettled(() => pruneOnce(thread, request, lessons));
}
