// An item's `value` and `vectors` fields. Each begins with a CRC-32 of the item's `<path>!<key>` and of what follows.
// A value is then a piece, as the codec writes it. Vectors are a zero byte, `dims` in four big-endian bytes, and
// little-endian float32s; or with a serde, a piece of `[dims, base64]`.
import { endianness } from "node:os";
import { crc32 } from "node:zlib";
import type { Item } from "@langchain/langgraph-checkpoint";
import { type Codec, type Piece, plainPiece } from "../codec/codec.js";
import { pack, unpack } from "../codec/wire.js";
import { isError, quote, RedisDeltaError } from "../errors.js";
import { type Address, keyOf, namespaceOf } from "./layout.js";
import type { StoredItem } from "./partitions.js";

export interface StoreItem extends Item {
  /** @deprecated The official Redis store's name for `createdAt`. */
  readonly created_at: Date;
  /** @deprecated The official Redis store's name for `updatedAt`. */
  readonly updated_at: Date;
}

export interface StoreSearchItem extends StoreItem {
  /** How near the item is to the query. An item without a vector has none. */
  score?: number;
}

/** One or more vectors of `dims` numbers, end to end. */
export interface Vectors {
  readonly dims: number;
  readonly numbers: Float32Array;
}

export const NO_VECTORS = Buffer.alloc(0);

const CHECK_BYTES = 4;
const SWAPS = endianness() === "BE";

export function itemName(address: Address): string {
  return `the item ${quote(keyOf(address))} in [${namespaceOf(address.path).map(quote).join(", ")}]`;
}

function u32(value: number): Buffer {
  const bytes = Buffer.allocUnsafe(4);
  bytes.writeUInt32BE(value);
  return bytes;
}

/** The checksum covers the item's name too, so bytes that have strayed to another key do not pass. */
function withCheck({ id }: Address, body: Buffer): Buffer {
  return Buffer.concat([u32(crc32(body, crc32(id))), body]);
}

export function isIntact({ id }: Address, bytes: Buffer): boolean {
  return bytes.length > CHECK_BYTES && bytes.readUInt32BE() === crc32(bytes.subarray(CHECK_BYTES), crc32(id));
}

function damagedItem(address: Address, problem: string, cause?: unknown): RedisDeltaError {
  const reason = `Stored data is damaged: ${itemName(address)} ${problem}. Put it again, or delete it.`;
  return new RedisDeltaError("DATA_DAMAGED", reason, { cause });
}

function assertIntact(address: Address, bytes: Buffer): void {
  if (!isIntact(address, bytes)) throw damagedItem(address, "fails its checksum");
}

function itemOf({ line, updatedMs }: StoredItem, value: unknown): StoreItem {
  const createdAt = new Date(Math.floor(line.createdUs / 1000));
  // The two times may come from the clocks of two machines.
  const updatedAt = new Date(Math.max(updatedMs, createdAt.getTime()));
  const item = { value, key: keyOf(line), namespace: namespaceOf(line.path), createdAt, updatedAt };
  const aliases = { created_at: { value: createdAt }, updated_at: { value: updatedAt } };
  return Object.defineProperties(item, aliases) as StoreItem;
}

/** Turns values and vectors into stored bytes and back. Both go through the custom serde, if there is one. */
export class ItemCodec {
  constructor(private readonly codec: Codec) {}

  /** Copies a value that its caller may go on to mutate, or refuses it. The function that it returns encodes the copy. */
  capture(address: Address, value: unknown): () => Promise<Buffer> {
    const captures = this.codec.capturing();
    const patch = { ops: 0, literals: [captures.value(value)] };
    return async () => {
      await captures.settled();
      return withCheck(address, pack(this.codec.sealed ? await this.codec.seal(patch) : plainPiece(patch)));
    };
  }

  /** A vector tells much about its text. A serde gets the numbers in base64, since any serde can take a string. */
  encodeVectors(address: Address, vectors: Vectors | undefined): Promise<Buffer> | Buffer {
    if (!vectors) return NO_VECTORS;
    const { buffer, byteOffset, byteLength } = vectors.numbers;
    const native = Buffer.from(buffer, byteOffset, byteLength);
    const bytes = SWAPS ? Buffer.from(native).swap32() : native;
    if (this.codec.sealed) return this.capture(address, [vectors.dims, bytes.toString("base64")])();
    return withCheck(address, Buffer.concat([Buffer.of(0), u32(vectors.dims), bytes]));
  }

  value({ line, value }: StoredItem): Promise<unknown> {
    return this.decode(line, value);
  }

  async item(stored: StoredItem): Promise<StoreItem> {
    return itemOf(stored, await this.value(stored));
  }

  async vectors({ line, vectors: stored }: StoredItem): Promise<Vectors | undefined> {
    if (stored.length === 0) return undefined;
    const [dims, bytes] = await this.vectorBytes(line, stored);
    const numbers = new Float32Array(bytes.length / Float32Array.BYTES_PER_ELEMENT);
    const target = Buffer.from(numbers.buffer);
    bytes.copy(target);
    if (SWAPS) target.swap32();
    return { dims, numbers };
  }

  private async vectorBytes(address: Address, stored: Buffer): Promise<[dims: number, bytes: Buffer]> {
    if (stored[CHECK_BYTES] !== 0) {
      const [dims, base64] = (await this.decode(address, stored)) as [number, string];
      return [dims, Buffer.from(base64, "base64")];
    }
    assertIntact(address, stored);
    return [stored.readUInt32BE(CHECK_BYTES + 1), stored.subarray(CHECK_BYTES + 5)];
  }

  private async decode(address: Address, bytes: Buffer): Promise<unknown> {
    assertIntact(address, bytes);
    try {
      const { literals } = await this.codec.open(unpack(bytes, CHECK_BYTES) as Piece);
      return (await this.codec.restore(literals))[0];
    } catch (error) {
      throw isError(error, "DATA_DAMAGED") ? damagedItem(address, "cannot be decoded", error.cause) : error;
    }
  }
}
