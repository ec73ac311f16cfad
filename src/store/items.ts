import { Codec } from "../codec/codec.js";
import { groupBy } from "../group-by.js";
import type { Connection } from "../redis/connection.js";
import { Operation } from "../redis/operation.js";
import { SearchCache } from "./cache.js";
import { Embedder } from "./embedder.js";
import { ItemCodec, NO_VECTORS } from "./item-codec.js";
import { type Address, pathOf } from "./layout.js";
import { Listings } from "./listings.js";
import { fixedPrefixOf, listNamespaces } from "./namespaces.js";
import { cacheBytesOf, type StoreSettings } from "./options.js";
import { type Change, Partitions, type Put } from "./partitions.js";
import { Ranker } from "./ranking.js";
import { mayHaveEvicted, Repairs } from "./repairs.js";
import { type GetRequest, type PutRequest, type Request, Requests, type WriteRequest } from "./requests.js";
import { Search } from "./search.js";
import { textsAt } from "./texts.js";
import { allOver, WriteQueue } from "./write-queue.js";

const SECOND_US = 1_000_000;
let lastUs = 0;

/** The time in microseconds. Items made within one millisecond get rising times, which keeps them in order. */
function nextCreatedUs(): number {
  const now = Date.now() * 1000;
  return (lastUs = now > lastUs || now < lastUs - SECOND_US ? now : lastUs + 1);
}

const isWrite = (request: Request): request is WriteRequest => request.kind === "put" || request.kind === "delete";

/** The items under one prefix: the work behind `RedisStore`'s methods and the command's. */
export class Items {
  readonly partitions: Partitions;
  readonly codec: ItemCodec;
  readonly writes: WriteQueue;
  readonly requests: Requests;
  readonly listings: Listings;
  readonly cache: SearchCache;
  private readonly ranker: Ranker | undefined;
  private readonly repairs: Repairs;

  constructor(
    connection: Connection,
    private readonly settings: StoreSettings,
  ) {
    const { prefix, limits, serde, index } = settings;
    this.partitions = new Partitions(connection, prefix);
    this.codec = new ItemCodec(new Codec(limits, serde));
    this.writes = new WriteQueue(this.partitions);
    this.requests = new Requests(settings);
    this.cache = new SearchCache(cacheBytesOf(settings));
    this.repairs = new Repairs(this.partitions);
    this.listings = new Listings(this.partitions, this.repairs, this.cache, limits.maxSearchItems);
    this.ranker = index && new Ranker(this, new Embedder(index));
  }

  /** The time limit is on each call to Redis, so that a slow embedding model does not use it up. */
  operation(name: string): Operation {
    const operation = new Operation(`store.${name}`, undefined, this.settings.timeoutMs, true);
    operation.cache = "off";
    return operation;
  }

  /** As in `InMemoryStore`, a batch's reads see none of its writes, and of several writes to an item the last counts. */
  async batch(operations: readonly unknown[]): Promise<unknown[]> {
    if (operations.length === 0) return [];
    const requests = Array.from(operations, (one) => this.requests.parse(one));
    const { kind } = requests[0];
    const operation = this.operation(requests.every((request) => request.kind === kind) ? kind : "batch");
    return operation.run(async () => {
      const results: unknown[] = requests.map(() => null);
      const writes = [...new Map(requests.filter(isWrite).map((write) => [write.address.id, write])).values()];
      const addresses = writes.map(({ address }) => address);
      const reading = requests.every(isWrite) ? undefined : this.read(operation, requests, results);
      const prepare = (): Promise<Change[]> =>
        reading
          ? Promise.all([operation.aside(this.changes(writes)), reading]).then(([changes]) => changes)
          : operation.aside(this.changes(writes));
      await (writes.length > 0 ? this.writes.write(operation, addresses, prepare) : reading);
      return results;
    });
  }

  /** Copies the values and their texts before it first waits, and embeds all their texts in one call. */
  async prepare(requests: readonly PutRequest[]): Promise<Put[]> {
    const updatedMs = Date.now();
    const created = requests.map(nextCreatedUs);
    // A value that is too large is refused here, before any text is made of it.
    const encoders = requests.map(({ address, value }) => this.codec.capture(address, value));
    const { index, limits } = this.settings;
    const texts =
      index && requests.map(({ value, fields }) => textsAt(value, fields, index.dims, limits.maxValueBytes));
    const values = await Promise.all(encoders.map((encode) => encode()));
    const vectors = texts && (await this.embed(requests, texts));
    return requests.map(({ address, ttlMs }, at) => ({
      kind: "put",
      address,
      createdUs: created[at],
      updatedMs,
      ttlMs,
      leftMs: ttlMs,
      value: values[at],
      vectors: vectors?.[at] ?? NO_VECTORS,
    }));
  }

  /** Deletes every item under a prefix, and counts them. */
  async erase(operation: Operation, prefix: readonly string[]): Promise<number> {
    const path = pathOf(prefix);
    await this.writes.writesUnder(path);
    const remove = (run: readonly Address[]): Promise<number> =>
      this.writes.write(operation, run, async () => run.map((address) => ({ kind: "delete", address })));
    let count = 0;
    for await (const lines of this.listings.walk(operation, prefix)) {
      // An item that Redis evicted and that was then put again has two lines, and a call takes an item once.
      const copies = [...groupBy(lines, ({ id }) => id).values()];
      count += copies.length;
      for (let left = copies; left.length > 0; left = left.filter((same) => same.length > 0)) {
        await remove(left.map((same) => same.pop()!));
      }
      this.cache.forget(lines);
    }
    // A listing that is lost together with its witness leaves no trace, and an erasure must not rest on that.
    if (!(await mayHaveEvicted(this.partitions.connection, operation))) return count;
    for await (const found of this.repairs.scan(operation)) {
      count += await remove(found.filter((address) => address.path.startsWith(path)));
    }
    return count;
  }

  /** Lists again each item that a scan of the keys finds, and drops the lines of items that are gone. */
  async repair(operation: Operation): Promise<void> {
    await this.repairs.all(operation);
    const { listings, partitions } = this;
    for await (const lines of listings.walk(operation, [])) await partitions.read(operation, lines, "nothing");
  }

  async end(): Promise<void> {
    await this.writes.writesUnder("");
    this.cache.clear();
    this.partitions.connection.close();
  }

  private async embed(requests: readonly PutRequest[], texts: readonly string[][]): Promise<Buffer[]> {
    const embedded = await this.ranker!.embedder.documents(texts);
    return Promise.all(requests.map(async ({ address }, at) => this.codec.encodeVectors(address, embedded[at])));
  }

  private changes(writes: readonly WriteRequest[]): Promise<Change[]> {
    const deletes = writes.filter((write) => write.kind === "delete");
    const puts = this.prepare(writes.filter((write) => write.kind === "put"));
    return deletes.length > 0 ? puts.then((made) => [...deletes, ...made]) : puts;
  }

  /** Fills in `results`. Each read waits for the writes that this store was given before it. */
  private async read(operation: Operation, requests: readonly Request[], results: unknown[]): Promise<void> {
    const gets = [...requests.entries()].filter((entry): entry is [number, GetRequest] => entry[1].kind === "get");
    const getting = [...groupBy(gets, ([, { renew }]) => renew)].map(async ([renew, group]) => {
      const addresses = group.map(([, { address }]) => address);
      await this.writes.writesOf(addresses);
      for (const [i, item] of (await this.partitions.read(operation, addresses, "value", renew)).entries()) {
        if (item) results[group[i][0]] = await this.codec.item(item);
      }
    });
    const finding = requests.map(async (request, at) => {
      if (request.kind === "search") {
        await this.writes.writesUnder(pathOf(request.prefix));
        results[at] = await new Search(this, operation, request).run(this.ranker);
      } else if (request.kind === "listNamespaces") {
        await this.writes.writesUnder(pathOf(fixedPrefixOf(request)));
        results[at] = await listNamespaces(this.listings, operation, request);
      }
    });
    await allOver([...getting, ...finding]);
  }
}
