import { isError } from "../errors.js";
import { packOwner } from "../format/keys.js";
import type { Claim } from "../log/append.js";
import type { Change } from "../log/change.js";
import { setTtl } from "../log/lifecycle.js";
import { NotIndexed } from "../log/refusals.js";
import type { Shared, Thread, ThreadState } from "../log/thread.js";
import { Operation } from "../redis/operation.js";
import { indexOf, repair } from "./confirm.js";
import { IndexUpdater, type Use } from "./index-updater.js";
import { ownerOf, readLabel } from "./label.js";
import { listIfItHasObjects } from "./object-list.js";
import { ANY_TOKEN } from "./owner-index.js";

type Send = (claim: Claim | undefined) => Promise<ThreadState>;

const startsThread = (change: Change): boolean =>
  change.kind === "checkpoint" && change.namespace === "" && change.header.parentId === undefined;

/** What reads and writes that name an owner do beyond the others. */
export class Claims {
  readonly updater: IndexUpdater;

  constructor(private readonly keyspace: Shared) {
    this.updater = new IndexUpdater(keyspace);
  }

  /** Whether the thread, as it was just read, has an owner other than `owner`. */
  isForeign(thread: Thread, owner: string | undefined): boolean {
    return owner !== undefined && (ownerOf(thread.cache.state) ?? owner) !== owner;
  }

  /**
   * A thread is in no index until its first write, which may come only at a run's end. So the run notes its owner's
   * erasure token, and that write is refused if the token has changed. Call this before the run's read, whose round trip
   * it shares, and the function that it returns afterwards. A thread that has its owner needs no token.
   */
  askErasureToken({ id, cache, keyspace }: Thread, owner: string): () => Promise<string> | undefined {
    const ask = (): Promise<string> => {
      const operation = new Operation("getTuple", id, keyspace.settings.timeoutMs, false);
      return indexOf({ keyspace, operation }, owner).erasureToken();
    };
    const early = cache.state?.owner === undefined ? ask() : undefined;
    early?.catch(() => {});
    return () => (cache.state?.owner === undefined ? (early ?? ask()) : undefined);
  }

  /** To call after a read that has started the thread's TTL anew, since its index must outlive it. */
  noteRead({ id, cache: { state } }: Thread): void {
    const use = state?.owner === undefined ? undefined : this.useOf(id, state);
    if (use && use.ttlMs > 0) this.updater.queue(ownerOf(state)!, use);
  }

  /**
   * As `setTtl`. With `looksFirst`, a round trip is spent on learning the owner, whose index then gets the TTL first, so
   * that no crash leaves it the shorter-lived.
   */
  async setTtl(thread: Thread, ms: number | undefined, looksFirst: boolean): Promise<boolean> {
    const keep = async (owner: string | undefined): Promise<void> => {
      if (owner !== undefined) await indexOf(thread, owner).update([], ms ?? this.keyspace.settings.ttlMs);
    };
    const expected = looksFirst ? (await readLabel(thread))?.owner : ownerOf(thread.cache.state);
    await keep(expected);
    const found = await setTtl(thread, ms);
    if (ownerOf(found) !== expected) await keep(ownerOf(found));
    return found !== undefined;
  }

  /** Has `send` write the changes: as `owner`, if there is one, whose thread it becomes if it is nobody's. */
  async write(
    thread: Thread,
    owner: string | undefined,
    changes: readonly Change[],
    send: Send,
    erasureToken?: string,
  ): Promise<ThreadState> {
    try {
      const state = await send(owner === undefined ? undefined : { owner: packOwner(owner), isIndexed: false });
      if (state.owner !== undefined) this.updater.note(owner ?? ownerOf(state)!, this.useOf(thread.id, state));
      return state;
    } catch (error) {
      if (isError(error, "THREAD_ERASED")) thread.cache.forget();
      if (!(error instanceof NotIndexed)) throw error;
      // Changes that go on from a thread which is gone began earlier, and any erasure counts against them.
      const isStart = thread.cache.state !== undefined || changes.some(startsThread);
      return this.acquire(thread, owner!, erasureToken ?? (isStart ? ANY_TOKEN : ""), send);
    }
  }

  private async acquire(thread: Thread, owner: string, token: string, send: Send): Promise<ThreadState> {
    const { id, cache } = thread;
    const index = indexOf(thread, owner);
    const { score, old } = await index.add(id, cache.state?.ttl ?? this.keyspace.settings.ttlMs, { token });
    if (cache.state) await listIfItHasObjects(index, id);
    try {
      const state = await send({ owner: packOwner(owner), isIndexed: true });
      this.updater.note(owner, { ...this.useOf(id, state), seen: score, old });
      return state;
    } catch (error) {
      // An erased thread must not leave its id behind in the index. Any other pending entry is removed in time.
      if (isError(error, "THREAD_ERASED")) {
        await repair(index, { now: score, entries: [{ threadId: id, score }] }).catch(() => {});
      }
      throw error;
    }
  }

  private useOf(threadId: string, state: ThreadState): Use {
    return { threadId, score: state.updated, ttlMs: state.ttl ?? this.keyspace.settings.ttlMs };
  }
}
