import { type Codec, type Piece, plainPiece } from "../codec/codec.js";
import { diff } from "../delta/diff.js";
import type { Delta } from "../delta/draft.js";
import type { Node } from "../delta/node.js";
import { applyPatch, type Patch } from "../delta/patch.js";
import { isError } from "../errors.js";
import type { Stored } from "./evaluate.js";

/** A delta as stored, with the patch that a reader will find in it. */
export interface Encoded<Source = Stored> {
  readonly piece: Piece;
  readonly patch: Patch;
  readonly sources: readonly Source[];
}

export function plainDelta<Source>({ patch, sources }: Delta<Source>): Encoded<Source> {
  return { piece: plainPiece(patch), patch, sources };
}

/** The value that a reader will work out. */
export function valueOf({ patch, sources }: Encoded<Pick<Stored, "value">>): Node {
  return applyPatch(
    patch,
    sources.map((source) => source.value),
  );
}

/** Encodes a delta of `node`. What goes through a custom serde is loaded back at once, to see what readers will get. */
export async function encodeDelta<Source extends Pick<Stored, "value">>(
  codec: Codec,
  node: Node,
  delta: Delta<Source>,
  sealed = codec.sealed,
): Promise<Encoded<Source>> {
  if (!sealed) return plainDelta(delta);
  const attempt = async ({ patch: written, sources }: Delta<Source>): Promise<Encoded<Source>> => {
    const piece = await codec.seal(written);
    const encoded = { piece, patch: await codec.open(piece), sources };
    valueOf(encoded);
    return encoded;
  };
  // A serde may turn a part of a value into something that no longer fits the rest. It is then given the whole.
  return attempt(delta).catch((error: unknown) => {
    if (delta.patch.ops === 0 || !isError(error, "DATA_DAMAGED", "SERDE_FAILED")) throw error;
    return attempt(diff(node, { sealed }));
  });
}
