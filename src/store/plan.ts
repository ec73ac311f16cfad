import { type Codec, isSealed, plainPiece } from "../codec/codec.js";
import type { Catalog } from "../delta/catalog.js";
import { nextDelta } from "../delta/chain.js";
import { diff } from "../delta/diff.js";
import { type Node, noteWritten, sizeOf } from "../delta/node.js";
import { Op } from "../delta/patch.js";
import { locate } from "../errors.js";
import { NO_BYTES, sized, u32 } from "./bytes.js";
import { type Encoded, encodeDelta } from "./encode-delta.js";
import { encodeEntry, encodeLinks, type Link } from "./entry.js";
import { type Layout, LayoutDraft } from "./layout.js";
import { encodeRecord } from "./record.js";
import { type Cell, type CheckpointHeader, type StoredRecord, WHOLE_LINK, type WriteCell } from "./records.js";
import { evaluate, type Evaluated } from "./resolve.js";
import { type Address, encodeId, encodeNamespace } from "./slot-key.js";
import type { Stored, ThreadCache } from "./thread-cache.js";

export interface ChannelValue {
  readonly channel: string;
  readonly node: Node;
}

/** A `put` or a `putWrites`, its values captured. */
export type Change = Address &
  (
    | {
        readonly kind: "checkpoint";
        readonly header: CheckpointHeader;
        readonly metadata: Node;
        readonly values: readonly ChannelValue[];
      }
    | {
        readonly kind: "writes";
        readonly taskId: string;
        readonly taskPath: string;
        readonly values: readonly (ChannelValue & { readonly index: number })[];
      }
  );

/** A stream takes 4 KB at least, so smaller values stay in their record. */
const INLINE_BYTES = 128;
const [IS_CHECKPOINT, NEEDS_PARENT] = [1, 2];

export function isLarge(node: Node): boolean {
  return sizeOf(node) >= INLINE_BYTES;
}

/** Turns changes into what lua/write.lua takes. New entries join the catalog at once, so later changes can use them. */
export class Plan {
  /** Their seqs are -1, -2, ... until Redis has numbered them. */
  readonly entries: Evaluated[] = [];
  /** What the batch builds on that is stored already. */
  readonly links = new Set<Stored>();
  private readonly entryBytes: Buffer[] = [];
  private readonly records: [Address, StoredRecord][] = [];
  private readonly names: LayoutDraft;
  /** The layout that the plan starts from. */
  readonly base: Layout | undefined;
  readonly catalog: Catalog<Stored>;

  constructor(
    cache: ThreadCache,
    private readonly codec: Codec,
  ) {
    this.base = cache.layout;
    this.catalog = cache.catalog;
    this.names = new LayoutDraft(this.base);
  }

  async add(change: Change): Promise<void> {
    const cells: Cell[] = [];
    for (const value of change.values) {
      try {
        cells.push(this.smallCell(value) ?? (await this.cell(change, value)));
      } catch (error) {
        throw locate(error, { channel: value.channel });
      }
    }
    if (change.kind === "checkpoint") {
      const { piece: metadata } = await encodeDelta(
        this.codec,
        change.metadata,
        diff(change.metadata, { sealed: this.codec.sealed }),
      );
      this.records.push([change, { kind: "checkpoint", ...change.header, metadata, cells }]);
    } else {
      const indexed = cells.map((cell, i): WriteCell => ({ ...cell, index: change.values[i].index }));
      this.records.push([change, { kind: "writes", taskId: change.taskId, taskPath: change.taskPath, cells: indexed }]);
    }
  }

  finish(): { layout: Layout; batch: Buffer } {
    const records = this.records.flatMap(([{ namespace, id }, record], i) => {
      const parts = [encodeNamespace(namespace), encodeId(id)];
      const place = (link: Link): Link => this.place(link as Stored, this.entries.length + i);
      const bytes = encodeRecord(Buffer.concat(parts), record, this.names, place);
      const parentId = record.kind === "checkpoint" ? record.parentId : undefined;
      const needsParent = record.kind === "checkpoint" && parentId !== undefined && record.replayed.length > 0;
      const flags = (record.kind === "checkpoint" ? IS_CHECKPOINT : 0) | (needsParent ? NEEDS_PARENT : 0);
      const parent = parentId === undefined ? NO_BYTES : encodeId(parentId);
      return [Buffer.of(flags), ...[...parts, parent, bytes].flatMap(sized)];
    });
    const entries = [u32(this.entryBytes.length), ...this.entryBytes.flatMap(sized)];
    return {
      layout: this.names.finish(),
      batch: Buffer.concat([...sized(encodeLinks(this.links)), ...entries, ...records]),
    };
  }

  /** Makes sure that nothing links to this plan's entries. */
  abandon(): void {
    for (const { stored } of this.entries) stored.gone = true;
  }

  /** A link as it is written by the item at `position` in the batch. */
  private place(target: Stored, position: number): Link {
    if (target.seq < 0) return { stream: target.stream, seq: -target.seq - 1 - position, digest: target.digest };
    this.links.add(target);
    return target;
  }

  private smallCell({ channel, node }: ChannelValue): Cell | undefined {
    if (this.codec.sealed || isLarge(node)) return undefined;
    return { channel, links: [], piece: plainPiece({ ops: 0, literals: [node] }) };
  }

  private async cell({ kind, namespace }: Change, { channel, node }: ChannelValue): Promise<Cell> {
    const { sealed } = this.codec;
    const delta = isLarge(node)
      ? nextDelta(node, this.catalog, { namespace, channel, sealed })
      : diff<Stored>(node, { sealed });
    const { ops } = delta.patch;
    let stored = typeof ops !== "number" && ops[0] === Op.Take && ops.length === 2 ? delta.sources[0] : undefined;
    if (!stored) {
      const encoded = await encodeDelta(this.codec, node, delta);
      // A write that only points at stored content is no base for anything, so it needs no entry.
      const inline = !isLarge(node) || (kind === "writes" && delta.size < INLINE_BYTES);
      if (inline) return { channel, links: encoded.sources, piece: encoded.piece };
      stored = this.append(channel, node, encoded);
    }
    this.catalog.touch(stored);
    if (kind === "checkpoint") this.catalog.setLatest(namespace, channel, stored);
    return { channel, links: [stored], piece: WHOLE_LINK };
  }

  private append(channel: string, node: Node, { piece, patch, sources }: Encoded): Stored {
    const position = this.entries.length;
    const stream = this.names.stream(channel);
    const bytes = encodeEntry(
      stream,
      sources.map((source) => this.place(source, position)),
      piece,
    );
    const link = { stream, seq: -position - 1, digest: bytes.readInt32BE() };
    const evaluated = evaluate(link, bytes.length + 4, patch, sources, isSealed(piece));
    if (this.codec.sealed) noteWritten(node, evaluated.stored.value);
    this.entries.push(evaluated);
    this.entryBytes.push(bytes);
    this.catalog.add(evaluated.stored, patch);
    return evaluated.stored;
  }
}
