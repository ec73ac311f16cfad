import { isSealed, openPiece, SERDE_CALLS } from "../codec/codec.js";
import { unpackAll, type Wire } from "../codec/wire.js";
import type { Node } from "../delta/node.js";
import { applyPatch } from "../delta/patch.js";
import { damaged, isError } from "../errors.js";
import { type Directory, mayHold } from "../format/directory.js";
import { contentOf, deltaFromWire, type LogEvent, type StoredDelta } from "../format/event.js";
import { RecordSet } from "../format/record-set.js";
import { type Cell, linksOf, type StoredRecord, WHOLE_LINK } from "../format/records.js";
import type { Version } from "../format/version.js";
import { Block } from "./block.js";
import type { Stored } from "./evaluate.js";
import { fetchBlocks, MAX_REQUEST_BYTES } from "./fetch.js";
import { ThreadChanged } from "./refusals.js";
import { type Deltas, resolve } from "./resolve.js";
import { sync } from "./sync.js";
import type { Thread } from "./thread.js";
import type { View } from "./view.js";

/** The first of `items` that has reached `number`. They are in order. */
function reaching<Item>(items: readonly Item[], number: number, lastOf: (item: Item) => number): number {
  let [low, high] = [0, items.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (lastOf(items[middle]) < number) low = middle + 1;
    else high = middle;
  }
  return low;
}

/**
 * A log as it was at one moment. It fetches the blocks that it needs, and throws `ThreadChanged` if a seal or a replace
 * has taken one of them away.
 */
export class Reader {
  readonly version: Version;
  readonly head: string | undefined;
  readonly blocks: readonly Block[];
  readonly tail: readonly LogEvent[];
  readonly directory: Directory;
  readonly sealed: string;
  /** Chains and ancestors lead backwards, so each fetch takes twice as many of the blocks before as the last one did. */
  private readAhead = 0;
  private contents: Map<LogEvent, Wire[]> | undefined;

  constructor(
    readonly thread: Thread,
    readonly view: View,
  ) {
    this.version = view.version;
    this.head = view.head;
    this.blocks = view.blocks;
    this.tail = view.tail;
    this.sealed = view.sealed;
    this.directory = view.directory;
  }

  fetch(blocks: readonly Block[]): Promise<void> {
    return fetchBlocks(this.thread, this.sealed, blocks);
  }

  /** As `fetch`, for a walk that is likely to go on to the blocks before. */
  fetchAhead(blocks: readonly Block[]): Promise<void> {
    const wanted = new Set(blocks);
    let room = MAX_REQUEST_BYTES - blocks.reduce((sum, block) => sum + block.row.size, 0);
    const last = this.blocks.findLastIndex((block) => wanted.has(block));
    for (let i = last - 1; i >= Math.max(0, last - this.readAhead); i--) {
      const block = this.blocks[i];
      if (!block.bytes && (room -= block.row.size) >= 0) wanted.add(block);
    }
    this.readAhead = 2 * this.readAhead + 1;
    return this.fetchWith(blocks, [...wanted]);
  }

  /** Fetches the block at `position`, for a walk that is likely to go on to the blocks after. */
  fetchOnward(position: number): Promise<void> {
    let room = MAX_REQUEST_BYTES;
    const next = this.blocks.slice(position, position + 64).filter(({ row }, i) => (room -= row.size) >= 0 || i === 0);
    return this.fetchWith([this.blocks[position]], next);
  }

  /** Fetches the `likely` blocks, which include the `needed` ones. Damage in the others is none of this read's concern. */
  fetchWith(needed: readonly Block[], likely: readonly Block[]): Promise<void> {
    return this.fetch(likely).catch((error: unknown) => {
      if (!isError(error, "DATA_DAMAGED")) throw error;
      return this.fetch(needed);
    });
  }

  /** Has the next fetch take at least `blocks` of those before. */
  expectWalk(blocks: number): void {
    this.readAhead = Math.max(this.readAhead, blocks);
  }

  /** All that is stored about one checkpoint. */
  async find(namespace: string, id: string): Promise<RecordSet | undefined> {
    const holds = mayHold(namespace, id);
    const blocks = this.blocks.filter((block) => holds(block.row));
    const lacking = blocks.filter((block) => !block.hasRecords);
    if (lacking.length > 0) await this.fetchAhead(lacking);
    const found: StoredRecord[] = [];
    const look = (records: readonly StoredRecord[]): void => {
      for (const record of records) if (record.id === id && record.namespace === namespace) found.push(record);
    };
    for (const block of blocks) look(block.records());
    for (const event of this.tail) look(event.records);
    return found.length > 0 ? new RecordSet(found) : undefined;
  }

  /** Every record from the block at `first` on, in the order stored, a block at a time and then the tail. */
  async *records(first = 0): AsyncGenerator<readonly StoredRecord[]> {
    for (let i = first; i < this.blocks.length; i++) {
      if (!this.blocks[i].hasRecords) await this.fetchOnward(i);
      yield this.blocks[i].records();
    }
    yield this.tail.flatMap((event) => event.records);
  }

  /** The records of the events that follow `event`. */
  async recordsAfter(event: number): Promise<StoredRecord[]> {
    const blocks = this.blocks.filter(({ row }) => row.events > event);
    await this.fetch(blocks);
    return [
      ...blocks.flatMap((block) => block.recordsAfter(event)),
      ...this.tail.flatMap(({ version, records }) => (version.events > event ? records : [])),
    ];
  }

  /** The digest of an event, if the log has reached it. */
  async digestAt(events: number): Promise<number | undefined> {
    const block = this.blocks.find(({ row }) => row.events >= events);
    if (!block) return this.tail.find(({ version }) => version.events === events)?.version.digest;
    if (block.row.events > events) await this.fetch([block]);
    return block.digestAt(events);
  }

  /** The block that holds a delta; none for a delta of the tail. */
  blockOf(number: number): Block | undefined {
    if (!(number >= 1 && number <= this.version.deltas)) throw damaged("a delta that a value builds on is missing");
    return this.blocks[reaching(this.blocks, number, (block) => block.row.deltas)];
  }

  /** A delta as it was written, if its block has been fetched. */
  delta(number: number): StoredDelta | undefined {
    const block = this.blockOf(number);
    if (block) return block.delta(number);
    const position = reaching(this.tail, number, (event) => event.version.deltas);
    const event = this.tail[position];
    const wires = this.contents?.get(event) ?? unpackAll(contentOf(event));
    (this.contents ??= new Map()).set(event, wires);
    return deltaFromWire(
      number,
      wires[number - (this.tail[position - 1]?.version.deltas ?? this.directory.version.deltas) - 1],
    );
  }

  /** The values of some deltas. */
  async stored(numbers: readonly number[]): Promise<Stored[]> {
    const { values } = this.view;
    const known = numbers.map((number) => values.get(number));
    if (!known.includes(undefined)) return known as Stored[];
    const last = numbers.reduce((most, number) => Math.max(most, number));
    const likely = values.isEmpty ? this.blocks.filter(({ row, firstDelta }) => row.hot && firstDelta <= last) : [];
    const opened = new Set(Block.openStandIns(likely));
    const deltas: Deltas = {
      find: (number) => {
        const block = this.blockOf(number);
        if (block) opened.add(block);
        return block ? block.shortest(number) : this.delta(number);
      },
      fetch: (lacking) => this.fetchAhead([...new Set(lacking.map((number) => this.blockOf(number)!))]),
    };
    try {
      return await resolve(numbers, deltas, values, this.thread.keyspace.codec);
    } finally {
      for (const block of opened) block.closeContent();
      this.contents = undefined;
    }
  }

  /** The value of each cell. With `namespace`, the next writes there build on them. */
  async values(cells: readonly Cell[], namespace?: string): Promise<Node[]> {
    const stored = await this.stored(linksOf(cells));
    const { catalog } = this.view.values;
    const nodes: Node[] = [];
    const opening: Promise<void>[] = [];
    let next = 0;
    for (const cell of cells) {
      const sources = stored.slice(next, (next += cell.links.length));
      const { piece } = cell;
      if (namespace !== undefined) {
        for (const source of sources) catalog.touch(source);
        const isVersion = piece === WHOLE_LINK && (!("taskId" in cell) || cell.taskId === undefined);
        if (isVersion) catalog.setLatest(namespace, cell.channel, sources[0]);
      }
      const linked = sources.map((source) => source.value);
      if (!isSealed(piece)) nodes.push(piece === WHOLE_LINK ? linked[0] : applyPatch(openPiece(piece), linked));
      else {
        const at = nodes.push(undefined) - 1;
        const opened = this.thread.keyspace.codec
          .open(piece)
          .then((patch) => void (nodes[at] = applyPatch(patch, linked)));
        if (opening.push(opened) >= SERDE_CALLS) await Promise.all(opening.splice(0));
      }
    }
    if (opening.length > 0) await Promise.all(opening);
    return nodes;
  }
}

/** Runs `work` on the log as Redis has it now, and again if a block that it needs is replaced meanwhile. */
export async function read<Result>(
  thread: Thread,
  work: (reader: Reader) => Promise<Result>,
  wantsHead = false,
): Promise<Result> {
  for (;;) {
    const reader = new Reader(thread, await sync(thread, wantsHead));
    try {
      // What did not fit in the first reply.
      if (wantsHead && reader.view.values.isEmpty && reader.blocks.some(({ row, bytes }) => row.hot && !bytes)) {
        await reader.fetchWith(
          [],
          reader.blocks.filter(({ row }) => row.hot),
        );
      }
      return await work(reader);
    } catch (error) {
      if (!(error instanceof ThreadChanged)) throw error;
    }
  }
}
