import { isError, RedisDeltaError } from "../errors.js";
import { type Image, withLife } from "../format/image.js";
import { packOwner } from "../format/keys.js";
import { newTag } from "../format/version.js";
import { describe, describeRaw, factsOf, isLegacy, type RawDescription } from "../log/describe.js";
import { ALL_LEGACY_STREAMS, deleteThread } from "../log/lifecycle.js";
import { readMigrationStatus } from "../log/migration-status.js";
import { objectsOf } from "../log/objects.js";
import { Reader } from "../log/reader.js";
import { ThreadChanged, threadErased, threadExists, threadNotFound, threadOffloaded } from "../log/refusals.js";
import { replace, type Replacing } from "../log/replace.js";
import { imageOf } from "../log/seal.js";
import { sync } from "../log/sync.js";
import type { Meta, Thread } from "../log/thread.js";
import { untilSettled } from "../log/until-settled.js";
import { assertSound } from "../maintenance/inspect/check.js";
import { indexOf, withEntry } from "../owners/confirm.js";
import { ownerOf } from "../owners/label.js";

/** A thread at one moment, as it is stored. It is tied to no id, prefix or server, and needs no serde. */
export interface ThreadImage extends Image {
  readonly owner?: string | undefined;
  /** As `meta` holds it. */
  readonly info?: string | undefined;
  /** The thread's own TTL in ms, 0 when it is pinned; absent when it follows the default. */
  readonly ttl?: number | undefined;
  /** The last write, in ms. Without it, storing the image counts as one. */
  readonly updated?: number | undefined;
}

export interface Publishing {
  /** Whether a thread that exists is replaced. */
  readonly overwrite?: boolean | undefined;
  /** Replaces the thread only while it has this stamp. It keeps its owner, info and own TTL where the image has none. */
  readonly stamp?: string | undefined;
  /** The thread's own TTL in ms, 0 to pin it. It takes the place of the image's. */
  readonly ttl?: number | undefined;
  /** Publishes only while the migration status is `from`, and makes it `to`. "" stands for none. */
  readonly migration?: Replacing["migration"];
  /** The thread that the image was read from, if that is of the same keyspace. */
  readonly source?: Thread | undefined;
}

/** The fields of `meta` that a replace sets itself, and the notes of objects, which a later deletion must still find. */
const KEPT_FIELDS = /^(?:format$|version$|sealed$|expires$|spare:)/;

/** Throws if the thread is absent, torn or damaged. Writers may go on meanwhile. `thread` must be a cold one. */
export function readImage(thread: Thread): Promise<ThreadImage> {
  return untilSettled(async () => {
    const reader = new Reader(thread, await sync(thread));
    const described = await describe(thread);
    if (!described) throw threadNotFound();
    // The owner and the info must be those of this log, and not of a thread that has taken its id since.
    const life = thread.cache.shelved?.stamp ?? reader.version.life;
    if (!described.stamp.startsWith(life)) throw new ThreadChanged();
    const { info, ttl, updated } = described;
    const image = await imageOf(reader);
    await assertSound(thread, image);
    return { ...image, owner: ownerOf(described), info, ttl, updated };
  });
}

/** The thread that is in the way, if any. One whose `meta` cannot be read is deleted to make room. */
async function occupant(target: Thread, { overwrite, stamp }: Publishing): Promise<RawDescription | undefined> {
  try {
    const raw = await describeRaw(target);
    if (raw?.meta.erased) throw threadErased();
    if (raw) await factsOf(target, raw.meta);
    return raw;
  } catch (error) {
    if (!overwrite || stamp !== undefined || !isError(error, "THREAD_TORN", "DATA_DAMAGED")) throw error;
    await deleteThread(target);
    return undefined;
  }
}

async function conversionOf(meta: Meta): Promise<Replacing["fields"]> {
  return isLegacy(meta) ? (await import("../legacy/index.js")).fieldsOf(meta) : {};
}

/** A thread that has ceased to be the owner's may have been erased, and its copy would bring it back. */
async function assertStillOwned(source: Thread, image: ThreadImage): Promise<void> {
  const described = await describe(source);
  if (!described) throw threadNotFound();
  const { life } = image.directory.version;
  if (ownerOf(described) === image.owner && (described.meta.version ?? life).startsWith(life)) return;
  const problem = "The thread was replaced or handed over while it was being copied";
  throw new RedisDeltaError("THREAD_BUSY", `${problem}. Nothing was changed; try again.`);
}

async function publish(target: Thread, log: Image, image: ThreadImage, publishing: Publishing): Promise<void> {
  const { overwrite, stamp, migration, source } = publishing;
  const raw = await occupant(target, publishing);
  if (stamp === undefined ? raw && !overwrite : raw?.stamp !== stamp) throw threadExists();
  const meta: Meta = raw?.meta ?? {};
  const old = raw && (await factsOf(target, meta));
  const kept = stamp === undefined ? undefined : old;
  const owner = image.owner ?? ownerOf(kept);
  // An erasure of the old owner will not find this thread, so their objects cannot wait for their grace.
  const loser = ownerOf(old) === owner ? undefined : ownerOf(old);
  const dispossesses = loser !== undefined && objectsOf(meta).length > 0;
  const { coldTier } = target.keyspace;
  if ((dispossesses || old?.object !== undefined) && !coldTier) throw threadOffloaded();
  const ttl = publishing.ttl ?? image.ttl ?? kept?.ttl;
  const { keys } = target;
  const runKeys = raw ? [keys.runs, keys.events] : [];
  const dropped = [...Object.keys(meta), "runs", "busy", "mark", "unwritten", "overtaken"].filter(
    (name) => !KEPT_FIELDS.test(name),
  );
  const fields = {
    ...(kept ? await conversionOf(meta) : Object.fromEntries(dropped.map((name) => [name, ""]))),
    owner: owner === undefined ? "" : packOwner(owner),
    info: image.info ?? kept?.info ?? "",
    ttl: String(ttl ?? ""),
    updated: String(image.updated ?? ""),
  };
  const catchUp = async (): Promise<{ image: Image; stamp: string }> => {
    const now = await describeRaw(target);
    if (!now || now.meta.version === undefined) throw new ThreadChanged();
    return { image: log, stamp: now.stamp };
  };
  const terms: Replacing = {
    stamp: raw?.stamp ?? "",
    expect: kept && { owner: meta.owner ?? "", info: meta.info ?? "", ttl: meta.ttl ?? "" },
    fields,
    oldKeys: [...(kept ? [] : runKeys), ...(raw && isLegacy(meta) ? keys.legacy(ALL_LEGACY_STREAMS) : [])],
    renews: true,
    migration,
    catchUp: overwrite && stamp === undefined ? catchUp : undefined,
  };
  const store = (): Promise<string> => replace(target, log, terms);
  const checkSource = source && ((): Promise<void> => assertStillOwned(source, image));
  // A thread is in its owner's index before it appears.
  if (owner === undefined) await store();
  else await withEntry(indexOf(target, owner), target.id, ttl ?? target.keyspace.settings.ttlMs, store, checkSource);
  if (dispossesses) await coldTier!.removeSpares(target);
  if (loser !== undefined) await coldTier?.disown(target, loser);
}

/** Stores an image as `target`, whole or not at all. Throws `THREAD_EXISTS` if one of the terms does not hold. */
export function writeImage(target: Thread, image: ThreadImage, publishing: Publishing): Promise<void> {
  const log = withLife(image, newTag(), newTag());
  const { migration } = publishing;
  return untilSettled(async () => {
    try {
      await publish(target, log, image, publishing);
    } catch (error) {
      const isOvertaken = error instanceof ThreadChanged && migration !== undefined;
      throw isOvertaken && (await readMigrationStatus(target)).status !== migration.from ? threadExists() : error;
    }
  });
}
