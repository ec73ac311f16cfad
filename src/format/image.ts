import { crc32 } from "node:zlib";
import { damaged } from "../errors.js";
import { type Directory, PAGE_BYTES, pageNames, type Row } from "./directory.js";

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
