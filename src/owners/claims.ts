import { LRUCache } from "lru-cache";
import { isError } from "../errors.js";
import { escape, packOwner } from "../format/keys.js";
import { setTtl } from "../log/lifecycle.js";
import type { Shared, Thread, ThreadState } from "../log/thread.js";
import type { Change } from "../log/change.js";
import { indexOf, repair } from "./confirm.js";
import { IndexUpdater, type Use } from "./index-updater.js";
import { ownerOf, readLabel } from "./label.js";
import { ANY_TOKEN } from "./owner-index.js";
import type { Claim } from "../log/append.js";
import { NotIndexed, wrongOwner } from "../log/refusals.js";

const REMEMBERED_CHARACTERS = 8 * 1024 * 1024;
const ENTRY_CHARACTERS = 64;

type Send = (claim: Claim | undefined) => Promise<ThreadState>;

const runKey = (threadId: string, owner: string): string => `${escape(threadId)}\n${owner}`;

const startsThread = (change: Change): boolean =>
  change.kind === "checkpoint" && change.namespace === "" && change.header.parentId === undefined;

/** What reads and writes that name an owner do beyond the others. */
export class Claims {
  readonly updater: IndexUpdater;
  /**
   * A run is in no index until its first write, which may come only at its end. So the read that starts it notes the
   * owner's erasure token here, and that write is refused if the token has changed.
   */
  private readonly tokens = new LRUCache<string, string>({
    maxSize: REMEMBERED_CHARACTERS,
    sizeCalculation: (_, key) => key.length + ENTRY_CHARACTERS,
  });

  constructor(private readonly keyspace: Shared) {
    this.updater = new IndexUpdater(keyspace);
  }

  /** Whether the thread, as it was just read, has an owner other than `owner`. */
  isForeign(thread: Thread, owner: string | undefined): boolean {
    return owner !== undefined && (ownerOf(thread.cache.state) ?? owner) !== owner;
  }

  /** To call after a read for `owner` that may be the start of a run. */
  async checkRead(thread: Thread, owner: string, namespace: string): Promise<void> {
    if (this.isForeign(thread, owner)) throw wrongOwner();
    const key = runKey(thread.id, owner);
    if (thread.cache.state?.owner !== undefined) return void this.tokens.delete(key);
    // The earliest token stays: a later read must not vouch for a run that began before it. Nor must a subgraph's.
    if (namespace !== "" || this.tokens.has(key)) return;
    const token = await indexOf(thread, owner).erasureToken();
    if (!this.tokens.has(key)) this.tokens.set(key, token);
  }

  /** To call after a read that has started the thread's TTL anew, since its index must outlive it. */
  noteRead({ id, cache: { state } }: Thread): void {
    const use = state?.owner === undefined ? undefined : this.useOf(id, state);
    if (use && use.ttlMs > 0) this.updater.queue(ownerOf(state)!, use);
  }

  /** As `setTtl`. The owner's index gets the TTL first, so that no crash leaves it the shorter-lived; but only with
   * `looksFirst` is a round trip spent on learning the owner. */
  async setTtl(thread: Thread, ms: number | undefined, looksFirst: boolean): Promise<boolean> {
    const keep = async (owner: string | undefined): Promise<void> => {
      if (owner !== undefined) await indexOf(thread, owner).update([], ms ?? this.keyspace.settings.ttlMs);
    };
    const expected = looksFirst ? (await readLabel(thread))?.owner : ownerOf(thread.cache.state);
    await keep(expected);
    const exists = await setTtl(thread, ms);
    const owner = ownerOf(thread.cache.state);
    if (owner !== expected) await keep(owner);
    return exists;
  }

  /** Forgets the runs that began on a thread. */
  forget(threadId: string): void {
    const start = runKey(threadId, "");
    for (const key of Array.from(this.tokens.keys())) if (key.startsWith(start)) this.tokens.delete(key);
  }

  /** Has `send` write the changes: as `owner`, if there is one, whose thread it becomes if it is nobody's. */
  async write(thread: Thread, owner: string | undefined, changes: readonly Change[], send: Send): Promise<ThreadState> {
    const { state: known, view } = thread.cache;
    const isUnowned = known ? known.owner === undefined : view !== undefined;
    try {
      if (owner !== undefined && isUnowned) return await this.acquire(thread, owner, changes, send);
      const state = await send(owner === undefined ? undefined : { owner: packOwner(owner), isIndexed: false });
      if (state.owner !== undefined) this.updater.note(owner ?? ownerOf(state)!, this.useOf(thread.id, state));
      return state;
    } catch (error) {
      if (isError(error, "THREAD_ERASED")) thread.cache.forget();
      if (!(error instanceof NotIndexed)) throw error;
      return this.acquire(thread, owner!, changes, send);
    }
  }

  private async acquire(thread: Thread, owner: string, changes: readonly Change[], send: Send): Promise<ThreadState> {
    const { id, cache } = thread;
    const key = runKey(id, owner);
    const index = indexOf(thread, owner);
    // Changes that go on from a thread which is gone are of a run that began earlier, and any erasure counts against it.
    const isStart = changes.some(startsThread) || (cache.state !== undefined && cache.state.owner === undefined);
    const token = this.tokens.get(key) ?? (isStart ? ANY_TOKEN : "");
    const { score, old } = await index.add(id, cache.state?.ttl ?? this.keyspace.settings.ttlMs, token);
    try {
      const state = await send({ owner: packOwner(owner), isIndexed: true });
      this.tokens.delete(key);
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
