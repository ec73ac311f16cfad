import { quote, RedisDeltaError } from "../../errors.js";
import { check } from "../../maintenance/inspect/check.js";
import { threadNotFound } from "../../log/refusals.js";
import { encodeObject } from "../../format/object.js";
import { beginOffload, commitOffload, type Departure, releaseObject } from "../../log/stub.js";
import { scan } from "../../log/scan.js";
import { type Thread, ThreadChanged } from "../../log/thread.js";
import { nameOf, type Tier, tierOf } from "./tier.js";

export interface OffloadResult {
  /** Whether this call offloaded the thread: not if it was offloaded already, or has not been idle for `idleFor`. */
  offloaded: boolean;
  checkpoints: number;
  /** Of the thread's stored data, without Redis's own overhead. */
  bytes: number;
  /** Of the object that this call wrote, or 0. */
  objectBytes: number;
}

export interface OffloadTerms {
  readonly idleMs?: number | undefined;
  readonly signal?: AbortSignal | undefined;
}

function threadBusy(): RedisDeltaError {
  const problem = "The thread changed while it was being offloaded, so this offload was given up";
  return new RedisDeltaError("THREAD_BUSY", `${problem}. Nothing was lost; try again once it is idle.`);
}

function notReadBack(name: string): RedisDeltaError {
  const problem = `The object store accepted ${quote(name)}, and did not give the same bytes back`;
  return new RedisDeltaError("OBJECT_STORE_FAILED", `${problem}. The thread stays in Redis.`);
}

/** Resolves to the object's size. */
async function depart(tier: Tier, thread: Thread, { state, object }: Departure, signal?: AbortSignal): Promise<number> {
  const scanned = await scan(thread, state, { withSegments: true, signal });
  if (scanned.layout.tag !== state.layout) throw new ThreadChanged();
  // Damage is better found now than when the thread is next wanted.
  const { errors } = await check(scanned, thread.keyspace.codec);
  if (errors.length > 0) throw errors[0];
  // The owner stays in the stub, where it can change.
  const stored = { ...scanned, state: { ...state, owner: undefined } };
  const bytes = await encodeObject({ threadId: thread.id, object }, stored);
  const name = nameOf(thread, object);
  signal?.throwIfAborted();
  await tier.objects.put(name, bytes);
  // This is about to be the only copy.
  if (!(await tier.objects.get(name))?.equals(bytes)) throw notReadBack(name);
  signal?.throwIfAborted();
  const earlier = await commitOffload(thread, object, scanned);
  // The thread is out either way, and what stays is noted in its stub.
  await Promise.allSettled(earlier.map((spare) => tier.removeAfterGrace(thread, spare)));
  return bytes.length;
}

/**
 * Removes the object of an offload that failed, unless Redis did commit it. What cannot be removed now is left to a
 * sweep. Says whether someone else had given the object up first, which is then why the offload failed.
 */
async function turnBack(tier: Tier, thread: Thread, object: string): Promise<boolean> {
  const verdict = await releaseObject(thread, object, 0).catch(() => "kept");
  if (verdict === "free" || verdict === "revoked") await tier.remove(thread, [object]).catch(() => {});
  return verdict === "free";
}

/** Writes the thread as one object and, if it has not changed meanwhile, leaves only a stub in Redis. */
export async function offload(thread: Thread, { idleMs, signal }: OffloadTerms): Promise<OffloadResult> {
  const tier = tierOf(thread.keyspace);
  signal?.throwIfAborted();
  const departure = await beginOffload(thread, tier.folder, idleMs);
  if (!departure) throw threadNotFound();
  const { checkpoints, bytes } = departure.state;
  if (departure.object === "") return { offloaded: false, checkpoints, bytes, objectBytes: 0 };
  try {
    return { offloaded: true, checkpoints, bytes, objectBytes: await depart(tier, thread, departure, signal) };
  } catch (error) {
    const wasOvertaken = await turnBack(tier, thread, departure.object);
    throw wasOvertaken || error instanceof ThreadChanged ? threadBusy() : error;
  }
}
