// Deleting and rewriting a thread must leave none of its older objects, and Redis may not know them all: a crash or a
// restore can have undone an offload. What ties an object to the thread is its life. Another deployment that shares the
// place may have a thread of the same id, but never of the same life.
import type { Image } from "../../format/image.js";
import { parseVersion } from "../../format/version.js";
import { describeRaw } from "../../log/describe.js";
import { unlessUnreadable } from "../../log/lifecycle.js";
import { objectsOf, sparesOf } from "../../log/objects.js";
import type { Meta, Thread } from "../../log/thread.js";
import type { Finder } from "./finder.js";
import { findPlace } from "./heartbeats.js";
import { dropEntry, entryOf, noteLate } from "./ledger.js";
import { mayBeOnItsWay, type ObjectId, objectName, parseIds } from "./object-name.js";
import type { GuardedStore } from "./object-store.js";

/** Where a keyspace's objects are. */
export interface Place {
  readonly objects: GuardedStore;
  readonly finder: Finder;
  folder(thread: Thread): Promise<string>;
  /** Nothing when the store does not have it. */
  open(thread: Thread, object: ObjectId): Promise<Image | undefined>;
}

/** Nothing for an object of version 1 that cannot be opened. */
async function lifeOf(place: Place, thread: Thread, object: ObjectId): Promise<string | undefined> {
  return object.life ?? (await place.open(thread, object).catch(unlessUnreadable))?.directory.version.life;
}

async function ownLife(meta: Meta): Promise<string | undefined> {
  if (meta.version !== undefined) return parseVersion(meta.version).life;
  return meta.layout === undefined ? undefined : (await import("../../legacy/index.js")).lifeOf(meta);
}

/** Those of the `found` objects that are the thread's although Redis does not name them. None can become the thread. */
async function unnamed(place: Place, thread: Thread, meta: Meta, found: readonly ObjectId[]): Promise<ObjectId[]> {
  const named = objectsOf(meta);
  if (found.every(({ id }) => named.includes(id))) return [];
  // An offload that began after `meta` was read has noted its object before writing it.
  const since = objectsOf((await describeRaw(thread).catch(unlessUnreadable))?.meta ?? {});
  const lives = [await ownLife(meta).catch(unlessUnreadable)];
  for (const object of parseIds(named)) lives.push(await lifeOf(place, thread, object));
  const own: ObjectId[] = [];
  for (const object of found) {
    if (named.includes(object.id) || since.includes(object.id)) continue;
    const life = await lifeOf(place, thread, object);
    // What cannot be opened is nobody's only copy. The ledger knows the earlier threads of this id that have expired.
    if (life === undefined || lives.includes(life) || (await entryOf(thread, object)).isOurs) own.push(object);
  }
  return own;
}

/** Removes the spares of `meta`, which have been given up, and the thread's objects that Redis does not name. */
export async function purge(place: Place, thread: Thread, meta: Meta): Promise<void> {
  await findPlace(place.objects, thread);
  const spares = parseIds(sparesOf(meta).keys());
  const folders = new Set([await place.folder(thread), ...spares.map(({ folder }) => folder)]);
  const found = (await Promise.all([...folders].map((folder) => place.finder.find(folder, thread.id)))).flat();
  // These go first, since the spares may be all that tells the thread's life to a call that is repeated.
  for (const object of await unnamed(place, thread, meta, found)) {
    await place.objects.delete(objectName(thread.id, object));
    await dropEntry(thread, object);
  }
  for (const object of spares) {
    const mayBeLate = mayBeOnItsWay(object) && !found.some(({ id }) => id === object.id);
    if (mayBeLate && place.objects.canList) await noteLate(thread, object);
    await place.objects.delete(objectName(thread.id, object));
  }
}
