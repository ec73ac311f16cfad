import { setTimeout as sleep } from "node:timers/promises";
import { isError } from "../errors.js";
import { addressName } from "../format/address.js";
import { ancestorMissing } from "../format/ancestry.js";
import type { LogEvent } from "../format/event.js";
import { isSameEdition, versionText } from "../format/version.js";
import { lacksBases, readBases } from "./bases.js";
import type { Change } from "./change.js";
import { Draft } from "./draft.js";
import { Plan } from "./plan.js";
import { read, Reader } from "./reader.js";
import { NotIndexed, type Reply, statusOf, ThreadChanged, threadErased, wrongOwner } from "./refusals.js";
import { unshelve } from "./replace.js";
import { sync } from "./sync.js";
import type { Thread } from "./thread.js";
import type { View } from "./view.js";

/** The owner that a write is made for. */
export interface Claim {
  /** As `meta` holds it. */
  readonly owner: string;
  /** Whether the thread has just been given an entry in the owner's index. Only then can it become the owner's. */
  readonly isIndexed: boolean;
}

/** A caller's condition on its writes. It is checked against the very version that they are appended at. */
export interface Guard {
  /** Whether the caller is sure to be told that its work failed. Its records are then marked as an aborted run's. */
  readonly hasFailed?: boolean;
  /** Throws or rejects to refuse the changes. */
  check(reader: Reader, changes: readonly Change[]): Promise<void> | undefined;
  /** Told that Redis has confirmed a refusal. */
  refuse?(error: unknown): void;
  /** Told once the changes are stored, by the last of the events that hold them. */
  accept(event: LogEvent, changes: readonly Change[]): void;
}

export interface AppendTerms {
  readonly lockToken: string;
  readonly claim?: Claim | undefined;
  readonly guard?: Guard | undefined;
}

const HELD_PAUSE_MS = 2;

/** Throws if the changes may not be stored. Resolves to how many checkpoints they add. */
async function check(reader: Reader, changes: readonly Change[], { claim, guard }: AppendTerms): Promise<number> {
  const { isErased, state } = reader.thread.cache;
  if (isErased) throw threadErased();
  if (claim && (state?.owner ?? claim.owner) !== claim.owner) throw wrongOwner();
  const checking = guard?.check(reader, changes);
  if (checking) await checking;
  if (claim && state?.owner === undefined && !claim.isIndexed) throw new NotIndexed();
  const added = new Set<string>();
  for (const change of changes) {
    if (change.kind !== "checkpoint") continue;
    const { namespace, id, header } = change;
    const { parentId, replayed } = header;
    if (parentId !== undefined && replayed.length > 0 && !added.has(addressName({ namespace, id: parentId }))) {
      const parent = await reader.find(namespace, parentId);
      if (!parent?.checkpoint && !parent?.history) throw ancestorMissing(parentId, replayed[0]);
    }
    const isNewest = namespace === "" && id > (reader.head ?? "");
    if (isNewest || !(await reader.find(namespace, id))?.checkpoint) added.add(addressName(change));
  }
  return added.size;
}

/** Says whether Redis has the event. If not, the cache has caught up with what it has instead. */
async function send(
  thread: Thread,
  view: View,
  event: LogEvent,
  expected: Expected,
  terms: AppendTerms,
): Promise<boolean> {
  const { cache, keyspace } = thread;
  const { version } = event;
  const stamp = versionText(version);
  const owner = terms.claim?.owner ?? expected.owner;
  const { ttlMs } = keyspace.settings;
  const args = [expected.stamp, stamp, version.events, event.bytes];
  let isBare = !owner && !terms.lockToken && !ttlMs && !cache.state?.ttl;
  let reply: Reply | number;
  for (;;) {
    const sent = isBare
      ? thread.send<Reply | number>("append", args, { keys: thread.keys.own, replicate: true })
      : thread.send<Reply | number>("append", [...args, expected.owner, owner, ttlMs, terms.lockToken], {
          replicate: true,
        });
    view.values.catalog.catchUp(); // The next write needs it, and now there is time.
    reply = await sent;
    if (typeof reply === "number" || statusOf(reply) === "stale") break;
    if (statusOf(reply) === "held") await sleep(HELD_PAUSE_MS);
    else isBare = false;
  }
  if (typeof reply === "number") {
    // A read may have brought the event already.
    if (view.version.events === version.events - 1) view.add(event, stamp);
    if (cache.view === view) cache.state = { owner: owner || undefined, ttl: cache.state?.ttl, updated: reply };
  } else {
    // The event may have landed, and only its reply have been lost.
    const hasLanded = async (reader: Reader): Promise<boolean> =>
      isSameEdition(reader.version, version) && (await reader.digestAt(version.events)) === version.digest;
    if (!(await read(thread, hasLanded, true))) return false;
  }
  [expected.stamp, expected.owner] = [stamp, owner];
  return true;
}

/** What the next event expects of the thread. */
interface Expected {
  stamp: string;
  owner: string;
}

/** Plans the changes against what the reader has, and appends them. Says whether they landed. */
async function attempt(
  reader: Reader,
  expected: Expected,
  changes: readonly Change[],
  checkpoints: number,
  terms: AppendTerms,
): Promise<boolean> {
  const { thread, view } = reader;
  const { values } = view;
  if (lacksBases(values, changes)) await readBases(reader, changes);
  const draft = new Draft(reader.version);
  const plan = new Plan(draft, values.catalog, thread.keyspace.codec);
  let landed = reader.version.deltas;
  let isStored = false;
  try {
    for (const change of changes) {
      const sealing = plan.add(change, change.signal?.aborted || terms.guard?.hasFailed);
      if (sealing) await sealing;
    }
    const events = draft.events(checkpoints);
    for (const event of events) {
      if (!(await send(thread, view, event, expected, terms))) return false;
      landed = event.version.deltas;
    }
    values.head = plan.head ?? values.head;
    terms.guard?.accept(events.at(-1)!, changes);
    return (isStored = true);
  } finally {
    // Content that went ahead of its records stays, and the next attempt links to it.
    for (const { stored, bytes } of plan.added) {
      if (stored.number <= landed) values.keep(stored, bytes);
      else stored.gone = true;
    }
    if (!isStored) values.isPrimed = false;
  }
}

/**
 * Stores changes atomically, at the version that this process knows. If the thread has moved on, it catches up and plans
 * again. One call at a time may use a thread's cache. Resolves to how many checkpoints the thread gained.
 */
export async function append(thread: Thread, changes: readonly Change[], terms: AppendTerms): Promise<number> {
  const { cache } = thread;
  for (let isConfirmed = false, isStale = false; ;) {
    if (isStale || !cache.view) {
      await sync(thread, true);
      [isConfirmed, isStale] = [true, false];
      continue;
    }
    const reader = new Reader(thread, cache.view);
    const expected = { stamp: cache.view.stamp, owner: cache.state?.owner ?? "" };
    let isChecked = false;
    try {
      const checkpoints = await check(reader, changes, terms);
      isChecked = true;
      if (cache.shelved) await unshelve(thread);
      if (await attempt(reader, expected, changes, checkpoints, terms)) return checkpoints;
      isConfirmed = true;
    } catch (error) {
      // Only Redis can refuse a write, and the cache may be out of date.
      const isDoubtful = !isChecked && !isConfirmed && !(error instanceof NotIndexed);
      isStale = error instanceof ThreadChanged || isDoubtful;
      if (isStale) continue;
      if (isError(error, "THREAD_CONFLICT", "THREAD_NOT_FOUND", "THREAD_ERASED")) terms.guard?.refuse?.(error);
      throw error;
    }
  }
}
