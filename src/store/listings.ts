import { RedisDeltaError } from "../errors.js";
import type { Operation } from "../redis/operation.js";
import type { SearchCache } from "./cache.js";
import { type Line, partitionsOf, pathOf, type Range, rangeOf } from "./layout.js";
import { LineReader, PAGE_LINES } from "./line-reader.js";
import type { Count, NamespacePage, Page, PageRequest, Partitions } from "./partitions.js";
import type { Repairs } from "./repairs.js";
import { type Place, seek } from "./seek.js";

export interface Walk {
  /** The bound from which to read, if not the start of the prefix. */
  readonly from?: string;
  /** How many lines the caller is likely to need. */
  readonly expected?: number;
  /** Whether later searches are likely to read the same lines. */
  readonly cached?: boolean;
}

interface Lane {
  readonly reader: LineReader;
  readonly lines: Line[];
  /** Of its last page. */
  limit: number;
}

/** A first page has room for a search of the default size. */
const LEAST_PAGE = 10;

const inLineOrder = (a: Line, b: Line): number => (a.text < b.text ? -1 : 1);

/** Removes and returns the lines that no page still to come can precede. */
function takeSettled(lanes: readonly Lane[]): Line[] {
  const [bound] = lanes.flatMap(({ reader }) => reader.from?.slice(1) ?? []).toSorted();
  const runs = lanes
    .map(({ lines }) => lines.splice(0, 1 + lines.findLastIndex(({ text }) => bound === undefined || text < bound)))
    .filter((run) => run.length > 0);
  return runs.length === 1 ? runs[0] : ([] as Line[]).concat(...runs).toSorted(inLineOrder);
}

/** Reads the lines under a prefix from all its partitions. A listing that Redis has evicted is repaired on the way. */
export class Listings {
  constructor(
    private readonly partitions: Partitions,
    private readonly repairs: Repairs,
    private readonly cache: SearchCache,
    private readonly maxSearchItems: number,
  ) {}

  /** The lines in order, some at a time. */
  async *walk(operation: Operation, prefix: readonly string[], walk: Walk = {}): AsyncGenerator<Line[]> {
    const [start, to] = rangeOf(pathOf(prefix));
    const { from = start, expected = PAGE_LINES, cached = false } = walk;
    const lanes = partitionsOf(prefix).map((partition): Lane => {
      return { reader: this.reader(operation, partition, [from, to], cached), lines: [], limit: 0 };
    });
    // The lines of a few partitions often lie in one of them. Those of all are spread, so each is asked for twice its share.
    const share = lanes.length > 4 ? Math.max(LEAST_PAGE, Math.ceil((2 * expected) / lanes.length)) : expected;
    const refill = async (lane: Lane): Promise<void> => {
      if (lane.reader.from === undefined || lane.lines.length > lane.limit / 2) return;
      const grown = lane.limit === 0 ? Math.min(share, expected) : 4 * lane.limit;
      lane.limit = Math.min(grown, PAGE_LINES);
      lane.lines.push(...(await lane.reader.next(lane.limit)));
    };
    while (lanes.some(({ reader }) => reader.from !== undefined)) {
      await Promise.all(lanes.map(refill));
      const lines = takeSettled(lanes);
      if (lines.length > 0) yield lines;
    }
  }

  /** Where a walk must start to leave out the first `offset` lines. */
  seek(operation: Operation, prefix: readonly string[], offset: number): Promise<Place> {
    const count = (partition: number, range: Range, position?: number): Promise<Count> =>
      this.repairs.onWhole(operation, () => this.partitions.count(operation, partition, range, position));
    return seek(count, partitionsOf(prefix), rangeOf(pathOf(prefix)), offset);
  }

  /** All the lines, in no order, for a search that must compare them all. */
  async all(operation: Operation, prefix: readonly string[]): Promise<Line[]> {
    const range = rangeOf(pathOf(prefix));
    const readers = partitionsOf(prefix).map((partition) => this.reader(operation, partition, range, true));
    const pages = await Promise.all(readers.map((reader) => reader.next(PAGE_LINES)));
    this.assertFewEnough(readers.reduce((sum, { total }) => sum + total!, 0));
    const readOn = async (reader: LineReader): Promise<void> => {
      while (reader.from !== undefined) pages.push(await reader.next(PAGE_LINES));
    };
    await Promise.all(readers.map(readOn));
    return ([] as Line[]).concat(...pages);
  }

  /** The paths of one partition's namespaces under `path`. They may repeat, and may lack their labels after `depth`. */
  async *paths(operation: Operation, partition: number, path: string, depth: number): AsyncGenerator<string[]> {
    const [start, to] = rangeOf(path);
    for (let from: string | undefined = start; from !== undefined;) {
      const range: Range = [from, to];
      const page: NamespacePage = await this.repairs.onWhole(operation, () =>
        this.partitions.namespaces(operation, partition, range, depth),
      );
      if (page.expiredTo) {
        // Only its lines tell whether a namespace still has an item.
        const reader = this.reader(operation, partition, range, false);
        while (reader.from !== undefined) yield (await reader.next(PAGE_LINES)).map((line) => line.path);
        return;
      }
      yield page.paths;
      from = page.next;
    }
  }

  private reader(operation: Operation, partition: number, range: Range, cached: boolean): LineReader {
    const list = (request: PageRequest): Promise<Page> =>
      this.repairs.onWhole(operation, () => this.partitions.list(operation, partition, request));
    return new LineReader({ partition, list, cache: cached && this.cache.isOn ? this.cache : undefined }, range);
  }

  private assertFewEnough(count: number): void {
    if (count <= this.maxSearchItems) return;
    const problem = `A search with a query, or in order of time, compares every item under its prefix. This one has ${count}, over the limit of ${this.maxSearchItems}`;
    throw new RedisDeltaError("LIMIT_EXCEEDED", `${problem}. Search a longer prefix, or raise limits.maxSearchItems.`);
  }
}
