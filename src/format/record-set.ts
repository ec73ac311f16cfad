import { groupBy } from "../group-by.js";
import { compareWritesSortKeys, type WritesSortKey } from "../langgraph.js";
import { type Address, addressName } from "./address.js";
import type { Cell, CheckpointRecord, HistoryRecord, StoredRecord, TaskCell, WritesRecord } from "./records.js";

export interface PendingCell extends TaskCell {
  readonly taskId: string;
  readonly index: number;
}

/** For one task and index the first ordinary write stays, and the last of an error, interrupt or resume. */
function pendingWrites(records: readonly WritesRecord[]): PendingCell[] {
  const chosen = new Map<string, [WritesSortKey, PendingCell]>();
  for (const { taskId, taskPath, cells } of records) {
    for (const { index, channel, links, piece } of cells) {
      const name = `${index}:${taskId}`;
      if (index < 0 || !chosen.has(name))
        chosen.set(name, [[taskPath, taskId, index], { taskId, index, channel, links, piece }]);
    }
  }
  return [...chosen.values()].toSorted((a, b) => compareWritesSortKeys(a[0], b[0])).map(([, cell]) => cell);
}

/** All that is stored about one checkpoint. Records are only ever added; what they add up to is settled here. */
export class RecordSet implements Address {
  readonly namespace: string;
  readonly id: string;
  /** Pending writes can arrive before their checkpoint, or without it. */
  readonly checkpoint: CheckpointRecord | undefined;
  readonly history: HistoryRecord | undefined;
  readonly writes: readonly PendingCell[];

  /** `records` are oldest first. */
  constructor(readonly records: readonly StoredRecord[]) {
    this.namespace = records[0].namespace;
    this.id = records[0].id;
    const written: WritesRecord[] = [];
    for (const record of records) {
      if (record.kind === "writes") written.push(record);
      else if (record.kind === "history") this.history = record;
      else this.checkpoint = record;
    }
    this.writes = written.length > 0 ? pendingWrites(written) : [];
  }
}

/** The record sets that `records` make up, in the order in which they first appear. */
export function recordSetsOf(records: Iterable<StoredRecord>): RecordSet[] {
  return [...groupBy(records, addressName).values()].map((group) => new RecordSet(group));
}

export function cellsOf(recordSet: RecordSet): Cell[] {
  return [...(recordSet.checkpoint?.cells ?? []), ...recordSet.writes];
}
