import { objectName, originOf, parseObjectName } from "../../format/object-name.js";
import type { Operation } from "../../redis/operation.js";
import { describe } from "../../log/describe.js";
import type { Keyspace } from "../../log/keyspace.js";
import { labelOf } from "../../format/object.js";
import { releaseObject, type Verdict } from "../../log/stub.js";
import type { Thread } from "../../log/thread.js";
import { isError } from "../../errors.js";
import { type Tier, tierOf } from "./tier.js";

export interface Collection {
  /** How many of the keyspace's objects were found. */
  objects: number;
  removed: number;
  /** How many were left because they may be another deployment's. */
  foreign: number;
  /** Set when nothing was removed because Redis knows the thread of none of the many objects. */
  unrecognised: boolean;
}

export interface CollectTerms {
  readonly signal?: AbortSignal | undefined;
  /** Removes leftovers even if Redis knows the thread of none, and those that may be another deployment's. */
  readonly force?: boolean | undefined;
}

interface Found {
  readonly thread: Thread;
  readonly object: string;
}

const AT_ONCE = 32;
/** So many objects, and not one of their threads: more likely a Redis that is empty or the wrong one than expiry. */
const MAX_UNRECOGNISED = 100;

/** The keyspace's objects, in pages. Whatever else is in the store is passed over. */
async function* pagesOf(tier: Tier, operation: Operation, signal?: AbortSignal): AsyncGenerator<Found[]> {
  const page: Found[] = [];
  for await (const name of tier.objects.list(`${tier.folder}/`)) {
    signal?.throwIfAborted();
    const named = parseObjectName(name);
    if (!named?.object.startsWith(tier.folder)) continue;
    const threadId = named.threadId ?? labelOf((await tier.objects.get(name)) ?? Buffer.alloc(0))?.threadId;
    if (threadId === undefined || objectName(threadId, named.object) !== name) continue;
    page.push({ thread: tier.keyspace.coldThread(threadId, operation), object: named.object });
    if (page.length === AT_ONCE) yield page.splice(0);
  }
  yield page;
}

async function exists({ thread }: Found): Promise<boolean> {
  try {
    return (await describe(thread)) !== undefined;
  } catch (error) {
    if (!isError(error, "THREAD_TORN", "DATA_DAMAGED", "FORMAT_TOO_NEW")) throw error;
    return true;
  }
}

/** How many objects there are, if Redis has the thread of none; else 0. */
async function countUnrecognised(pages: AsyncIterable<Found[]>): Promise<number> {
  let count = 0;
  for await (const page of pages) {
    if ((await Promise.all(page.map(exists))).includes(true)) return 0;
    count += page.length;
  }
  return count;
}

/**
 * A server knows only the objects of its own run. Those from before a restart or a failover are this deployment's if it
 * still uses one that the same run made no earlier. A copy of a deployment thus leaves what the original made since.
 */
class Origins {
  private readonly newestUsed = new Map<string, number>();
  private readonly oldestUnknown = new Map<string, number>();

  note(object: string, verdict: Verdict): void {
    const { origin, time } = originOf(object);
    const { newestUsed, oldestUnknown } = this;
    if (verdict === "used") newestUsed.set(origin, Math.max(time, newestUsed.get(origin) ?? 0));
    if (verdict === "unknown") oldestUnknown.set(origin, Math.min(time, oldestUnknown.get(origin) ?? Infinity));
  }

  isOurs(object: string): boolean {
    const { origin, time } = originOf(object);
    return this.covers(origin, time);
  }

  /** Whether an object was passed over that has since turned out to be ours. */
  get missedAny(): boolean {
    return [...this.oldestUnknown].some(([origin, time]) => this.covers(origin, time));
  }

  private covers(origin: string, time: number): boolean {
    return time <= (this.newestUsed.get(origin) ?? -1);
  }
}

/** Goes through the objects once. */
async function removeFree(
  tier: Tier,
  pages: AsyncIterable<Found[]>,
  origins: Origins,
  force: boolean,
): Promise<Collection> {
  const collection = { objects: 0, removed: 0, foreign: 0, unrecognised: false };
  const removeIfFree = async ({ thread, object }: Found): Promise<void> => {
    const verdict = await releaseObject(thread, object, tier.graceMs, force || origins.isOurs(object));
    origins.note(object, verdict);
    collection.objects++;
    if (verdict === "unknown") collection.foreign++;
    if (verdict !== "free" && verdict !== "revoked") return;
    await tier.remove(thread, [object]);
    await tier.finishDeletion(thread);
    collection.removed++;
  };
  for await (const page of pages) await Promise.all(page.map(removeIfFree));
  return collection;
}

/** Removes the objects that crashes and expiry have left behind. Safe beside any other work, and beside itself. */
export async function collectObjects(keyspace: Keyspace, terms: CollectTerms = {}): Promise<Collection> {
  const { signal, force = false } = terms;
  const tier = tierOf(keyspace);
  const operation = keyspace.operation("collectObjects", undefined, { paged: true });
  const pages = (): AsyncGenerator<Found[]> => pagesOf(tier, operation, signal);
  return operation.run(async () => {
    const strangers = force ? 0 : await countUnrecognised(pages());
    if (strangers > MAX_UNRECOGNISED) return { objects: strangers, removed: 0, foreign: 0, unrecognised: true };
    const origins = new Origins();
    const first = await removeFree(tier, pages(), origins, force);
    if (!origins.missedAny) return first;
    const second = await removeFree(tier, pages(), origins, force);
    return { ...first, removed: first.removed + second.removed, foreign: second.foreign };
  });
}
