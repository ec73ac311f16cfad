import { sizeOf } from "../delta/node.js";
import { RedisDeltaError } from "../errors.js";
import { outcomeOf } from "../log/refusals.js";
import type { Thread } from "../log/thread.js";
import { type Batch, type Captured, encodeBatch, EventEncoder } from "../log/run-batch.js";
import { type RunRecord, send } from "./report.js";

/** A run in the hands of a worker. */
export interface Held {
  readonly thread: Thread;
  /** The token of the lock under which it was begun. */
  readonly token: string;
  readonly number: number;
  readonly record: RunRecord;
}

const BATCH_BYTES = 64 * 1024;
/** The graph's stream is left unread while this much waits for Redis. */
const BACKLOG_BYTES = 4 * 1024 * 1024;

/** `data` is an event's own data, without the envelope of v3. */
function kindsOf(name: string, namespace: readonly string[], data: unknown): string[] {
  const isRecord = typeof data === "object" && data !== null && Object.getPrototypeOf(data) === Object.prototype;
  const { type } = (isRecord ? data : {}) as { type?: unknown };
  const shape = `${name} ${typeof type === "string" ? type : ""} ${isRecord ? Object.keys(data).slice(0, 8).join() : ""}`;
  return [`${shape} ${namespace.join()}`, shape, name];
}

/** Stores one attempt's events, in order. Those that pile up while a batch is under way share the next. */
export class EventWriter {
  private readonly waiting: (Captured & { readonly settled: Promise<unknown> | undefined })[] = [];
  private waitingBytes = 0;
  private sending: Promise<void> | undefined;
  private encoder: EventEncoder;
  private isFresh = true;
  private last: number;
  private segmentBytes: number;
  private readonly segmentLimit: number;

  /** Redis keeps two segments, each of up to half of `maxBytes`. A failure goes to `onFailure`, and ends the writing. */
  constructor(
    private readonly held: Held,
    maxBytes: number,
    private readonly onFailure: (error: unknown) => void,
  ) {
    this.encoder = new EventEncoder(held.thread.keyspace.codec);
    this.last = held.record.events;
    this.segmentBytes = held.record.bytes ?? 0;
    this.segmentLimit = maxBytes / 2;
  }

  /** Copies `data` at once. Returns a promise when the caller should wait before it adds more. */
  add(name: string, data: unknown, namespace?: readonly string[], kinds = kindsOf(name, namespace ?? [], data)) {
    const captures = this.held.thread.keyspace.codec.capturing();
    const value = captures.value(data, this.encoder.baseOf(kinds)?.value);
    const settled = captures.settled();
    // It may fail long before its turn comes, and is reported then.
    settled?.catch(() => {});
    this.waiting.push({ name, namespace, value, kinds, settled });
    this.waitingBytes += sizeOf(value);
    this.sending ??= this.sendAll().catch(this.onFailure);
    return this.waitingBytes > BACKLOG_BYTES ? this.sending : undefined;
  }

  /** As `add`, for an event of `streamEvents` v3. */
  addProtocolEvent(event: { method: string; params: { namespace: string[]; data: unknown } }) {
    const { method, params } = event;
    return this.add(method, event, undefined, kindsOf(method, params.namespace, params.data));
  }

  /** Resolves once the events so far are stored, or have failed. */
  async drained(): Promise<void> {
    await this.sending;
  }

  private async sendAll(): Promise<void> {
    const { thread, token, number } = this.held;
    while (this.waiting.length > 0) {
      let [count, bytes] = await this.nextBatch();
      const startsSegment = this.segmentBytes + bytes.length > this.segmentLimit;
      if (startsSegment) {
        [this.encoder, this.isFresh, this.segmentBytes] = [new EventEncoder(thread.keyspace.codec), true, 0];
        [count, bytes] = await this.nextBatch();
      }
      if (bytes.length > this.segmentLimit) {
        const problem = `An event of the run takes ${bytes.length} bytes, which is more than half of events.maxBytes`;
        throw new RedisDeltaError("LIMIT_EXCEEDED", `${problem}. Raise that, or stream less.`);
      }
      const args = [token, number, this.last + 1, this.last + count, bytes, startsSegment ? "1" : ""];
      outcomeOf(await send(thread, "log-run", args));
      for (const { value } of this.waiting.splice(0, count)) this.waitingBytes -= sizeOf(value);
      [this.last, this.segmentBytes, this.isFresh] = [this.last + count, this.segmentBytes + bytes.length, false];
    }
    [this.sending, this.waitingBytes] = [undefined, 0];
  }

  /** How many of the waiting events it holds, and the batch. One that fills more than a batch goes alone. */
  private async nextBatch(): Promise<[number, Buffer]> {
    const events: Batch["events"][number][] = [];
    let room = Math.min(BATCH_BYTES, this.segmentLimit / 4);
    for (const event of this.waiting) {
      if (event.settled) await event.settled;
      if (events.length > 0 && sizeOf(event.value) > this.segmentLimit / 4) break;
      const encoding = this.encoder.encode(this.last + events.length + 1, event);
      const [stored, size] = encoding instanceof Promise ? await encoding : encoding;
      events.push(stored);
      if ((room -= size + 32) <= 0) break;
    }
    const { isFresh } = this;
    return [events.length, encodeBatch({ attempt: this.held.record.attempts, first: this.last + 1, isFresh, events })];
  }
}
