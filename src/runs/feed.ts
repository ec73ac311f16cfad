import { RedisDeltaError } from "../errors.js";
import { statusOf } from "../log/refusals.js";
import type { Thread } from "../log/thread.js";
import { type Batch, decodeBatch, type Logged, parseBatch } from "../log/run-batch.js";
import { readRun, recordOf, type Report, runOf, type RunRecord, send } from "./report.js";
import { tryFiling } from "./run-index.js";
import { type Run, runNotFound } from "./run.js";
import { wakeUps } from "./wake-ups.js";

export function eventsGone(): RedisDeltaError {
  const problem = "Some of the run's events are gone: they have expired, passed events.maxBytes or been lost by Redis";
  return new RedisDeltaError("EVENTS_GONE", `${problem}. Call wait(), and read the thread's state.`);
}

/** A thread that is deleted and made again may have another run with the same id. */
export function sameRun(before: RunRecord, now: RunRecord | undefined): RunRecord {
  if (now?.id !== before.id || now.created !== before.created) throw runNotFound();
  return now;
}

/** A run that a caller has seen end. Its worker may not have filed it yet, and `find` must agree with what was seen. */
export async function endedRun(thread: Thread, report: Report): Promise<Run> {
  await tryFiling(thread, report);
  return (await runOf(thread, report))!;
}

/** Reads one run's events for all its watchers in a process, and holds as many as Redis does. */
export class Feed {
  /** The number of the event before the first one held. */
  offset = 0;
  /** Set once every event has been read. */
  ended: Run | undefined;
  failure: { readonly error: unknown } | undefined;
  /** Resolves when it has stopped reading. */
  readonly over: Promise<unknown>;
  watchers = 0;
  private events: Logged[] = [];
  /** Set from a gap until a batch that builds on nothing before it. */
  private isBroken = false;
  /** What a message about this run starts with. Its channel is shared with other runs, and with other databases. */
  private readonly label: Buffer;
  private readonly sleepers = new Set<() => void>();
  private readonly stop = new AbortController();

  constructor(
    private readonly thread: Thread,
    private readonly number: number,
    private record: RunRecord,
  ) {
    this.label = Buffer.from(`${record.created} ${number} ${record.id}\n`);
    this.over = thread.operation
      .run(() => this.follow())
      .catch((error: unknown) => (this.failure = { error }))
      .finally(() => this.wakeAll());
  }

  /** The number of the last event read. */
  get last(): number {
    return this.offset + this.events.length;
  }

  at(number: number): Logged | undefined {
    return this.events[number - this.offset - 1];
  }

  /** Calls `wake` once, at the next change. Returns a function that takes the request back. */
  onChange(wake: () => void): () => void {
    this.sleepers.add(wake);
    return () => this.sleepers.delete(wake);
  }

  close(reason?: unknown): void {
    this.stop.abort(reason);
  }

  private wakeAll(): void {
    for (const wake of this.sleepers) wake();
    this.sleepers.clear();
  }

  private async follow(): Promise<void> {
    const { thread, stop } = this;
    try {
      if (this.record.ended) await this.catchUp();
      for await (const messages of this.record.ended ? [] : wakeUps(thread, thread.keys.events, stop.signal)) {
        if (await this.takeMessages(messages)) this.wakeAll();
        else await this.catchUp();
        if (this.record.ended) break;
      }
    } catch (error) {
      // It is no failure that the last watcher has left.
      if (stop.signal.aborted && this.watchers === 0) return;
      throw error;
    }
    const report = await readRun(thread, this.record.id);
    sameRun(this.record, report.record);
    this.ended = await endedRun(thread, report);
  }

  /** A small batch comes in its message. Says whether the messages told all, so that no read is needed. */
  private async takeMessages(messages: readonly Buffer[]): Promise<boolean> {
    for (const message of messages) {
      if (message.length === 0) return false;
      if (!this.label.equals(message.subarray(0, this.label.length))) continue;
      const batch = parseBatch(message.subarray(this.label.length));
      if (batch.first !== this.last + 1) return false;
      await this.take(batch);
    }
    return messages.length > 0;
  }

  private async catchUp(): Promise<void> {
    do {
      this.stop.signal.throwIfAborted();
      await this.read();
      this.wakeAll();
    } while (this.last < this.record.events);
  }

  private async read(): Promise<void> {
    const reply = await send(this.thread, "read-events", [this.number, this.last]);
    statusOf(reply);
    const record = (this.record = sameRun(this.record, recordOf(reply[1])));
    const batches = (reply[2] as Buffer[]).map(parseBatch);
    // After a failover, Redis may lack events that watchers have been given.
    if (record.events < this.last) throw eventsGone();
    if (record.kept > this.offset + 1 && record.kept <= this.last + 1) this.dropBefore(record.kept);
    for (const batch of batches) await this.take(batch);
    if (batches.length === 0 && this.last < record.events) this.skipTo(record.events);
  }

  private async take(batch: Batch): Promise<void> {
    const before = this.at(this.last);
    if (batch.first <= this.last || (before && !batch.isFresh && before.attempt !== batch.attempt)) throw eventsGone();
    if (batch.first > this.last + 1) this.skipTo(batch.first - 1);
    this.isBroken &&= !batch.isFresh;
    if (this.isBroken) this.skipTo(this.last + batch.events.length);
    else await decodeBatch(this.thread.keyspace.codec, batch, this.events);
  }

  private dropBefore(number: number): void {
    [this.events, this.offset] = [this.events.slice(number - this.offset - 1), number - 1];
  }

  private skipTo(number: number): void {
    [this.events, this.offset, this.isBroken] = [[], number, true];
  }
}
