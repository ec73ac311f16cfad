/**
 * The saver's own immutable picture of a value. Every container is a flat sequence of items (a record alternates keys
 * and values), so one patch algebra covers them all and keeps key order. Versions of a value share unchanged nodes.
 */
export type Node = undefined | null | boolean | number | string | bigint | Branch | Blob;

/** Part of the stored format: never renumber. */
export const Kind = {
  SearchParams: -3,
  Headers: -2,
  /** A built-in object, and a record of the fields that it has besides its content. */
  WithFields: -1,
  List: 0,
  Record: 1,
  Map: 2,
  Set: 3,
  Date: 4,
  RegExp: 5,
  Error: 6,
  DeltaSnapshot: 7,
  DiffChain: 8,
  /** Binary data; a blob's `type` names the view. */
  Binary: 9,
  /** A blob made by LangGraph's serializer. */
  LangChain: 10,
  /** A blob made by the application's serde. */
  Custom: 11,
  /** The kinds from here to `FirstMessage` are never nodes: they only tag primitives in patches and on the wire. */
  String: 12,
  Undefined: 13,
  NegativeZero: 14,
  BigInt: 15,
  FirstMessage: 16,
} as const;

export class Branch {
  /** Memoised by `sizeOf`, for the first `sized` items: the size, and whether a blob that needs a serde lies within. */
  size = 2;
  sized = 0;
  opaque = false;
  /** Memoised by `hashOf`. */
  hash = 0;
  /** What was written, where a custom serde gave back something else. */
  written: Node = undefined;
  /** For the codec to note what it has worked out about the node. */
  memo: object | undefined = undefined;
  /** The codec's flat copy of a list that has this node as an item. */
  heldIn: WeakRef<object> | undefined = undefined;

  /** Only the first `length` of `items` count: a longer version may have appended to the same array. */
  constructor(
    readonly kind: number,
    readonly items: Node[],
    readonly length: number = items.length,
  ) {}

  /** Says that this begins with all of `base`'s items, so that what is known of them is not worked out again. */
  continuing(base: Branch): this {
    this.size = base.size;
    this.sized = base.sized;
    this.opaque = base.opaque;
    this.memo = base.memo;
    return this;
  }
}

export const EMPTY_LIST = new Branch(Kind.List, []);
export const EMPTY_RECORD = new Branch(Kind.Record, []);

export class Blob {
  constructor(
    public kind: number,
    public type: string,
    public bytes: Uint8Array,
  ) {}
}

/** What a patch can take ranges of, besides a container's items. */
export type Content = string | Uint8Array;

/** What a custom serde made of an object has none: a reader makes those bytes anew, and may get others. */
export function contentOf(node: Node): Content | undefined {
  if (typeof node === "string") return node;
  return node instanceof Blob && node.kind !== Kind.Custom ? node.bytes : undefined;
}

/** A `Map` or a `Set`. */
export function isCollection(kind: number): boolean {
  return kind === Kind.Map || kind === Kind.Set;
}

export function isMessage(node: Node): boolean {
  return node instanceof Branch && node.kind >= Kind.FirstMessage;
}

const DETAIL_BYTES = 640;

/** Whether an item is one of a message's small records, such as a provider's token counts. Those are never looked for. */
export function isDetail(container: Branch, item: Node): boolean {
  if (container.kind < Kind.FirstMessage || !(item instanceof Branch)) return false;
  return item.kind === Kind.Record && sizeOf(item) < DETAIL_BYTES;
}

/** How many items make one element of the container. */
export function strideOf(kind: number): 1 | 2 {
  return kind === Kind.Record || kind === Kind.Map ? 2 : 1;
}

const SHARED_FROM = 16;

/** `base` followed by `added`. Appending to the newest version of a long container costs only what is added. */
export function extend(base: Branch, added: readonly Node[]): Branch {
  const { items, length } = base;
  let shareable = length >= SHARED_FROM;
  for (let i = length; shareable && i < items.length && i < length + added.length; i++) {
    shareable = Object.is(items[i], added[i - length]);
  }
  if (!shareable) return new Branch(base.kind, items.slice(0, length).concat(added)).continuing(base);
  for (let i = items.length - length; i < added.length; i++) items.push(added[i]);
  return new Branch(base.kind, items, length + added.length).continuing(base);
}

/** About how many bytes the node takes when stored whole. */
export function sizeOf(node: Node): number {
  if (typeof node === "string") return node.length + 2;
  if (typeof node !== "object" || node === null) return typeof node === "number" ? 5 : 1;
  if (node instanceof Blob) return node.bytes.length + 8;
  for (; node.sized < node.length; node.sized++) {
    const item = node.items[node.sized];
    node.size += sizeOf(item);
    if (typeof item === "object" && item !== null) {
      node.opaque ||= item instanceof Branch ? item.opaque : item.kind !== Kind.Binary;
    }
  }
  return node.size;
}

/** Equality of content. */
export function same(a: Node, b: Node): boolean {
  if (typeof a !== "object" || a === null) return Object.is(a, b);
  if (a === b) return true;
  if (typeof b !== "object" || b === null || a.kind !== b.kind) return false;
  if (a instanceof Blob) return b instanceof Blob && a.type === b.type && Buffer.compare(a.bytes, b.bytes) === 0;
  if (!(b instanceof Branch) || a.length !== b.length) return false;
  if (a.items === b.items) return true;
  for (let i = 0; i < a.length; i++) if (!same(a.items[i], b.items[i])) return false;
  return true;
}

/** Whether storing `target` would read back as `stored`. */
export function readsAs(target: Node, stored: Node): boolean {
  return same(target, stored) || (stored instanceof Branch && !!stored.written && same(target, stored.written));
}

/**
 * Notes on each container of `stored` what it was written as. A serde may drop or convert things, and without the note
 * such a container would count as changed, and be stored again, at every step of the run that holds the original.
 */
export function noteWritten(written: Node, stored: Node): void {
  if (!(stored instanceof Branch) || !(written instanceof Branch) || readsAs(written, stored)) return;
  // These two stand for every empty container in the process. What holds them has its own note.
  if (stored === EMPTY_LIST || stored === EMPTY_RECORD) return;
  stored.written = written;
  if (written.kind !== stored.kind || written.length !== stored.length) return;
  const stride = strideOf(stored.kind);
  for (let i = 0; i < stored.length; i += stride) {
    if (stride === 2 && !same(written.items[i], stored.items[i])) return;
    noteWritten(written.items[i + stride - 1], stored.items[i + stride - 1]);
  }
}
