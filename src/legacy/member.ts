// The members of the sorted set `index`, and of segments.
//
// member = namespace, id, records, check (2)
// record = seq (4), length (varint), CRC-32 (4), nonce (4), kind (1), a list of links with their channels (varint each),
//          for a checkpoint its parent's id after its length and a list of the channels that have a value, MessagePack
// marker = "m", namespace, last id, first id, segment id (8), ranges of seqs, checksum (8)
import { crc32 } from "node:zlib";
import { damaged } from "../errors.js";
import type { Address } from "../format/address.js";
import { sha1 } from "../format/bytes.js";
import { Cursor, readId, readNamespace } from "./bytes.js";

export interface RawRecord extends Address {
  readonly seq: number;
  /** From its kind on. */
  readonly bytes: Buffer;
}

const CHECK_MODULUS = 65521;

/** A record's CRC covers its namespace and id too. The check is the member's length plus the seqs, which no CRC covers. */
export function parseMember(bytes: Buffer): RawRecord[] {
  const cursor = new Cursor(bytes.subarray(0, -2));
  const [quoted, id] = [readNamespace(cursor), readId(cursor)];
  const addressChecksum = crc32(bytes.subarray(0, cursor.at));
  const records: RawRecord[] = [];
  let check = cursor.bytes.length;
  do {
    const [seq, length, checksum] = [cursor.int32(), cursor.varint(), cursor.int32()];
    const body = cursor.take(length - 4);
    if ((crc32(body, addressChecksum) | 0) !== checksum) throw damaged("a record fails its checksum");
    records.push({ namespace: JSON.parse(quoted) as string, id, seq, bytes: body.subarray(4) });
    check += seq;
  } while (cursor.at < cursor.bytes.length);
  if (bytes.readUInt16BE(cursor.at) !== check % CHECK_MODULUS) throw damaged("a record is missing or out of place");
  return records;
}

export const isMarker = (bytes: Buffer): boolean => bytes.toString("latin1", 0, 1) === "m";

/** The id of the segment that a marker says holds records. */
export function segmentOf(marker: Buffer): string {
  if (marker.subarray(-8).toString("latin1") !== sha1(marker.subarray(0, -8)).toString("hex", 0, 4)) {
    throw damaged("a segment's marker fails its checksum");
  }
  const cursor = new Cursor(marker, 1);
  readNamespace(cursor);
  readId(cursor);
  readId(cursor);
  return cursor.take(8).toString("hex");
}
