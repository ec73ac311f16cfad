import { indexedBytes } from "../delta/leaf-index.js";
import { Blob, Branch, EMPTY_LIST, EMPTY_RECORD, isMessage, Kind, type Node, sizeOf, strideOf } from "../delta/node.js";

// What nodes take of V8's heap on a 64-bit machine, with the catalog's notes about them.

/** A character takes one byte or two, and nothing tells which. This is within a fifth of the greater. */
export const CHARACTER_BYTES = 1.7;
export const BRANCH_BYTES = 152;
const [STRING_BYTES, BOXED_BYTES, BLOB_BYTES, PLACE_BYTES] = [24, 16, 300, 110];
/** What a value takes in the columns of a long list, with the room that a growing array keeps spare. */
const CELL_BYTES = 10;
const FINDABLE = 96;
const MAX_KEY = 32;

/** Remembers a few record keys, so that the rows of a table hold one string for each column. */
export class KeyTable {
  private readonly keys = Array.from({ length: 256 }, () => "");

  /** The key that is held already and equals this one. If there is none, this one is held from now on. */
  swap(key: string): string | undefined {
    const { length } = key;
    if (length === 0 || length > MAX_KEY) return undefined;
    const slot = (length * 31 + key.charCodeAt(0) * 7 + key.charCodeAt(length - 1)) & 255;
    if (this.keys[slot] === key) return this.keys[slot];
    this.keys[slot] = key;
    return undefined;
  }
}

/** Sees the keys in the order that the decoder did, and so knows which of them that one shared. */
const countedKeys = new KeyTable();

function noteBytes(size: number): number {
  return size < FINDABLE ? 0 : PLACE_BYTES + indexedBytes(size);
}

/** What has been counted of several values that share parts. */
interface Counted {
  /** Blobs, the items of containers, and the strings of the values before this one. */
  readonly seen: Set<unknown>;
  /** Those of this value. Equal strings within one may be copies, as may those too short for a patch to find. */
  readonly strings: string[];
}

/** About how many bytes of heap the node holds. */
export function footprintOf(node: Node, counted?: Counted): number {
  if (typeof node === "string") {
    if (counted && node.length >= FINDABLE) {
      if (counted.seen.has(node)) return 0;
      counted.strings.push(node);
    }
    return STRING_BYTES + node.length * CHARACTER_BYTES + noteBytes(node.length);
  }
  if (typeof node === "number") return Object.is(node, node | 0) ? 0 : BOXED_BYTES;
  if (typeof node === "bigint") return 2 * BOXED_BYTES + node.toString(16).length / 2;
  if (typeof node !== "object" || node === null || node === EMPTY_LIST || node === EMPTY_RECORD) return 0;
  const held = node instanceof Blob ? node : node.items;
  if (counted?.seen.has(held)) return 0;
  counted?.seen.add(held);
  if (node instanceof Blob) return BLOB_BYTES + node.bytes.length + noteBytes(node.bytes.length);
  // The versions of a list may share one array, which holds the items of the longest.
  const { items, kind } = node;
  let bytes = BRANCH_BYTES + 8 * items.length + (isMessage(node) || sizeOf(node) >= FINDABLE ? PLACE_BYTES : 0);
  // Any container may come to lie in a long list, where it has a cell for its layout and one for each value.
  // Only an item of the list has two more, and that is nearly always a message.
  bytes += CELL_BYTES * ((isMessage(node) ? 3 : 1) + items.length / strideOf(kind));
  for (let i = 0; i < items.length; i++) {
    const item = items[i];
    const isSharedKey = kind === Kind.Record && i % 2 === 0 && typeof item === "string" && countedKeys.swap(item);
    if (!isSharedKey) bytes += footprintOf(item, counted);
  }
  return counted && node.written instanceof Branch ? bytes + footprintOf(node.written, counted) : bytes;
}

/** The same for several values, such as versions of one. What they share counts once. */
export function footprintOfAll(nodes: readonly Node[]): number {
  const counted: Counted = { seen: new Set(), strings: [] };
  let bytes = 0;
  for (const node of nodes) {
    for (const text of counted.strings.splice(0)) counted.seen.add(text);
    bytes += footprintOf(node, counted);
  }
  return bytes;
}
