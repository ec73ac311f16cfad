import { isError } from "../errors.js";
import { threadIdOf } from "../format/keys.js";
import { FORMAT } from "../format/version.js";
import type { Operation } from "../redis/operation.js";
import { describe, describeRaw, factsOf, isLegacy } from "./describe.js";
import { areGivenUp, DELETING, objectsOf, stubText } from "./objects.js";
import { outcomeOf, statusOf, threadOffloaded } from "./refusals.js";
import { unshelve } from "./replace.js";
import { dropFromRunIndex } from "./runs.js";
import { sync } from "./sync.js";
import type { Facts, Meta, Shared, Thread } from "./thread.js";
import { untilSettled } from "./until-settled.js";

const IDS_AT_ONCE = 256;
/** As many as a thread of format 1 or 2 can have. */
export const ALL_LEGACY_STREAMS = 250;

/** The id of each thread that has any key left, once, in no order, a few at a time. */
export async function* threadIdPages(keyspace: Shared, operation: Operation): AsyncGenerator<string[]> {
  const { prefix } = keyspace.settings;
  const seen = new Set<string>();
  for await (const keys of keyspace.connection.scan(operation, `${prefix}:{`)) {
    const ids: string[] = [];
    for (const key of keys) {
      const id = threadIdOf(prefix, key);
      if (id === undefined || seen.has(id)) continue;
      seen.add(id);
      ids.push(id);
    }
    while (ids.length > 0) yield ids.splice(0, IDS_AT_ONCE);
  }
}

export async function* threadIds(keyspace: Shared, operation: Operation): AsyncGenerator<string> {
  for await (const ids of threadIdPages(keyspace, operation)) yield* ids;
}

export interface Deletion {
  readonly lockToken?: string | undefined;
  /** Makes it an erasure: writes to the thread are refused for this many ms. */
  readonly markMs?: number | undefined;
  /** Leaves a thread alone, if it can be read, unless this says yes. */
  readonly applies?: ((facts: Facts) => boolean) | undefined;
}

export interface Deleted {
  readonly outcome: "deleted" | "absent" | "kept";
  /** What the thread was, if that could be read. */
  readonly facts: Facts | undefined;
}

export function unlessUnreadable(error: unknown): undefined {
  if (isError(error, "THREAD_TORN", "DATA_DAMAGED", "OBJECT_DAMAGED")) return undefined;
  throw error;
}

/** The set of the objects that are gone, or `false` while Redis has yet to give them up. */
async function removeObjects(thread: Thread, meta: Meta): Promise<Record<string, true> | false> {
  const [{ coldTier }, objects] = [thread.keyspace, objectsOf(meta)];
  if (!coldTier && objects.length > 0) throw threadOffloaded();
  if (!areGivenUp(meta)) return false;
  await coldTier?.removeAll(thread, meta);
  return Object.fromEntries(objects.map((object) => [object, true]));
}

/** Needs nothing of the thread to be readable. Its objects go first, so that a deletion which fails can be repeated. */
export async function deleteThread(
  thread: Thread,
  { lockToken = "", markMs, applies }: Deletion = {},
): Promise<Deleted> {
  const { keys } = thread;
  let last: Facts | undefined;
  for (;;) {
    const raw = await describeRaw(thread).catch(unlessUnreadable);
    const meta = raw?.meta ?? {};
    const facts = raw && !meta.erased ? await factsOf(thread, meta).catch(unlessUnreadable) : undefined;
    if (facts && applies && !applies(facts)) return { outcome: "kept", facts };
    // A stub whose object has been given up says less about the thread.
    if (facts && (!last || facts.object !== DELETING)) last = facts;
    const removed = JSON.stringify(await removeObjects(thread, meta));
    const oldKeys = facts && meta.format === String(FORMAT) ? [] : keys.legacy(ALL_LEGACY_STREAMS);
    const moreKeys = [keys.events, keys.stage, ...oldKeys];
    const args = [...(raw?.identity ?? ["", ""]), markMs ?? "", lockToken, removed];
    const reply = await thread.send("delete-thread", args, { moreKeys, replicate: true });
    if (statusOf(reply) === "stale") continue;
    thread.cache.forget();
    if (meta.runs) await dropFromRunIndex(thread, meta.runs);
    return { outcome: last || reply[1] === 1 ? "deleted" : "absent", facts: last };
  }
}

/**
 * Converts a thread of an older format, for a change that only today's takes. An offloaded one stays so. Says
 * whether the thread exists.
 */
export function convert(thread: Thread): Promise<boolean> {
  return untilSettled(async () => {
    const described = await describe(thread);
    if (described?.object !== undefined) {
      const args = [described.stamp, stubText(described), described.updated, described.ttl ?? ""];
      if (isLegacy(described.meta)) outcomeOf(await thread.send("convert-stub", args));
      return true;
    }
    const { exists } = await sync(thread);
    await unshelve(thread);
    return exists;
  });
}

/** `ms` is the thread's own TTL, 0 for none, or `undefined` to follow the default. Nothing if it is absent. */
export async function setTtl(thread: Thread, ms: number | undefined): Promise<Pick<Facts, "owner"> | undefined> {
  if ((ms ?? thread.keyspace.settings.ttlMs) > 0) await thread.keyspace.coldTier?.expectExpiry(thread);
  do {
    const reply = await thread.send("set-ttl", [ms ?? "", thread.keyspace.settings.ttlMs], {
      moreKeys: [thread.keys.events],
      replicate: true,
    });
    if (statusOf(reply) === "ok") return { owner: String(reply[1]) || undefined };
  } while (await convert(thread));
  return undefined;
}
