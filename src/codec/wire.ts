import { Packr } from "msgpackr";
import { Blob, Branch, EMPTY_LIST, EMPTY_RECORD, Kind, type Node } from "../delta/node.js";
import { damaged } from "../errors.js";
import { KeyTable } from "./footprint.js";

/**
 * Nodes as MessagePack. A container is an array of its items followed by its kind, and so is each primitive that
 * msgpackr would change. No maps and no extensions are written: msgpackr renames `__proto__` keys, and its extensions
 * are shared with the application.
 */
export type Wire = unknown;

/** Record keys written as their position in this list. Part of the stored format: only ever append. */
// prettier-ignore
const COMMON_KEYS = [
  "source", "step", "parents", "counters_since_delta_snapshot", "delta_writes_versioned", "messages", "role", "content",
  "type", "id", "name", "args", "node", "text", "value", "input_tokens", "output_tokens", "total_tokens",
  "input_token_details", "output_token_details", "model_name", "model_provider", "finish_reason",
];
const KEY_NUMBERS = new Map<Node, number>(COMMON_KEYS.map((key, i) => [key, i]));

/** What most messages hold at each position after their id. A message lists only its other items, then a mask of these. */
const USUAL_FROM = 3;
const USUAL_ITEMS: Node[] = [EMPTY_RECORD, EMPTY_RECORD, undefined, EMPTY_LIST, EMPTY_LIST];

const keys = new KeyTable();
const packr = new Packr({ useRecords: false });

/** The result is a view of a shared buffer: copy it before keeping it. */
export function pack(wire: Wire): Buffer {
  return packr.pack(wire);
}

/** Binary data in the result is a view of `bytes`. */
export function unpack(bytes: Buffer, start = 0, end = bytes.length): Wire {
  try {
    return packr.unpack(bytes, { start, end });
  } catch (error) {
    throw damaged("a payload cannot be parsed", error);
  }
}

export function toWire(node: Node): Wire {
  if (typeof node === "string") {
    // Without its native addon, msgpackr drops a leading byte order mark.
    return node.isWellFormed() && node.charCodeAt(0) !== 0xfeff ? node : [Buffer.from(node, "utf16le"), Kind.String];
  }
  if (typeof node === "bigint") return [node.toString(), Kind.BigInt];
  if (node === undefined) return [Kind.Undefined];
  if (typeof node !== "object" || node === null) return Object.is(node, -0) ? [Kind.NegativeZero] : node;
  if (node instanceof Blob) return [toWire(node.type), node.bytes, node.kind];
  if (node.kind >= Kind.FirstMessage) return messageToWire(node);
  const wire: Wire[] = [];
  for (let i = 0; i < node.length; i++) {
    const item = node.items[i];
    wire.push((node.kind === Kind.Record && i % 2 === 0 ? KEY_NUMBERS.get(item) : undefined) ?? toWire(item));
  }
  wire.push(node.kind);
  return wire;
}

function messageToWire({ kind, items, length }: Branch): Wire {
  const wire: Wire[] = [];
  let mask = 0;
  for (let i = 0; i < length; i++) {
    const usual = i - USUAL_FROM;
    if (usual >= 0 && usual < USUAL_ITEMS.length && items[i] === USUAL_ITEMS[usual]) mask |= 1 << usual;
    else wire.push(toWire(items[i]));
  }
  wire.push(mask, kind);
  return wire;
}

function messageFromWire(kind: number, wire: Wire[]): Branch {
  const listed = wire.length - 2;
  const mask = (wire[listed] as number) & ((1 << USUAL_ITEMS.length) - 1);
  let length = Math.max(listed, 0);
  for (let rest = mask; rest > 0; rest >>= 1) length += rest & 1;
  // oxlint-disable-next-line unicorn/no-new-array -- pushing would reserve twice the room, for every message cached
  const items = new Array<Node>(length);
  for (let i = 0, next = 0; i < length; i++) {
    const usual = i - USUAL_FROM;
    items[i] = usual >= 0 && (mask >> usual) & 1 ? USUAL_ITEMS[usual] : fromWire(wire[next++]);
  }
  return new Branch(kind, items);
}

function leaf(kind: number, wire: Wire[]): Node {
  if (kind === Kind.Undefined) return undefined;
  if (kind === Kind.NegativeZero) return -0;
  if (kind === Kind.BigInt) return BigInt(wire[0] as string);
  if (kind === Kind.String) return Buffer.from(wire[0] as Uint8Array).toString("utf16le");
  return new Blob(kind, fromWire(wire[0]) as string, new Uint8Array(wire[1] as Uint8Array));
}

/** Leaves `wire` as it is: a record's wire form is kept, and read again. */
export function fromWire(wire: Wire): Node {
  if (typeof wire !== "object" || wire === null) return wire as Node;
  const kind: unknown = Array.isArray(wire) ? wire[wire.length - 1] : undefined;
  if (typeof kind !== "number") throw damaged("a payload holds a value of no known kind");
  if (kind >= Kind.FirstMessage) return messageFromWire(kind, wire as Wire[]);
  if (kind >= Kind.Binary) return leaf(kind, wire as Wire[]);
  if ((wire as Wire[]).length === 1 && kind === Kind.List) return EMPTY_LIST;
  if ((wire as Wire[]).length === 1 && kind === Kind.Record) return EMPTY_RECORD;
  const items = (wire as Wire[]).slice(0, -1);
  for (let i = 0; i < items.length; i++) {
    const item = items[i];
    if (typeof item === "object") items[i] = fromWire(item);
    else if (kind !== Kind.Record || i % 2 === 1) continue;
    else if (typeof item === "number") items[i] = COMMON_KEYS[item];
    else if (typeof item === "string") items[i] = keys.swap(item) ?? item;
  }
  return new Branch(kind, items as Node[]);
}

/** The values that follow one another in `bytes`. */
export function unpackAll(bytes: Buffer): Wire[] {
  try {
    return bytes.length > 0 ? (packr.unpackMultiple(bytes) as Wire[]) : [];
  } catch (error) {
    throw damaged("a payload cannot be parsed", error);
  }
}
