// A cold read pays far more for each delta than for its bytes. So a block may begin with a stand-in for each value of its
// last root checkpoint: one patch that goes on from the stand-in of an earlier block, and repeats what this block added.
// Compression finds the repeat, so it costs little.
import { plainPiece } from "../codec/codec.js";
import { isHardlyUsed } from "../delta/chain.js";
import { diff } from "../delta/diff.js";
import { Branch, Kind, type Node, sizeOf } from "../delta/node.js";
import { type Place, placeOf } from "../delta/place.js";
import { isError } from "../errors.js";
import { type CheckpointRecord, WHOLE_LINK } from "../format/records.js";
import type { StandIn } from "../format/snapshot.js";
import { Block, lastStandIns } from "./block.js";
import type { Stored } from "./evaluate.js";
import { endOf, type Part } from "./pack.js";
import type { Reader } from "./reader.js";
import { overlaps } from "./spans.js";
import type { Values } from "./values.js";

/** A stand-in must spare a reader this much, by the weight of the deltas that it skips. */
const WORTH_SKIPPING = 2048;
/** Content of this size in an earlier block is pointed at, and not repeated. */
const NEVER_REPEATED = 1024;
/**
 * A pending write may end one block, and join its channel in the next. Pointing at it would have a cold read inflate that
 * whole block, so up to this size it is repeated, if it is among so many of the last deltas.
 */
const [JUST_WRITTEN_BYTES, JUST_WRITTEN] = [2048, 4];
const MAX_STAND_INS = 8;

function largeContent(values: Values, firstDelta: number): (node: Node) => Place<Stored> | undefined {
  return (node) => {
    const isList = node instanceof Branch && node.kind === Kind.List;
    const place = !isList && sizeOf(node) >= NEVER_REPEATED ? values.catalog.exact(node) : undefined;
    // The catalog also has the deltas of a write under way, whose numbers another process may have taken.
    if (!place || values.get(place.source.number) !== place.source) return undefined;
    // A small delta with a large value is a version in the very chain that is to be skipped.
    if (place.source.number >= firstDelta || place.source.ownWeight < NEVER_REPEATED) return undefined;
    if (place.source.number >= firstDelta - JUST_WRITTEN && sizeOf(node) < JUST_WRITTEN_BYTES) return undefined;
    return isHardlyUsed(place.source, sizeOf(node)) ? undefined : place;
  };
}

function standInFor(
  stored: Stored,
  earlier: readonly Stored[],
  exact: ReturnType<typeof largeContent>,
): { standIn: StandIn; size: number } | undefined {
  const { number, value, weight, ownWeight, spans } = stored;
  // Only what its own chain passes through, so that a chain which has ended stays ended.
  const bases = earlier.filter((base) => overlaps(spans, base.number, base.number));
  const [delta] = (bases.length > 0 ? bases.map(placeOf) : [undefined])
    .map((base) => diff(value, { base, exact }))
    .toSorted((a, b) => a.size - b.size);
  const skipped = weight - delta.sources.reduce((most, source) => Math.max(most, source.weight), 0);
  // Storage stays linear only if a stand-in holds no more than its chain has gained.
  if (skipped - ownWeight < WORTH_SKIPPING || delta.size > skipped) return undefined;
  const links = delta.sources.map((source) => source.number);
  return { standIn: { number, weight, links, piece: plainPiece(delta.patch) }, size: delta.size };
}

/** The stand-ins for a block made of `parts`, of `room` bytes at most. Ciphertext does not compress, and gets none. */
export async function snapshotOf(reader: Reader, parts: readonly Part[], room: number): Promise<StandIn[]> {
  const firstEvent = parts[0] instanceof Block ? parts[0].firstEvent : endOf(parts[0]).events;
  const before = reader.blocks.filter(({ row }) => row.events < firstEvent);
  const firstDelta = (before.at(-1)?.row.deltas ?? 0) + 1;
  const last = parts
    .flatMap((part) => (part instanceof Block ? part.records() : part.records))
    .findLast((record): record is CheckpointRecord => record.kind === "checkpoint" && record.namespace === "");
  if (!last || typeof last.metadata[0] === "string") return [];
  const numbers = new Set(
    last.cells.flatMap(({ piece, links }) => (piece === WHOLE_LINK && links[0] >= firstDelta ? links : [])),
  );
  const earlierNumbers = lastStandIns(before);
  const all = await reader.stored([...numbers, ...earlierNumbers]).catch((error: unknown) => {
    if (!isError(error, "SERDE_REQUIRED", "SERDE_FAILED")) throw error;
    return [];
  });
  const exact = largeContent(reader.view.values, firstDelta);
  const standIns: StandIn[] = [];
  for (const stored of all
    .slice(0, numbers.size)
    .toSorted((a, b) => b.weight - a.weight)
    .slice(0, MAX_STAND_INS)) {
    const found = stored.sealed ? undefined : standInFor(stored, all.slice(numbers.size), exact);
    if (!found || found.size > room) continue;
    standIns.push(found.standIn);
    room -= found.size;
  }
  return standIns;
}
