import type { Operation } from "../redis/operation.js";
import type { Filter } from "./filter.js";
import type { StoreSearchItem } from "./item-codec.js";
import type { Line } from "./layout.js";
import { PAGE_LINES } from "./line-reader.js";
import type { StoreOrder } from "./options.js";
import type { StoredItem } from "./partitions.js";
import type { Ranker, Ranking, Sources } from "./ranking.js";
import { bestFirst, inRankOrder, type Ranked } from "./scoring.js";
import { linesByTime } from "./time-order.js";

export interface SearchQuery {
  readonly kind: "search";
  readonly prefix: readonly string[];
  readonly filter: Filter | undefined;
  readonly query: string | undefined;
  readonly order: StoreOrder;
  readonly threshold: number | undefined;
  readonly limit: number;
  readonly offset: number;
  readonly renew: boolean;
}

interface Match extends Ranked {
  readonly item: StoreSearchItem;
  readonly expires: boolean;
}

/** A filter may pass few items, so it is given this many at least. */
const FILTERED_FETCH = 100;
/** A value of many small parts takes about this many times its stored bytes on the heap. */
const HEAP_FACTOR = 8;

const unscored = (line: Line): Ranked => ({ line, score: undefined });

/** One search. It takes candidates in the order of the result, and fetches only as many as it needs. */
export class Search {
  private readonly matches: Match[] = [];
  /** An item that is deleted and made again during the search is listed twice. */
  private readonly seen = new Set<string>();
  private toSkip: number;
  private leastFetch: number;
  private rescore: Ranking["rescore"] | undefined;

  constructor(
    private readonly sources: Sources,
    private readonly operation: Operation,
    private readonly request: SearchQuery,
  ) {
    this.toSkip = request.offset;
    this.leastFetch = request.filter ? FILTERED_FETCH : 1;
  }

  async run(ranker: Ranker | undefined): Promise<StoreSearchItem[]> {
    const { prefix, query, order, limit, renew } = this.request;
    if (limit === 0) return [];
    if (query && ranker) await this.byScore(ranker, query);
    else if (order === "namespace") await this.byNamespace();
    else await this.take((await linesByTime(this.sources, this.operation, prefix, order)).map(unscored));
    const expiring = renew ? this.matches.filter(({ expires }) => expires).map(({ line }) => line) : [];
    if (expiring.length > 0) await this.sources.partitions.read(this.operation, expiring, "nothing", true);
    return this.matches.map(({ item, score }) => Object.assign(item, { score }));
  }

  private get wanted(): number {
    return this.request.limit - this.matches.length;
  }

  private async byNamespace(): Promise<void> {
    for await (const lines of await this.walk()) {
      await this.take(lines.map(unscored));
      if (this.wanted === 0) return;
    }
  }

  /** Redis finds the place of an offset. With a filter only the values can, so each page goes over the cached lines again. */
  private async walk(): Promise<AsyncIterable<Line[]>> {
    const { listings } = this.sources;
    const { prefix, filter, offset, limit } = this.request;
    if (filter) return listings.walk(this.operation, prefix, { expected: FILTERED_FETCH, cached: true });
    const { from, toSkip } = await listings.seek(this.operation, prefix, offset);
    this.toSkip = toSkip;
    return listings.walk(this.operation, prefix, { from, expected: toSkip + limit });
  }

  private async byScore(ranker: Ranker, query: string): Promise<void> {
    const { ranked, rescore } = await ranker.rank(this.operation, this.request.prefix, query);
    this.rescore = rescore;
    const near = ranked.filter(({ score }) => this.isNear(score));
    for (const run of inRankOrder(near, Math.max(this.toSkip + this.wanted, this.request.filter ? PAGE_LINES : 1))) {
      await this.take(run);
      if (this.wanted === 0) break;
    }
    this.matches.sort(bestFirst);
  }

  private isNear(score: number | undefined): boolean {
    const { threshold } = this.request;
    return threshold === undefined || (score !== undefined && score >= threshold);
  }

  private async take(candidates: readonly Ranked[]): Promise<void> {
    const left = candidates.values();
    for (let run; this.wanted > 0 && (run = this.nextToFetch(left)).length > 0; this.leastFetch *= 2) {
      const lines = run.map(({ line }) => line);
      const items = await this.sources.partitions.read(this.operation, lines, this.rescore ? "ranked" : "value");
      for (const [at, item] of items.entries()) if (item && this.wanted > 0) await this.consider(run[at], item);
    }
  }

  /** Passes over the candidates that are known to fail the filter, or to lie before the offset. */
  private nextToFetch(candidates: Iterator<Ranked>): Ranked[] {
    const run: Ranked[] = [];
    for (let sure = 0, next; !(next = candidates.next()).done;) {
      const { line } = next.value;
      const passes = this.isKnownToPass(line);
      if (passes === false || this.seen.has(line.id)) continue;
      if (passes && this.toSkip > 0 && run.length === 0) {
        this.seen.add(line.id);
        this.toSkip--;
        continue;
      }
      run.push(next.value);
      const needed = this.toSkip + this.wanted;
      // Items that turn out to be gone, or to fail the filter, make each further run longer.
      const most = Math.min(Math.max(needed, this.leastFetch), PAGE_LINES);
      if (run.length >= most || (passes && this.request.filter && ++sure >= needed)) break;
    }
    return run;
  }

  private isKnownToPass(line: Line): boolean | undefined {
    const { filter } = this.request;
    if (!filter) return true;
    const decoded = this.sources.cache.factsOf(line)?.decoded;
    return decoded && filter(decoded.value);
  }

  private async passes(stored: StoredItem, filter: Filter): Promise<boolean> {
    const value = await this.sources.codec.value(stored);
    this.sources.cache.learn(stored.line, { decoded: { value } }, HEAP_FACTOR * stored.value.length);
    return filter(value);
  }

  private async consider(candidate: Ranked, stored: StoredItem): Promise<void> {
    const { line } = stored;
    const { rescore } = this;
    if (this.seen.has(line.id)) return;
    const score = rescore && line.version !== candidate.line.version ? await rescore(stored) : candidate.score;
    if (rescore && !this.isNear(score)) return;
    if (!(this.isKnownToPass(line) ?? (await this.passes(stored, this.request.filter!)))) return;
    this.seen.add(line.id);
    if (this.toSkip > 0) this.toSkip--;
    else this.matches.push({ line, score, item: await this.sources.codec.item(stored), expires: stored.ttlMs > 0 });
  }
}
