// An owner's index is a hint. An entry is added before its thread becomes the owner's and removed after it has ceased to
// be, so a crash leaves at worst an entry too many.
import { RedisDeltaError } from "../errors.js";
import { randomToken } from "../format/bytes.js";
import { idOfMember, memberOf, ownerKeys } from "../format/keys.js";
import type { Argument, ScriptName } from "../redis/connection.js";
import type { Operation } from "../redis/operation.js";
import type { Shared } from "../log/thread.js";

/** An entry, or a place between entries. */
export interface IndexEntry {
  readonly threadId: string;
  /** The thread's last write in ms. A pending entry has the time at which it was added, plus a fraction. */
  readonly score: number;
}

export interface IndexUpdate {
  readonly threadId: string;
  /** The score that the entry had when its thread was looked at. Without it, the entry only moves up. */
  readonly seen?: number | undefined;
  /** Nothing removes the entry. */
  readonly score?: number | undefined;
}

export interface IndexPage {
  /** By the clock of the index's server. */
  readonly now: number;
  readonly entries: readonly IndexEntry[];
}

/** Stands for whichever erasure token the owner has. */
export const ANY_TOKEN = "any";

/** A pending entry is left alone for this long, because the write that it stands for may yet land. */
const PENDING_MS = 60 * 60_000;
const ENTRIES_AT_ONCE = 128;
const DAY_MS = 24 * 60 * 60_000;

/** The fraction of a pending entry's score: for a copy of another of the owner's threads, and for any other. */
const [COPY, OTHER] = [0.25, 0.5];

export const isOfCopy = ({ score }: IndexEntry): boolean => score % 1 === COPY;

export function isAwaited({ score }: IndexEntry, now: number): boolean {
  return !Number.isInteger(score) && now - score < PENDING_MS;
}

/** The order of the index: the latest first, and then by the bytes of the id. */
export function inIndexOrder(a: IndexEntry, b: IndexEntry): number {
  return b.score - a.score || Buffer.compare(memberOf(b.threadId), memberOf(a.threadId));
}

function entriesOf(reply: readonly Buffer[]): IndexEntry[] {
  return Array.from({ length: reply.length / 2 }, (_, i) => ({
    threadId: idOfMember(reply[2 * i]),
    score: Number(String(reply[2 * i + 1])),
  }));
}

/** An index lives twice as long as its thread, so it is still there if a crash keeps one renewal from reaching it. */
const indexTtl = (threadTtlMs: number): number => 2 * threadTtlMs;

function ownerErased(): RedisDeltaError {
  const problem = "The run's owner was erased after the run began, so nothing was written";
  return new RedisDeltaError("THREAD_ERASED", `${problem}. Start a new conversation under a new thread id.`);
}

/** One operation's view of one owner's index. A `ttlMs` is a thread's, and 0 for one that does not expire. */
export class OwnerIndex {
  constructor(
    readonly keyspace: Shared,
    readonly operation: Operation,
    /** See `ownerTag`. */
    readonly tag: string,
    /** Names another of the owner's sets that has this form. */
    private readonly suffix = "",
  ) {}

  /**
   * Adds a pending entry, unless the owner has been erased since `token` was read. Also picks a few entries that are
   * old enough to be of threads that have expired.
   */
  async add(
    threadId: string,
    ttlMs: number,
    { token = ANY_TOKEN, isCopy = false } = {},
  ): Promise<{ score: number; old: IndexPage }> {
    const [random, fraction] = [Math.random().toFixed(12), String(isCopy ? COPY : OTHER)];
    const args = [memberOf(threadId), token, indexTtl(ttlMs), ttlMs || DAY_MS, random, fraction];
    const [status, added, old] = await this.run<[Buffer, Buffer, Buffer[]]>("add-index-entry", args, true);
    if (String(status) === "erased") throw ownerErased();
    const score = Number(String(added));
    return { score, old: { now: score, entries: entriesOf(old) } };
  }

  /** Resolves to the ids that were to get a score and have no entry. */
  async update(updates: readonly IndexUpdate[], ttlMs?: number): Promise<string[]> {
    if (updates.length === 0 && ttlMs === undefined) return [];
    const args = updates.flatMap(({ threadId, seen, score }) => [memberOf(threadId), seen ?? "", score ?? ""]);
    const missing = await this.run<Buffer[]>("update-index", [ttlMs === undefined ? "" : indexTtl(ttlMs), ...args]);
    return missing.map(idOfMember);
  }

  /** `count` entries in order, and whether Redis would take corrections. */
  async read(count: number, after?: IndexEntry): Promise<IndexPage & { isWritable: boolean }> {
    const args = [count, after?.score ?? "", memberOf(after?.threadId ?? "")];
    const [now, entries, isWritable] = await this.run<[number, Buffer[], number]>("read-index", args);
    return { now, entries: entriesOf(entries), isWritable: isWritable === 1 };
  }

  /** Every entry that is there throughout, in no order. One may come twice. */
  async *scan(): AsyncGenerator<IndexPage> {
    let cursor = "0";
    do {
      const [now, next, entries] = await this.run<[number, Buffer, Buffer[]]>("scan-index", [cursor, ENTRIES_AT_ONCE]);
      yield { now, entries: entriesOf(entries) };
      cursor = String(next);
    } while (cursor !== "0");
  }

  /** What each erasure of the owner changes; "" if there has been none lately. */
  async erasureToken(): Promise<string> {
    return String(await this.run("erasure-token", []));
  }

  async changeErasureToken(ttlMs: number): Promise<void> {
    await this.run("erasure-token", [randomToken(), ttlMs], true);
  }

  /** For the owner's list of threads with objects. */
  async noteObjects(threadId: string): Promise<void> {
    await this.run("note-objects", [memberOf(threadId)], true);
  }

  private run<Reply>(script: ScriptName, args: readonly Argument[], replicate = false): Promise<Reply> {
    const { index, erasure } = ownerKeys(this.keyspace.settings.prefix, this.tag);
    // While a Cluster slot moves, a call that declares a key which does not exist has to wait.
    const keys = script === "add-index-entry" || script === "erasure-token" ? [index, erasure] : [index + this.suffix];
    return this.keyspace.connection.run(this.operation, { script, keys, args, replicate }) as Promise<Reply>;
  }
}
