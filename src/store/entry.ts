import { crc32 } from "node:zlib";
import type { Piece } from "../codec/codec.js";
import { pack, unpack } from "../codec/wire.js";
import { damaged } from "../errors.js";
import { Cursor } from "./bytes.js";
import { Writer } from "./writer.js";

/**
 * Names an entry. A seq alone repeats after a delete or a failover, so the digest, which covers the entry and through
 * its links everything it builds on, is what identifies content.
 */
export interface Link {
  readonly stream: number;
  readonly seq: number;
  readonly digest: number;
}

/** One delta in a stream: seq (4 bytes), digest (4), stream (1), the number of links, the links, a piece. */
export interface Entry extends Link {
  readonly links: readonly Link[];
  readonly bytes: Buffer;
  readonly pieceAt: number;
  /** For an entry of a snapshot, the weight of the chain that it stands for. */
  weight?: number | undefined;
}

/** Writes the seq as given; a negative one is a distance back from the seq of what holds the link. */
export function writeLink(writer: Writer, { stream, seq, digest }: Link): void {
  writer.byte(stream);
  writer.int32(seq);
  writer.int32(digest);
}

export function encodeLinks(links: Iterable<Link>): Buffer {
  const writer = new Writer();
  for (const link of links) writeLink(writer, link);
  return writer.finish();
}

export function readLink(cursor: Cursor, ownSeq: number): Link {
  const stream = cursor.byte();
  const written = cursor.i32();
  const seq = written < 0 ? ownSeq + written : written;
  // Links lead only backwards, so no walk can go round in a circle.
  if (seq <= 0 || seq >= ownSeq) throw damaged("a link does not lead to an earlier entry");
  return { stream, seq, digest: cursor.i32() };
}

/** An entry without its seq. One that stands in for another, in a snapshot or after a prune, keeps that one's digest. */
export function encodeEntry(stream: number, links: readonly Link[], piece: Piece, digest?: number): Buffer {
  const payload = pack(piece);
  const writer = new Writer(10 + 9 * links.length + payload.length);
  writer.int32(0);
  writer.byte(stream);
  writer.varint(links.length);
  for (const link of links) writeLink(writer, link);
  writer.bytes(payload);
  writer.setInt32(0, digest ?? writer.checksum(4));
  return writer.finish();
}

/** Reads an entry of a segment, whose own hash has vouched for it. */
export function parseEntry(bytes: Buffer): Entry {
  const cursor = new Cursor(bytes);
  const seq = cursor.i32();
  const digest = cursor.i32();
  const stream = cursor.byte();
  const links: Link[] = [];
  for (let count = cursor.varint(); count > 0; count--) links.push(readLink(cursor, seq));
  return { stream, seq, digest, links, bytes, pieceAt: cursor.at, weight: undefined };
}

export function isIntact(bytes: Buffer): boolean {
  if (bytes.length < 10) return false;
  return (crc32(new Uint8Array(bytes.buffer, bytes.byteOffset + 8, bytes.length - 8)) | 0) === bytes.readInt32BE(4);
}

/** Reads an entry of a stream. */
export function parseLiveEntry(bytes: Buffer): Entry {
  if (!isIntact(bytes)) throw damaged("a delta fails its checksum");
  return parseEntry(bytes);
}

export function pieceOf(entry: Entry): Piece {
  return unpack(entry.bytes, entry.pieceAt) as Piece;
}
