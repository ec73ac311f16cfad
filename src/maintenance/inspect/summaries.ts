import { isError, locate, type RedisDeltaError } from "../../errors.js";
import { unpackOwner } from "../../format/keys.js";
import type { Operation } from "../../redis/operation.js";
import { describe, type Description, isLegacy } from "../../log/describe.js";
import type { Keyspace } from "../../log/keyspace.js";
import { threadIdPages } from "../../log/lifecycle.js";

export interface ThreadSummary {
  threadId: string;
  /** In all namespaces. */
  checkpoints: number;
  /** How many were written since the last compaction. */
  uncompacted: number;
  /** Of the stored data, without Redis's own overhead. */
  bytes: number;
  /** The last write, by Redis's clock. */
  updatedAt: Date;
  /** How long it has left, or `null` when it does not expire. */
  ttlMs: number | null;
  /** Absent when the thread is nobody's. */
  owner?: string;
  /** Set for a thread that is in the object store. Its `bytes` are what it would take if it came back. */
  offloaded?: true;
  /** Set for a thread that is still in format 1 or 2. Its next write or compaction converts it. */
  legacy?: true;
  /** When a thread that is in Redis last came back from the object store, if it ever has. */
  broughtBackAt?: Date;
  /** Set for a thread that is torn, damaged or of a newer format. Its other fields are then zero where unknown. */
  error?: RedisDeltaError;
}

export function summaryOf(threadId: string, described?: Description): ThreadSummary {
  const { checkpoints = 0, uncompacted = 0, bytes = 0, updated = 0, returned, object, owner } = described ?? {};
  return {
    threadId,
    checkpoints,
    uncompacted,
    bytes,
    updatedAt: new Date(updated),
    ttlMs: described?.ttlMs ?? null,
    ...(object !== undefined && { offloaded: true }),
    ...(described && isLegacy(described.meta) && { legacy: true }),
    ...(returned !== undefined && { broughtBackAt: new Date(returned) }),
    ...(owner !== undefined && { owner: unpackOwner(owner) }),
  };
}

async function summarise(keyspace: Keyspace, threadId: string, operation: Operation): Promise<ThreadSummary[]> {
  let described: Description | undefined;
  try {
    described = await describe(keyspace.coldThread(threadId, operation));
    await described?.assertWhole();
    return described ? [summaryOf(threadId, described)] : [];
  } catch (error) {
    if (!isError(error, "THREAD_TORN", "DATA_DAMAGED", "FORMAT_TOO_NEW")) throw error;
    return [{ ...summaryOf(threadId, described), error: locate(error, { threadId }) as RedisDeltaError }];
  }
}

/** The threads that `pages` name, in one round trip a page. By default those are all under the prefix, in no order. */
export async function* summaries(
  keyspace: Keyspace,
  operation: Operation,
  pages: AsyncIterable<readonly string[]> = threadIdPages(keyspace, operation),
): AsyncGenerator<ThreadSummary> {
  for await (const ids of pages)
    yield* (await operation.together(ids, (id) => summarise(keyspace, id, operation))).flat();
}
