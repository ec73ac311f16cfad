import { createHash } from "node:crypto";
import type { KnownPage, SearchCache } from "./cache.js";
import { DEADLINES_FROM, type Line, lineOfDeadline, parseLine, type Range } from "./layout.js";
import { type Page, type PageRequest, textsOf } from "./partitions.js";

/** The most lines that one call lists. */
export const PAGE_LINES = 1000;

export interface Source {
  readonly partition: number;
  list(request: PageRequest): Promise<Page>;
  /** With a cache, Redis sends only the pages that differ from those of the last reader of the same range. */
  readonly cache: SearchCache | undefined;
}

/** Reads a range of one partition's lines, a page at a time. */
export class LineReader {
  /** Where the next page starts. Nothing once the range has ended. */
  from: string | undefined;
  /** How many lines the range had at the first page. */
  total: number | undefined;
  private readonly to: string;
  /** What the names of its pages in the cache begin with. */
  private readonly name: string;
  private pages = 0;
  private stamp: string | undefined;
  /** The lines that have expired, and that Redis was not allowed to remove. */
  private expired: Set<string> | undefined;

  constructor(
    private readonly source: Source,
    range: Range,
  ) {
    [this.from, this.to] = range;
    this.name = `${source.partition} ${this.from}`;
  }

  async next(limit: number): Promise<readonly Line[]> {
    const { cache } = this.source;
    const from = this.from!;
    const { lines, next } = await (cache ? this.through(cache, from, limit) : this.fetch(from, limit));
    const { expired } = this;
    this.from = next;
    return expired ? lines.filter(({ text }) => !expired.has(text)) : lines;
  }

  private async through(cache: SearchCache, from: string, limit: number): Promise<KnownPage> {
    const name = `${this.name} ${this.pages++} ${limit}`;
    // Another search's page may be older than this search, so it is waited for and then confirmed.
    if (cache.arriving.has(name)) await cache.arriving.get(name);
    const known = cache.page(name);
    // One stamp vouches for every page that was read at it.
    if (known?.from === from && known.stamp === this.stamp) return known;
    const fetching = this.fetch(from, limit, known).then((page) => {
      if (page !== known) cache.keepPage(name, page);
      return page;
    });
    if (!known) {
      const arrived = (): unknown => cache.arriving.delete(name);
      cache.arriving.set(name, fetching.then(arrived, arrived));
    }
    return fetching;
  }

  private async fetch(from: string, limit: number, known?: KnownPage): Promise<KnownPage> {
    const knownStamp = known?.from === from ? known.stamp : undefined;
    const page = await this.source.list({ range: [from, this.to], limit, stamp: knownStamp, digest: known?.digest });
    const { stamp, text, next } = page;
    if (page.expiredTo) this.expired ??= await this.expiredLines(page.expiredTo);
    this.stamp = stamp;
    this.total ??= page.total;
    if (text === undefined) return stamp === knownStamp ? known! : { ...known!, from, stamp, next };
    const lines = textsOf(text).map((line) => parseLine(line, this.source.partition));
    const digest = this.source.cache && text ? createHash("sha1").update(text, "latin1").digest("hex") : "";
    return { from, stamp, digest, lines, next };
  }

  private async expiredLines(to: string): Promise<Set<string>> {
    const expired = new Set<string>();
    for (let from: string | undefined = DEADLINES_FROM; from !== undefined;) {
      const page = await this.source.list({ range: [from, to], limit: PAGE_LINES });
      for (const member of textsOf(page.text)) expired.add(lineOfDeadline(member));
      from = page.next;
    }
    return expired;
  }
}
