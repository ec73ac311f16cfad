import { damaged, quote, RedisDeltaError } from "../../errors.js";
import type { Image } from "../../format/image.js";
import { ownerTag, unpackOwner } from "../../format/keys.js";
import { describeRaw, isLegacy } from "../../log/describe.js";
import type { Keyspace } from "../../log/keyspace.js";
import { deleteThread } from "../../log/lifecycle.js";
import { DELETING, objectsOf, sparesOf, stubObject } from "../../log/objects.js";
import { statusOf, ThreadChanged } from "../../log/refusals.js";
import { restoreRunFields } from "../../log/runs.js";
import type { ColdTier, Facts, Meta, Shelved, Thread } from "../../log/thread.js";
import { untilSettled } from "../../log/until-settled.js";
import { listThread, unlistThread } from "../../owners/object-list.js";
import type { Operation } from "../../redis/operation.js";
import { FileStore } from "./file-store.js";
import { Finder } from "./finder.js";
import { beat, type IsNeededElsewhere, lookForCopies } from "./heartbeats.js";
import { vouchFor } from "./ledger.js";
import { folderOf, Maker, mayBeOnItsWay, type ObjectId, objectName, parseId, parseIds } from "./object-name.js";
import { GuardedStore, type ObjectStore, type OwnStore } from "./object-store.js";
import { labelOf, type ObjectLabel, openObject } from "./object.js";
import { type Place, purge } from "./purge.js";
import { type S3Location, s3Store } from "./s3-store.js";

export interface TierSettings {
  /** A directory, a place in S3, or the application's own store. */
  readonly place: { readonly location: string | S3Location } | { readonly store: ObjectStore };
  readonly timeoutMs: number;
  readonly graceMs: number;
}

/** What a keyspace holds, so that this folder is loaded only when an object is needed. */
export interface DeferredTier extends ColdTier {
  loaded(): Promise<Tier>;
}

const storeAt = (location: string | S3Location): OwnStore =>
  typeof location === "string" ? new FileStore(location) : s3Store(location);

/** A process waits out a grace of up to this long. A longer one is left to sweeps and to the thread's next offload. */
const LONGEST_WAIT_MS = 7 * 86_400_000;

function objectMissing(name: string): RedisDeltaError {
  const problem = `The thread is offloaded to ${quote(name)}, which the object store does not have`;
  const next = "Check that the offload URL is the one that it was offloaded with; deleteThread() removes the thread.";
  return new RedisDeltaError("OBJECT_MISSING", `${problem}. ${next}`);
}

/** Release 0.2 puts a word before the time, and has only a word for a spare that is given up. */
export const spareSince = (note: string): number => Number(/\d+/.exec(note)?.[0] ?? 0);

/** Lets a sweep and an erasure find an object once its thread has expired. */
export async function keepFindable(thread: Thread, object: ObjectId, { owner }: Pick<Facts, "owner">): Promise<void> {
  const listing = owner !== undefined && listThread(thread, ownerTag(unpackOwner(owner)), thread.id);
  await Promise.all([vouchFor(thread, object), listing]);
}

/** The objects of one keyspace. Redis alone says which of them holds a thread. */
export class Tier implements ColdTier, Place {
  readonly objects: GuardedStore;
  readonly finder: Finder;
  readonly maker = new Maker();
  readonly graceMs: number;
  private readonly opened: OwnStore | undefined;
  private readonly timers = new Set<NodeJS.Timeout>();
  private beating: Promise<void> | undefined;

  constructor(
    readonly keyspace: Keyspace,
    { place, timeoutMs, graceMs }: TierSettings,
  ) {
    const store = "store" in place ? place.store : (this.opened = storeAt(place.location));
    this.objects = new GuardedStore(store, timeoutMs, this.opened);
    this.finder = new Finder(this.objects);
    this.graceMs = graceMs;
  }

  async folder({ operation }: Pick<Thread, "operation">): Promise<string> {
    return folderOf(await this.keyspace.connection.learnScope(operation), this.keyspace.settings.prefix);
  }

  async open(thread: Thread, object: ObjectId): Promise<(Image & Pick<ObjectLabel, "runs">) | undefined> {
    const bytes = await this.objects.get(objectName(thread.id, object));
    if (!bytes) return undefined;
    return { ...(await openObject({ threadId: thread.id, object: object.id }, bytes)), runs: labelOf(bytes)?.runs };
  }

  async load(thread: Thread, id: string, meta: Meta): Promise<Shelved> {
    if (id === DELETING) {
      // The process that began the deletion may have crashed.
      const cold = this.keyspace.coldThread(thread.id, thread.operation);
      await deleteThread(cold, { applies: ({ object }) => object === DELETING });
      throw new ThreadChanged();
    }
    const object = parseId(id);
    if (!object) throw damaged("the stub of the offloaded thread names no object");
    const image = await this.open(thread, object);
    if (!image) {
      // Another process may have deleted the thread since Redis named the object.
      if (stubObject((await describeRaw(thread))?.meta ?? {}) !== id) throw new ThreadChanged();
      throw objectMissing(objectName(thread.id, object));
    }
    const fields = isLegacy(meta) ? (await import("../../legacy/index.js")).fieldsOf(meta) : {};
    const runs = image.runs?.map(([field, value]): [string, Buffer] => [field, Buffer.from(value, "base64")]);
    const prepare = runs && ((placed: Thread): Promise<void> => restoreRunFields(placed, id, runs));
    return { image, fields, oldKeys: [], prepare, onPlaced: () => this.tidyLater(thread.id, this.graceMs) };
  }

  async removeAll(thread: Thread, meta: Meta): Promise<void> {
    await purge(this, thread, meta);
    if (meta.owner !== undefined) await unlistThread(thread, unpackOwner(meta.owner));
  }

  async removeExpired(thread: Thread): Promise<void> {
    if (this.objects.canList) return purge(this, thread, {});
    // The erasure may have left its mark in the place of the thread.
    const raw = await describeRaw(thread);
    if (raw && !raw.meta.erased) return;
    const problem = "The thread has expired, and its objects cannot be found in a store that has no `list`";
    throw new RedisDeltaError("OBJECT_STORE_FAILED", `${problem}. Give the store that method, and erase again.`);
  }

  /** Where objects can be listed, the entry stays for those of the owner's expired threads of this id. */
  async disown(thread: Thread, owner: string): Promise<void> {
    if (!this.objects.canList) await unlistThread(thread, owner);
  }

  removeSpares(thread: Thread): Promise<void> {
    return untilSettled(async () => {
      const meta = (await describeRaw(thread))?.meta ?? {};
      const spares = sparesOf(meta);
      for (const [id, note] of spares) if (!(await this.giveUp(thread, id, note))) throw new ThreadChanged();
      await purge(this, thread, meta);
      for (const id of spares.keys()) await thread.send("forget-object", [id]);
    });
  }

  async expectExpiry(thread: Thread): Promise<void> {
    const meta = (await describeRaw(thread))?.meta ?? {};
    for (const object of parseIds(objectsOf(meta))) await keepFindable(thread, object, { owner: meta.owner });
  }

  /** Calls that come together share one, since each would leave a heartbeat of its own. */
  beat(operation: Operation): Promise<void> {
    return (this.beating ??= this.folder({ operation })
      .then((folder) => beat(this.objects, { keyspace: this.keyspace, operation }, folder))
      .finally(() => (this.beating = undefined)));
  }

  /** Removes an object, unless it has held the thread since it had this note. Says whether it did. */
  async remove(thread: Thread, object: ObjectId, note: string): Promise<boolean> {
    if (!(await this.giveUp(thread, object.id, note))) return false;
    await this.objects.delete(objectName(thread.id, object));
    await thread.send("forget-object", [object.id]);
    return true;
  }

  /** How much of its grace is left to an object that has not been needed since `since`. */
  graceLeft(since: number): number {
    return this.graceMs === 0 ? 0 : Math.max(0, since + this.graceMs - Date.now());
  }

  /** Removes the spares of `meta` whose grace is over, and comes back for the others. */
  async tidy(thread: Thread, meta: Meta): Promise<void> {
    const spares = sparesOf(meta);
    let wait = Infinity;
    let isNeededElsewhere: IsNeededElsewhere | undefined;
    for (const object of parseIds(spares.keys())) {
      const note = spares.get(object.id)!;
      // A spare that has never held the thread has its own time as its note.
      if (spareSince(note) === object.time && mayBeOnItsWay(object)) continue;
      const left = this.graceLeft(spareSince(note));
      if (left > 0) {
        wait = Math.min(wait, left);
        continue;
      }
      isNeededElsewhere ??= await lookForCopies(this.objects, thread, this.graceMs);
      if (!isNeededElsewhere(object, spareSince(note))) await this.remove(thread, object, note);
    }
    this.tidyLater(thread.id, wait);
  }

  close(): void {
    for (const timer of this.timers) clearTimeout(timer);
    this.opened?.close?.();
  }

  private async giveUp(thread: Thread, id: string, note: string): Promise<boolean> {
    return statusOf(await thread.send("give-up-object", [id, note], { replicate: true })) === "ok";
  }

  private tidyLater(threadId: string, ms: number): void {
    if (Math.max(ms, this.graceMs) > LONGEST_WAIT_MS) return;
    const timer = setTimeout(() => {
      this.timers.delete(timer);
      const operation = this.keyspace.operation("removeObject", threadId, { paged: true });
      const thread = this.keyspace.coldThread(threadId, operation);
      // A failure is reported on the diagnostics channel, and leaves the object to a sweep.
      operation.run(async () => this.tidy(thread, (await describeRaw(thread))?.meta ?? {})).catch(() => {});
    }, ms);
    this.timers.add(timer.unref());
  }
}

/** The keyspace's cold tier, for work that cannot do without one. */
export async function tierOf({ coldTier }: Thread["keyspace"]): Promise<Tier> {
  if (coldTier) return (coldTier as DeferredTier).loaded();
  const next = "Give the saver the option `offload: { url }`, or the command --offload-url.";
  throw new RedisDeltaError("INVALID_OPTION", `There is no object store to offload to. ${next}`);
}
