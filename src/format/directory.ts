// directory = the number of rows (4), then for each row its events, checksum and size (4 each) and whether it is hot (1),
//             then the rest as MessagePack. Lua reads only what comes before the MessagePack.
import { crc32 } from "node:zlib";
import { fromWire, pack, toWire, unpack, type Wire } from "../codec/wire.js";
import { damaged } from "../errors.js";
import type { Address } from "./address.js";
import { parseVersion, type Version, versionText } from "./version.js";

/** Which records a block may hold. */
export interface Bounds {
  /** The starts of its least and greatest checkpoint ids. `low` is above `high` when it has no records. */
  readonly low: string;
  readonly high: string;
  /** Hashes of its namespaces, the root's aside. */
  readonly namespaces: readonly number[];
}

/** What the directory says about one block. The block goes on from the row before. */
export interface Row extends Bounds {
  /** The numbers of its last event and its last delta, and the digest of that event. */
  readonly events: number;
  readonly deltas: number;
  readonly digest: number;
  readonly checksum: number;
  readonly size: number;
  /** The size of its events before compression. */
  readonly rawBytes: number;
  /** The deltas that its snapshot stands in for. */
  readonly standIns: readonly number[];
  /** Whether a cold read of the head is likely to need it. */
  readonly hot: boolean;
  readonly compacted: boolean;
}

/** What maintenance notes about a log. */
export interface Upkeep {
  /** How many checkpoints it had at its last compaction. */
  readonly compacted: number;
  /** How many checkpoints and bytes its last prune left; 0 if it has never been pruned. */
  readonly retained: number;
  readonly retainedBytes: number;
}

/** The sealed part of a log. */
export interface Directory extends Upkeep {
  /** The version after the last block. */
  readonly version: Version;
  /** The greatest id among the root checkpoints in the blocks. */
  readonly head: string | undefined;
  readonly rows: readonly Row[];
}

/** A block is stored in pages of this size, so that no script handles a larger piece. As in lua/read.lua. */
export const PAGE_BYTES = 256 * 1024;
const ROW_BYTES = 13;
/** The time in one of LangGraph's ids. */
const BOUND_LENGTH = 18;

export function emptyDirectory(version: Version): Directory {
  return { version, head: undefined, rows: [], compacted: 0, retained: 0, retainedBytes: 0 };
}

export const boundOf = (id: string): string => id.slice(0, BOUND_LENGTH);

const NO_BOUNDS: Bounds = { low: "\uffff".repeat(2), high: "", namespaces: [] };

export function boundsOf(records: readonly Address[]): Bounds {
  return joinBounds(
    records.map(({ namespace, id }) => ({
      low: boundOf(id),
      high: boundOf(id),
      namespaces: namespace === "" ? [] : [crc32(namespace)],
    })),
  );
}

export function joinBounds(all: readonly Bounds[]): Bounds {
  const some = all.filter(({ low, high }) => low <= high);
  if (some.length === 0) return NO_BOUNDS;
  let { low, high } = some[0];
  for (const bounds of some) {
    if (bounds.low < low) low = bounds.low;
    if (bounds.high > high) high = bounds.high;
  }
  return { low, high, namespaces: [...new Set(some.flatMap((bounds) => bounds.namespaces))] };
}

/** A test for the blocks that may hold records of a namespace, or of any, and of an id, or of any. */
export function mayHold(namespace: string | undefined, id?: string): (bounds: Bounds) => boolean {
  const hash = namespace ? crc32(namespace) : undefined;
  const bound = id === undefined ? undefined : boundOf(id);
  return ({ low, high, namespaces }) =>
    (bound ?? low) <= high && low <= (bound ?? high) && (hash === undefined || namespaces.includes(hash));
}

/** The fields that hold a block, in order. */
export function pageNames({ events, checksum, size }: Row): string[] {
  return Array.from({ length: Math.ceil(size / PAGE_BYTES) }, (_, page) => `${events}.${checksum}.${page}`);
}

export function blockBytes({ rows }: Directory): number {
  return rows.reduce((sum, row) => sum + row.size, 0);
}

export function encodeDirectory({ version, head, rows, compacted, retained, retainedBytes }: Directory): Buffer {
  const front = Buffer.allocUnsafe(4 + ROW_BYTES * rows.length);
  let at = front.writeUInt32BE(rows.length);
  const rest = [versionText(version), toWire(head ?? null), compacted, retained, retainedBytes];
  for (const row of rows) {
    for (const number of [row.events, row.checksum, row.size]) at = front.writeUInt32BE(number, at);
    front[at++] = Number(row.hot);
    const { deltas, digest, rawBytes, namespaces, standIns } = row;
    rest.push([deltas, digest, rawBytes, toWire(row.low), toWire(row.high), namespaces, standIns, row.compacted]);
  }
  return Buffer.concat([front, pack(rest)]);
}

/** The caller has checked the bytes against a checksum. */
export function parseDirectory(bytes: Buffer): Directory {
  type RowWire = [number, number, number, Wire, Wire, number[], number[], boolean];
  const count = bytes.length > 4 ? bytes.readUInt32BE() : Infinity;
  const wire = count < bytes.length ? unpack(bytes, 4 + ROW_BYTES * count) : undefined;
  if (!Array.isArray(wire) || wire.length !== 5 + count) throw damaged("the directory cannot be read");
  const [version, head, compacted, retained, retainedBytes, ...rest] = wire as [
    string,
    Wire,
    number,
    number,
    number,
    ...RowWire[],
  ];
  const rows = rest.map(([deltas, digest, rawBytes, low, high, namespaces, standIns, isCompacted], i): Row => {
    const at = 4 + ROW_BYTES * i;
    return {
      events: bytes.readUInt32BE(at),
      checksum: bytes.readUInt32BE(at + 4),
      size: bytes.readUInt32BE(at + 8),
      hot: bytes[at + 12] === 1,
      deltas,
      digest,
      rawBytes,
      low: fromWire(low) as string,
      high: fromWire(high) as string,
      namespaces,
      standIns,
      compacted: isCompacted,
    };
  });
  const headId = head === null ? undefined : (fromWire(head) as string);
  return { version: parseVersion(version), head: headId, rows, compacted, retained, retainedBytes };
}

/** The field `sealed` of `meta`: the directory's checksum, and what scripts and listings need of it. */
export function sealedText(directory: Directory, bytes: Buffer): string {
  const { version, compacted } = directory;
  return `${crc32(bytes)} ${version.events} ${version.bytes} ${blockBytes(directory)} ${compacted}`;
}

export function parseSealed(text = "0 0 0 0 0"): {
  checksum: number;
  rawBytes: number;
  size: number;
  compacted: number;
} {
  if (!/^\d+(?: \d+){4}$/.test(text)) throw damaged("the summary of the thread's blocks cannot be read");
  const [checksum, , rawBytes, size, compacted] = text.split(" ").map(Number);
  return { checksum, rawBytes, size, compacted };
}
