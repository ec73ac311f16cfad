import { isError } from "../errors.js";
import type { Keyspace } from "./keyspace.js";
import { BLOCK_BYTES } from "./pack.js";
import { Reader } from "./reader.js";
import { ThreadChanged } from "./refusals.js";
import { seal } from "./seal.js";
import { sync } from "./sync.js";
import type { Thread, ThreadCache } from "./thread.js";

/** A tail that does not fill a block is sealed once its thread has been quiet for so long: after a turn, or in one. */
const [AFTER_TURN_MS, MID_TURN_MS] = [1000, 30_000];
const CHECK_MS = 250;
/** A stream reserves this much, however little it holds. */
const STREAM_BYTES = 4096;
/** A quiet thread is sealed only if that frees this part of it. */
const WORTH_FREEING = 1 / 32;
/** So that threads which fall quiet together do not crowd out the turns. */
const MAX_RUNNING = 8;
const MAX_ATTEMPTS = 3;

/** Seals the threads that this process writes, beside their turns and never in their way. */
export class Sealer {
  /** When each thread with a small tail is due. */
  private readonly waiting = new Map<string, number>();
  private readonly running = new Set<Promise<void>>();
  private timer: NodeJS.Timeout | undefined;
  private pause: Promise<unknown> | undefined;

  constructor(private readonly keyspace: Keyspace) {}

  /** To call after each write. */
  note({ id, cache }: Thread, isMidTurn: boolean): void {
    const { view } = cache;
    if (!view) return;
    if (!view.isSealing && view.tailBytes >= view.sealAfter + BLOCK_BYTES) this.start(id, cache, false);
    if (STREAM_BYTES + view.tailBytes / 2 < WORTH_FREEING * view.storedBytes && view.tailBytes < BLOCK_BYTES) {
      return void this.waiting.delete(id);
    }
    this.waiting.set(id, performance.now() + (isMidTurn ? MID_TURN_MS : AFTER_TURN_MS));
    this.timer ??= setInterval(() => this.startDue(performance.now()), CHECK_MS).unref();
  }

  /** Does not seal a thread that has been deleted. */
  forget(id: string): void {
    this.waiting.delete(id);
  }

  /** Seals every thread that is waiting, and resolves once all have ended. */
  async drained(): Promise<void> {
    do {
      await Promise.all(this.running);
      this.startDue(Infinity);
    } while (this.running.size > 0);
  }

  private startDue(now: number): void {
    for (const [id, due] of this.waiting) {
      if (this.running.size >= MAX_RUNNING) return;
      const cache = due <= now ? this.keyspace.peek(id) : undefined;
      if (due > now || cache?.view?.isSealing) continue;
      this.waiting.delete(id);
      if (cache?.view?.tail.length === 0) continue;
      this.start(id, cache, true, () => this.startDue(Math.max(now, performance.now())));
    }
    if (this.waiting.size > 0) return;
    clearInterval(this.timer);
    this.timer = undefined;
  }

  private start(id: string, cache: ThreadCache | undefined, isQuiet: boolean, onEnd?: () => void): void {
    const sealing: Promise<void> = this.seal(id, cache, isQuiet).then(() => {
      this.running.delete(sealing);
      onEnd?.();
    });
    this.running.add(sealing);
  }

  /** A thread that only seemed quiet is left to the process that has written since. */
  private async seal(id: string, cache: ThreadCache | undefined, isQuiet: boolean): Promise<void> {
    const operation = this.keyspace.operation("seal", id, { paged: true });
    const thread = this.keyspace.coldThread(id, operation, cache);
    const known = thread.cache.view;
    if (known) known.isSealing = true;
    // The run's next write leaves first, and the seals that start together share a packet.
    await (this.pause ??= new Promise(setImmediate).then(() => (this.pause = undefined)));
    const work = async (): Promise<void> => {
      for (let attempt = 1; attempt <= MAX_ATTEMPTS; attempt++) {
        const view = known && attempt === 1 ? known : await sync(thread);
        const mostEvents = isQuiet ? view.version.events : undefined;
        try {
          return thread.cache.shelved ? undefined : await seal(new Reader(thread, view), mostEvents);
        } catch (error) {
          // Another seal has come first, and may have left some of the tail.
          if (!(error instanceof ThreadChanged)) throw error;
        }
      }
    };
    // A failure is reported on the diagnostics channel, and the thread's next writes make up for it.
    const hasFailed = await operation.run(work).then(
      () => false,
      (error: unknown) => {
        if (isError(error, "TIMEOUT", "CONNECTION_FAILED", "SAVER_CLOSED")) this.waiting.clear();
        return true;
      },
    );
    if (!known) return;
    known.isSealing = false;
    known.sealAfter = hasFailed ? known.tailBytes : 0;
  }
}
