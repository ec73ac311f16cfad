import { crc32 } from "node:zlib";
import { type Effort, encodeBlock, openBlock } from "../format/block.js";
import { type Bounds, boundsOf, joinBounds } from "../format/directory.js";
import { contentOf, historyOf, type LogEvent } from "../format/event.js";
import type { Packed } from "../format/image.js";
import { encodeSnapshot, type StandIn } from "../format/snapshot.js";
import { Block } from "./block.js";

/** A stretch of a log: a block that has been fetched, or an event. */
export type Part = Block | LogEvent;

/** Writers fill a block to this size before compression. It is as far back as deflate looks. */
export const BLOCK_BYTES = 32 * 1024;

export const rawBytesOf = (part: Part): number => (part instanceof Block ? part.row.rawBytes : part.bytes.length);
export const endOf = (part: Part): { events: number; deltas: number; digest: number } =>
  part instanceof Block ? part.row : part.version;

/** Cuts parts into groups of about `size` bytes, each to become a block. A part that is larger stands alone. */
export function groupsOf<P extends Part>(parts: readonly P[], size: number): P[][] {
  const groups: P[][] = [];
  let left = parts.reduce((sum, part) => sum + rawBytesOf(part), 0);
  let filled = Infinity;
  for (const part of parts) {
    const bytes = rawBytesOf(part);
    if (filled >= 2 * size || bytes >= 2 * size || (filled >= size && left >= size / 2)) {
      groups.push([]);
      filled = 0;
    }
    groups.at(-1)!.push(part);
    filled += bytes;
    left -= bytes;
  }
  return groups;
}

/** One block for some neighbouring parts. */
export async function packParts(parts: readonly Part[], standIns: readonly StandIn[], effort: Effort): Promise<Packed> {
  const sections = parts.map((part) =>
    part instanceof Block ? openBlock(part.bytes!) : { content: contentOf(part), history: historyOf(part) },
  );
  const content = Buffer.concat(sections.map((section) => section.content));
  const history = Buffer.concat(sections.map((section) => section.history));
  const bytes = await encodeBlock({ snapshot: encodeSnapshot(standIns), content, history }, effort);
  const { events, deltas, digest } = endOf(parts.at(-1)!);
  const row = {
    ...joinBounds(parts.map((part): Bounds => (part instanceof Block ? part.row : boundsOf(part.records)))),
    events,
    deltas,
    digest,
    checksum: crc32(bytes),
    size: bytes.length,
    rawBytes: parts.reduce((sum, part) => sum + rawBytesOf(part), 0),
    standIns: standIns.map((standIn) => standIn.number),
    hot: parts.some((part) => !(part instanceof Block) || part.row.hot),
    compacted: effort !== "quick",
  };
  return { row, bytes };
}
