import { crc32 } from "node:zlib";
import { damaged } from "../errors.js";
import { u32 } from "./bytes.js";
import {
  blockBytes,
  type Directory,
  encodeDirectory,
  PAGE_BYTES,
  pageNames,
  parseDirectory,
  type Row,
} from "./directory.js";

/** A block with its row. */
export interface Packed {
  readonly row: Row;
  readonly bytes: Buffer;
}

/** A whole log, sealed, and tied to no id, prefix or server. It needs no serde to be moved. */
export interface Image {
  readonly directory: Directory;
  /** One for each row. */
  readonly blocks: readonly Buffer[];
}

/** A field of the key `blocks`, and its value. */
export type Page = readonly [name: string, bytes: Buffer];

export function pagesOf({ row, bytes }: Packed): Page[] {
  return pageNames(row).map((name, i) => [name, bytes.subarray(i * PAGE_BYTES, (i + 1) * PAGE_BYTES)]);
}

export function packedOf({ directory, blocks }: Image): Packed[] {
  return directory.rows.map((row, i) => ({ row, bytes: blocks[i] }));
}

export function checkBlock({ row, bytes }: Packed): Buffer {
  if (bytes.length !== row.size || crc32(bytes) !== row.checksum) throw damaged("a block fails its checksum");
  return bytes;
}

/** An image outside Redis is the length of its directory (4), the directory, and the blocks end to end. */
export function imageBytes({ directory, blocks }: Image): Buffer[] {
  const bytes = encodeDirectory(directory);
  return [u32(bytes.length), bytes, ...blocks];
}

/** The caller has checked the bytes against a checksum. */
export function parseImage(bytes: Buffer): Image {
  let at = bytes.length >= 4 ? 4 + bytes.readUInt32BE() : 0;
  const directory = parseDirectory(bytes.subarray(4, at));
  if (at + blockBytes(directory) !== bytes.length) throw damaged("the blocks do not fit their directory");
  return { directory, blocks: directory.rows.map(({ size }) => bytes.subarray(at, (at += size))) };
}

/** The same log, as that of another thread. */
export function withLife({ directory, blocks }: Image, life: string, edition: string): Image {
  return { directory: { ...directory, version: { ...directory.version, life, edition } }, blocks };
}
