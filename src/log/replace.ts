import { encodeDirectory, sealedText } from "../format/directory.js";
import { type Image, packedOf, pagesOf } from "../format/image.js";
import { versionText } from "../format/version.js";
import { outcomeOf, ThreadChanged } from "./refusals.js";
import { Stage } from "./stage.js";
import type { Thread } from "./thread.js";

/** The terms of a replace. */
export interface Replacing {
  /** The stamp that the thread must have; "" when there must be none. */
  readonly stamp: string;
  /** Fields of `meta` that must be as given, and fields to set. "" stands for none. Any other field stays. */
  readonly expect?: Readonly<Record<string, string>> | undefined;
  readonly fields?: Readonly<Record<string, string>> | undefined;
  /** The keys that go with the old log. */
  readonly oldKeys?: readonly string[] | undefined;
  /** Stores what must be there before it commits. */
  readonly prepare?: ((thread: Thread) => Promise<void>) | undefined;
  /** Whether it may go on when Redis is full. */
  readonly freesMemory?: boolean | undefined;
  /** Whether the thread's TTL starts anew. Otherwise it runs on. */
  readonly renews?: boolean | undefined;
  readonly lockToken?: string | undefined;
  /** Stops it before it commits. */
  readonly signal?: AbortSignal | undefined;
  /** It happens only while the migration status is `from`, and makes that `to`. */
  readonly migration?: { readonly from: string; readonly to: string } | undefined;
  /** Gives the image again with what has been appended since, and the stamp that this reaches. It only adds blocks. */
  readonly catchUp?: (() => Promise<{ image: Image; stamp: string }>) | undefined;
}

/** How long appends wait for a replace that is catching up, if it crashes. */
const HOLD_MS = 1000;

/** Swaps in a log that was built aside, in one step. Throws `ThreadChanged` if the thread is not as expected. */
export async function replace(thread: Thread, image: Image, terms: Replacing): Promise<string> {
  const { keys, keyspace } = thread;
  const { expect = {}, fields = {}, freesMemory = false, lockToken = "", migration, catchUp } = terms;
  const stage = new Stage(thread, freesMemory, terms.stamp !== "");
  const moreKeys = [keys.stage, keys.moved, keys.nothing, ...(terms.oldKeys ?? [])];
  const defaultTtl = terms.renews ? keyspace.settings.ttlMs : undefined;
  const fixed = {
    expect,
    fields,
    freesMemory,
    lockToken,
    migration,
    defaultTtl,
    token: stage.token,
    holdMs: catchUp ? HOLD_MS : 0,
  };
  let { stamp } = terms;
  await terms.prepare?.(thread);
  try {
    for (;;) {
      const directory = encodeDirectory(image.directory);
      const sealed = sealedText(image.directory, directory);
      const pages = await stage.prepare(packedOf(image).flatMap(pagesOf), directory.length);
      terms.signal?.throwIfAborted();
      const json = JSON.stringify({ ...fixed, stamp, isStaged: stage.isUsed });
      const args = [json, versionText(image.directory.version), sealed, directory, ...pages];
      if (outcomeOf(await thread.send("replace", args, { moreKeys, replicate: true })) === "ok") return sealed;
      ({ image, stamp } = await catchUp!());
    }
  } catch (error) {
    if (stage.isUsed || catchUp) await stage.release(error);
    throw error;
  }
}

/** The terms for replacing a thread as its cache has it, whether its log is in Redis or shelved. */
export function replacing({ cache: { shelved, view } }: Thread): Replacing {
  if (!shelved) return { stamp: view!.stamp };
  const { stamp, fields, oldKeys, prepare } = shelved;
  return { stamp, fields, oldKeys, prepare };
}

/** Puts a shelved log in place: it converts a thread of an older format, or brings an offloaded one back. */
export async function unshelve(thread: Thread, renews = false): Promise<void> {
  const { cache } = thread;
  const { shelved, view } = cache;
  if (!shelved || !view) return;
  const sealed = await replace(thread, shelved.image, {
    ...replacing(thread),
    renews,
    freesMemory: !shelved.isOffloaded,
  });
  shelved.onPlaced?.();
  if (cache.view !== view) throw new ThreadChanged();
  cache.shelved = undefined;
  view.sealed ||= sealed;
}
