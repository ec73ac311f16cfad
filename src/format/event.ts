// event   = the length of its history (4), history, content
// history = the digest, then [how many deltas, how many new checkpoints, ...records]
// content = [piece, ...links] for each delta, where a link is a distance back
// All but the length is MessagePack, so the histories of several events can be joined, and so can their contents.
import { crc32 } from "node:zlib";
import type { Piece } from "../codec/codec.js";
import { pack, unpack, unpackAll, type Wire } from "../codec/wire.js";
import { damaged } from "../errors.js";
import { byteCount } from "./bytes.js";
import { recordFromWire, recordToWire } from "./record-wire.js";
import type { StoredRecord } from "./records.js";
import type { Version } from "./version.js";

/** A patch, and the numbers of the earlier deltas that it builds on. */
export interface StoredDelta {
  readonly links: readonly number[];
  readonly piece: Piece;
}

export interface LogEvent {
  /** The log's version once it has this event. */
  readonly version: Version;
  readonly records: readonly StoredRecord[];
  readonly bytes: Buffer;
}

/** MessagePack's tag for a 32-bit number. */
const UINT32 = 0xce;
const [HISTORY_AT, DIGEST_AT, BODY_AT] = [4, 5, 9];

export const historyOf = ({ bytes }: LogEvent): Buffer => bytes.subarray(HISTORY_AT, HISTORY_AT + bytes.readUInt32BE());
export const contentOf = ({ bytes }: LogEvent): Buffer => bytes.subarray(HISTORY_AT + bytes.readUInt32BE());

export function deltaToWire(number: number, { links, piece }: StoredDelta): Wire[] {
  const wire: Wire[] = [piece];
  for (const link of links) wire.push(number - link);
  return wire;
}

export function deltaFromWire(number: number, wire: Wire): StoredDelta {
  if (!Array.isArray(wire)) throw damaged("a delta is missing");
  const links: number[] = [];
  for (let i = 1; i < wire.length; i++) {
    const distance = wire[i] as number;
    // Links lead only backwards, so no walk can go round in a circle.
    if (!(distance > 0 && distance < number)) throw damaged("a link does not lead to an earlier delta");
    links.push(number - distance);
  }
  return { links, piece: wire[0] as Piece };
}

function digestOf(bytes: Buffer, before: Version): number {
  return crc32(bytes.subarray(BODY_AT), (before.digest ^ bytes.readUInt32BE()) >>> 0);
}

function versionAfter(before: Version, bytes: Buffer, deltas: number, checkpoints: number): Version {
  return {
    life: before.life,
    edition: before.edition,
    events: before.events + 1,
    digest: bytes.readUInt32BE(DIGEST_AT),
    bytes: before.bytes + bytes.length,
    deltas: before.deltas + deltas,
    checkpoints: before.checkpoints + checkpoints,
  };
}

/** `deltas` are packed. `checkpoints` counts the records of checkpoints that the log does not have yet. */
export function encodeEvent(
  before: Version,
  deltas: readonly Buffer[],
  records: readonly StoredRecord[],
  checkpoints: number,
): LogEvent {
  const body = pack([deltas.length, checkpoints, ...records.map(recordToWire)]);
  const bytes = Buffer.allocUnsafe(BODY_AT + body.length + byteCount(deltas));
  bytes.writeUInt32BE(BODY_AT - HISTORY_AT + body.length);
  bytes[HISTORY_AT] = UINT32;
  bytes.set(body, BODY_AT);
  let at = BODY_AT + body.length;
  for (const delta of deltas) {
    bytes.set(delta, at);
    at += delta.length;
  }
  bytes.writeUInt32BE(digestOf(bytes, before), DIGEST_AT);
  return { version: versionAfter(before, bytes, deltas.length, checkpoints), records, bytes };
}

/** Nothing when the bytes are not those of an event that follows `before`. */
export function parseEvent(before: Version, bytes: Buffer): LogEvent | undefined {
  if (bytes.length <= BODY_AT || bytes[HISTORY_AT] !== UINT32) return undefined;
  if (bytes.readUInt32BE(DIGEST_AT) !== digestOf(bytes, before)) return undefined;
  const [deltas, checkpoints, ...records] = unpack(bytes, BODY_AT, HISTORY_AT + bytes.readUInt32BE()) as number[];
  return { version: versionAfter(before, bytes, deltas, checkpoints), records: records.map(recordFromWire), bytes };
}

/** What the joined histories of some events hold, less the first `skipped` of them. */
export function parseHistory(history: Buffer, skipped = 0): { digests: number[]; records: StoredRecord[] } {
  const wires = unpackAll(history);
  const digests: number[] = [];
  const records: StoredRecord[] = [];
  for (let i = 2 * skipped; i < wires.length; i += 2) {
    digests.push(wires[i] as number);
    for (const wire of (wires[i + 1] as Wire[]).slice(2)) records.push(recordFromWire(wire));
  }
  return { digests, records };
}
