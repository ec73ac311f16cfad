import { isUtf8 } from "node:buffer";
import { crc32 } from "node:zlib";
import { damaged, isError } from "../errors.js";
import { pageNames, parseDirectory, parseSealed, sealedText } from "../format/directory.js";
import { parseEvent } from "../format/event.js";
import { isSameEdition, parseVersion } from "../format/version.js";
import type { Argument } from "../redis/driver.js";
import type { Block } from "./block.js";
import { factsOf, LEGACY_STREAMS, metaOf, numberIn } from "./describe.js";
import { type Reply, statusOf, ThreadChanged, threadOffloaded } from "./refusals.js";
import { unshelve } from "./replace.js";
import { Thread, type ThreadCache } from "./thread.js";
import { View } from "./view.js";

type Update = [status: Buffer, meta: Buffer[], directory: Buffer, events: Buffer[], pages: Buffer[]];

/** What Redis holds does not go on from what the process knows, as after a failover. */
class Diverged extends Error {}

/** The last event that the process knows is in a block that the reply had no room for. That is no sign of damage. */
class Unconfirmed extends Diverged {}

function attachPages(blocks: readonly Block[], pairs: readonly Buffer[]): void {
  if (pairs.length === 0) return;
  const pages = new Map<string, Buffer>();
  for (let i = 0; i < pairs.length; i += 2) pages.set(pairs[i].toString(), pairs[i + 1]);
  for (const block of blocks) {
    const names = block.bytes ? [] : pageNames(block.row);
    if (!pages.has(names[0])) continue;
    const bytes = Buffer.concat(names.map((name) => pages.get(name)!));
    // A damaged block is reported by the read that needs it.
    if (crc32(bytes) === block.row.checksum) block.bytes = bytes;
  }
}

function takeDirectory(view: View, sealed: string, bytes: Buffer, pages: readonly Buffer[]): void {
  if (sealed === "") throw new Diverged();
  if (crc32(bytes) !== parseSealed(sealed).checksum) throw damaged("the directory is missing or fails its checksum");
  const directory = parseDirectory(bytes);
  if (sealedText(directory, bytes) !== sealed || !isSameEdition(directory.version, view.version)) {
    throw damaged("the directory does not fit the thread");
  }
  const blocks = view.blocksOf(directory.rows);
  attachPages(blocks, pages);
  const { events } = directory.version;
  const shared = Math.min(events, view.version.events);
  const [ours, theirs] = [
    shared === view.version.events ? view.version.digest : view.digestAt(shared),
    view.digestAt(shared, blocks),
  ];
  if (theirs === undefined) throw new Unconfirmed();
  if (events < view.directory.version.events || ours !== theirs) throw new Diverged();
  view.adopt(directory, sealed, blocks);
}

/** Says whether the view is up to date. It is not when the reply was full. */
function takeUpdate(cache: ThreadCache, [, fields, directory, events, pages]: Update, knownEvents: number): boolean {
  // A write names the owner that it expects, and would never match one that is no text.
  if (!isUtf8(fields[2])) throw damaged("the thread's owner cannot be read");
  const [stamp, sealed, owner, ttl, updated] = fields.map(String);
  const target = parseVersion(stamp);
  const isKnown = cache.view !== undefined && isSameEdition(cache.view.version, target);
  const view = isKnown ? cache.view! : new View(target);
  const before = view.version;
  if (sealed !== view.sealed) takeDirectory(view, sealed, directory, pages);
  // A write of this process may have been acknowledged while the reply was on its way.
  const first = Math.max(isKnown ? knownEvents : 0, view.directory.version.events);
  for (const bytes of events.slice(view.version.events - first)) {
    const event = parseEvent(view.version, Buffer.from(bytes));
    if (!event) throw new Diverged();
    view.add(event);
  }
  if (view.version !== before) view.values.fallBehind();
  // A thread whose first run has not written yet has a version, and neither events nor blocks.
  if (target.events === 0) view.stamp = stamp;
  const isComplete = view.stamp === stamp;
  if (!isComplete && (events.length === 0 || view.version.events >= target.events)) throw new Diverged();
  cache.view = view;
  cache.shelved = undefined;
  cache.isErased = false;
  cache.state = { owner: owner || undefined, ttl: numberIn(ttl), updated: Number(updated) };
  return isComplete;
}

async function takeShelved(thread: Thread, stamp: string, fields: readonly Buffer[]): Promise<void> {
  const { cache, keyspace } = thread;
  const meta = metaOf(fields);
  const { object, owner, ttl, updated } = await factsOf(thread, meta);
  if (object !== undefined && !keyspace.coldTier) throw threadOffloaded();
  const shelved = await (object === undefined
    ? (await keyspace.legacy()).load(thread, meta)
    : keyspace.coldTier!.load(thread, object, meta));
  cache.forget();
  cache.view = View.of(shelved.image);
  cache.view.values.fallBehind();
  cache.shelved = { ...shelved, stamp, isOffloaded: object !== undefined };
  cache.state = { owner, ttl, updated };
  cache.isErased = false;
}

/**
 * A read brings an offloaded thread back, and converts one of an older format if it must start its TTL anew. It needs
 * neither: where Redis takes no write, the thread is read from memory.
 */
async function tryUnshelving(thread: Thread): Promise<void> {
  const { cache, keyspace } = thread;
  const renews = thread.renews && (cache.state!.ttl ?? keyspace.settings.ttlMs) > 0;
  if (!(cache.shelved!.isOffloaded ? thread.bringsBack : renews)) return;
  const inPassing = new Thread(keyspace, thread.id, thread.operation, cache);
  inPassing.isOptional = true;
  await unshelve(inPassing, renews).catch((error: unknown) => {
    if (isError(error, "THREAD_ERASED")) throw new ThreadChanged();
    if (!isError(error)) throw error;
  });
}

function unlessChanged(error: unknown): void {
  if (!(error instanceof ThreadChanged)) throw error;
}

function ask(thread: Thread, wantsHead: boolean): Promise<Reply | 0> {
  const { view, shelved, state } = thread.cache;
  const args: Argument[] = [shelved?.stamp ?? view?.stamp ?? "", view?.sealed ?? "", wantsHead ? "1" : ""];
  if (thread.renews || state?.owner || state?.ttl !== undefined) args.push(state?.owner ?? "", state?.ttl ?? "");
  if (thread.renews) args.push(thread.keyspace.settings.ttlMs);
  if (!view?.exists) return thread.send("read", args, { moreKeys: thread.keys.legacy(LEGACY_STREAMS) });
  return thread.send("read", args, { keys: thread.renews ? thread.keys.all : thread.keys.own });
}

async function catchUp(thread: Thread, wantsHead: boolean): Promise<View> {
  const { cache } = thread;
  for (let hasStartedOver = false; ;) {
    const { view, shelved } = cache;
    const [version, sealed] = [view?.version, view?.sealed];
    const reply = await ask(thread, wantsHead);
    if (reply === 0 && cache.view === view) {
      // A scan may have left it shelved, or a server that took no write.
      if (cache.shelved) await tryUnshelving(thread).catch(unlessChanged);
      return view!;
    }
    // The reply answers what was asked, and other calls may have taught the cache more since.
    if (reply === 0 || cache.view !== view || cache.shelved !== shelved || view?.sealed !== sealed) continue;
    const isOvertaken = view?.version !== version;
    const status = statusOf(reply);
    try {
      if (status === "ok") {
        // Redis answered as to a caller that knows nothing.
        if (shelved) cache.forget();
        if (takeUpdate(cache, reply as Update, version?.events ?? 0)) return cache.view!;
      } else if (isOvertaken) continue;
      else if (status !== "shelved") return cache.observeAbsence(status === "erased");
      else if (!thread.opensShelved) throw threadOffloaded();
      else {
        await takeShelved(thread, String(reply[1]), reply[2] as Buffer[]);
        const loaded = cache.view!;
        await tryUnshelving(thread);
        return loaded;
      }
    } catch (error) {
      if (error instanceof ThreadChanged || (error instanceof Diverged && isOvertaken)) continue;
      cache.forget();
      if (error instanceof Unconfirmed) continue;
      if (!(error instanceof Diverged)) throw error;
      if (!view?.exists || hasStartedOver) throw damaged("the log fails its checksum");
      hasStartedOver = true;
    }
  }
}

/**
 * Brings the cache up to what Redis has, in one call unless that is very much. The view of an absent thread is empty.
 * With `wantsHead`, a first read also fetches the blocks that the head needs.
 */
export function sync(thread: Thread, wantsHead = false): Promise<View> {
  const { cache } = thread;
  if (thread.isConfirmed) {
    thread.isConfirmed = false;
    if (cache.view) return Promise.resolve(cache.view);
  }
  if (cache.loading) {
    // That read began before this call, so Redis must still confirm it.
    const again = (): Promise<View> => (cache.view ? sync(thread, wantsHead) : catchUp(thread, wantsHead));
    return cache.loading.then(again, (error: unknown) => (isError(error, "TIMEOUT") ? Promise.reject(error) : again()));
  }
  if (cache.view) return catchUp(thread, wantsHead);
  const loading = catchUp(thread, wantsHead).finally(() => (cache.loading = undefined));
  return (cache.loading = loading);
}
