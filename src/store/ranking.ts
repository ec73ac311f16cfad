import { RedisDeltaError } from "../errors.js";
import type { Operation } from "../redis/operation.js";
import { OVERHEAD_BYTES, type SearchCache } from "./cache.js";
import type { Embedder } from "./embedder.js";
import { type ItemCodec, itemName } from "./item-codec.js";
import type { Line } from "./layout.js";
import type { Listings } from "./listings.js";
import type { Partitions, StoredItem } from "./partitions.js";
import { runsOf } from "./runs-of.js";
import { type Embedded, embeddedOf, type Ranked, scoresOf } from "./scoring.js";

/** What a search reads through. */
export interface Sources {
  readonly partitions: Partitions;
  readonly listings: Listings;
  readonly codec: ItemCodec;
  readonly cache: SearchCache;
}

export interface Ranking {
  /** In no order. */
  readonly ranked: Ranked[];
  /** The score of an item that has changed since it was ranked. */
  readonly rescore: (item: StoredItem) => Promise<number | undefined>;
}

interface Opened {
  readonly line: Line;
  readonly embedded: Embedded;
}

/** By the version that was asked for. The item may have a later one, and is missing if it is gone. */
type Fetched = ReadonlyMap<string, Opened>;

/** Vectors are fetched and scored this many at a time, so a search needs little memory beyond the cache. */
const FETCH_ITEMS = 1000;

/** Scores every item under a prefix. */
export class Ranker {
  /** The fetch that is under way for each version. Searches that need the same vectors share it. */
  private readonly fetches = new Map<string, Promise<Fetched>>();

  constructor(
    private readonly sources: Sources,
    readonly embedder: Embedder,
  ) {}

  async rank(operation: Operation, prefix: readonly string[], text: string): Promise<Ranking> {
    const { listings, cache } = this.sources;
    const [lines, query] = await Promise.all([
      listings.all(operation, prefix),
      operation.aside(this.embedder.query(text)),
    ]);
    const { distanceType } = this.embedder.settings;
    const ranked: Ranked[] = [];
    const add = (items: readonly Opened[]): void => {
      const vectors = items.map(({ embedded }) => embedded);
      scoresOf(query, vectors, distanceType).forEach((score, at) => ranked.push({ line: items[at].line, score }));
    };
    const [held, missing] = this.lookUp(lines);
    add(held);
    if (cache.isOn) operation.cache = missing.length > 0 ? "miss" : "hit";
    for (const run of runsOf(missing, FETCH_ITEMS)) add(await this.obtain(operation, run));
    return { ranked, rescore: async (item) => scoresOf(query, [await this.open(item)], distanceType)[0] };
  }

  private lookUp(lines: readonly Line[]): [held: Opened[], missing: Line[]] {
    const [held, missing]: [Opened[], Line[]] = [[], []];
    for (const line of lines) {
      const embedded = this.sources.cache.factsOf(line)?.embedded;
      if (embedded) held.push({ line, embedded });
      else missing.push(line);
    }
    return [held, missing];
  }

  /** Fetches only the vectors that no other search has fetched meanwhile, or is fetching. */
  private async obtain(operation: Operation, lines: readonly Line[]): Promise<Opened[]> {
    const [held, missing] = this.lookUp(lines);
    const own = missing.filter(({ version }) => !this.fetches.has(version));
    const fetching = this.fetch(operation, own).finally(() =>
      own.forEach(({ version }) => this.fetches.delete(version)),
    );
    for (const { version } of own) this.fetches.set(version, fetching);
    const fetched = await Promise.all(missing.map(({ version }) => this.fetches.get(version)!));
    return held.concat(missing.flatMap(({ version }, at) => fetched[at].get(version) ?? []));
  }

  private async fetch(operation: Operation, lines: readonly Line[]): Promise<Fetched> {
    const fetched = new Map<string, Opened>();
    const items = await this.sources.partitions.read(operation, lines, "vectors");
    const opening = items.map(async (item, at) => {
      if (item) fetched.set(lines[at].version, { line: item.line, embedded: await this.open(item) });
    });
    await Promise.all(opening);
    return fetched;
  }

  private async open(item: StoredItem): Promise<Embedded> {
    const { dims } = this.embedder.settings;
    const vectors = await this.sources.codec.vectors(item);
    if (vectors && vectors.dims !== dims) {
      const problem = `index.dims is ${dims}, but ${itemName(item.line)} has vectors of ${vectors.dims} numbers`;
      const next = "After a change of model, embed every item again with store.copyFrom(store, { overwrite: true }).";
      throw new RedisDeltaError("EMBEDDING_FAILED", `${problem}. ${next}`);
    }
    const embedded = vectors ? embeddedOf(vectors) : [];
    const bytes = (vectors?.numbers.byteLength ?? 0) + OVERHEAD_BYTES * embedded.length;
    this.sources.cache.learn(item.line, { embedded }, bytes);
    return embedded;
  }
}
