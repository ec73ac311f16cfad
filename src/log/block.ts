import { unpackAll, type Wire } from "../codec/wire.js";
import { hasDeflatedSnapshot, openSection, openSnapshots } from "../format/block.js";
import type { Row } from "../format/directory.js";
import { deltaFromWire, parseHistory, type StoredDelta } from "../format/event.js";
import type { StoredRecord } from "../format/records.js";
import { parseSnapshot, type StandIn } from "../format/snapshot.js";

/** What a process holds of one block. It opens each part when that is first wanted. */
export class Block {
  /** Absent until fetched. */
  bytes: Buffer | undefined;
  opened: readonly StoredRecord[] | undefined;
  /** Whether its records have been looked into since the directory last changed. */
  isUsed = false;
  readonly firstEvent: number;
  readonly firstDelta: number;
  private deltas: Wire[] | undefined;
  private standIns: StandIn[] | undefined;

  constructor(
    public row: Row,
    before: Row | undefined,
  ) {
    this.firstEvent = (before?.events ?? 0) + 1;
    this.firstDelta = (before?.deltas ?? 0) + 1;
  }

  /** Whether `records()` needs no fetch. */
  get hasRecords(): boolean {
    return this.opened !== undefined || this.bytes !== undefined;
  }

  records(): readonly StoredRecord[] {
    this.isUsed = true;
    return (this.opened ??= parseHistory(openSection(this.bytes!, "history")).records);
  }

  /** The records of the events that follow `event`. */
  recordsAfter(event: number): readonly StoredRecord[] {
    return parseHistory(openSection(this.bytes!, "history"), Math.max(0, event + 1 - this.firstEvent)).records;
  }

  /** The digest of one of its events. Nothing when that takes a fetch. */
  digestAt(event: number): number | undefined {
    if (event === this.row.events) return this.row.digest;
    return this.bytes && parseHistory(openSection(this.bytes, "history")).digests[event - this.firstEvent];
  }

  /** A delta as it was written. Nothing when that takes a fetch. */
  delta(number: number): StoredDelta | undefined {
    this.deltas ??= this.bytes && unpackAll(openSection(this.bytes, "content"));
    return this.deltas && deltaFromWire(number, this.deltas[number - this.firstDelta]);
  }

  /** The shortest way to a delta's value: its stand-in, if it has one. */
  shortest(number: number): StoredDelta | StandIn | undefined {
    const position = this.row.standIns.indexOf(number);
    if (position < 0) return this.delta(number);
    this.standIns ??= this.bytes && parseSnapshot(this.row.standIns, openSection(this.bytes, "snapshot"));
    return this.standIns?.[position];
  }

  /** Opens the stand-ins of those blocks that can be inflated together, and returns them. */
  static openStandIns(blocks: readonly Block[]): Block[] {
    const ready = blocks.filter(({ bytes }) => bytes && hasDeflatedSnapshot(bytes));
    const snapshots = ready.length > 0 ? openSnapshots(ready.map(({ bytes }) => bytes!)) : [];
    ready.forEach((block, i) => (block.standIns = parseSnapshot(block.row.standIns, snapshots[i])));
    return ready;
  }

  /** Lets go of the opened deltas, once their values have been worked out. */
  closeContent(): void {
    this.deltas = this.standIns = undefined;
  }
}

/** The numbers of the deltas that the latest snapshot among `blocks` stands in for. */
export function lastStandIns(blocks: readonly Block[]): readonly number[] {
  return blocks.findLast(({ row }) => row.standIns.length > 0)?.row.standIns ?? [];
}
