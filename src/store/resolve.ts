import { type Codec, isSealed, openPiece } from "../codec/codec.js";
import { ENTRY_WEIGHT, weightOf } from "../delta/chain.js";
import { footprintOf, type Node } from "../delta/node.js";
import { applyPatch, type Patch } from "../delta/patch.js";
import { type Entry, type Link, pieceOf } from "./entry.js";
import { type Cell, WHOLE_LINK } from "./records.js";
import type { Stored, ThreadCache } from "./thread-cache.js";

export type FindEntry = (link: Link) => Entry | undefined;
/** The values of links, by seq. */
export type Resolved = ReadonlyMap<number, Stored>;

/** Copying in memory is this many times cheaper than fetching and decoding. */
const COPY_DISCOUNT = 512;
/** A version that only leads to later ones is dropped once used, if it holds more than this many bytes of its own. */
const BULKY = 16_384;

export interface Evaluated {
  readonly stored: Stored;
  /** The heap that the value holds beyond those it builds on. */
  readonly bytes: number;
  readonly copied: number;
}

/** Works out an entry's value. A writer does this too, so that it holds exactly what any reader will. */
export function evaluate(
  link: Link,
  size: number,
  patch: Patch,
  sources: readonly Stored[],
  sealed: boolean,
  weight?: number,
): Evaluated {
  const effort = { copied: 0 };
  const value = applyPatch(
    patch,
    sources.map((source) => source.value),
    effort,
  );
  const ownWeight = ENTRY_WEIGHT + size + Math.floor(effort.copied / COPY_DISCOUNT);
  const stored: Stored = {
    stream: link.stream,
    seq: link.seq,
    digest: link.digest,
    value,
    ownWeight,
    weight: weight ?? weightOf(ownWeight, sources),
    sealed: sealed || sources.some((source) => source.sealed),
    era: -1,
    gone: false,
  };
  let bytes = effort.copied;
  for (const literal of patch.literals) bytes += footprintOf(literal);
  return { stored, bytes, copied: effort.copied };
}

/**
 * The values of `roots`, from the cache and from the entries that `find` has; or the first link that neither has. New
 * values join the cache.
 */
export async function resolve(
  roots: readonly Link[],
  find: FindEntry,
  cache: ThreadCache,
  codec: Codec,
): Promise<Resolved | Link> {
  const resolved = new Map<number, Stored>();
  const needed = new Map<number, Entry>();
  const lastUse = new Map<number, number>(roots.map((link) => [link.seq, Infinity]));
  const waiting = [...roots];
  for (let link = waiting.pop(); link; link = waiting.pop()) {
    const known = needed.get(link.seq) ?? cache.values.get(link.seq);
    if (known?.digest === link.digest) {
      if ("value" in known) resolved.set(link.seq, known);
      continue;
    }
    const entry = needed.has(link.seq) ? undefined : find(link);
    if (!entry) return link;
    needed.set(link.seq, entry);
    for (const source of entry.links) {
      waiting.push(source);
      if ((lastUse.get(source.seq) ?? 0) < entry.seq) lastUse.set(source.seq, entry.seq);
    }
  }

  const { values } = cache;
  const bulky = new Set<number>();
  for (const seq of Int32Array.from(needed.keys()).toSorted()) {
    const entry = needed.get(seq)!;
    const piece = pieceOf(entry);
    const sealed = isSealed(piece);
    const patch = sealed ? await codec.open(piece) : openPiece(piece);
    const sources = entry.links.map((link) => resolved.get(link.seq)!);
    const { stored, bytes, copied } = evaluate(entry, entry.bytes.length, patch, sources, sealed, entry.weight);
    resolved.set(seq, stored);
    const passing = copied > BULKY && lastUse.get(seq) !== Infinity;
    if (passing) bulky.add(seq);
    // The cache may have started afresh while a serde was at work.
    if (cache.values === values) {
      if (passing) cache.charge(bytes - copied);
      else cache.keep(stored, bytes, patch);
    }
    if (bulky.size === 0) continue;
    for (const link of entry.links)
      if (lastUse.get(link.seq) === seq && bulky.delete(link.seq)) resolved.delete(link.seq);
  }
  return resolved;
}

export function isResolved(result: Resolved | Link): result is Resolved {
  return result instanceof Map;
}

export function linksOf(cells: readonly Cell[]): Link[] {
  return cells.flatMap((cell) => cell.links);
}

/** The value of each cell, given those of their links. */
export async function valuesOf(cells: readonly Cell[], resolved: Resolved, codec: Codec): Promise<Node[]> {
  const nodes: Node[] = [];
  for (const { links, piece } of cells) {
    const linked = links.map((link) => resolved.get(link.seq)!.value);
    if (piece === WHOLE_LINK) nodes.push(linked[0]);
    else nodes.push(applyPatch(isSealed(piece) ? await codec.open(piece) : openPiece(piece), linked));
  }
  return nodes;
}
