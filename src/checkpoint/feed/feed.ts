import type { CheckpointMetadata } from "@langchain/langgraph-checkpoint";
import { isError, RedisDeltaError } from "../../errors.js";
import { metadataCell } from "../../format/records.js";
import { inGroups } from "../../log/groups.js";
import { Reader } from "../../log/reader.js";
import { ThreadChanged } from "../../log/refusals.js";
import { sync } from "../../log/sync.js";
import type { Thread } from "../../log/thread.js";
import { Watch } from "../../log/watch.js";
import { checkpointsAfter, type Cursor, cursorNotFound, cursorText, parseCursor } from "./cursor.js";
import { type StateChange, StateChanges, type Step, stepTo } from "./state-changes.js";

/** A checkpoint as `changes()` yields it, in objects that belong to the caller. */
export interface CheckpointChanges {
  /** Give it as `after` to go on from here, in any process. */
  cursor: string;
  /** "" for the root graph. */
  namespace: string;
  checkpointId: string;
  parentId: string | undefined;
  time: Date;
  metadata: CheckpointMetadata;
  /** Against its parent, or against an empty state if that is not stored. Absent with `values: false`. */
  changes?: StateChange[];
}

export interface FeedRequest {
  readonly after?: string | undefined;
  readonly follow: boolean;
  readonly values: boolean;
  readonly signal?: AbortSignal | undefined;
}

/** A caller that takes its time is not served from an older read than this, since text may have been rewritten. */
const FRESH_MS = 1000;

function threadDeleted(): RedisDeltaError {
  return new RedisDeltaError("THREAD_NOT_FOUND", "The thread was deleted or has expired while its changes were read.");
}

async function* entriesAfter(
  reader: Reader,
  last: Cursor | undefined,
  values: boolean,
): AsyncGenerator<CheckpointChanges> {
  const { life } = reader.version;
  const states = values ? new StateChanges(reader) : undefined;
  for await (const records of checkpointsAfter(reader, last)) {
    const steps: Step[] = [];
    for (const record of records) steps.push(states ? await stepTo(reader, record) : { record, parent: undefined });
    for await (const group of inGroups(reader, steps, (step) => states?.cellsOf(step) ?? [])) {
      const nodes = await reader.values(group.map(({ record }) => metadataCell(record)));
      const metadata = (await reader.thread.keyspace.codec.restore(nodes)) as CheckpointMetadata[];
      for (const [i, step] of group.entries()) {
        const { namespace, id, parentId, time } = step.record;
        yield {
          cursor: cursorText({ life, namespace, id }),
          namespace,
          checkpointId: id,
          parentId,
          time: new Date(time),
          metadata: metadata[i],
          ...(states && { changes: await states.of(step) }),
        };
      }
    }
  }
}

/** One caller's way through a thread. */
class Feed {
  private cursor: Cursor | undefined;
  /** Known once the thread has been seen. */
  private life: string | undefined;
  /** The stamp of the last log that was read to its end. */
  private finished = "";

  constructor(
    private readonly thread: Thread,
    private readonly request: FeedRequest,
  ) {
    this.cursor = request.after === undefined ? undefined : parseCursor(request.after);
  }

  /** Yields from one read of the thread, and says whether that reached its end. */
  async *read(): AsyncGenerator<CheckpointChanges, boolean> {
    const { thread, request } = this;
    const reader = new Reader(thread, await sync(thread));
    const [readAt, { stamp, exists }] = [performance.now(), reader.view];
    const life = exists ? reader.version.life : undefined;
    if (this.life !== undefined && this.life !== life) throw threadDeleted();
    if (this.cursor && this.cursor.life !== life) throw cursorNotFound();
    if (request.follow && thread.cache.isErased) throw threadDeleted();
    this.life = life;
    if (life === undefined || stamp === this.finished) return true;
    for await (const entry of entriesAfter(reader, this.cursor, request.values)) {
      request.signal?.throwIfAborted();
      this.cursor = { life, namespace: entry.namespace, id: entry.checkpointId };
      yield entry;
      if (performance.now() - readAt > FRESH_MS) return false;
    }
    this.finished = stamp;
    return true;
  }
}

/** Each checkpoint of a cold `thread`, in the order stored. */
export async function* changes(thread: Thread, request: FeedRequest): AsyncGenerator<CheckpointChanges> {
  const { follow, signal } = request;
  signal?.throwIfAborted();
  const feed = new Feed(thread, request);
  const watch = follow ? await Watch.on(thread, signal) : undefined;
  try {
    for (;;) {
      signal?.throwIfAborted();
      try {
        await watch?.renew();
        if (!(yield* feed.read())) continue;
      } catch (error) {
        if (error instanceof ThreadChanged) continue;
        // A follower waits for Redis as it does for the thread.
        if (!watch || !isError(error, "TIMEOUT")) throw error;
      }
      if (!watch) return;
      await watch.next();
    }
  } finally {
    watch?.close();
  }
}
