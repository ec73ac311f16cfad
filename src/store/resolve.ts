import { type Codec, isSealed, openPiece } from "../codec/codec.js";
import { ENTRY_WEIGHT, trunkOf, weightOf } from "../delta/chain.js";
import { footprintOf, type Node } from "../delta/node.js";
import { applyPatch, type Patch } from "../delta/patch.js";
import { ROOM } from "../delta/roll-up.js";
import { type Entry, type Link, type Payload, payloadOf } from "./entry.js";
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

/** What is known of an entry besides its patch. */
export interface Traits extends Link {
  /** In bytes, before compression. */
  readonly size: number;
  readonly sealed: boolean;
  readonly rolledUp: boolean;
  /** For an entry of a snapshot, the weight of the chain that it stands for. */
  readonly weight?: number | undefined;
}

/** Works out an entry's value. A writer does this too, so that it holds exactly what any reader will. */
export function evaluate(traits: Traits, patch: Patch, sources: readonly Stored[]): Evaluated {
  const effort = { copied: 0 };
  const linked: Node[] = [];
  let { sealed } = traits;
  for (const source of sources) {
    linked.push(source.value);
    sealed ||= source.sealed;
  }
  const value = applyPatch(patch, linked, effort);
  const ownWeight = ENTRY_WEIGHT + traits.size + Math.floor(effort.copied / COPY_DISCOUNT);
  const isAnchor = traits.rolledUp || traits.weight !== undefined;
  const trunk = isAnchor ? undefined : trunkOf(sources.filter((source) => source.stream === traits.stream));
  const stored: Stored = {
    stream: traits.stream,
    seq: traits.seq,
    digest: traits.digest,
    value,
    ownWeight,
    weight: traits.weight ?? weightOf(ownWeight, sources),
    anchor: trunk?.anchor ?? trunk,
    room: trunk ? trunk.room - sources.length : ROOM,
    sealed,
    era: -1,
    gone: false,
  };
  let bytes = effort.copied;
  for (const literal of patch.literals) bytes += footprintOf(literal);
  return { stored, bytes, copied: effort.copied };
}

/** One link on its way to a value. */
interface Step {
  readonly digest: number;
  /** Absent when the cache has the value. */
  readonly entry: Entry | undefined;
  readonly sources: Step[];
  stored: Stored | undefined;
  /** How many entries and roots still need the value. */
  uses: number;
  bulky: boolean;
}

/** The steps for `roots`, and those with an entry in the order to take them; or the first link that is not to be had. */
function planSteps(
  roots: readonly Link[],
  find: FindEntry,
  cache: ThreadCache,
): { roots: Step[]; order: Step[] } | Link {
  const steps = new Map<number, Step>();
  const order: Step[] = [];
  const stepFor = (link: Link): Step | undefined => {
    let step = steps.get(link.seq);
    if (!step) {
      const cached = cache.values.get(link.seq);
      const stored = cached?.digest === link.digest ? cached : undefined;
      const entry = stored ? undefined : find(link);
      if (!stored && !entry) return undefined;
      steps.set(link.seq, (step = { digest: link.digest, entry, sources: [], stored, uses: 0, bulky: false }));
      if (entry) order.push(step);
    }
    step.uses++;
    return step.digest === link.digest ? step : undefined;
  };
  const rootSteps: Step[] = [];
  const follow = (links: readonly Link[], into: Step[]): Link | undefined => {
    for (const link of links) {
      const step = stepFor(link);
      if (!step) return link;
      into.push(step);
    }
    return undefined;
  };
  let missing = follow(roots, rootSteps);
  for (let i = 0; !missing && i < order.length; i++) missing = follow(order[i].entry!.links, order[i].sources);
  return missing ?? { roots: rootSteps, order: order.toReversed().toSorted((a, b) => a.entry!.seq - b.entry!.seq) };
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
  const plan = planSteps(roots, find, cache);
  if (!("order" in plan)) return plan;
  const { values } = cache;
  const wanted = new Set(plan.roots);
  const take = (step: Step, { piece, size, rolledUp }: Payload, patch: Patch): void => {
    const { stream, seq, digest, weight } = step.entry!;
    const traits = { stream, seq, digest, size, sealed: isSealed(piece), rolledUp, weight };
    const { stored, bytes, copied } = evaluate(
      traits,
      patch,
      step.sources.map((source) => source.stored!),
    );
    step.stored = stored;
    step.bulky = copied > BULKY && !wanted.has(step);
    for (const source of step.sources) if (--source.uses === 0 && source.bulky) source.stored = undefined;
    // The cache may have started afresh while a serde was at work.
    if (cache.values !== values) return;
    if (step.bulky) cache.charge(bytes - copied);
    else cache.keep(stored, bytes, patch);
  };
  for (const step of plan.order) {
    const payload = payloadOf(step.entry!);
    take(step, payload, isSealed(payload.piece) ? await codec.open(payload.piece) : openPiece(payload.piece));
  }
  return new Map(plan.roots.map(({ stored }) => [stored!.seq, stored!]));
}

export function isResolved(result: Resolved | Link): result is Resolved {
  return result instanceof Map;
}

export function linksOf(cells: readonly Cell[]): Link[] {
  const links: Link[] = [];
  for (const cell of cells) for (const link of cell.links) links.push(link);
  return links;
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
