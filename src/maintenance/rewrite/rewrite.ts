import { RedisDeltaError } from "../../errors.js";
import { blockBytes } from "../../format/directory.js";
import type { Image } from "../../format/image.js";
import { versionText } from "../../format/version.js";
import { describe, type Description } from "../../log/describe.js";
import { objectsOf } from "../../log/objects.js";
import { Reader } from "../../log/reader.js";
import { ThreadChanged, threadNotFound, threadOffloaded } from "../../log/refusals.js";
import { replace, replacing, unshelve } from "../../log/replace.js";
import { sync } from "../../log/sync.js";
import type { Thread } from "../../log/thread.js";
import { untilSettled } from "../../log/until-settled.js";
import { rewriteInfo } from "../../owners/info.js";
import { allRecords, appendedSince } from "../appended.js";
import { rewriteRuns } from "../rewrite-runs.js";
import { type Rewording, Rewriter } from "./rewriter.js";

/** What a rewrite did, or with `dryRun` would do. Bytes are those of the stored data, without Redis's own overhead. */
export interface RewriteResult {
  /** How many checkpoints it stored again, in all namespaces. */
  checkpoints: number;
  /** Whether `text` changed any string. */
  changed: boolean;
  bytesBefore: number;
  bytesAfter: number;
  dryRun: boolean;
}

export interface RewriteRequest extends Rewording {
  readonly dryRun: boolean;
}

/** What is left to do once the log has been replaced. */
interface Replaced {
  readonly result: RewriteResult;
  readonly rewriter: Rewriter;
  readonly wasOffloaded: boolean;
}

async function describeRewritable(thread: Thread): Promise<Description> {
  const described = await describe(thread);
  if (!described) throw threadNotFound();
  // An object that could not be removed would keep the old bytes.
  if (!thread.keyspace.coldTier && objectsOf(described.meta).length > 0) throw threadOffloaded();
  if (described.meta.mark === undefined) return described;
  const problem = "A background run is under way on the thread, and would go on writing as it began";
  throw new RedisDeltaError("THREAD_BUSY", `${problem}. Nothing was changed; try again when it has ended.`);
}

async function replaceLog(thread: Thread, request: RewriteRequest): Promise<Replaced> {
  const { dryRun, signal } = request;
  const { codec } = thread.keyspace;
  signal?.throwIfAborted();
  await describeRewritable(thread);
  let reader = new Reader(thread, await sync(thread));
  if (!reader.view.exists) throw new ThreadChanged();
  const terms = replacing(thread);
  const [bytesBefore, wasOffloaded] = [reader.view.storedBytes, thread.cache.shelved?.isOffloaded === true];
  const rewriter = new Rewriter(codec, reader.version, request);
  let image = await rewriter.imageWith(reader, await allRecords(reader));
  const catchUp = async (): Promise<{ image: Image; stamp: string }> => {
    const since = await appendedSince(reader);
    reader = since.reader;
    image = await rewriter.imageWith(reader, since.records);
    return { image, stamp: versionText(reader.version) };
  };
  // The info is read last, since a change to it starts the work again.
  const { info } = await describeRewritable(thread);
  const fields = { ...terms.fields, info: (await rewriteInfo(info, codec, codec, rewriter.mapper.text)) ?? "" };
  const expect = { info: info ?? "", mark: "" };
  if (!dryRun) await replace(thread, image, { ...terms, expect, fields, signal, catchUp });
  const { directory } = image;
  const sizes = { checkpoints: directory.version.checkpoints, bytesBefore, bytesAfter: blockBytes(directory) };
  return { result: { ...sizes, changed: rewriter.mapper.hasChanged, dryRun }, rewriter, wasOffloaded };
}

/**
 * Stores all of a thread again through the keyspace's serde, with its strings mapped. The log and the info change in one
 * step, and the thread's runs and older objects follow. An offloaded thread is left in Redis, and `onBroughtBack` is called.
 */
export async function rewrite(
  thread: Thread,
  request: RewriteRequest,
  onBroughtBack: () => Promise<unknown>,
): Promise<RewriteResult> {
  const { codec, coldTier } = thread.keyspace;
  const { result, rewriter, wasOffloaded } = await untilSettled(() => replaceLog(thread, request));
  if (request.dryRun) return result;
  const { mapper } = rewriter;
  await untilSettled(async () => {
    const summary = (await describe(thread))?.meta.runs;
    if (summary === undefined) return;
    await sync(thread);
    await unshelve(thread);
    await rewriteRuns(
      thread,
      { from: codec, to: codec, mapValue: request.text && ((node) => mapper.map(node)) },
      summary,
    );
  });
  await coldTier?.removeSpares(thread);
  if (wasOffloaded) await onBroughtBack();
  return { ...result, changed: mapper.hasChanged };
}
