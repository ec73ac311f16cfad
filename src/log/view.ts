import { type Directory, emptyDirectory, type Row } from "../format/directory.js";
import type { LogEvent } from "../format/event.js";
import type { Image } from "../format/image.js";
import type { StoredRecord } from "../format/records.js";
import { firstVersion, type Version, versionText } from "../format/version.js";
import { Block } from "./block.js";
import { Values } from "./values.js";

const BASE_BYTES = 4096;
const ROW_BYTES = 600;
const RECORD_BYTES = 1200;

/**
 * What a process knows of one edition of a log. Within an edition a log only grows, so nothing here goes out of date. The
 * arrays are replaced and never changed, so a reader can keep those of one moment.
 */
export class View {
  version: Version;
  /** The version as Redis holds it; "" while there is no such thread. */
  stamp = "";
  directory: Directory;
  /** The field `sealed` that goes with the directory. */
  sealed = "";
  blocks: readonly Block[] = [];
  /** The events that follow the blocks. */
  tail: readonly LogEvent[] = [];
  /** The id of the head. */
  head: string | undefined;
  readonly values = new Values();
  /** The tail's size at which the next seal is due, after one that failed. */
  sealAfter = 0;
  isSealing = false;

  /** A view that knows nothing yet of an edition; by default, of a thread that is still to be made. */
  constructor(start: Version = firstVersion()) {
    this.version = firstVersion(start.life, start.edition);
    this.directory = emptyDirectory(this.version);
  }

  static of({ directory, blocks }: Image): View {
    const view = new View(directory.version);
    const opened = view.blocksOf(directory.rows);
    opened.forEach((block, i) => (block.bytes = blocks[i]));
    view.adopt(directory, "", opened);
    return view;
  }

  get exists(): boolean {
    return this.stamp !== "";
  }

  get tailBytes(): number {
    return this.version.bytes - this.directory.version.bytes;
  }

  /** Of the stored data, without Redis's own overhead. */
  get storedBytes(): number {
    return this.blocks.reduce((sum, block) => sum + block.row.size, this.tailBytes);
  }

  /** About how much heap it takes. */
  get bytes(): number {
    let bytes = BASE_BYTES + this.values.bytes + this.tailBytes;
    for (const event of this.tail) bytes += RECORD_BYTES * event.records.length;
    for (const block of this.blocks) {
      bytes += ROW_BYTES + (block.bytes?.length ?? 0);
      // A sealed piece in a record is a slice of the inflated block.
      if (block.opened) bytes += RECORD_BYTES * block.opened.length + block.row.rawBytes;
    }
    return bytes;
  }

  /** Takes the event that follows its version. */
  add(event: LogEvent, stamp = versionText(event.version)): void {
    this.tail = [...this.tail, event];
    this.version = event.version;
    this.stamp = stamp;
    this.head = headAfter(this.head, event.records);
  }

  /** The blocks for the rows of another directory, with all that is held of them already. */
  blocksOf(rows: readonly Row[]): Block[] {
    const held = new Map(this.blocks.map((block) => [block.row.events, block]));
    return rows.map((row, i) => {
      const same = held.get(row.events);
      if (same?.row.checksum === row.checksum && same.row.size === row.size) return same;
      const block = new Block(row, rows[i - 1]);
      if (i >= rows.length - 2) block.opened = this.recordsOf(block.firstEvent, row.events);
      return block;
    });
  }

  /** Takes a directory of the same edition, which may be ahead of its version. */
  adopt(directory: Directory, sealed: string, blocks: readonly Block[]): void {
    blocks.forEach((block, i) => {
      block.row = directory.rows[i];
      if (!block.isUsed && block.bytes && i < blocks.length - 2) block.opened = undefined;
      block.isUsed = false;
    });
    this.directory = directory;
    this.sealed = sealed;
    this.blocks = blocks;
    this.tail = this.tail.filter((event) => event.version.events > directory.version.events);
    if (directory.version.events < this.version.events) return;
    this.version = directory.version;
    this.stamp = versionText(directory.version);
    this.head = directory.head;
  }

  /** The digest of an event. Nothing when that takes a fetch, or the view has no such event. */
  digestAt(events: number, blocks = this.blocks): number | undefined {
    if (events === 0) return 0;
    const block = blocks.find(({ row }) => row.events >= events);
    if (block || blocks !== this.blocks) return block?.digestAt(events);
    return this.tail.find(({ version }) => version.events === events)?.version.digest;
  }

  /** Lets go of what can be fetched again, except the last block's records, among which the head's mostly are. */
  dropBlocks(): void {
    const last = this.blocks.at(-1);
    this.blocks = this.blocks.map((block, i) => {
      // A reader may be using the old one.
      const empty = new Block(block.row, this.blocks[i - 1]?.row);
      if (block === last) empty.opened = block.opened;
      return empty;
    });
  }

  /** The records of a range of events, if they are all open. */
  private recordsOf(first: number, last: number): StoredRecord[] | undefined {
    const parts: (readonly StoredRecord[])[] = [];
    let next = first;
    for (const { firstEvent, row, opened } of this.blocks) {
      if (firstEvent !== next || row.events > last || !opened) continue;
      parts.push(opened);
      next = row.events + 1;
    }
    for (const { version, records } of this.tail) {
      if (version.events !== next || next > last) continue;
      parts.push(records);
      next++;
    }
    return next > last ? parts.flat() : undefined;
  }
}

export function headAfter(head: string | undefined, records: readonly StoredRecord[]): string | undefined {
  for (const { kind, namespace, id } of records) {
    if (kind === "checkpoint" && namespace === "" && (head === undefined || id > head)) head = id;
  }
  return head;
}
