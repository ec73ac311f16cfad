import { isError } from "../errors.js";
import { Alarm } from "../redis/alarm.js";
import type { Thread } from "./thread.js";

/** How long writers go on announcing their appends, and how often a follower asks for that again. */
const [FOLLOWED_MS, RENEW_MS] = [10_000, 2000];
/** How often a follower looks while nothing would wake it. */
const POLL_MS = 250;

/** Waits for a thread to change. Writers announce that only while a follower keeps asking them to. */
export class Watch {
  private askedAt = -Infinity;
  private willBeWoken = false;

  private constructor(
    private readonly thread: Thread,
    private readonly alarm: Alarm,
    private readonly isListening: boolean,
  ) {}

  static async on(thread: Thread, signal?: AbortSignal): Promise<Watch> {
    const { connection } = thread.keyspace;
    const alarm = new Alarm(signal);
    try {
      await alarm.listen(connection, connection.keyPrefix + thread.keys.meta);
      return new Watch(thread, alarm, true);
    } catch (error) {
      if (!isError(error, "ACCESS_DENIED", "REDIS_ERROR")) throw error;
      return new Watch(thread, alarm, false);
    }
  }

  /** To call before each read of the thread, so that whatever the read misses is announced. */
  async renew(): Promise<void> {
    if (!this.isListening || performance.now() - this.askedAt < RENEW_MS) return;
    const now = performance.now();
    this.willBeWoken = (await this.thread.send<number>("follow", [FOLLOWED_MS])) === 1;
    // A thread that is absent or elsewhere may be in Redis at the next look.
    const { view, shelved } = this.thread.cache;
    if (this.willBeWoken || (view?.exists && !shelved)) this.askedAt = now;
  }

  /** Resolves when it is time to read again, and rejects once the signal has aborted. */
  next(): Promise<void> {
    return this.thread.operation.aside(this.alarm.sleep(this.willBeWoken ? RENEW_MS : POLL_MS));
  }

  close(): void {
    this.alarm.close();
  }
}
