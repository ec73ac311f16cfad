import type { Piece } from "../codec/codec.js";
import { addressName } from "../format/address.js";
import { emptyDirectory, type Upkeep } from "../format/directory.js";
import type { StoredDelta } from "../format/event.js";
import type { Image, Packed } from "../format/image.js";
import { linksOf, type StoredRecord } from "../format/records.js";
import { firstVersion, type Version } from "../format/version.js";
import { Draft, type Sink } from "./draft.js";
import { BLOCK_BYTES, groupsOf, packParts } from "./pack.js";
import { markHot, type Spans, spansOf } from "./spans.js";
import { headAfter } from "./view.js";

/** About what a record takes, for deciding when a block is full. */
const RECORD_BYTES = 300;

/** Builds a log aside, in memory and as a new edition. It needs no Redis and no serde. */
export class LogBuilder implements Sink {
  private draft: Draft;
  private readonly blocks: Packed[] = [];
  private readonly chains: { readonly spans: Spans }[] = [];
  private readonly checkpoints = new Set<string>();
  private head: string | undefined;
  private headLinks: readonly number[] = [];

  /** A log that takes the place of a thread's own is named by `successorOf`. */
  constructor({ life, edition }: { life?: string | undefined; edition?: string } = {}) {
    this.draft = new Draft(firstVersion(life, edition));
  }

  get nextNumber(): number {
    return this.draft.nextNumber;
  }

  /** Returns its number. */
  addDelta(links: readonly number[], piece: Piece): number {
    this.addPacked({ links, piece });
    return this.nextNumber - 1;
  }

  /** As `addDelta`. Returns the delta as stored. */
  addPacked(delta: StoredDelta): Buffer {
    const sources = delta.links.map((link) => this.chains[link - 1]);
    this.chains.push({ spans: spansOf(this.nextNumber, sources) });
    return this.draft.addPacked(delta);
  }

  /** Records are added in the order in which they were written, each after the deltas that it links to. */
  addRecord(record: StoredRecord): void {
    this.draft.addRecord(record);
    if (record.kind !== "checkpoint") return;
    this.checkpoints.add(addressName(record));
    this.head = headAfter(this.head, [record]);
    if (record.namespace === "" && record.id === this.head) this.headLinks = linksOf(record.cells);
  }

  /** To call between records. Packs a block when there is enough for one. */
  cut(): Promise<void> | undefined {
    return this.draft.bytes + RECORD_BYTES * this.draft.records.length >= BLOCK_BYTES ? this.pack() : undefined;
  }

  /** The log so far. More may be added afterwards, which then only adds blocks. */
  async finish(upkeep: Partial<Upkeep> = {}): Promise<Image> {
    await this.pack();
    const chains = this.headLinks.map((link) => this.chains[link - 1].spans);
    const rows = markHot(
      this.blocks.map(({ row }) => row),
      this.head,
      chains,
    );
    const directory = { ...emptyDirectory(this.version), head: this.head, rows, ...upkeep };
    return { directory, blocks: this.blocks.map((block) => block.bytes) };
  }

  private get version(): Version {
    return this.draft.before;
  }

  private async pack(): Promise<void> {
    if (this.draft.bytes === 0 && this.draft.records.length === 0) return;
    const events = this.draft.events(this.checkpoints.size - this.version.checkpoints);
    this.draft = new Draft(events.at(-1)!.version);
    for (const parts of groupsOf(events, BLOCK_BYTES)) this.blocks.push(await packParts(parts, [], "quick"));
  }
}
