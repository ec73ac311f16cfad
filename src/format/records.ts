import type { Piece } from "../codec/codec.js";
import { VALUES } from "../delta/bundle.js";
import { Op } from "../delta/patch.js";
import type { Address } from "./address.js";

/** A value within a record: a patch over its links. A small value has no links, and a large one is only a link. */
export interface Cell {
  readonly channel: string;
  /** The numbers of deltas. */
  readonly links: readonly number[];
  readonly piece: Piece;
}

/** The piece of a cell whose value is that of its one link. */
export const WHOLE_LINK: Piece = [[Op.Take, 0]];

export type Versions = Record<string, number | string>;

/** What a checkpoint says about itself, apart from the application's values. */
export interface CheckpointHeader {
  readonly parentId: string | undefined;
  /** In a subgraph, the checkpoint of the graph that called it. */
  readonly callerId: string | undefined;
  readonly v: number;
  readonly ts: string;
  /** When it was made, in ms: `ts` where that is a date, else when it was stored. */
  readonly time: number;
  readonly versions: Versions;
  readonly seen: Record<string, Versions>;
  /** The channels known to be `DeltaChannel`s that are rebuilt from the writes of its ancestors. */
  readonly replayed: readonly string[];
}

export interface CheckpointRecord extends Address, CheckpointHeader {
  readonly kind: "checkpoint";
  readonly metadata: Piece;
  readonly cells: readonly Cell[];
  /**
   * Set when the first cell is a bundle, which holds the versions and most of the values. `versions` and `seen` then
   * have only what pruning goes by.
   */
  readonly bundled?: boolean | undefined;
  /** Set when its run had been aborted. No caller was told that it is stored, so a later run may pass it by. */
  readonly aborted?: boolean | undefined;
}

export interface WriteCell extends Cell {
  readonly index: number;
}

export interface WritesRecord extends Address {
  readonly kind: "writes";
  readonly taskId: string;
  readonly taskPath: string;
  readonly cells: readonly WriteCell[];
  /** As for a checkpoint. */
  readonly aborted?: boolean | undefined;
}

/** A pending write; or, in a history, the seed that the writes apply to, which has no task. */
export interface TaskCell extends Cell {
  readonly taskId: string | undefined;
}

/** Stands in for a pruned checkpoint and its ancestors: what its children's `DeltaChannel`s are rebuilt from. */
export interface HistoryRecord extends Address {
  readonly kind: "history";
  /** The channels whose history was not kept. */
  readonly dropped: readonly string[];
  readonly cells: readonly TaskCell[];
}

export type StoredRecord = CheckpointRecord | WritesRecord | HistoryRecord;

export const metadataCell = ({ metadata }: CheckpointRecord): Cell => ({ channel: "", links: [], piece: metadata });

export function linksOf(cells: readonly Cell[]): number[] {
  const links: number[] = [];
  for (const cell of cells) for (const link of cell.links) links.push(link);
  return links;
}

/** The cell of the channel whose value is at `position` in the bundle. */
export function cellInBundle(channel: string, bundle: Cell, position: number): Cell {
  return { channel, links: bundle.links, piece: [[Op.Take, 0, VALUES, position]] };
}
