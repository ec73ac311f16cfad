import { pack } from "../codec/wire.js";
import { deltaToWire, encodeEvent, type LogEvent, type StoredDelta } from "../format/event.js";
import type { StoredRecord } from "../format/records.js";
import type { Version } from "../format/version.js";
import { inRequests } from "./fetch.js";

/** More content than this goes ahead of its records, in events of its own. */
const CONTENT_BYTES = 64 * 1024;

/** Takes the deltas and records that a log is to gain. */
export interface Sink {
  readonly nextNumber: number;
  /** Returns the delta as stored. */
  addPacked(delta: StoredDelta): Buffer;
  addRecord(record: StoredRecord): void;
}

/** The deltas and records that are to follow a version. */
export class Draft implements Sink {
  readonly records: StoredRecord[] = [];
  bytes = 0;
  private readonly deltas: Buffer[] = [];

  constructor(readonly before: Version) {}

  get nextNumber(): number {
    return this.before.deltas + this.deltas.length + 1;
  }

  addRecord(record: StoredRecord): void {
    this.records.push(record);
  }

  addPacked(delta: StoredDelta): Buffer {
    const packed = Buffer.from(pack(deltaToWire(this.nextNumber, delta)));
    this.deltas.push(packed);
    this.bytes += packed.length;
    return packed;
  }

  /**
   * One event, unless the content is large. No read finds a delta before a record links to it, so a checkpoint still
   * appears whole or not at all. `checkpoints` counts the records of checkpoints that the log does not have yet.
   */
  events(checkpoints: number): LogEvent[] {
    if (this.bytes <= CONTENT_BYTES) return [encodeEvent(this.before, this.deltas, this.records, checkpoints)];
    const events: LogEvent[] = [];
    const last = (): Version => events.at(-1)?.version ?? this.before;
    for (const deltas of inRequests(this.deltas, (delta) => delta.length))
      events.push(encodeEvent(last(), deltas, [], 0));
    if (this.records.length > 0) events.push(encodeEvent(last(), [], this.records, checkpoints));
    return events;
  }
}
