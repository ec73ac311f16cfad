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
  /** The run of candidates to be fetched next, and how many of them are known to pass the filter. */
  private readonly toFetch: Ranked[] = [];
  private knownToPass = 0;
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
    const { query, limit, renew } = this.request;
    if (limit === 0) return [];
    await (query && ranker ? this.byScore(ranker, query) : this.take(this.inOrder()));
    const expiring = renew ? this.matches.filter(({ expires }) => expires).map(({ line }) => line) : [];
    if (expiring.length > 0) await this.sources.partitions.read(this.operation, expiring, "nothing", true);
    return this.matches.map(({ item, score }) => Object.assign(item, { score }));
  }

  private get wanted(): number {
    return this.request.limit - this.matches.length;
  }

  private async *inOrder(): AsyncGenerator<Ranked[]> {
    const { prefix, order } = this.request;
    if (order === "namespace") for await (const lines of await this.walk()) yield lines.map(unscored);
    else yield (await linesByTime(this.sources, this.operation, prefix, order)).map(unscored);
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
    await this.take(inRankOrder(near, Math.max(this.toSkip + this.wanted, this.request.filter ? PAGE_LINES : 1)));
    this.matches.sort(bestFirst);
  }

  private isNear(score: number | undefined): boolean {
    const { threshold } = this.request;
    return threshold === undefined || (score !== undefined && score >= threshold);
  }

  /** Fetches the candidates in runs, until the result is full. A run may span several of `pages`. */
  private async take(pages: AsyncIterable<readonly Ranked[]> | Iterable<readonly Ranked[]>): Promise<void> {
    for await (const candidates of pages) {
      for (const candidate of candidates) {
        if (!this.enlist(candidate) || !this.isRunFull) continue;
        await this.fetchRun();
        if (this.wanted === 0) return;
      }
    }
    await this.fetchRun();
  }

  /** Adds a candidate to the run, unless it is known to fail the filter or to lie before the offset. */
  private enlist(candidate: Ranked): boolean {
    const { line } = candidate;
    const passes = this.isKnownToPass(line);
    if (passes === false || this.seen.has(line.id)) return false;
    if (passes && this.toSkip > 0 && this.toFetch.length === 0) {
      this.seen.add(line.id);
      this.toSkip--;
      return false;
    }
    this.toFetch.push(candidate);
    if (passes && this.request.filter) this.knownToPass++;
    return true;
  }

  private get isRunFull(): boolean {
    const needed = this.toSkip + this.wanted;
    return this.knownToPass >= needed || this.toFetch.length >= Math.min(Math.max(needed, this.leastFetch), PAGE_LINES);
  }

  private async fetchRun(): Promise<void> {
    const run = this.toFetch.splice(0);
    const lines = run.map(({ line }) => line);
    const items = await this.sources.partitions.read(this.operation, lines, this.rescore ? "ranked" : "value");
    for (const [at, item] of items.entries()) if (item && this.wanted > 0) await this.consider(run[at], item);
    this.knownToPass = 0;
    // Items that turn out to be gone, or to fail the filter, make each further run longer.
    this.leastFetch *= 2;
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
