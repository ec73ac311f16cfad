// block = method (1), the sizes of its snapshot, content and history (4 each), where its front ends (4), all three compressed
//
// They are one compressed stream, so the content costs next to nothing where it repeats the snapshot. The stream is flushed
// after its front, which is the snapshot or else the content. A cold read inflates no more than that.
import { finished } from "node:stream/promises";
import zlib, { constants } from "node:zlib";
import { damaged } from "../errors.js";
import { byteCount } from "./bytes.js";

export interface Sections {
  /** Stand-ins for some of the block's deltas. */
  readonly snapshot: Buffer;
  readonly content: Buffer;
  readonly history: Buffer;
}

/** Writers deflate. Compaction uses Brotli, whose best takes far longer than its usual and saves a tenth. */
export type Effort = "quick" | "usual" | "best";

const [DEFLATE, BROTLI] = [0, 1];
const HEAD_BYTES = 17;
/** A flush costs some bytes, which a block this small would not repay. */
const SMALL_BYTES = 8 * 1024;
/** Above this size deflate goes for speed. */
const LARGE_BYTES = 1024 * 1024;
/** Deflate cannot expand more. A block that claims to is refused before it takes the memory. */
const MAX_RATIO = 1032;

function compressor(effort: Effort, size: number): zlib.DeflateRaw | zlib.BrotliCompress {
  const chunkSize = Math.min(1024 + size, LARGE_BYTES);
  if (effort === "quick") {
    return zlib.createDeflateRaw({ chunkSize, flush: constants.Z_SYNC_FLUSH, level: size > LARGE_BYTES ? 1 : 6 });
  }
  const params = {
    [constants.BROTLI_PARAM_QUALITY]: effort === "best" ? constants.BROTLI_MAX_QUALITY : 5,
    [constants.BROTLI_PARAM_SIZE_HINT]: size,
  };
  return zlib.createBrotliCompress({ chunkSize, flush: constants.BROTLI_OPERATION_FLUSH, params });
}

/** The work is done on the thread pool, unless handing it over would cost more. */
export async function encodeBlock({ snapshot, content, history }: Sections, effort: Effort): Promise<Buffer> {
  const sections = [snapshot, content, history];
  const size = byteCount(sections);
  const head = Buffer.alloc(HEAD_BYTES);
  head[0] = effort === "quick" ? DEFLATE : BROTLI;
  sections.forEach((section, i) => head.writeUInt32BE(section.length, 1 + 4 * i));
  if (effort === "quick" && size <= SMALL_BYTES && snapshot.length === 0) {
    return Buffer.concat([head, zlib.deflateRawSync(Buffer.concat(sections), { chunkSize: 1024 + size })]);
  }
  const chunks: Buffer[] = [];
  const stream = compressor(effort, size).on("data", (chunk: Buffer) => chunks.push(chunk));
  const front = snapshot.length > 0 ? 1 : size > SMALL_BYTES && effort !== "best" && content.length > 0 ? 2 : 0;
  if (front > 0) {
    await new Promise((resolve) => stream.write(sections[front - 1], resolve));
    head.writeUInt32BE(byteCount(chunks) + stream.readableLength, 13);
  }
  await finished(stream.end(Buffer.concat(sections.slice(front))));
  const bytes = Buffer.concat([head, ...chunks]);
  return effort !== "quick" && size > MAX_RATIO * bytes.length
    ? encodeBlock({ snapshot, content, history }, "quick")
    : bytes;
}

function inflate(block: Buffer, size: number, end: number): Buffer {
  if (size > MAX_RATIO * block.length) throw damaged("a block states a size that it cannot have");
  const compressed = block.subarray(HEAD_BYTES, end);
  const limits = { maxOutputLength: size + 1, chunkSize: size + 64 };
  let raw: Buffer;
  try {
    raw =
      block[0] === DEFLATE
        ? zlib.inflateRawSync(compressed, { ...limits, finishFlush: constants.Z_SYNC_FLUSH })
        : zlib.brotliDecompressSync(compressed, { ...limits, finishFlush: constants.BROTLI_OPERATION_FLUSH });
  } catch (error) {
    throw damaged("a block cannot be inflated", error);
  }
  if (raw.length !== size) throw damaged("a block does not inflate to its stated size");
  return raw;
}

function sizesOf(block: Buffer): [snapshot: number, content: number, history: number, frontEnd: number] {
  if (block.length < HEAD_BYTES) throw damaged("a block is cut short");
  return [block.readUInt32BE(1), block.readUInt32BE(5), block.readUInt32BE(9), block.readUInt32BE(13)];
}

export function openBlock(block: Buffer): Sections {
  const [snapshot, content, history] = sizesOf(block);
  const raw = inflate(block, snapshot + content + history, block.length);
  const historyAt = snapshot + content;
  return {
    snapshot: raw.subarray(0, snapshot),
    content: raw.subarray(snapshot, historyAt),
    history: raw.subarray(historyAt),
  };
}

/** One section, inflating as little else as the block allows. */
export function openSection(block: Buffer, section: keyof Sections): Buffer {
  const [snapshot, content, , frontEnd] = sizesOf(block);
  const isFront = frontEnd > 0 && section === (snapshot > 0 ? "snapshot" : "content");
  return isFront ? inflate(block, snapshot || content, HEAD_BYTES + frontEnd) : openBlock(block)[section];
}

/** Whether the block is deflated, and begins with a snapshot. */
export const hasDeflatedSnapshot = (block: Buffer): boolean => block[0] === DEFLATE && sizesOf(block)[0] > 0;

/**
 * The snapshots of such blocks. Their fronts end in a flush, so one after another they are one stream. A call for each
 * would add a tenth to a cold read.
 */
export function openSnapshots(blocks: readonly Buffer[]): Buffer[] {
  const sizes = blocks.map(sizesOf);
  const fronts = blocks.map((block, i) => block.subarray(i === 0 ? 0 : HEAD_BYTES, HEAD_BYTES + sizes[i][3]));
  const joined = Buffer.concat(fronts);
  const raw = inflate(
    joined,
    sizes.reduce((sum, [size]) => sum + size, 0),
    joined.length,
  );
  let end = 0;
  return sizes.map(([size]) => raw.subarray(end, (end += size)));
}

/** How many of a block's bytes are its snapshot. */
export function snapshotBytesOf(block: Buffer): number {
  const [snapshot, , , frontEnd] = sizesOf(block);
  return snapshot > 0 ? frontEnd : 0;
}
