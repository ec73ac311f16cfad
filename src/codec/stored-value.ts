import { applyPatch, wholePatch } from "../delta/patch.js";
import { type Codec, type Piece, plainPiece } from "./codec.js";
import { pack, unpack } from "./wire.js";

/** A value that is stored on its own, through the serde as a checkpoint's values are. It is copied at once. */
export async function storeValue(codec: Codec, value: unknown): Promise<Buffer> {
  const captures = codec.capturing();
  const patch = wholePatch(captures.value(value));
  await captures.settled();
  return Buffer.from(pack(codec.sealed ? await codec.seal(patch) : plainPiece(patch)));
}

export async function loadValue<Value>(codec: Codec, bytes: Buffer): Promise<Value> {
  const [value] = await codec.restore([applyPatch(await codec.open(unpack(bytes) as Piece), [])]);
  return value as Value;
}
