import { isError, type RedisDeltaError } from "../errors.js";
import { packOwner, ThreadKeys, unpackOwner } from "../format/keys.js";
import { describeRaw, factsOf, isLegacy } from "../log/describe.js";
import { convert } from "../log/lifecycle.js";
import { objectsOf } from "../log/objects.js";
import { statusOf } from "../log/refusals.js";
import { moveInRunIndex } from "../log/runs.js";
import type { Operation } from "../redis/operation.js";
import { type Shared, Thread, ThreadCache, type ThreadState } from "../log/thread.js";

/** A thread's owner and info. */
export interface Label {
  readonly owner?: string | undefined;
  /** As `storeInfo` gives it. */
  readonly info?: string | undefined;
}

export interface LabelledThread extends Label {
  readonly status: "ok";
  /** The last write, in ms. */
  readonly updated: number;
  /** How long the thread lives after it is used, as far as this process can tell. 0 is for ever. */
  readonly ttlMs: number;
  readonly isLegacy: boolean;
  readonly hasObjects: boolean;
  /** The field of meta, if the thread has runs. */
  readonly runs: string | undefined;
}

export type Looked =
  | LabelledThread
  | { readonly status: "absent" | "erased" }
  | { readonly status: "unreadable"; readonly error: RedisDeltaError };

export function ownerOf(state: Pick<ThreadState, "owner"> | undefined): string | undefined {
  return state?.owner === undefined ? undefined : unpackOwner(state.owner);
}

/** Reads a thread's label, without counting as a use of the thread. */
export async function lookAt(keyspace: Shared, operation: Operation, threadId: string): Promise<Looked> {
  const thread = new Thread(
    keyspace,
    threadId,
    operation,
    new ThreadCache(new ThreadKeys(keyspace.settings.prefix, threadId)),
  );
  try {
    const raw = await describeRaw(thread);
    if (!raw || raw.meta.erased) return { status: raw ? "erased" : "absent" };
    const facts = await factsOf(thread, raw.meta);
    const ttlMs = raw.ttlMs === null ? 0 : Math.max(raw.ttlMs, facts.ttl ?? keyspace.settings.ttlMs, 1);
    return {
      status: "ok",
      owner: ownerOf(facts),
      info: facts.info,
      updated: facts.updated,
      ttlMs,
      isLegacy: isLegacy(raw.meta),
      hasObjects: objectsOf(raw.meta).length > 0,
      runs: raw.meta.runs,
    };
  } catch (error) {
    if (!isError(error, "THREAD_TORN", "DATA_DAMAGED", "FORMAT_TOO_NEW")) throw error;
    return { status: "unreadable", error };
  }
}

export async function wasErased({ keyspace, operation, id }: Thread): Promise<boolean> {
  return (await lookAt(keyspace, operation, id)).status === "erased";
}

/** Nothing when there is no such thread. */
export async function readLabel({ keyspace, operation, id }: Thread): Promise<LabelledThread | undefined> {
  const looked = await lookAt(keyspace, operation, id);
  if (looked.status === "unreadable") throw looked.error;
  return looked.status === "ok" ? looked : undefined;
}

/** Says whether it did. It does not when the thread is gone, or its label is no longer `from`. */
export async function replaceLabel(thread: Thread, from: LabelledThread, to: Label): Promise<boolean> {
  if (from.isLegacy) await convert(thread);
  const args = [from, to].flatMap(({ owner, info }) => [owner === undefined ? "" : packOwner(owner), info ?? ""]);
  if (statusOf(await thread.send("relabel", args, { replicate: true })) !== "ok") return false;
  if (from.runs && from.owner !== to.owner) await moveInRunIndex(thread, from.runs, to.owner);
  return true;
}
