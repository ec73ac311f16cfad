import { quote, RedisDeltaError } from "../../errors.js";
import { blockBytes } from "../../format/directory.js";
import { parseVersion } from "../../format/version.js";
import { describe, describeRaw, type Description, isLegacy } from "../../log/describe.js";
import { convert } from "../../log/lifecycle.js";
import { sparesOf, stubText } from "../../log/objects.js";
import { read } from "../../log/reader.js";
import { outcomeOf, ThreadChanged, threadNotFound } from "../../log/refusals.js";
import { readRunFields } from "../../log/runs.js";
import { imageOf } from "../../log/seal.js";
import type { Thread } from "../../log/thread.js";
import { untilSettled } from "../../log/until-settled.js";
import { assertSound } from "../../maintenance/inspect/check.js";
import { dropEntry } from "./ledger.js";
import { type ObjectId, objectName } from "./object-name.js";
import { encodeObject } from "./object.js";
import { keepFindable, type Tier, tierOf } from "./tier.js";

export interface OffloadResult {
  /** Whether this call offloaded the thread: not if it was offloaded already, has an unfinished run, or is not idle. */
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

/** Notes the object that the thread is to be written to. There is none for a thread that is to stay as it is. */
async function begin(tier: Tier, thread: Thread, idleMs?: number): Promise<[Description, ObjectId?]> {
  const described = await describe(thread);
  if (!described) throw threadNotFound();
  if (described.object !== undefined) return [described];
  if (isLegacy(described.meta)) {
    if (idleMs && Date.now() - described.updated < idleMs) return [described];
    await convert(thread);
    throw new ThreadChanged();
  }
  await described.assertWhole();
  await tier.beat(thread.operation);
  const object = tier.maker.next(await tier.folder(thread), parseVersion(described.stamp).life);
  const reply = await thread.send("offload-begin", [described.stamp, object.id, object.time, idleMs ?? ""]);
  return outcomeOf(reply) === "ok" ? [described, object] : [described];
}

/** Resolves to the object's size. */
async function depart(
  tier: Tier,
  thread: Thread,
  described: Description,
  object: ObjectId,
  signal: AbortSignal | undefined,
): Promise<number> {
  const image = await read(thread, async (reader) =>
    reader.view.stamp === described.stamp ? imageOf(reader) : undefined,
  );
  if (!image) throw new ThreadChanged();
  // Damage is better found now than when the thread is next wanted.
  await assertSound(thread, image);
  const { runs: summary = "" } = described.meta;
  const fields = summary ? [...(await readRunFields(thread))] : undefined;
  const runs = fields?.map(([field, value]) => [field, value.toString("base64")] as const);
  const [name, bytes] = [
    objectName(thread.id, object),
    encodeObject({ threadId: thread.id, object: object.id, runs }, image),
  ];
  signal?.throwIfAborted();
  // Whoever hands the thread over from here on finds the object noted. Until that note, it may have got another owner.
  await keepFindable(thread, object, { owner: (await describeRaw(thread))?.meta.owner });
  await tier.objects.put(name, bytes);
  // This is about to be the only copy.
  if (!(await tier.objects.get(name))?.equals(bytes)) throw notReadBack(name);
  signal?.throwIfAborted();
  const stub = stubText({ ...described, object: object.id, bytes: blockBytes(image.directory) });
  const args = [described.stamp, object.id, object.time, stub, summary];
  outcomeOf(await thread.send("offload-commit", args, { moreKeys: [thread.keys.stage], replicate: true }));
  return bytes.length;
}

/**
 * Removes the object of an offload that failed, unless Redis did commit it. What cannot be removed now is left to a
 * sweep. Says whether someone else had given the object up first, which is then why the offload failed.
 */
async function turnBack(tier: Tier, thread: Thread, object: ObjectId): Promise<boolean> {
  const meta = (await describeRaw(thread))?.meta ?? {};
  const note = String(object.time);
  if (!(await tier.remove(thread, object, note))) return false;
  await dropEntry(thread, object);
  return sparesOf(meta).get(object.id) !== note;
}

/** Writes the thread as one object and, if it has not changed meanwhile, leaves only a stub in Redis. */
export async function offload(thread: Thread, { idleMs, signal }: OffloadTerms): Promise<OffloadResult> {
  const tier = await tierOf(thread.keyspace);
  signal?.throwIfAborted();
  const [described, object] = await untilSettled(() => begin(tier, thread, idleMs));
  const { checkpoints, bytes } = described;
  if (!object) return { offloaded: false, checkpoints, bytes, objectBytes: 0 };
  const objectBytes = await depart(tier, thread, described, object, signal).catch(async (error: unknown) => {
    const wasOvertaken = await turnBack(tier, thread, object).catch(() => false);
    throw wasOvertaken || error instanceof ThreadChanged ? threadBusy() : error;
  });
  // The thread is out either way, and what stays is noted in its stub.
  await tier.tidy(thread, described.meta).catch(() => {});
  return { offloaded: true, checkpoints, bytes, objectBytes };
}
