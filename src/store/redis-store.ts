import { BaseStore, type Item, type Operation, type OperationResults } from "@langchain/langgraph-checkpoint";
import { RedisDeltaError } from "../errors.js";
import { parseOptions } from "../options.js";
import { openConnection, type RedisClient } from "../redis/open.js";
import { copyFrom, type CopyFromResult, type StoreSource } from "./copy.js";
import type { StoreItem, StoreSearchItem } from "./item-codec.js";
import { Items } from "./items.js";
import {
  type CopyFromOptions,
  copyFromOptions,
  type RedisStoreOptions,
  type StoreGetOptions,
  storeOptions,
  type StorePutOptions,
  type StoreSearchOptions,
} from "./options.js";

/** A URL in three parts: up to its host, its host and port, and the rest. */
const NODE_URL = /^(\w+:\/\/(?:.*@)?)([^/?]+)(.*)$/s;

/** LangGraph's long-term Store, on Redis or Valkey with no modules. */
export class RedisStore extends BaseStore {
  private readonly items: Items;

  /**
   * With a URL the store connects at first use, and does not keep an idle process alive. With a client it borrows that,
   * and `end()` leaves it open. There is no setup step.
   */
  constructor(urlOrClient: string | RedisClient, options: RedisStoreOptions = {}) {
    super();
    const settings = parseOptions(storeOptions, options, "RedisStore");
    this.items = new Items(openConnection(urlOrClient, settings), settings);
    // A store gets logged with the graph that holds it, and its options may hold a password or an API key.
    Object.defineProperty(this, "items", { enumerable: false, writable: false });
  }

  /** Connects to `url` now, or says why it cannot. The store owns the connection, and `end()` closes it. */
  static async fromUrl(url: string, options: RedisStoreOptions = {}): Promise<RedisStore> {
    if (typeof url !== "string") throw new RedisDeltaError("INVALID_ARGUMENT", "fromUrl needs a Redis URL.");
    const store = new RedisStore(url, options);
    await store.items.partitions.connection.connect();
    return store;
  }

  /** The official Redis store's name for `fromUrl`. */
  static fromConnString(url: string, options?: RedisStoreOptions): Promise<RedisStore> {
    return RedisStore.fromUrl(url, options);
  }

  /** The official Redis store's way to reach a Cluster. The first node's URL gives the credentials for all. */
  static async fromCluster(nodes: readonly { url: string }[], options: RedisStoreOptions = {}): Promise<RedisStore> {
    const hosts = Array.isArray(nodes) ? nodes.map((node) => NODE_URL.exec(String(node?.url))) : [];
    if (hosts.length === 0 || hosts.includes(null)) {
      throw new RedisDeltaError("INVALID_ARGUMENT", 'fromCluster needs a list such as [{ url: "redis://host:6379" }].');
    }
    const [, start, , rest] = hosts[0]!;
    const url = `${start}${hosts.map((parts) => parts![2]).join(",")}${rest}`;
    return RedisStore.fromUrl(url, { ...options, connection: { ...options.connection, cluster: true } });
  }

  /** The reads of a batch see none of its writes. If an operation is invalid or an embedding fails, nothing is stored. */
  async batch<Op extends Operation[]>(operations: Op): Promise<OperationResults<Op>> {
    if (!Array.isArray(operations)) throw new RedisDeltaError("INVALID_ARGUMENT", "batch needs an array.");
    return (await this.items.batch(operations)) as OperationResults<Op>;
  }

  override async get(namespace: string[], key: string, options?: StoreGetOptions): Promise<StoreItem | null> {
    const operation = { namespace, key, refreshTTL: options?.refreshTTL };
    return (await this.batch([operation]))[0] as StoreItem | null;
  }

  /** `index` names the fields to embed, and `options.ttl` is the item's own TTL in minutes. */
  override async put(
    namespace: string[],
    key: string,
    value: Item["value"],
    index?: false | string[] | StorePutOptions,
    options?: Pick<StorePutOptions, "ttl">,
  ): Promise<void> {
    const isOptions = typeof index === "object" && index !== null && !Array.isArray(index);
    const third = options ? { ...(isOptions ? index : { index }), ...options } : index;
    // `BaseStore` checks the namespace by its version's rules, and hands the rest to `batch` as it is.
    return super.put(namespace, key, value, third as string[] | undefined);
  }

  /** With a query, the nearest items come first. Without one they come in `order`, which is by namespace unless set. */
  override async search(namespacePrefix: string[], options: StoreSearchOptions = {}): Promise<StoreSearchItem[]> {
    return (await this.batch([{ ...options, namespacePrefix }]))[0] as StoreSearchItem[];
  }

  /** Deletes every item in a namespace and in those under it, and resolves to their number. Works on a full server. */
  async deleteNamespace(prefix: string[]): Promise<number> {
    const labels = this.items.requests.labels(prefix);
    if (labels.length === 0) {
      throw new RedisDeltaError(
        "INVALID_ARGUMENT",
        "deleteNamespace needs a label, or it would erase the whole store.",
      );
    }
    const operation = this.items.operation("deleteNamespace");
    return operation.run(() => this.items.erase(operation, labels));
  }

  /** Copies the items of any other store in, with their times. It can be run again after a failure. */
  async copyFrom(source: StoreSource, options: CopyFromOptions = {}): Promise<CopyFromResult> {
    const { prefix, overwrite } = parseOptions(copyFromOptions, options, "copyFrom");
    if (typeof source?.search !== "function" || typeof source.listNamespaces !== "function") {
      throw new RedisDeltaError("INVALID_ARGUMENT", "copyFrom needs a store to copy from.");
    }
    const kind = !overwrite ? "add" : source === this ? "put" : "replace";
    const operation = this.items.operation("copyFrom");
    return operation.run(() => copyFrom(this.items, operation, source, { prefix, kind }));
  }

  /** Scans the whole database, and makes the listings name exactly the items that it finds. */
  async repair(): Promise<void> {
    const operation = this.items.operation("repair");
    return operation.run(() => this.items.repair(operation));
  }

  /** Does nothing: there is nothing to set up. Other stores need the call. */
  async setup(): Promise<void> {}

  /** Waits for the writes under way, then closes the connection if the store opened it. */
  end(): Promise<void> {
    return this.items.end();
  }

  /** `BaseStore`'s name for `end`. */
  override stop(): Promise<void> {
    return this.end();
  }

  /** The official Redis store's name for `end`. */
  close(): Promise<void> {
    return this.end();
  }
}
