import type { Address } from "../format/address.js";
import { boundOf } from "../format/directory.js";
import type { RecordSet } from "../format/record-set.js";
import type { StoredRecord } from "../format/records.js";
import type { Change } from "../log/change.js";
import { recordSets } from "../log/history.js";
import type { Reader } from "../log/reader.js";

/** What a read found, in terms that outlast a prune. */
export interface Sight extends Address {
  /** How many records of pending writes its checkpoint had. */
  readonly writes: number;
  /** At least the start of the greatest checkpoint id in any namespace. */
  readonly newest: string;
}

const isWrites = (record: StoredRecord): boolean => record.kind === "writes";

export function sightOf(reader: Reader, namespace: string, recordSet: RecordSet | undefined): Sight {
  let newest = "";
  for (const { row } of reader.blocks) if (row.high > newest) newest = row.high;
  for (const { records } of reader.tail) for (const { id } of records) if (id > newest) newest = id;
  return { namespace, id: recordSet?.id ?? "", writes: recordSet?.records.filter(isWrites).length ?? 0, newest };
}

/**
 * What a turn has read and written. A prune or a rewrite numbers the events anew, so a version no longer says what others
 * have added. But it keeps a checkpoint's records whole and in order, and the newest checkpoint of each subgraph in use.
 */
export class Seen {
  private readonly writes = new Map<string, number>();
  private newest: string;

  constructor(private readonly sight: Sight) {
    this.writes.set(sight.id, sight.writes);
    this.newest = sight.newest;
  }

  add({ kind, id }: Change): void {
    if (kind === "writes") this.writes.set(id, (this.writes.get(id) ?? 0) + 1);
    else if (id > this.newest) this.newest = id;
  }

  /** The other pending writes where the turn stands, and the newer checkpoints of subgraphs. `changes` may have landed. */
  async unseen(reader: Reader, head: string | undefined, changes: readonly Change[]): Promise<StoredRecord[]> {
    const { namespace, id } = this.sight.namespace === "" ? { namespace: "", id: head ?? "" } : this.sight;
    const records = (await reader.find(namespace, id))?.records.filter(isWrites).slice(this.writes.get(id)) ?? [];
    for await (const { checkpoint, id: newer } of recordSets(reader, {})) {
      if (boundOf(newer) <= boundOf(this.newest)) break;
      const isOwn = changes.some((change) => change.kind === "checkpoint" && change.id === newer);
      if (checkpoint?.namespace && !isOwn) records.push(checkpoint);
    }
    return records;
  }
}
