import { setImmediate as nextTurn } from "node:timers/promises";
import { sizeOf } from "../delta/node.js";
import { isError } from "../errors.js";
import type { Operation } from "../redis/operation.js";
import type { Guard } from "./append.js";
import type { Change } from "./change.js";
import type { Keyspace } from "./keyspace.js";
import { Thread, type ThreadCache } from "./thread.js";
import { INLINE_BYTES } from "./wide.js";

export interface Write {
  readonly change: Change;
  readonly operation: Operation;
  readonly lockToken: string;
  /** The owner that it is made for, if it names one. */
  readonly owner?: string | undefined;
  readonly erasureToken?: string | undefined;
  readonly guard?: Guard | undefined;
  /** Settles once a serde has finished capturing the change's values. */
  readonly captured: Promise<unknown> | undefined;
}

/** Stores the changes of some writes, which all have the same terms as `first`. */
export type Send = (thread: Thread, changes: readonly Change[], first: Write) => Promise<unknown>;

interface Waiting extends Write {
  captured: Promise<unknown> | undefined;
  /** Whether it must be sent by itself, because it may be why a batch failed. */
  alone: boolean;
  readonly written: Promise<unknown>;
  readonly resolve: () => void;
  readonly reject: (error: unknown) => void;
}

const MAX_BATCH_CHANGES = 256;
const MAX_BATCH_BYTES = 4 * 1024 * 1024;
/** A batch's records are one event, which must fit in a request beside some content. */
const MAX_RECORD_BYTES = 384 * 1024;
/** Room for a record's ids, and for a cell's versions and what a serde adds. */
const [ID_BYTES, CELL_BYTES] = [256, 64];

function recordBytesOf(change: Change): number {
  const own = change.kind === "writes" ? change.taskPath.length : sizeOf(change.metadata);
  let bytes = ID_BYTES + change.namespace.length + own;
  for (const { channel } of change.values) bytes += CELL_BYTES + channel.length + INLINE_BYTES;
  return bytes;
}

/** Resolves once everything that LangGraph does without waiting for I/O is done. */
const nextTick = (): Promise<void> => new Promise((resolve) => process.nextTick(resolve));

/** The writes of one thread, sent in order. Those that pile up while one batch is under way share the next round trip. */
class Lane {
  readonly waiting: Waiting[] = [];
  sending: readonly Waiting[] = [];

  constructor(readonly cache: ThreadCache) {}

  /** Waits until the values of the writes queued so far are complete, and rejects those whose serde failed. */
  async awaitCaptures(): Promise<void> {
    for (const write of this.waiting.filter(({ captured }) => captured !== undefined)) {
      try {
        await write.captured;
        write.captured = undefined;
      } catch (error) {
        this.waiting.splice(this.waiting.indexOf(write), 1);
        write.reject(error);
      }
    }
  }

  takeBatch(): Waiting[] {
    const [first] = this.waiting;
    let count = 0;
    let [bytes, recordBytes] = [0, 0];
    for (const next of this.waiting) {
      if (count > 0 && (first.alone || next.alone || next.lockToken !== first.lockToken || next.captured)) break;
      if (next.owner !== first.owner || next.guard !== first.guard) break;
      recordBytes += recordBytesOf(next.change);
      if (count > 0 && recordBytes > MAX_RECORD_BYTES) break;
      for (const { node } of next.change.values) bytes += sizeOf(node);
      if (++count === MAX_BATCH_CHANGES || bytes >= MAX_BATCH_BYTES) break;
    }
    return this.waiting.splice(0, count);
  }

  /** Rejects the writes that `error` is about, and queues the others again. */
  fail(batch: readonly Waiting[], error: unknown): void {
    if (isError(error, "TIMEOUT", "NOT_REPLICATED")) return this.timeOut(batch, error);
    const aboutOne = isError(error, "ANCESTOR_MISSING", "SERDE_FAILED", "LIMIT_EXCEEDED") && batch.length > 1;
    for (const write of batch) {
      if (aboutOne) write.alone = true;
      else write.reject(error);
    }
    if (aboutOne) this.waiting.unshift(...batch);
  }

  /** A batch has the time limit of its first write. Those behind it have been waiting on Redis too, and keep the rest. */
  private timeOut([first, ...others]: readonly Waiting[], error: unknown): void {
    first.reject(error);
    for (const write of [...others, ...this.waiting.splice(0)]) {
      write.operation.waitedThroughout();
      if (write.operation.leftMs > 1 || write.captured) this.waiting.push(write);
      else write.reject(error);
    }
  }
}

export class WriteQueue {
  private readonly lanes = new Map<string, Lane>();

  constructor(
    private readonly keyspace: Keyspace,
    private readonly send: Send,
  ) {}

  /** The thread, with the cache that its writes under way are using, or else that the caller has `held` on to. */
  thread(id: string, operation: Operation, held?: ThreadCache): Thread {
    return this.keyspace.thread(id, operation, this.lanes.get(id)?.cache ?? held);
  }

  /** Resolves to `result` once Redis has the change. */
  write<Result = void>(
    thread: Thread,
    { change, operation, lockToken, owner, erasureToken, guard, captured }: Write,
    result?: Result,
  ): Promise<Result> {
    // It may fail long before its turn comes, and is reported then.
    captured?.catch(() => {});
    const running = this.lanes.get(thread.id);
    const lane = running ?? new Lane(thread.cache);
    let resolve!: () => void;
    let reject!: (error: unknown) => void;
    const written = new Promise<Result>((done, fail) => {
      resolve = () => done(result as Result);
      reject = fail;
    });
    lane.waiting.push({
      change,
      operation,
      lockToken,
      owner,
      erasureToken,
      guard,
      captured,
      alone: false,
      written,
      resolve,
      reject,
    });
    if (!running) {
      this.lanes.set(thread.id, lane);
      void this.drain(thread.id, lane);
    }
    return written;
  }

  /** Resolves once the writes made so far, to one thread or to all, have ended. */
  async drained(threadId?: string): Promise<void> {
    const lanes = threadId === undefined ? [...this.lanes.values()] : [this.lanes.get(threadId)];
    const writes = lanes.flatMap((lane) => (lane ? [...lane.sending, ...lane.waiting] : []));
    await Promise.allSettled(writes.map((write) => write.written));
  }

  /**
   * Resolves once a lock's holder has stopped writing, or is still at it after `limitMs`. An aborted run rejects at once,
   * while LangGraph goes on to hand over the checkpoints of its finished steps, each when the last one is stored.
   */
  async woundDown(threadId: string, lockToken: string, limitMs: number): Promise<void> {
    for (const deadline = performance.now() + limitMs; performance.now() < deadline;) {
      await nextTurn();
      const lane = this.lanes.get(threadId);
      if (!lane || ![...lane.sending, ...lane.waiting].some((write) => write.lockToken === lockToken)) return;
      await this.drained(threadId);
    }
  }

  private async drain(id: string, lane: Lane): Promise<void> {
    // A step's pending writes are followed at once by its checkpoint. A checkpoint is followed by the next node's work.
    if (lane.waiting[0].change.kind === "writes") await nextTick();
    while (lane.waiting.length > 0) {
      if (lane.waiting[0].captured) {
        await lane.awaitCaptures();
        continue;
      }
      const batch = (lane.sending = lane.takeBatch());
      const thread = new Thread(this.keyspace, id, batch[0].operation, lane.cache);
      try {
        await this.send(
          thread,
          batch.map((write) => write.change),
          batch[0],
        );
        for (const write of batch) write.resolve();
      } catch (error) {
        lane.fail(batch, error);
      }
      this.keyspace.remember(thread);
      if (lane.waiting.length === 0) break;
      await nextTick();
    }
    this.lanes.delete(id);
  }
}
