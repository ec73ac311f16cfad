// entry   = seq (4), digest (4), stream (1), a list of links, payload
// link    = stream (1), seq (4), digest (4)
// segment = size (4), compressed size (4), method (1), [entries, members] in MessagePack and compressed, padding
import { promisify } from "node:util";
import { brotliDecompress, crc32, inflateRawSync } from "node:zlib";
import type { Piece } from "../codec/codec.js";
import { unpack } from "../codec/wire.js";
import { damaged } from "../errors.js";
import { sha1 } from "../format/bytes.js";
import { Cursor } from "./bytes.js";

/** A seq numbers entries and records in the order of their writing. It repeats after a failover, which the digest tells. */
export interface Link {
  readonly seq: number;
  readonly digest: number;
}

/** A delta, as formats 1 and 2 store it. */
export interface Entry extends Link {
  readonly links: readonly Link[];
  readonly payload: Buffer;
}

/** A negative seq is a distance back from `ownSeq`. */
export function readLink(cursor: Cursor, ownSeq: number): Link {
  cursor.byte();
  const written = cursor.int32();
  const seq = written < 0 ? ownSeq + written : written;
  if (seq <= 0 || seq >= ownSeq) throw damaged("a link does not lead to an earlier delta");
  return { seq, digest: cursor.int32() };
}

function parseEntry(bytes: Buffer): Entry {
  const cursor = new Cursor(bytes);
  const [seq, digest] = [cursor.int32(), cursor.int32(), cursor.byte()];
  return { seq, digest, links: cursor.list(() => readLink(cursor, seq)), payload: bytes.subarray(cursor.at) };
}

/** Only in a stream is the digest the entry's CRC. In a segment, an entry may have that of one which it stands in for. */
export function parseStreamEntry(bytes: Buffer): Entry {
  const isIntact = bytes.length > 8 && crc32(bytes.subarray(8)) === bytes.readUInt32BE(4);
  if (!isIntact) throw damaged("a delta fails its checksum");
  return parseEntry(bytes);
}

/** MessagePack never starts with this byte. The piece's size (4) follows, and then the piece, deflated. */
const DEFLATED = 0xc1;

export function pieceOf({ payload }: Entry): Piece {
  if (payload[0] !== DEFLATED) return unpack(payload) as Piece;
  return unpack(inflateRawSync(payload.subarray(5), { maxOutputLength: payload.readUInt32BE(1) })) as Piece;
}

/** A segment that would inflate more than this many times was padded. */
const MAX_RATIO = 256;

/** Every segment but the snapshot is in Brotli. The snapshot only repeats what they hold, so it is never read. */
export async function openSegment(id: string, bytes: Buffer): Promise<{ entries: Entry[]; members: Buffer[] }> {
  if (sha1(bytes).toString("hex", 0, 8) !== id) throw damaged("a compressed segment is missing or fails its checksum");
  const cursor = new Cursor(bytes);
  const [size, compressedSize] = [cursor.int32() >>> 0, cursor.int32(), cursor.byte()];
  if (size > MAX_RATIO * bytes.length) throw damaged("a compressed segment states a size that it cannot have");
  const raw = await promisify(brotliDecompress)(cursor.take(compressedSize), { maxOutputLength: size }).catch(
    (error: unknown) => {
      throw damaged("a compressed segment does not inflate to its stated size", error);
    },
  );
  const [entries, members] = unpack(raw) as Buffer[][];
  return { entries: entries.map(parseEntry), members };
}
