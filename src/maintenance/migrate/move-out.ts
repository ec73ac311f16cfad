import type { CheckpointMetadata, CheckpointTuple } from "@langchain/langgraph-checkpoint";
import { DiffHandle, isChain } from "../../delta/write-log.js";
import { isError, messageOf } from "../../errors.js";
import { addressName } from "../../store/slot-key.js";
import { ForeignReader } from "./foreign-reader.js";
import {
  assertRebuildable,
  compare,
  hasNewWrites,
  namesOf,
  oldestFirst,
  parentsMissing,
  type Side,
  tipsOf,
  wentApart,
} from "./history.js";
import { identify } from "./identify.js";
import { Preflight } from "./preflight.js";
import { type AnySaver, cannotMigrate, configAt, type Listed, readListed, type Terms } from "./reader.js";
import { Renumbering } from "./renumbering.js";
import { writeCalls } from "./write-calls.js";

type Checkpoint = CheckpointTuple["checkpoint"];

/** `put` takes a bare chain for a mistake, since a plain reducer would hand it one. */
export function storable(checkpoint: Checkpoint): Checkpoint {
  const values = Object.entries(checkpoint.channel_values).map(([channel, value]) => [
    channel,
    isChain(value) ? new DiffHandle(undefined, { kind: "loaded", chain: value }) : value,
  ]);
  return { ...checkpoint, channel_values: Object.fromEntries(values) };
}

async function writing(target: AnySaver, work: () => Promise<unknown>): Promise<void> {
  await work().catch((cause: unknown) => {
    if (isError(cause)) throw cause;
    const problem = `${identify(target).name} refused a write: ${messageOf(cause)}`;
    throw cannotMigrate(problem, "It may hold the start of the thread; migrating again completes it.", { cause });
  });
}

async function putWrites(target: AnySaver, threadId: string, at: Listed, tuple: CheckpointTuple): Promise<void> {
  for (const { writes, taskId, path } of writeCalls(tuple, at.namespace)) {
    await writing(target, () => target.putWrites(configAt(threadId, at.namespace, at.id), writes, taskId, path));
  }
}

/**
 * Whether the target holds anything that the source does not. The source is read last, so that the answer is no when
 * the two are one database, where erasing the target's copy would erase the thread.
 */
async function hasMore(threadId: string, target: Side, source: Side): Promise<boolean> {
  const inSource = namesOf(await source.reader.list(threadId));
  if (target.listed.some((at) => !inSource.has(addressName(at)))) return true;
  for (const at of tipsOf(target.listed)) if (await hasNewWrites(threadId, target, source, at)) return true;
  return false;
}

/** Reads the whole thread once, and works out each checkpoint's header and new versions. Writes nothing. */
async function rehearse(target: AnySaver, threadId: string, source: Side, held: readonly Listed[], terms: Terms) {
  const preflight = new Preflight(target, terms.acceptLoss);
  const renumbering = new Renumbering(target, !identify(target).isMemory);
  const present = namesOf(held);
  const orphans = namesOf(parentsMissing([...source.listed, ...held]));
  const steps = [];
  for (const at of oldestFirst(source.listed)) {
    terms.signal?.throwIfAborted();
    const tuple = await readListed(source.reader, threadId, at);
    const [{ channel_versions, versions_seen }, newVersions] = renumbering.fit(at.namespace, tuple.checkpoint);
    if (orphans.has(addressName(at))) assertRebuildable(tuple, at);
    await preflight.check(tuple, newVersions);
    if (!present.has(addressName(at))) steps.push({ at, versions: { channel_versions, versions_seen }, newVersions });
  }
  return steps;
}

/**
 * Brings a saver other than ours up to date with a thread. Resolves to how many checkpoints it added, or to nothing when
 * there was nothing to do. Such a saver has no way to show a thread all at once, so it gets the oldest checkpoint first,
 * each after its pending writes: whatever it holds when the move stops is whole, and the next move adds the rest.
 */
export async function moveOut(
  target: AnySaver,
  threadId: string,
  source: Side,
  terms: Terms,
): Promise<number | undefined> {
  const reader = new ForeignReader(target);
  const held = { reader, listed: await reader.list(threadId) };
  const erases = terms.overwrite === true && (await hasMore(threadId, held, source));
  const there = erases ? { reader, listed: [] } : held;
  const standing = await compare(threadId, source, there);
  if (standing === "current") return undefined;
  if (standing === "apart") throw wentApart();
  const steps = await rehearse(target, threadId, source, there.listed, terms);
  if (erases) await writing(target, () => target.deleteThread(threadId));
  const inSource = namesOf(source.listed);
  for (const at of tipsOf(there.listed)) {
    if (!inSource.has(addressName(at)) || !(await hasNewWrites(threadId, source, there, at))) continue;
    await putWrites(target, threadId, at, await readListed(source.reader, threadId, at));
  }
  for (const [i, { at, versions, newVersions }] of steps.entries()) {
    terms.signal?.throwIfAborted();
    const tuple = await readListed(source.reader, threadId, at);
    await putWrites(target, threadId, at, tuple);
    const parent = configAt(threadId, at.namespace, at.parentId);
    const checkpoint = storable({ ...tuple.checkpoint, ...versions });
    await writing(target, () => target.put(parent, checkpoint, tuple.metadata as CheckpointMetadata, newVersions));
    terms.onCheckpoint?.(i + 1, steps.length);
  }
  return steps.length;
}
