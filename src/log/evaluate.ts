import { BRANCH_BYTES, CHARACTER_BYTES, footprintOf } from "../codec/footprint.js";
import { DELTA_WEIGHT, type Version, weightOf } from "../delta/chain.js";
import { PART_BYTES } from "../delta/draft.js";
import { type Node, sizeOf } from "../delta/node.js";
import { applyPatch, noEffort, type Patch } from "../delta/patch.js";
import { type Spans, spansOf } from "./spans.js";

/** A delta with its value worked out. */
export interface Stored extends Version {
  /** Whether it, or anything it builds on, went through a custom serde. */
  readonly sealed: boolean;
  /** Where its chain lies in the log. */
  readonly spans: Spans;
}

export interface Evaluated {
  readonly stored: Stored;
  /** The heap that the value holds beyond those it builds on. */
  readonly bytes: number;
  /** The part of that which goes when the value does. */
  readonly copied: number;
}

/** What is known of a delta besides its patch. */
export interface Traits {
  readonly number: number;
  readonly sealed: boolean;
  /** For a stand-in, the weight of the chain that it stands for. */
  readonly weight?: number | undefined;
}

/** Copying in memory is this many times cheaper than fetching and decoding. */
const COPY_DISCOUNT = 512;
/** The heap of one part of a patch, which the catalog holds until a write needs it indexed. */
const OP_BYTES = 128;

/** Works out a delta's value. A writer does this too, so that it holds exactly what any reader will. */
export function evaluate({ number, sealed, weight }: Traits, patch: Patch, sources: readonly Stored[]): Evaluated {
  const effort = noEffort();
  const linked: Node[] = [];
  let bulkiest: Stored | undefined;
  for (const source of sources) {
    linked.push(source.value);
    sealed ||= source.sealed;
    if (!bulkiest || source.bulkWeight > bulkiest.bulkWeight) bulkiest = source;
  }
  const value = applyPatch(patch, linked, effort);
  // A list that was built by pushing has about as much room to spare as a character may take.
  const copied = CHARACTER_BYTES * effort.copied + 3 * BRANCH_BYTES * effort.built;
  let bytes = copied + OP_BYTES * effort.parts;
  let ownWeight = DELTA_WEIGHT + PART_BYTES * effort.parts + Math.floor(effort.copied / COPY_DISCOUNT);
  for (const literal of patch.literals) {
    bytes += footprintOf(literal);
    ownWeight += sizeOf(literal);
  }
  if (bulkiest && bulkiest.bulkWeight < ownWeight) bulkiest = undefined;
  const stored: Stored = {
    number,
    value,
    ownWeight,
    weight: weight ?? weightOf(ownWeight, sources),
    bulk: bulkiest?.bulk ?? number,
    bulkWeight: bulkiest?.bulkWeight ?? ownWeight,
    sealed,
    spans: spansOf(number, sources),
    gone: false,
  };
  return { stored, bytes, copied };
}
