import type { Codec } from "../codec/codec.js";
import type { Image } from "../format/image.js";
import type { ThreadKeys } from "../format/keys.js";
import type { Connection, ScriptName } from "../redis/connection.js";
import type { Argument } from "../redis/driver.js";
import type { Operation } from "../redis/operation.js";
import { lastStandIns } from "./block.js";
import type { Reply } from "./refusals.js";
import { View } from "./view.js";

export interface KeyspaceSettings {
  readonly prefix: string;
  readonly timeoutMs: number;
  /** The default TTL in ms, or 0. */
  readonly ttlMs: number;
  readonly refreshOnRead: boolean;
  /** 0 turns the cache off. */
  readonly cacheBytes: number;
}

/** The fields of a thread's `meta`. */
export type Meta = Readonly<Record<string, string | undefined>>;

/** What `meta` says about a thread beside its log. */
export interface ThreadState {
  /** As `packOwner` gives it. */
  owner: string | undefined;
  /** The thread's own TTL in ms, 0 when it is pinned; absent when it follows the default. */
  ttl: number | undefined;
  /** The last write, in ms. */
  updated: number;
}

/** What can be said of a thread without opening its log. */
export interface Facts extends ThreadState {
  readonly checkpoints: number;
  readonly uncompacted: number;
  /** Of the stored data, without Redis's own overhead. */
  readonly bytes: number;
  readonly info: string | undefined;
  /** The id of the object that holds an offloaded thread. */
  readonly object: string | undefined;
  /** When the thread last came back from an object, in ms. */
  readonly returned: number | undefined;
}

/** A log that is not in Redis in today's format. It is read from memory, until a replace puts it in place. */
export interface Shelved {
  readonly image: Image;
  /** The fields of `meta` to set when it is put in place; "" removes one. */
  readonly fields: Readonly<Record<string, string>>;
  /** The keys that go then. */
  readonly oldKeys: readonly string[];
  /** What must be stored before it is put in place. */
  readonly prepare?: ((thread: Thread) => Promise<void>) | undefined;
  readonly onPlaced?: (() => void) | undefined;
}

/** Reads threads of formats 1 and 2. */
export interface Legacy {
  factsOf(meta: Meta): Facts;
  /** Throws if the thread has lost a key. */
  assertWhole(thread: Thread, meta: Meta): Promise<void>;
  /** Throws `ThreadChanged` if `meta` is no longer the thread's. */
  load(thread: Thread, meta: Meta): Promise<Shelved>;
}

/** What the threads of a keyspace ask of the place where offloaded ones are. */
export interface ColdTier {
  /** Reads an offloaded thread, of any format. Throws `ThreadChanged` if it is no longer in `object`. */
  load(thread: Thread, object: string, meta: Meta): Promise<Shelved>;
  /** Removes all the objects of a thread that is being deleted. Those that `meta` names have been given up. */
  removeAll(thread: Thread, meta: Meta): Promise<void>;
  /** Removes the objects that expired threads of this id have left. Those of a thread that exists stay. */
  removeExpired(thread: Thread): Promise<void>;
  /** To call once a thread that goes on has ceased to be this owner's. */
  disown(thread: Thread, owner: string): Promise<void>;
  /** Removes every object of a thread but the one that holds it, whether Redis names it or not. */
  removeSpares(thread: Thread): Promise<void>;
  /** To call before a thread gets a TTL, so that its objects can be removed once it has expired. */
  expectExpiry(thread: Thread): Promise<void>;
  close(): void;
}

/** What the threads of a keyspace share. */
export interface Shared {
  readonly connection: Connection;
  readonly codec: Codec;
  readonly settings: KeyspaceSettings;
  readonly coldTier?: ColdTier | undefined;
  legacy(): Promise<Legacy>;
}

/** What a process remembers of one thread. It is never believed on its own: Redis confirms it on every call. */
export class ThreadCache {
  /** Absent until Redis has been asked. */
  view: View | undefined;
  /** Absent while there is no such thread. */
  state: ThreadState | undefined;
  isErased = false;
  /** Set while the view is of a shelved log, with the stamp that Redis gave for it. */
  shelved: (Shelved & { readonly stamp: string; readonly isOffloaded: boolean }) | undefined;
  /** The first read, which others wait for so as not to fetch the same. */
  loading: Promise<unknown> | undefined;
  private bytesAfterShrink = 0;

  constructor(readonly keys: ThreadKeys) {}

  /** About how much heap it takes. */
  get bytes(): number {
    return Math.ceil((this.view?.bytes ?? 0) + 6 * (40 + this.keys.stem.length));
  }

  forget(): void {
    this.view = this.state = this.shelved = undefined;
    this.bytesAfterShrink = 0;
  }

  /** Takes note that there is no such thread. A first write that is under way keeps its view. */
  observeAbsence(isErased: boolean): View {
    if (this.view?.exists) this.forget();
    this.isErased = isErased;
    return (this.view ??= new View());
  }

  /** Past `limit`, keeps only what the next steps will build on. Returns its size. */
  shrinkTo(limit: number): number {
    const { bytes, view } = this;
    if (!view || bytes <= Math.max(limit, 1.5 * this.bytesAfterShrink)) return bytes;
    view.values.shrink(lastStandIns(view.blocks));
    if (!this.shelved) view.dropBlocks();
    return (this.bytesAfterShrink = this.bytes);
  }
}

interface Sending {
  /** In place of the thread's usual keys, and after them. */
  readonly keys?: readonly string[] | undefined;
  readonly moreKeys?: readonly string[] | undefined;
  readonly replicate?: boolean;
}

/** An operation in a keyspace, for work that is about no one thread. */
export type Caller = Pick<Thread, "keyspace" | "operation">;

/** One operation's handle on one thread. */
export class Thread {
  readonly keys: ThreadKeys;
  /** Whether a read starts the TTL anew. */
  renews: boolean;
  /** Whether a read brings an offloaded thread back into Redis. */
  bringsBack = true;
  /** Whether a read loads a log that is elsewhere. If not, it fails on one. */
  opensShelved = true;
  /** Spares the next read its call, because Redis has only just confirmed the cache. */
  isConfirmed = false;
  /** Whether its writes are only in passing, and not worth a wait. */
  isOptional = false;

  constructor(
    readonly keyspace: Shared,
    readonly id: string,
    readonly operation: Operation,
    readonly cache: ThreadCache,
  ) {
    this.keys = cache.keys;
    this.renews = keyspace.settings.refreshOnRead;
  }

  /** Runs a script that follows lua/lib/thread.lua. */
  send<Answer = Reply>(script: ScriptName, args: readonly Argument[], options?: Sending): Promise<Answer> {
    const usual = options?.keys ?? this.keys.all;
    const keys = options?.moreKeys ? [...usual, ...options.moreKeys] : usual;
    const call = { script, keys, args, replicate: options?.replicate, isOptional: this.isOptional };
    return this.keyspace.connection.run(this.operation, call) as Promise<Answer>;
  }
}
