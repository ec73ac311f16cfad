import type { CheckpointMetadata, CheckpointTuple } from "@langchain/langgraph-checkpoint";
import { ChangeCapture } from "../../checkpoint/changes.js";
import type { Ids } from "../../checkpoint/ids.js";
import { describe } from "../../log/describe.js";
import type { Keyspace } from "../../log/keyspace.js";
import { stagingLost } from "../../log/stage.js";
import type { Thread } from "../../log/thread.js";
import type { Change } from "../../log/change.js";
import { WriteQueue } from "../../log/write-queue.js";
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
 * Writes a thread into `staging` in the order in which a run would have, so that each value finds the same bases and
 * the result is as small. That puts a task's writes after the checkpoints of the subgraph that it ran.
 */
export async function replay(
  staging: Keyspace,
  { id, operation }: Thread,
  source: Side,
  terms: ReplayTerms,
): Promise<void> {
  const queue = new WriteQueue(staging);
  const write = async (at: Listed, checkpointId: string | undefined, change: (capture: ChangeCapture) => Change) => {
    const thread = queue.thread(id, operation);
    const capture = new ChangeCapture(thread, terms.ids, configAt(id, at.namespace, checkpointId));
    await queue.write(thread, { change: change(capture), operation, lockToken: "", captured: capture.settled() });
  };
  /** The checkpoints whose writes are still to come, outermost first. */
  const running: [Listed, CheckpointTuple][] = [];
  const finishUpTo = (namespace: string): Promise<void>[] =>
    running
      .splice(running.findLastIndex(([at]) => isWithin(namespace, at.namespace)) + 1)
      .toReversed()
      .flatMap(([at, tuple]) =>
        writeCalls(tuple, at.namespace).map(({ writes, taskId, path }) =>
          write(at, at.id, (capture) => capture.writes(writes, taskId, path)),
        ),
      );
  const listed = oldestFirst(source.listed);
  try {
    for (const [i, at] of listed.entries()) {
      terms.signal?.throwIfAborted();
      const tuple = await readListed(source.reader, id, at);
      if (terms.roundTrip) await check(tuple, terms.roundTrip, terms.acceptLoss);
      const put = (capture: ChangeCapture): Change =>
        capture.checkpoint(storable(tuple.checkpoint), tuple.metadata as CheckpointMetadata, undefined);
      await Promise.all([...finishUpTo(at.namespace), write(at, at.parentId, put)]);
      running.push([at, tuple]);
      terms.onCheckpoint?.(i + 1);
    }
    await Promise.all(finishUpTo(""));
  } finally {
    await queue.drained();
  }
  // A write to staging keys that have expired starts them afresh.
  if ((await describe(staging.coldThread(id, operation)))?.state.checkpoints !== listed.length) throw stagingLost();
}
