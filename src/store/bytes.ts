import { createHash, randomFillSync } from "node:crypto";
import { damaged } from "../errors.js";

export const NO_BYTES = Buffer.alloc(0);

export function sha1(data: Buffer | string): Buffer {
  return createHash("sha1").update(data).digest();
}

export function u32(value: number): Buffer {
  const bytes = Buffer.allocUnsafe(4);
  bytes.writeUInt32BE(value);
  return bytes;
}

/** Bytes after their length, as scripts take the items of a list. */
export function sized(bytes: Buffer): Buffer[] {
  return [u32(bytes.length), bytes];
}

export function pushVarint(bytes: number[], value: number): void {
  let rest = value;
  for (; rest > 127; rest >>>= 7) bytes.push((rest & 127) | 128);
  bytes.push(rest);
}

export function pushU32(bytes: number[], value: number): void {
  bytes.push((value >>> 24) & 255, (value >>> 16) & 255, (value >>> 8) & 255, value & 255);
}

const pool = Buffer.allocUnsafeSlow(1024);
let used = pool.length;

/** Random bytes for nonces and tokens, which every write needs. The result is valid until the next call. */
export function randomView(length: number): Buffer {
  if (used + length > pool.length) {
    randomFillSync(pool);
    used = 0;
  }
  return pool.subarray(used, (used += length));
}

export function randomToken(): string {
  return randomView(8).toString("hex");
}

/** Reads fields off stored bytes. Running past the end is damage. */
export class Cursor {
  constructor(
    readonly bytes: Buffer,
    public at = 0,
    readonly end = bytes.length,
  ) {}

  skip(length: number): number {
    const start = this.at;
    this.at += length;
    if (this.at > this.end) throw damaged("stored bytes are cut short");
    return start;
  }

  byte(): number {
    return this.bytes[this.skip(1)];
  }

  i32(): number {
    const { bytes } = this;
    const at = this.skip(4);
    return (bytes[at] << 24) | (bytes[at + 1] << 16) | (bytes[at + 2] << 8) | bytes[at + 3];
  }

  varint(): number {
    let value = 0;
    for (let scale = 1; ; scale *= 128) {
      const byte = this.byte();
      value += (byte & 127) * scale;
      if (byte < 128) return value;
    }
  }

  take(length: number): Buffer {
    return this.bytes.subarray(this.skip(length), this.at);
  }
}
