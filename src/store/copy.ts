import type { BaseStore, Item } from "@langchain/langgraph-checkpoint";
import { isError, RedisDeltaError } from "../errors.js";
import type { Operation } from "../redis/operation.js";
import type { Items } from "./items.js";
import type { Put } from "./partitions.js";
import { runsOf } from "./runs-of.js";

/** What `copyFrom` needs of a store. The official Redis store has this much, though it is no `BaseStore`. */
export interface StoreSource {
  search(prefix: string[], options: { limit: number; offset: number }): Promise<SourceItem[]>;
  listNamespaces: BaseStore["listNamespaces"];
}

type SourceItem = Pick<Item, "namespace" | "key" | "value"> &
  Partial<Record<"createdAt" | "updatedAt" | "created_at" | "updated_at", Date>>;

export interface CopyFromResult {
  copied: number;
  /** Items that this store had already, and kept. */
  skipped: number;
}

const PAGE = 500;
/** As many items as have their texts embedded in one call. */
const RUN = 100;
/** A line holds its time in microseconds, which a number holds exactly until the year 2255. */
const LAST_MS = 9e12;

const nameOf = ({ namespace, key }: SourceItem): string => JSON.stringify([namespace, key]);

function timeOf(date: Date | undefined): number | undefined {
  const ms = new Date(date ?? NaN).getTime();
  return ms >= 0 && ms < LAST_MS ? ms : undefined;
}

/** A `RedisStore` pages through any number of items in this order, whatever its own. Other stores ignore it. */
function pageOf(source: StoreSource, prefix: string[], limit: number, offset: number): Promise<SourceItem[]> {
  const options = { limit, offset, order: "namespace" };
  return source.search(prefix, options);
}

/** `PostgresStore` refuses to search the empty prefix, and the official Redis store lists only some namespaces. */
async function prefixesToSearch(source: StoreSource, prefix: string[]): Promise<string[][]> {
  if (prefix.length > 0) return [prefix];
  try {
    await pageOf(source, [], 1, 0);
    return [[]];
  } catch (error) {
    if (isError(error) || !/namespace/i.test(String(error))) throw error;
  }
  const roots = new Set<string>();
  for (let offset = 0, page; (page = await source.listNamespaces({ limit: PAGE, offset })).length > 0;) {
    for (const [root] of page) roots.add(root);
    offset += page.length;
  }
  return [...roots].map((root) => [root]);
}

/** Each item under a prefix, once. */
async function* itemsUnder(source: StoreSource, prefix: string[]): AsyncGenerator<SourceItem[]> {
  const seen = new Set<string>();
  const unseen = (page: SourceItem[]): SourceItem[] =>
    page.filter((item) => !seen.has(nameOf(item)) && seen.add(nameOf(item)));
  let [offset, hasShifted] = [0, false];
  for (let page; (page = await pageOf(source, prefix, PAGE, offset)).length > 0 || offset > 0;) {
    const before = offset > 0 ? await pageOf(source, prefix, 1, offset - 1) : [];
    // Items that expire move later ones forward, past the offset. The item before it is then a new one, or none.
    if (offset > 0 && !before.some((item) => seen.has(nameOf(item)))) hasShifted = true;
    if (page.length === 0) break;
    offset += page.length;
    const fresh = unseen(page);
    if (fresh.length === 0 && offset > 2 * (seen.size + PAGE)) {
      throw new RedisDeltaError("CANNOT_MIGRATE", "The source's search returns the same items at every offset.");
    }
    yield fresh;
  }
  // A store that sorts by time may order ties anew for each page. Pages that repeat some items have left out others.
  if (hasShifted || seen.size < offset) yield unseen(await pageOf(source, prefix, offset + PAGE, 0));
}

/** Gives a put its source's times. Items of one millisecond keep the order in which they came. */
function timekeeper(kind: Put["kind"]): (put: Put, item: SourceItem) => Put {
  let [lastMs, tie] = [-1, 0];
  return (put, item) => {
    const createdMs = timeOf(item.createdAt ?? item.created_at);
    if (createdMs === undefined) return { ...put, kind };
    [lastMs, tie] = [createdMs, createdMs === lastMs ? Math.min(tie + 1, 999) : 0];
    const updatedMs = timeOf(item.updatedAt ?? item.updated_at) ?? createdMs;
    return { ...put, kind, createdUs: createdMs * 1000 + tie, updatedMs };
  };
}

/** Copies the items of another store in, with their times, and embeds them with this store's model. */
export async function copyFrom(
  items: Items,
  operation: Operation,
  source: StoreSource,
  { prefix, kind }: { prefix: string[]; kind: Put["kind"] },
): Promise<CopyFromResult> {
  const { requests, partitions, writes } = items;
  const result = { copied: 0, skipped: 0 };
  const withTimes = timekeeper(kind);
  const copy = async (run: SourceItem[]): Promise<number> => {
    const addresses = run.map(({ namespace, key }) => requests.address(requests.labels(namespace), key));
    // An item that will be kept is not embedded, so a second run costs little.
    const held = await partitions.read(operation, addresses, "nothing");
    const places = [...run.keys()].filter((at) => kind !== "add" || !held[at]);
    return writes.write(operation, addresses, async () => {
      const puts = await items.prepare(places.map((at) => requests.put(addresses[at], { value: run[at].value })));
      return puts.map((put, i) => {
        const kept = held[places[i]];
        // Only when a store is copied onto itself, to embed it again, is the item the same, and keeps its TTL.
        const ttl = kind === "put" && kept ? { ttlMs: kept.ttlMs, leftMs: Math.max(kept.leftMs, 1) } : {};
        return withTimes({ ...put, ...ttl }, run[places[i]]);
      });
    });
  };
  for (const start of await prefixesToSearch(source, prefix)) {
    for await (const page of itemsUnder(source, start)) {
      // Some stores match a prefix as text, and so also find ["users", "10"] under ["users", "1"].
      const under = page.filter(({ namespace }) => start.every((label, at) => namespace[at] === label));
      for (const run of runsOf(under, RUN)) {
        const copied = await copy(run);
        result.copied += copied;
        result.skipped += run.length - copied;
      }
    }
  }
  return result;
}
