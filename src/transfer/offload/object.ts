// object = "LGRD", version (1), length (4), label as JSON, body, SHA-256 of all before it (32)
// body   = length (4), directory, and the blocks end to end. src/legacy reads the body of version 1.
import { createHash } from "node:crypto";
import { RedisDeltaError } from "../../errors.js";
import { u32 } from "../../format/bytes.js";
import { imageBytes, type Image, parseImage } from "../../format/image.js";

const MAGIC = Buffer.from("LGRD");
const VERSION = 2;
const [VERSION_AT, LENGTH_AT, LABEL_AT, HASH_BYTES] = [4, 5, 9, 32];

/** Which thread an object holds, and under which id. An object that is put in another's place is told by it. */
export interface ObjectLabel {
  readonly threadId: string;
  readonly object: string;
  /** The fields of the thread's key `runs`, with their values in base64. */
  readonly runs?: readonly (readonly [string, string])[] | undefined;
}

const sha256 = (parts: readonly Buffer[]): Buffer =>
  parts.reduce((hash, part) => hash.update(part), createHash("sha256")).digest();

function objectDamaged(what: string): RedisDeltaError {
  const next = "Restore the object from a backup, or remove the thread with deleteThread().";
  return new RedisDeltaError("OBJECT_DAMAGED", `The object that holds the offloaded thread ${what}. ${next}`);
}

export function encodeObject(label: ObjectLabel, image: Image): Buffer {
  const json = Buffer.from(JSON.stringify(label));
  const parts = [MAGIC, Buffer.of(VERSION), u32(json.length), json, ...imageBytes(image)];
  return Buffer.concat([...parts, sha256(parts)]);
}

const bodyAt = (bytes: Buffer): number => LABEL_AT + bytes.readUInt32BE(LENGTH_AT);

/** Reads only the start, so it also works on most objects that a crash has cut short. */
export function labelOf(bytes: Buffer): ObjectLabel | undefined {
  try {
    const label = JSON.parse(bytes.toString("utf8", LABEL_AT, bodyAt(bytes))) as ObjectLabel;
    return typeof label.threadId === "string" ? label : undefined;
  } catch {
    return undefined;
  }
}

/** Throws unless `bytes` are whole, and are the object that `expected` names. */
export async function openObject(expected: ObjectLabel, bytes: Buffer): Promise<Image> {
  const isWhole = sha256([bytes.subarray(0, -HASH_BYTES)]).equals(bytes.subarray(-HASH_BYTES));
  if (!isWhole || !bytes.subarray(0, VERSION_AT).equals(MAGIC)) throw objectDamaged("fails its checksum");
  const version = bytes[VERSION_AT];
  if (version > VERSION) {
    const problem = `The thread's object is of version ${version}, and this release reads up to version ${VERSION}`;
    throw new RedisDeltaError("FORMAT_TOO_NEW", `${problem}. Upgrade langgraph-redis-delta.`);
  }
  const label = labelOf(bytes);
  if (label?.threadId !== expected.threadId || label.object !== expected.object) {
    throw objectDamaged("has been replaced by another");
  }
  if (version < VERSION) return (await import("../../legacy/index.js")).imageOfObject(bytes);
  return parseImage(bytes.subarray(bodyAt(bytes), -HASH_BYTES));
}
