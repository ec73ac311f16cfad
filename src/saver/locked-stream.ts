import { AsyncLocalStorage } from "node:async_hooks";
import { Readable } from "node:stream";
import { IterableReadableStream } from "@langchain/core/utils/stream";
import { RedisDeltaError } from "../errors.js";

/** What `streamEvents` gives in version 3. It runs by itself, and may be read in many ways or not at all. */
interface RunStream {
  readonly output: PromiseLike<unknown>;
  readonly signal: AbortSignal;
}

interface OwnIterator<Item> extends AsyncGenerator<Item> {
  return(value?: unknown): Promise<IteratorResult<Item>>;
}

/** What `streamWithLock` gives for a stream: one of the same kind, which is also its own iterator. */
export type LockedStream<Stream> =
  Stream extends ReadableStream<infer Item>
    ? IterableReadableStream<Item>
    : Stream extends AsyncIterable<infer Item>
      ? (Stream extends RunStream ? Stream : Stream extends Readable ? Readable : unknown) & OwnIterator<Item>
      : never;

export type OpenStream<Stream> = (signal: AbortSignal) => Stream | PromiseLike<Stream>;
/** Runs `work` under the lock. */
type Hold = (work: (lost: AbortSignal) => Promise<void>) => Promise<void>;

type Step = IteratorResult<unknown>;

const DONE: Step = { done: true, value: undefined };

/** Reads a source under its lock, which is given up before the caller learns that the source has ended or failed. */
class Reading {
  /** A generator does its work when it is asked for an item, and its writes must carry the lock then too. */
  private readonly underLock = AsyncLocalStorage.snapshot();
  private left: Promise<void> | undefined;

  constructor(
    private readonly source: AsyncIterator<unknown>,
    private readonly stop: AbortController,
    readonly release: () => Promise<void>,
  ) {}

  [Symbol.asyncIterator](): this {
    return this;
  }

  next(value?: unknown): Promise<Step> {
    return this.step(() => this.source.next(value));
  }

  async throw(error: unknown): Promise<Step> {
    if (this.source.throw && !this.left) return this.step(() => this.source.throw!(error));
    await this.return();
    throw error;
  }

  async return(): Promise<Step> {
    this.stop.abort();
    // The run has just been aborted, and may say so.
    await (this.left ??= this.underLock(async () => this.source.return?.()).then(this.release, this.release));
    return DONE;
  }

  /** Another reading under the same lock. */
  of(source: AsyncIterator<unknown>): Reading {
    return new Reading(source, this.stop, this.release);
  }

  private async step(ask: () => Promise<Step>): Promise<Step> {
    if (this.left) return DONE;
    let step: Step | undefined;
    try {
      return (step = await this.underLock(ask));
    } finally {
      if (!step || step.done) await this.release();
    }
  }
}

/** A stream that its caller has dropped without ending it would otherwise renew its lock for good. */
const dropped = new FinalizationRegistry<Reading>((reading) => void reading.return());

function iteratorOf(reading: Reading): AsyncIterableIterator<unknown> {
  const iterator: AsyncIterableIterator<unknown> = {
    [Symbol.asyncIterator]: () => iterator,
    next: (value) => reading.next(value),
    return: () => reading.return(),
    throw: (error) => reading.throw(error),
  };
  dropped.register(iterator, reading);
  return Object.assign(iterator, { [Symbol.asyncDispose]: async () => void (await reading.return()) });
}

function asWebStream(iterator: AsyncIterator<unknown>): IterableReadableStream<unknown> {
  const pull = async (controller: ReadableStreamDefaultController): Promise<void> => {
    const { done, value } = await iterator.next();
    if (done) controller.close();
    else controller.enqueue(value);
  };
  const cancel = async (): Promise<void> => void (await iterator.return!());
  return new IterableReadableStream({ pull, cancel }, { highWaterMark: 0 });
}

/** The lock lasts as long as the run, whichever of its projections the caller reads. */
function asRunStream(run: RunStream & AsyncIterable<unknown>, reading: Reading): object {
  const output = Promise.resolve(run.output).finally(reading.release);
  output.catch(() => {});
  // LangGraph does not pass `run.abort()` on to the graph.
  run.signal.addEventListener("abort", () => void reading.return());
  const events = run[Symbol.asyncIterator].bind(run);
  return Object.defineProperties(run, {
    output: { value: output },
    [Symbol.asyncIterator]: { value: () => reading.of(events()) },
    next: { value: () => reading.next() },
    return: { value: () => reading.return() },
    throw: { value: (error: unknown) => reading.throw(error) },
  });
}

function isRunStream(stream: object): stream is RunStream {
  const { output, signal } = stream as Partial<RunStream>;
  return typeof output?.then === "function" && signal instanceof AbortSignal;
}

function sameKind(stream: AsyncIterable<unknown>, reading: Reading): unknown {
  if (isRunStream(stream)) return asRunStream(stream, reading);
  const iterator = iteratorOf(reading);
  if (stream instanceof ReadableStream) return asWebStream(iterator);
  if (!(stream instanceof Readable)) return iterator;
  return Object.assign(Readable.from(iterator, { objectMode: stream.readableObjectMode }), iterator);
}

/** The lock's work is over when the reading says so. It holds nothing that the caller gets, which may thus be collected. */
function hold(withLock: Hold, open: OpenStream<AsyncIterable<unknown>>): Promise<[AsyncIterable<unknown>, Reading]> {
  return new Promise((resolve, reject) => {
    const released: Promise<void> = withLock(async (lost) => {
      const stop = new AbortController();
      if (lost.aborted) stop.abort(lost.reason);
      lost.addEventListener("abort", () => stop.abort(lost.reason), { signal: stop.signal });
      const stream = await open(stop.signal);
      if (typeof stream?.[Symbol.asyncIterator] !== "function") {
        const problem = "The function given to streamWithLock returned no stream";
        const next = "Return graph.stream(…) from it, or use withLock for graph.invoke(…).";
        throw new RedisDeltaError("INVALID_ARGUMENT", `${problem}. ${next}`);
      }
      await new Promise<void>((finish) => {
        resolve([stream, new Reading(stream[Symbol.asyncIterator](), stop, () => (finish(), released))]);
      });
    }).catch(reject);
  });
}

/** Opens a stream under a lock, and holds the lock until the stream ends, fails or is left. */
export async function lockedStream<Stream extends AsyncIterable<unknown>>(
  withLock: Hold,
  open: OpenStream<Stream>,
): Promise<LockedStream<Stream>> {
  if (typeof open !== "function") {
    throw new RedisDeltaError("INVALID_ARGUMENT", "streamWithLock needs a function to run.");
  }
  return sameKind(...(await hold(withLock, open))) as LockedStream<Stream>;
}
