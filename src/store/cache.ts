import { LRUCache } from "lru-cache";
import type { Line } from "./layout.js";
import type { Embedded } from "./scoring.js";

/** What searches have learnt of one version of an item. */
export interface Facts {
  readonly embedded?: Embedded;
  /** Only filters see this copy. */
  readonly decoded?: { readonly value: unknown };
  readonly updatedMs?: number;
}

/** A page of a listing, as it was at a stamp. */
export interface KnownPage {
  readonly from: string;
  readonly stamp: string;
  readonly digest: string;
  readonly lines: readonly Line[];
  readonly next: string | undefined;
}

interface Entry extends Facts {
  readonly page?: KnownPage;
  readonly size: number;
}

/** About what the heap spends on an entry, a vector or a line, apart from its content. */
export const OVERHEAD_BYTES = 300;
/** Nothing is kept that would push out more than this share of the rest. */
const LARGEST_SHARE = 1 / 4;

/**
 * What a process keeps between searches. Facts go by the version in an item's line, and pages by their stamp or digest,
 * so either is used only for what Redis has just confirmed.
 */
export class SearchCache {
  private readonly entries: LRUCache<string, Entry> | undefined;
  /** The pages that are being read for the first time, by name. */
  readonly arriving = new Map<string, Promise<unknown>>();

  constructor(private readonly maxBytes: number) {
    if (maxBytes > 0) this.entries = new LRUCache({ maxSize: maxBytes, sizeCalculation: ({ size }) => size });
  }

  get isOn(): boolean {
    return this.entries !== undefined;
  }

  factsOf({ version }: Line): Facts | undefined {
    return this.entries?.get(version);
  }

  learn({ version }: Line, facts: Facts, bytes = 0): void {
    if (!this.entries || bytes > this.maxBytes * LARGEST_SHARE) return;
    const old = this.entries.get(version);
    if (old && Object.keys(facts).every((name) => name in old)) return;
    this.entries.set(version, { ...old, ...facts, size: (old?.size ?? OVERHEAD_BYTES) + bytes });
  }

  /** A page's name has a space, which no version has. */
  page(name: string): KnownPage | undefined {
    return this.entries?.get(name)?.page;
  }

  keepPage(name: string, page: KnownPage): void {
    const bare = OVERHEAD_BYTES + name.length;
    const size = page.lines.reduce((sum, { text }) => sum + 2 * text.length + OVERHEAD_BYTES, bare);
    this.entries?.set(name, { page, size });
  }

  forget(lines: readonly Line[]): void {
    for (const { version } of lines) this.entries?.delete(version);
  }

  clear(): void {
    this.entries?.clear();
  }
}
