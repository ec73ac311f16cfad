import { isError } from "../../errors.js";
import { describe } from "../../log/describe.js";
import type { Keyspace } from "../../log/keyspace.js";
import { deleteThread } from "../../log/lifecycle.js";
import { DELETING, sparesOf } from "../../log/objects.js";
import type { Thread } from "../../log/thread.js";
import { trimObjectLists } from "../../owners/object-list.js";
import type { Operation } from "../../redis/operation.js";
import { type IsNeededElsewhere, lookForCopies } from "./heartbeats.js";
import { dropEntry, entryOf, noteLeftover } from "./ledger.js";
import {
  LONGEST_OFFLOAD_MS,
  type ObjectId,
  objectName,
  oldPathOf,
  parseId,
  parseName,
  pathOf,
  threadIdIn,
} from "./object-name.js";
import { labelOf } from "./object.js";
import { keepFindable, spareSince, type Tier, tierOf } from "./tier.js";

export interface Collection {
  /** How many of the keyspace's objects were found. */
  objects: number;
  removed: number;
  /** How many were left because another Redis may need them. */
  foreign: number;
  /** Set when there are many objects and all are foreign, which is how an empty Redis or the wrong one looks. */
  unrecognised: boolean;
}

export interface CollectTerms {
  readonly signal?: AbortSignal | undefined;
  /** Takes every object for this deployment's. */
  readonly force?: boolean | undefined;
}

interface Found {
  readonly thread: Thread;
  readonly object: ObjectId;
}

interface Sweep {
  readonly tier: Tier;
  readonly force: boolean;
  readonly isNeededElsewhere: IsNeededElsewhere;
}

type Outcome = "kept" | "removed" | "foreign";

const AT_ONCE = 32;
const MAX_UNRECOGNISED = 100;

/** The keyspace's objects, in pages. Whatever else is in the store is passed over. */
async function* pagesOf(tier: Tier, operation: Operation, signal?: AbortSignal): AsyncGenerator<Found[]> {
  const folder = await tier.folder({ operation });
  const page: Found[] = [];
  for (const path of [pathOf(folder), oldPathOf(folder)]) {
    for await (const name of tier.objects.list(path)) {
      signal?.throwIfAborted();
      const named = parseName(name);
      if (!named || !name.startsWith(path)) continue;
      const threadId = threadIdIn(named.part) ?? labelOf((await tier.objects.get(name)) ?? Buffer.alloc(0))?.threadId;
      if (threadId === undefined || objectName(threadId, named.object) !== name) continue;
      page.push({ thread: tier.keyspace.coldThread(threadId, operation), object: named.object });
      if (page.length === AT_ONCE) yield page.splice(0);
    }
  }
  yield page;
}

/** For an object that its thread does not name, and so never will. Its grace starts when that is first seen. */
async function collectLeftover({ tier, force, isNeededElsewhere }: Sweep, { thread, object }: Found): Promise<Outcome> {
  const { isOurs, since } = await entryOf(thread, object);
  if (!isOurs && !force) return "foreign";
  if (tier.graceLeft(since ?? (isOurs ? Date.now() : object.time)) > 0) {
    if (since === undefined && isOurs) await noteLeftover(thread, object);
    return "kept";
  }
  if (isNeededElsewhere(object, since ?? Date.now())) return "foreign";
  await tier.objects.delete(objectName(thread.id, object));
  await dropEntry(thread, object);
  return "removed";
}

async function collectOne(sweep: Sweep, found: Found): Promise<Outcome> {
  const { tier, isNeededElsewhere } = sweep;
  const { thread, object } = found;
  const described = await describe(thread);
  const holder = described?.object;
  const note = sparesOf(described?.meta ?? {}).get(object.id);
  if (holder === DELETING) {
    await deleteThread(thread, { applies: (facts) => facts.object === DELETING });
    return note === undefined ? "kept" : "removed";
  }
  if (holder !== object.id && note === undefined) {
    // A damaged stub may have named this object.
    return holder === undefined || parseId(holder) ? collectLeftover(sweep, found) : "kept";
  }
  const isDue = note !== undefined && tier.graceLeft(spareSince(note)) === 0;
  const isHeld = isDue && isNeededElsewhere(object, spareSince(note));
  if (isDue && !isHeld && (await tier.remove(thread, object, note))) return "removed";
  // Release 0.2 has left no record of its objects, and a crash may have undone one.
  if (described!.ttlMs !== null) await keepFindable(thread, object, described!);
  return isHeld ? "foreign" : "kept";
}

/** A thread that cannot be read may be in any of its objects. */
function keepIfUnreadable(error: unknown): Outcome {
  if (isError(error, "THREAD_TORN", "DATA_DAMAGED", "FORMAT_TOO_NEW")) return "kept";
  throw error;
}

/** Removes the objects that have not been needed for the grace. Safe beside any other work, and beside itself. */
export async function collectObjects(keyspace: Keyspace, terms: CollectTerms = {}): Promise<Collection> {
  const { signal, force = false } = terms;
  const tier = await tierOf(keyspace);
  const operation = keyspace.operation("collectObjects", undefined, { paged: true });
  return operation.run(async () => {
    const [caller, started] = [{ keyspace, operation }, Date.now()];
    await tier.beat(operation);
    const isNeededElsewhere = force ? (): boolean => false : await lookForCopies(tier.objects, caller, tier.graceMs);
    const sweep = { tier, force, isNeededElsewhere };
    const withObjects = new Set<string>();
    const counts = { kept: 0, removed: 0, foreign: 0 };
    for await (const page of pagesOf(tier, operation, signal)) {
      const outcomes = await Promise.all(page.map((found) => collectOne(sweep, found).catch(keepIfUnreadable)));
      for (const [i, outcome] of outcomes.entries()) {
        counts[outcome]++;
        if (outcome !== "removed") withObjects.add(page[i].thread.id);
      }
    }
    const { kept, removed, foreign } = counts;
    const objects = kept + removed + foreign;
    // A place with no object at all may be the wrong one.
    if (objects > 0) {
      const settled = started - LONGEST_OFFLOAD_MS;
      await trimObjectLists(caller, ({ threadId, score }) => score < settled && !withObjects.has(threadId));
    }
    return { objects, removed, foreign, unrecognised: foreign === objects && foreign > MAX_UNRECOGNISED };
  });
}
