import { LRUCache } from "lru-cache";
import type { Codec } from "../codec/codec.js";
import { ThreadKeys } from "../format/keys.js";
import type { Connection } from "../redis/connection.js";
import { Operation } from "../redis/operation.js";
import { type ColdTier, type KeyspaceSettings, type Legacy, type Shared, Thread, ThreadCache } from "./thread.js";

/** A thread that is in use is not shrunk below this size, however small the cache. */
const WORKING_BYTES = 8 * 1024 * 1024;

/** What the threads under one prefix share: the connection, the codec and the cache. */
export class Keyspace implements Shared {
  /** Set with the `offload` option. */
  coldTier: ColdTier | undefined;
  private readonly caches: LRUCache<string, ThreadCache> | undefined;

  constructor(
    readonly connection: Connection,
    readonly codec: Codec,
    readonly settings: KeyspaceSettings,
    readonly legacy: () => Promise<Legacy>,
  ) {
    this.caches = settings.cacheBytes > 0 ? new LRUCache({ maxSize: settings.cacheBytes }) : undefined;
  }

  operation(name: string, threadId?: string, { paged = false } = {}): Operation {
    return new Operation(name, threadId, this.settings.timeoutMs, paged);
  }

  /** A thread, with whatever this process remembers of it. A run or a write under way may have `held` on to that. */
  thread(id: string, operation: Operation, held?: ThreadCache): Thread {
    const cache = held ?? this.caches?.get(id);
    operation.cache = !this.caches ? "off" : cache?.view ? "hit" : "miss";
    const thread = new Thread(this, id, operation, cache ?? this.newCache(id));
    // Calls that come before this one ends share what it fetches.
    if (!cache) this.remember(thread);
    return thread;
  }

  /**
   * A thread for maintenance and scans, which see only what Redis has, crowd no other thread out of the cache, renew no
   * TTL and bring nothing back.
   */
  coldThread(id: string, operation: Operation, cache = this.newCache(id)): Thread {
    const thread = new Thread(this, id, operation, cache);
    thread.renews = thread.bringsBack = false;
    return thread;
  }

  /** What is remembered of a thread, without counting as a use of it. */
  peek(id: string): ThreadCache | undefined {
    return this.caches?.peek(id);
  }

  /** Keeps what an operation has learnt about its thread, within the cache's bound. */
  remember({ id, cache }: Thread): void {
    const size = cache.shrinkTo(this.caches ? this.settings.cacheBytes / 4 : WORKING_BYTES);
    // The LRU takes a new size only with a new value.
    this.caches?.delete(id);
    this.caches?.set(id, cache, { size });
  }

  forget(id: string): void {
    this.caches?.peek(id)?.forget();
    this.caches?.delete(id);
  }

  close(): void {
    this.caches?.clear();
    this.coldTier?.close();
    this.connection.close();
  }

  private newCache(id: string): ThreadCache {
    return new ThreadCache(new ThreadKeys(this.settings.prefix, id));
  }
}
