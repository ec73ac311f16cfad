// Numbers are big-endian, a varint is unsigned LEB128, and the sizes in brackets are in bytes.
import { damaged } from "../errors.js";
import { uuidOf } from "../format/keys.js";

/** Reads fields off stored bytes. Running past the end is damage. */
export class Cursor {
  constructor(
    readonly bytes: Buffer,
    public at = 0,
  ) {}

  take(length: number): Buffer {
    return this.bytes.subarray(this.skip(length), this.at);
  }

  byte(): number {
    return this.bytes[this.skip(1)];
  }

  int32(): number {
    return this.bytes.readInt32BE(this.skip(4));
  }

  varint(): number {
    let value = 0;
    for (let scale = 1; ; scale *= 128) {
      const byte = this.byte();
      value += (byte & 127) * scale;
      if (byte < 128) return value;
    }
  }

  /** A varint, and that many items. */
  list<Item>(read: () => Item): Item[] {
    const items: Item[] = [];
    for (let left = this.varint(); left > 0; left--) items.push(read());
    return items;
  }

  private skip(length: number): number {
    if (!(length >= 0 && this.at + length <= this.bytes.length)) throw damaged("stored bytes are cut short");
    return (this.at += length) - length;
  }
}

/** A checkpoint's id: a UUID (16) and a 1. Any other id has another byte there, then a 1 before each UTF-16 unit, then a 0. */
export function readId(cursor: Cursor): string {
  const uuid = cursor.take(16);
  if (cursor.byte() === 1) return uuidOf(uuid);
  let id = "";
  while (cursor.byte() === 1) id += String.fromCharCode(cursor.take(2).readUInt16BE());
  return id;
}

const [QUOTE, BACKSLASH] = Buffer.from('"\\');

/** A namespace is a JSON string. This leaves it as text, to be parsed once a checksum has vouched for it. */
export function readNamespace(cursor: Cursor): string {
  const start = cursor.at;
  cursor.byte();
  for (let byte = cursor.byte(); byte !== QUOTE; byte = cursor.byte()) if (byte === BACKSLASH) cursor.byte();
  return cursor.bytes.toString("utf8", start, cursor.at);
}
