import { hashOf } from "./hash.js";
import { Branch, type Node, readsAs, strideOf } from "./node.js";

const SCANS_BEFORE_TABLE = 6;
const MAX_POSITIONS = 8;
const SAMPLES = 6;

/** Finds where an item (in a record, a key) stands in a container. A few look-ups scan; many build a table. */
export class ItemFinder {
  private scans = 0;
  private table: Map<number, number[]> | undefined;
  private readonly stride: number;

  constructor(private readonly base: Branch) {
    this.stride = strideOf(base.kind);
  }

  positions(item: Node): number[] {
    const { items, length } = this.base;
    if (this.scans++ >= SCANS_BEFORE_TABLE) {
      this.table ??= this.buildTable();
      return this.table.get(hashOf(item))?.filter((i) => readsAs(item, items[i])) ?? [];
    }
    const found: number[] = [];
    for (let i = 0; i < length && found.length < MAX_POSITIONS; i += this.stride) {
      if (readsAs(item, items[i])) found.push(i);
    }
    return found;
  }

  private buildTable(): Map<number, number[]> {
    const table = new Map<number, number[]>();
    for (let i = 0; i < this.base.length; i += this.stride) {
      const item = this.base.items[i];
      const hash = hashOf(item instanceof Branch ? (item.written ?? item) : item);
      const positions = table.get(hash);
      if (!positions) table.set(hash, [i]);
      else if (positions.length < MAX_POSITIONS) positions.push(i);
    }
    return table;
  }
}

/** How many items of `target`, from `from` on, `base` repeats from `baseFrom` on; in whole elements. */
export function commonRun(target: Branch, from: number, base: Branch, baseFrom: number): number {
  const limit = Math.min(target.length - from, base.length - baseFrom);
  if (target.items === base.items && from === baseFrom) return Math.max(limit, 0);
  let count = 0;
  for (; count < limit; count++) {
    const item = target.items[from + count];
    const stored = base.items[baseFrom + count];
    if (!Object.is(item, stored) && !readsAs(item, stored)) break;
  }
  return count - (count % strideOf(target.kind));
}

/** An estimate of how many items of `target` can be copied from `base`. */
export function resemblance(target: Branch, base: Branch): number {
  const prefix = commonRun(target, 0, base, 0);
  if (prefix === base.length || prefix === target.length) return prefix;
  const stride = strideOf(target.kind);
  const left = (target.length - prefix) / stride;
  const samples = Math.min(SAMPLES, left);
  const finder = new ItemFinder(base);
  let hits = 0;
  for (let n = 0; n < samples; n++) {
    const i = prefix + stride * Math.floor(((n + 0.5) * left) / samples);
    const [found] = finder.positions(target.items[i]);
    if (found === undefined) continue;
    // A record that has the key with another value is still a base for that value.
    hits += stride === 1 || readsAs(target.items[i + 1], base.items[found + 1]) ? 1 : 0.25;
  }
  return Math.min(base.length, prefix + (hits / samples) * left * stride);
}
