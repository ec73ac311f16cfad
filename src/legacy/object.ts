// object = "LGRD", version (1), length (4), label, size (4), deflate(parts), SHA-256 of all before it (32)
// parts  = outline, members, entries, and each segment's directory and bytes, each after its length (4)
import { promisify } from "node:util";
import { inflateRaw } from "node:zlib";
import type { Image } from "../format/image.js";
import { Cursor } from "./bytes.js";
import { convert } from "./convert.js";
import { parseLayout, type State } from "./meta.js";

interface Outline {
  readonly state: State;
  readonly layout: string;
  readonly members: number;
  readonly entries: number;
  readonly segments: readonly { readonly id: string }[];
}

const [LABEL_AT, HASH_BYTES] = [5, 32];

/** Opens a whole object of version 1, whose hash and label the caller has checked. */
export async function imageOfObject(bytes: Buffer): Promise<Image> {
  const outer = new Cursor(bytes, LABEL_AT);
  outer.take(outer.int32());
  const maxOutputLength = outer.int32() >>> 0;
  const parts = new Cursor(await promisify(inflateRaw)(bytes.subarray(outer.at, -HASH_BYTES), { maxOutputLength }));
  const next = (): Buffer => parts.take(parts.int32());
  const { state, ...outline } = JSON.parse(String(next())) as Outline;
  const members = Array.from({ length: outline.members }, next);
  const entries = Array.from({ length: outline.entries }, next);
  const segments = outline.segments.map(({ id }) => ({ id, directory: next(), bytes: next() }));
  return convert({ ...parseLayout(outline.layout, state), state, members, entries, segments });
}
