import { promisify } from "node:util";
import { brotliCompress, brotliDecompress, constants } from "node:zlib";
import { pack, unpack } from "../codec/wire.js";
import { damaged } from "../errors.js";
import { Cursor, sha1, u32 } from "./bytes.js";
import { type Entry, inflatedBytes, parseEntry } from "./entry.js";
import { encodeId, encodeNamespace, readId, readNamespace } from "./slot-key.js";
import { type Member, parseMember } from "./slot.js";

const QUALITY = 5;
const MIN_CHUNK = 1024;
/** No segment inflates to more than this many times its size: one that would is padded. */
const MAX_RATIO = 256;

/** Entries and index members, compressed together. Its id is a hash of its bytes, in hex. */
export interface Segment {
  readonly id: string;
  readonly entries: ReadonlyMap<number, Entry>;
  readonly members: readonly Member[];
  /** The size before compression. */
  readonly size: number;
}

export function segmentId(bytes: Buffer): string {
  return sha1(bytes).toString("hex", 0, 8);
}

export function encodeSegmentIds(ids: Iterable<string>): Buffer {
  return Buffer.from([...ids].join(""), "hex");
}

/** The size before compression and after (4 bytes each), Brotli of `[entries, members, weights]` in MessagePack, padding. */
export async function encodeSegment(entries: readonly Entry[], members: readonly Buffer[]): Promise<Buffer> {
  const weights = entries.some((entry) => entry.weight !== undefined) ? entries.map((entry) => entry.weight) : [];
  const raw = Buffer.from(pack([entries.map(inflatedBytes), members, weights]));
  const params = { [constants.BROTLI_PARAM_QUALITY]: QUALITY, [constants.BROTLI_PARAM_SIZE_HINT]: raw.length };
  const compressed = await promisify(brotliCompress)(raw, { params });
  const length = Math.max(8 + compressed.length, Math.ceil(raw.length / MAX_RATIO));
  return Buffer.concat([u32(raw.length), u32(compressed.length), compressed], length);
}

export async function openSegment(id: string, bytes: Buffer): Promise<Segment> {
  if (bytes.length < 8 || segmentId(bytes) !== id)
    throw damaged("a compressed segment is missing or fails its checksum");
  const size = bytes.readUInt32BE();
  if (size > MAX_RATIO * bytes.length) throw damaged("a compressed segment states a size that it cannot have");
  const limits = { maxOutputLength: size, chunkSize: Math.max(MIN_CHUNK, Math.min(size + 1, 16 * bytes.length)) };
  const raw = await promisify(brotliDecompress)(bytes.subarray(8, 8 + bytes.readUInt32BE(4)), limits).catch(
    (error: unknown) => {
      throw damaged("a compressed segment does not inflate to its stated size", error);
    },
  );
  const [entries, members, weights] = unpack(raw) as [Buffer[], Buffer[], number[]];
  const parsed = entries.map(parseEntry);
  weights.forEach((weight, i) => (parsed[i].weight = weight));
  // A read of a newer checkpoint wants only the entries.
  let opened: Member[] | undefined;
  return {
    id,
    size,
    entries: new Map(parsed.map((entry) => [entry.seq, entry])),
    get members(): Member[] {
      return (opened ??= members.map(parseMember));
    },
  };
}

/** A member of the index that says which segment holds a range of one namespace's slots. */
export interface Marker {
  readonly namespace: string;
  readonly firstId: string;
  readonly lastId: string;
  readonly segment: string;
}

const MARKER = 0x6d;
const markerChecksum = (bytes: Buffer): string => sha1(bytes).toString("hex", 0, 4);

export function isMarker(bytes: Buffer): boolean {
  return bytes[0] === MARKER;
}

/** `needs` are the ranges of seqs, first and last, that the slots' chains lie in. */
export function encodeMarker(marker: Marker, needs: readonly [number, number][]): Buffer {
  const bytes = Buffer.concat([
    Buffer.of(MARKER),
    encodeNamespace(marker.namespace),
    encodeId(marker.lastId),
    encodeId(marker.firstId),
    encodeSegmentIds([marker.segment]),
    ...needs.flat().map(u32),
  ]);
  return Buffer.concat([bytes, Buffer.from(markerChecksum(bytes))]);
}

export function parseMarker(bytes: Buffer): Marker {
  if (bytes.subarray(-8).toString("latin1") !== markerChecksum(bytes.subarray(0, -8))) {
    throw damaged("a segment's marker fails its checksum");
  }
  const cursor = new Cursor(bytes, 1);
  const namespace = readNamespace(cursor);
  return { namespace, lastId: readId(cursor), firstId: readId(cursor), segment: cursor.take(8).toString("hex") };
}
