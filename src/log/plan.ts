import { TASKS } from "@langchain/langgraph-checkpoint";
import { type Codec, isSealed, openPiece, type Piece, plainPiece } from "../codec/codec.js";
import { unpack } from "../codec/wire.js";
import type { Catalog } from "../delta/catalog.js";
import { type Location, nextDelta } from "../delta/chain.js";
import { diff } from "../delta/diff.js";
import type { Delta } from "../delta/draft.js";
import { type Node, noteWritten, sizeOf } from "../delta/node.js";
import { Op, wholePatch } from "../delta/patch.js";
import { shortcut } from "../delta/shortcut.js";
import { locate } from "../errors.js";
import { type Cell, type StoredRecord, WHOLE_LINK } from "../format/records.js";
import type { Change, ChannelValue, CheckpointChange } from "./change.js";
import type { Sink } from "./draft.js";
import { type Encoded, encodeDelta, plainDelta, valueOf } from "./encode-delta.js";
import { evaluate, type Evaluated, type Stored } from "./evaluate.js";
import { bundledRecord, bundledValues, INLINE_BYTES, isIntactBundle } from "./wide.js";

export function isLarge(node: Node): boolean {
  return sizeOf(node) >= INLINE_BYTES;
}

/** Where a value of a change or record stands, as far as choosing its patch goes. */
export function locationOf({ kind, namespace }: Change | StoredRecord, channel: string, sealed: boolean): Location {
  return { namespace, channel, sealed, transient: kind === "writes" || channel === TASKS || channel === "__start__" };
}

/** Turns changes into deltas and records. New deltas join the catalog at once, so that later changes can use them. */
export class Plan {
  readonly added: Evaluated[] = [];
  /** The large values of its last root checkpoint, if it has one. */
  head: Node[] | undefined;

  constructor(
    private readonly sink: Sink,
    private readonly catalog: Catalog<Stored>,
    private readonly codec: Codec,
  ) {}

  /** Returns a promise only where a custom serde is at work. `aborted` says that the change's run has been. */
  add(change: Change, aborted = false): Promise<void> | undefined {
    if (this.codec.sealed) return this.addSealed(change, aborted, true);
    const bundled = bundledValues(change, false);
    const cells = (bundled ?? change.values).map((value) => {
      const delta = this.deltaOf(change, value);
      return this.cell(change, value, plainDelta(delta), delta.size);
    });
    const metadata = change.kind === "checkpoint" ? plainPiece(wholePatch(change.metadata)) : [];
    return void this.addRecord(change, cells, metadata, { aborted, bundled: bundled !== undefined });
  }

  /** Stores `encoded` as a delta whose value is `node`. */
  addDelta(node: Node, { piece, patch: opened, sources }: Encoded): Stored {
    const number = this.sink.nextNumber;
    const sealed = isSealed(piece);
    const packed = this.sink.addPacked({ links: sources.map((source) => source.number), piece });
    // The cache keeps what the bytes hold, not the caller's strings: a slice of a string would keep all of it alive.
    const patch = sealed ? opened : openPiece((unpack(packed) as Piece[])[0]);
    const evaluated = evaluate({ number, sealed }, patch, sources);
    if (this.codec.sealed) noteWritten(node, evaluated.stored.value);
    this.added.push(evaluated);
    this.catalog.add(evaluated.stored, patch);
    return evaluated.stored;
  }

  private async addSealed(change: Change, aborted: boolean, mayBundle: boolean): Promise<void> {
    const { codec } = this;
    const bundled = mayBundle ? bundledValues(change, true) : undefined;
    const encode = (value: ChannelValue, delta: Delta<Stored>): Promise<Encoded | undefined> =>
      encodeDelta(codec, value.node, delta).catch((error: unknown) => {
        if (value !== bundled?.[0]) throw locate(error, { channel: value.channel });
        return undefined;
      });
    const cells: Cell[] = [];
    for (const value of bundled ?? change.values) {
      const delta = this.deltaOf(change, value);
      const encoded = await encode(value, delta);
      // A serde that refuses or alters a bundle is given each value by itself.
      if (!encoded || (value === bundled?.[0] && !isIntactBundle(value.node, valueOf(encoded)))) {
        return this.addSealed(change, aborted, false);
      }
      cells.push(this.cell(change, value, encoded, delta.size));
    }
    const metadata =
      change.kind === "checkpoint" && (await encodeDelta(codec, change.metadata, this.whole(change.metadata)));
    this.addRecord(change, cells, metadata ? metadata.piece : [], { aborted, bundled: bundled !== undefined });
  }

  private addRecord(
    change: Change,
    cells: Cell[],
    metadata: Piece,
    flags: { aborted: boolean; bundled: boolean },
  ): void {
    if (change.kind === "checkpoint") return this.addCheckpoint(change, cells, metadata, flags);
    const { kind, namespace, id, taskId, taskPath, values } = change;
    const indexed = cells.map(({ channel, links, piece }, i) => ({ channel, links, piece, index: values[i].index }));
    this.sink.addRecord({ kind, namespace, id, taskId, taskPath, cells: indexed, aborted: flags.aborted });
  }

  private addCheckpoint(
    change: CheckpointChange,
    cells: Cell[],
    metadata: Piece,
    { aborted, bundled }: { aborted: boolean; bundled: boolean },
  ): void {
    const { kind, namespace, id } = change;
    const { parentId, callerId, v, ts, time, versions, seen, replayed } = change.header;
    const record = {
      kind,
      namespace,
      id,
      parentId,
      callerId,
      v,
      ts,
      time,
      versions,
      seen,
      replayed,
      metadata,
      cells,
      bundled,
      aborted,
    };
    this.sink.addRecord(bundled ? bundledRecord(record, change) : record);
    if (namespace !== "") return;
    this.head = [];
    for (const { channel, piece } of cells)
      if (piece === WHOLE_LINK) this.head.push(this.catalog.latestOf("", channel)?.value);
  }

  private whole(node: Node): Delta<Stored> {
    if (this.codec.sealed) return diff(node, { sealed: true });
    return { patch: wholePatch(node), sources: [], borrowed: [], size: sizeOf(node), parts: 1 };
  }

  private deltaOf(change: Change, { channel, node }: ChannelValue): Delta<Stored> {
    if (!isLarge(node)) return this.whole(node);
    const where = locationOf(change, channel, this.codec.sealed);
    return shortcut(node, this.catalog, where) ?? nextDelta(node, this.catalog, where);
  }

  private cell({ kind, namespace }: Change, { channel, node }: ChannelValue, encoded: Encoded, size: number): Cell {
    const isStored = isWholeLink(encoded);
    // A write that only points at stored content is no base for anything, so it needs no delta of its own.
    if (!isStored && (!isLarge(node) || (kind === "writes" && size < INLINE_BYTES))) {
      return { channel, links: encoded.sources.map((source) => source.number), piece: encoded.piece };
    }
    const stored = isStored ? encoded.sources[0] : this.addDelta(node, encoded);
    this.catalog.touch(stored);
    if (kind === "checkpoint") this.catalog.setLatest(namespace, channel, stored);
    return { channel, links: [stored.number], piece: WHOLE_LINK };
  }
}

/** Whether the value is that of a stored delta, as it is. */
export function isWholeLink({ patch: { ops } }: Encoded): boolean {
  return typeof ops !== "number" && ops[0] === Op.Take && ops.length === 2;
}
