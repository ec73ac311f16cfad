import type { Effort } from "../format/block.js";
import type { Packed } from "../format/image.js";
import { Block } from "../log/block.js";
import { describe } from "../log/describe.js";
import { BLOCK_BYTES, endOf, groupsOf, packParts, type Part, rawBytesOf } from "../log/pack.js";
import { Reader } from "../log/reader.js";
import { ThreadChanged } from "../log/refusals.js";
import { unshelve } from "../log/replace.js";
import { commitSeal } from "../log/seal.js";
import { snapshotOf } from "../log/snapshot.js";
import { sync } from "../log/sync.js";
import type { Thread } from "../log/thread.js";
import { untilSettled } from "../log/until-settled.js";

/** What a compaction did. Bytes are those of the stored data, without Redis's own overhead. */
export interface CompactResult {
  /** How many checkpoints and deltas it packed, and into how many blocks. */
  checkpoints: number;
  entries: number;
  segments: number;
  /** Whether it stored a new snapshot. */
  snapshot: boolean;
  bytesBefore: number;
  bytesAfter: number;
  /** What it could not do, and why. */
  notes: string[];
}

export interface CompactRequest {
  readonly signal?: AbortSignal | undefined;
}

/** A compacted block holds about this much before compression. A thread that fits in one is compressed hardest. */
const COMPACTED_BYTES = 128 * 1024;
/** A larger block is one large value, which gains too little for the time that it would take. */
const MAX_BYTES = 4 * 1024 * 1024;
const CACHE_BYTES = 64 * 1024 * 1024;

const sum = (parts: readonly Part[], size: (part: Part) => number): number =>
  parts.reduce((all, part) => all + size(part), 0);
const storedBytesOf = (part: Part): number => (part instanceof Block ? part.row.size : part.bytes.length);
const isCompacted = (part: Part): boolean => part instanceof Block && part.row.compacted;

/** The parts that are to become one block each. Small compacted blocks at the end are packed again with what follows. */
function groupsToPack({ blocks, tail }: Reader): Part[][] {
  const parts: Part[] = [...blocks, ...tail];
  let first = parts.findIndex((part) => !isCompacted(part));
  if (first < 0) return [];
  if (sum(parts, rawBytesOf) <= COMPACTED_BYTES) return [parts];
  for (let bytes = 0; first > 0; first--) {
    bytes += rawBytesOf(parts[first - 1]);
    if (bytes >= COMPACTED_BYTES) break;
  }
  // Every cold read opens the records of the last block, so that one stays small.
  let last = parts.length - 1;
  for (let bytes = rawBytesOf(parts[last]); last > first; last--) {
    bytes += rawBytesOf(parts[last - 1]);
    if (bytes > BLOCK_BYTES) break;
  }
  return [...groupsOf(parts.slice(first, last), COMPACTED_BYTES), parts.slice(last)];
}

/** One block for the parts, if that is smaller than they are. Events that others follow are sealed in any case. */
async function packed(start: Reader, parts: readonly Part[], isWhole: boolean): Promise<Packed | undefined> {
  const [rawBytes, bytes] = [sum(parts, rawBytesOf), sum(parts, storedBytesOf)];
  if (rawBytes > MAX_BYTES && parts.every((part) => part instanceof Block)) return undefined;
  await start.fetch(parts.filter((part) => part instanceof Block));
  // A snapshot goes on from those of the blocks that have just been packed.
  const reader = new Reader(start.thread, start.view);
  const effort: Effort = rawBytes > MAX_BYTES ? "quick" : isWhole ? "best" : "usual";
  const standIns = isWhole ? [] : await snapshotOf(reader, parts, rawBytes);
  let block = await packParts(parts, standIns, effort);
  if (block.bytes.length >= bytes && standIns.length > 0) block = await packParts(parts, [], effort);
  const isInTheWay = !(parts.at(-1) instanceof Block) && parts.at(-1) !== start.tail.at(-1);
  return block.bytes.length < bytes || isInTheWay ? { ...block, row: { ...block.row, compacted: true } } : undefined;
}

async function compactOnce(thread: Thread, result: CompactResult, signal: AbortSignal | undefined): Promise<void> {
  const view = await sync(thread);
  if (!view.exists || thread.cache.shelved?.isOffloaded) return;
  await unshelve(thread);
  const start = new Reader(thread, view);
  const groups = groupsToPack(start);
  // A seal may have come first.
  result.bytesAfter = Math.min(result.bytesAfter, view.storedBytes);
  const uncompacted = start.version.checkpoints - start.directory.compacted;
  for (const parts of groups) {
    signal?.throwIfAborted();
    const firstEvent = parts[0] instanceof Block ? parts[0].firstEvent : endOf(parts[0]).events;
    const block = await packed(start, parts, groups.length === 1 && firstEvent === 1);
    const kept = parts.filter((part) => part instanceof Block).map(({ row }) => ({ row: { ...row, compacted: true } }));
    const isLast = parts === groups.at(-1);
    const compacted = isLast ? start.version.checkpoints : undefined;
    try {
      await commitSeal(start, { firstEvent, blocks: block ? [block] : kept, compacted });
    } catch (error) {
      // A writer has sealed the newest events with later ones. The next compaction packs them.
      if (!(error instanceof ThreadChanged) || !isLast || groups.length === 1) throw error;
      await commitSeal(start, { firstEvent: 1, blocks: [], compacted });
      break;
    }
    if (!block) continue;
    const before = start.blocks.findLast(({ row }) => row.events < firstEvent);
    result.entries += block.row.deltas - (before?.row.deltas ?? 0);
    result.segments++;
    result.snapshot ||= block.row.standIns.length > 0;
    result.bytesAfter += block.row.size - sum(parts, storedBytesOf);
    thread.cache.shrinkTo(CACHE_BYTES);
  }
  if (result.segments > 0) result.checkpoints = uncompacted;
  else if (groups.length > 0)
    result.notes.push("Packing would not have made the thread smaller, so it stays as it is.");
}

/**
 * Seals a thread again in larger blocks, compressed harder, a block at a time. It converts a thread of an older format,
 * and leaves an offloaded one as it is.
 */
export async function compact(thread: Thread, { signal }: CompactRequest = {}): Promise<CompactResult> {
  signal?.throwIfAborted();
  const described = await describe(thread);
  const bytes = described?.bytes ?? 0;
  const result: CompactResult = {
    checkpoints: 0,
    entries: 0,
    segments: 0,
    snapshot: false,
    bytesBefore: bytes,
    bytesAfter: bytes,
    notes: [],
  };
  if (!described || described.object !== undefined) return result;
  await untilSettled(() => compactOnce(thread, result, signal));
  if (described.meta.version === undefined) result.bytesAfter = thread.cache.view?.storedBytes ?? 0;
  return result;
}
