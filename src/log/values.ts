import { footprintOfAll } from "../codec/footprint.js";
import { Catalog } from "../delta/catalog.js";
import type { Node } from "../delta/node.js";
import type { Patch } from "../delta/patch.js";
import type { Stored } from "./evaluate.js";

const STORED_BYTES = 600;

/** The values that a process has worked out from a log's deltas, and where new patches can find their content. */
export class Values {
  readonly catalog = new Catalog<Stored>();
  /** About how much heap they take. */
  bytes = 0;
  /** The values of the head as it was last read or written: most likely what the next read returns. */
  head: readonly Node[] = [];
  /** Whether the catalog has the values that the next write is likely to build on. */
  isPrimed = false;
  /** The channels whose bases were looked for since another process last wrote; absent if no other ever has. */
  checked: Set<string> | undefined;
  private byNumber = new Map<number, Stored>();

  get isEmpty(): boolean {
    return this.byNumber.size === 0;
  }

  get(number: number): Stored | undefined {
    return this.byNumber.get(number);
  }

  /** `bytes` is the heap that the value holds beyond those it builds on. With `patch`, its content can be found. */
  keep(stored: Stored, bytes: number, patch?: Patch): void {
    this.byNumber.set(stored.number, stored);
    this.bytes += STORED_BYTES + bytes;
    if (patch) this.catalog.add(stored, patch);
  }

  /** Takes note that another process has written. */
  fallBehind(): void {
    this.isPrimed = false;
    this.checked = new Set();
  }

  /** Keeps only the values that the next steps will build on, and those of `standIns`, which the next snapshot will. */
  shrink(standIns: readonly number[]): void {
    const current = this.catalog.current().filter((stored) => this.byNumber.has(stored.number));
    const kept = [...current, ...standIns.flatMap((number) => this.byNumber.get(number) ?? [])];
    this.byNumber = new Map(kept.map((stored) => [stored.number, stored]));
    this.bytes = STORED_BYTES * kept.length + footprintOfAll(kept.map(({ value }) => value));
    this.catalog.shrink();
    const held = new Set(kept.map((stored) => stored.value));
    this.head = this.head.filter((node) => held.has(node));
  }
}
