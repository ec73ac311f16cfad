import { Branch, EMPTY_LIST, EMPTY_RECORD, isMessage, Kind, type Node, same, strideOf } from "../delta/node.js";
import { EXTRAS, type Shape, shapeOf } from "./message-shape.js";
import { AI_KIND } from "./message-types.js";

/** What the containers of one kind, with the same keys, and with containers at the same positions, have in common. */
export interface Layout {
  readonly kind: number;
  /** How many values the container has. */
  readonly length: number;
  /** A bit for each value that is an object. Its cell holds where its own row starts. */
  readonly nested: number;
  /** A bit for each field of a message that is empty as usual. It has no row, and no bit in `nested`. */
  readonly empty: number;
  /** The keys of a record. */
  readonly keys: readonly string[];
  readonly message: Shape | undefined;
}

/** A row is a layout followed by a cell for each value. Every row of a list lies in one array. */
export type Cells = readonly unknown[];

/** The layout of a row whose one cell is a node, for whatever has no layout of its own. */
export const AS_NODE: Layout = { kind: Kind.Custom, length: 1, nested: 0, empty: 0, keys: [], message: undefined };
/** The bits of `Layout.empty`, one for each position of a message that is usually empty. */
export const [NO_KWARGS, NO_METADATA, NO_CALLS, NO_INVALID_CALLS] = [1 << 3, 1 << 4, 1 << 6, 1 << 7];

/** Up to its `response_metadata`. */
const USUAL_LENGTH = 5;
const LONG_LIST = 16;
/** So many bits fit a small integer. */
const MAX_VALUES = 30;
const MAX_LAYOUTS = 128;
/** A list that parts from its columns further back than this gets its own, so that two forks do not undo each other. */
const MAX_DROPPED = 16;

let uses = 0;

/**
 * The items of a long list, laid out flat. A history is compared three times a turn and rebuilt once, and its nodes lie
 * all over the heap. The versions of a list share one `Columns`, which follows whichever of them is in use.
 *
 * An item is in one `Columns` at most, so the heap that they take is in proportion to the nodes. A list takes its items
 * from one that has fallen out of use, as after an edit. While both are in use, the second goes without.
 */
class Columns {
  /** Only ever appended to or replaced, so a walk that is under way may keep them. */
  cells: unknown[] = [];
  /** Where the row of each item starts. */
  rows: number[] = [];
  private readonly nodes: Node[] = [];
  private layouts: Layout[] = [];
  private usedAt = ++uses;
  /** The array of the list that it followed last, which later versions often share, and how much of that it has. */
  private followed: Node[] | undefined;
  private followedLength = 0;
  /** Weak, so that an item which outlives its list does not keep the other items alive. */
  private readonly mark = new WeakRef<Columns>(this);

  /** Lays out whatever it lacks of the list, and says whether it did. */
  follow({ items, length }: Branch): boolean {
    const { nodes } = this;
    const shared = Math.min(length, nodes.length);
    let kept = items === this.followed ? Math.min(shared, this.followedLength) : 0;
    this.followed = undefined;
    for (; kept < shared; kept++) {
      if (nodes[kept] === items[kept]) continue;
      // What was captured and what is stored are often equal nodes rather than one.
      if (!same(nodes[kept], items[kept])) break;
      if (!this.free(items[kept])) return false;
      this.hold(kept, items[kept]);
    }
    if (kept < shared) {
      if (nodes.length - kept > MAX_DROPPED) return false;
      this.truncate(kept);
    }
    for (let i = kept; i < length; i++) {
      if (!this.free(items[i])) return false;
      this.rows.push(this.append(items[i]));
      this.hold(i, items[i]);
    }
    this.usedAt = ++uses;
    this.followed = items;
    this.followedLength = length;
    return true;
  }

  /** Empties the columns that hold `node`, unless they were used more recently than these. */
  private free(node: Node): boolean {
    const holder = node instanceof Branch ? (node.heldIn?.deref() as Columns | undefined) : undefined;
    if (!holder || holder === this) return true;
    if (holder.usedAt > this.usedAt) return false;
    holder.truncate(0);
    return true;
  }

  private hold(position: number, node: Node): void {
    setMark(this.nodes[position], undefined);
    setMark(node, this.mark);
    this.nodes[position] = node;
  }

  private truncate(count: number): void {
    for (const node of this.nodes.splice(count)) setMark(node, undefined);
    this.cells = this.cells.slice(0, this.rows[count]);
    this.rows = this.rows.slice(0, count);
    if (count === 0) this.layouts = [];
  }

  private append(node: Node): number {
    const { cells } = this;
    const row = cells.length;
    const layout = node instanceof Branch ? this.layoutOf(node) : undefined;
    if (!layout) return cells.push(AS_NODE, node) - 2;
    const { items, length, kind } = node as Branch;
    const stride = strideOf(kind);
    cells.push(layout);
    for (let i = stride - 1; i < length; i += stride) cells.push(items[i]);
    for (let i = 0; i < layout.length; i++) {
      if ((layout.nested >> i) & 1) cells[row + 1 + i] = this.append(cells[row + 1 + i] as Node);
    }
    return row;
  }

  private layoutOf(node: Branch): Layout | undefined {
    const { kind, items } = node;
    const stride = strideOf(kind);
    const length = node.length / stride;
    const message = isMessage(node) && length >= USUAL_LENGTH && length <= EXTRAS ? shapeOf(node) : undefined;
    if (!message && ((kind !== Kind.List && kind !== Kind.Record) || length > MAX_VALUES)) return undefined;
    const empty = message ? emptyFieldsOf(node) : 0;
    let nested = 0;
    for (let i = 0; i < length; i++) {
      const value = items[stride * i + stride - 1];
      if (typeof value === "object" && value !== null) nested |= (1 << i) & ~empty;
    }
    for (const known of this.layouts) {
      if (known.nested !== nested || known.empty !== empty || known.length !== length || known.kind !== kind) continue;
      if (known.message === message && known.keys.every((key, i) => key === items[2 * i])) return known;
    }
    const keys = kind === Kind.Record ? keysOf(node) : [];
    if (!keys || this.layouts.length >= MAX_LAYOUTS) return undefined;
    const layout = { kind, length, nested, empty, keys, message };
    this.layouts.push(layout);
    return layout;
  }
}

/** The columns of a list, unless it is short or is used for the first time: one read would not repay them. */
export function columnsOf(list: Branch): Columns | undefined {
  if (list.length < LONG_LIST || !(list.items[list.length - 1] instanceof Branch)) return undefined;
  if (list.memo instanceof Columns && list.memo.follow(list)) return list.memo;
  list.memo = new Columns();
  return undefined;
}

function setMark(node: Node, mark: WeakRef<Columns> | undefined): void {
  // These two stand for every empty container in the process.
  if (node instanceof Branch && node !== EMPTY_LIST && node !== EMPTY_RECORD) node.heldIn = mark;
}

function emptyFieldsOf({ kind, items, length }: Branch): number {
  const isAi = kind === AI_KIND && length > 7;
  return (
    (items[3] === EMPTY_RECORD ? NO_KWARGS : 0) |
    (items[4] === EMPTY_RECORD ? NO_METADATA : 0) |
    (isAi && items[6] === EMPTY_LIST ? NO_CALLS : 0) |
    (isAi && items[7] === EMPTY_LIST ? NO_INVALID_CALLS : 0)
  );
}

/** The keys as the engine holds them, which it compares by address, provided that assignment gives just these. */
function keysOf({ items, length }: Branch): string[] | undefined {
  const sample: Record<string, null> = {};
  for (let i = 0; i < length; i += 2) if (items[i] !== "__proto__") sample[items[i] as string] = null;
  const keys = Object.keys(sample);
  return keys.length * 2 === length && keys.every((key, i) => key === items[2 * i]) ? keys : undefined;
}
