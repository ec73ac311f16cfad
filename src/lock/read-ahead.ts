import { sync } from "../log/sync.js";
import { Thread } from "../log/thread.js";

/** Work that blocks for longer than this before it reads has Redis asked again. */
const FRESH_MS = 50;

/** A read of a thread that shares the round trip of its lock, and may stand in for the holder's first. */
export class ReadAhead {
  private confirmedAt: number | undefined;

  /** `onRead` is told of each read that has ended. */
  constructor(
    private readonly thread: Thread,
    private readonly onRead: () => void,
  ) {
    // The lock may be for something other than a run, which must not pay for fetching the thread.
    thread.opensShelved = false;
  }

  /**
   * Redis may run the read before it grants the lock. So the read counts only if the function that this resolves to is
   * given the same version and owner, as they were when the lock was taken. A failure is left for the holder's own read.
   */
  async read(): Promise<((version: string, owner: string) => void) | undefined> {
    const { cache } = this.thread;
    try {
      const view = await sync(this.thread, true);
      return (version, owner) => {
        const isSame = cache.view === view && view.stamp === version && (cache.state?.owner ?? "") === owner;
        if (isSame && !cache.shelved) this.confirmedAt = performance.now();
        // This runs once no promise is left to go on, so before the holder can hear of any later write.
        process.nextTick(() => (this.confirmedAt = undefined));
      };
    } catch {
      return undefined;
    } finally {
      this.onRead();
    }
  }

  /** The thread for the holder's first read, if what Redis has confirmed is as good as asking it now. */
  standIn({ keyspace, id, operation }: Thread): Thread | undefined {
    const { confirmedAt = -Infinity } = this;
    this.confirmedAt = undefined;
    if (keyspace !== this.thread.keyspace || performance.now() - confirmedAt > FRESH_MS) return undefined;
    const thread = new Thread(keyspace, id, operation, this.thread.cache);
    thread.isConfirmed = true;
    return thread;
  }
}
