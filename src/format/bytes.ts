import { createHash, randomBytes } from "node:crypto";

export const NO_BYTES = Buffer.alloc(0);

export function sha1(data: Buffer | string): Buffer {
  return createHash("sha1").update(data).digest();
}

export function u32(value: number): Buffer {
  const bytes = Buffer.allocUnsafe(4);
  bytes.writeUInt32BE(value);
  return bytes;
}

export function randomToken(): string {
  return randomBytes(8).toString("hex");
}

export function byteCount(items: readonly Buffer[]): number {
  return items.reduce((sum, item) => sum + item.length, 0);
}
