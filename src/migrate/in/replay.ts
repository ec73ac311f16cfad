import type { CheckpointMetadata, CheckpointTuple } from "@langchain/langgraph-checkpoint";
import { ChangeCapture } from "../../checkpoint/changes.js";
import type { Ids } from "../../checkpoint/ids.js";
import type { Image } from "../../format/image.js";
import type { Change } from "../../log/change.js";
import type { Thread } from "../../log/thread.js";
import { LogWriter } from "../../log/writer.js";
import { oldestFirst } from "../history.js";
import { assertKept, type RoundTrip } from "../losses.js";
import { configAt, type Listed, readListed, type Side, type Terms } from "../reader.js";
import { storable } from "../storable.js";
import { writeCalls } from "../write-calls.js";

export interface ReplayTerms extends Terms {
  readonly ids: Ids;
  /** Set when the source can return values that the target would change. */
  readonly roundTrip: RoundTrip | undefined;
}

const isWithin = (namespace: string, outer: string): boolean =>
  outer === "" ? namespace !== "" : namespace.startsWith(`${outer}|`);

async function check(tuple: CheckpointTuple, roundTrip: RoundTrip, acceptLoss: boolean | undefined): Promise<void> {
  const { checkpoint, metadata, pendingWrites = [] } = tuple;
  const written = pendingWrites.map(([, channel, value]) => [channel, value] as const);
  for (const [channel, value] of [...Object.entries(checkpoint.channel_values), ...written]) {
    await assertKept(value, roundTrip, { id: checkpoint.id, channel }, acceptLoss);
  }
  await assertKept(metadata, roundTrip, { id: checkpoint.id }, acceptLoss);
}

/**
 * Builds a thread's log in the order in which a run would have written it, so that each value finds the same bases and
 * the result is as small. That puts a task's writes after the checkpoints of the subgraph that it ran.
 */
export async function replay({ id, keyspace: { codec } }: Thread, source: Side, terms: ReplayTerms): Promise<Image> {
  const writer = new LogWriter(codec);
  const write = async (
    at: Listed,
    checkpointId: string | undefined,
    describe: (capture: ChangeCapture) => Change,
  ): Promise<void> => {
    const capture = new ChangeCapture(codec, writer.catalog, terms.ids, configAt(id, at.namespace, checkpointId));
    const change = describe(capture);
    await capture.settled();
    await writer.add(change);
  };
  /** The checkpoints whose writes are still to come, outermost first. */
  const running: [Listed, CheckpointTuple][] = [];
  const finishUpTo = async (namespace: string): Promise<void> => {
    const finished = running.splice(running.findLastIndex(([at]) => isWithin(namespace, at.namespace)) + 1);
    for (const [at, tuple] of finished.toReversed()) {
      for (const { writes, taskId, path } of writeCalls(tuple, at.namespace)) {
        await write(at, at.id, (capture) => capture.writes(writes, taskId, path));
      }
    }
  };
  for (const [i, at] of oldestFirst(source.listed).entries()) {
    terms.signal?.throwIfAborted();
    const tuple = await readListed(source.reader, id, at);
    if (terms.roundTrip) await check(tuple, terms.roundTrip, terms.acceptLoss);
    await finishUpTo(at.namespace);
    await write(at, at.parentId, (capture) =>
      capture.checkpoint(storable(tuple.checkpoint), tuple.metadata as CheckpointMetadata, undefined),
    );
    running.push([at, tuple]);
    terms.onCheckpoint?.(i + 1);
  }
  await finishUpTo("");
  return writer.builder.finish();
}
