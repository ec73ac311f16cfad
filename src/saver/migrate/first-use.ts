import { LRUCache } from "lru-cache";
import { locate } from "../../errors.js";
import { FINAL, markNative, readMarker, setMarker } from "../../maintenance/migrate/marker.js";
import type { AnySaver, Listed, Reader } from "../../maintenance/migrate/reader.js";
import type { Port } from "./port.js";
import { portOf, readerOf } from "./sides.js";

const REMEMBERED_CHARACTERS = 4 * 1024 * 1024;
const ENTRY_CHARACTERS = 64;

/** Moves each thread in from the old saver before anything else touches it. */
export class FirstUse {
  private readonly reader: Reader;
  /** Threads that the old saver has no more say about. Forgetting one costs a round trip. */
  private readonly settled = new LRUCache<string, true>({
    maxSize: REMEMBERED_CHARACTERS,
    sizeCalculation: (_, id) => id.length + ENTRY_CHARACTERS,
  });
  private readonly moving = new Map<string, Promise<void>>();

  constructor(
    private readonly port: Port,
    private readonly old: AnySaver,
    timeoutMs: number,
  ) {
    this.reader = readerOf(old, timeoutMs);
  }

  /** What a call on the thread must wait for, if anything. Concurrent calls share one move. */
  pending(threadId: string): Promise<void> | undefined {
    if (this.settled.get(threadId)) return undefined;
    let move = this.moving.get(threadId);
    if (!move) {
      move = this.settle(threadId)
        .catch((error: unknown) => Promise.reject(locate(error, { threadId })))
        .finally(() => this.moving.delete(threadId));
      // The call that started it may be refused for its arguments before it waits.
      move.catch(() => {});
      this.moving.set(threadId, move);
    }
    return move;
  }

  /** To call before deleting a thread. From here on no move can publish it, not even one under way elsewhere. */
  async keepOut(threadId: string, lockToken: string): Promise<void> {
    const thread = this.port.thread(threadId);
    const { marker, isNative } = await readMarker(thread);
    if (marker === FINAL || isNative) return;
    if (marker !== "" || (await this.listOld(threadId)).length > 0) await setMarker(thread, FINAL, lockToken);
  }

  private async settle(threadId: string): Promise<void> {
    const thread = this.port.thread(threadId);
    const { marker, isNative } = await readMarker(thread);
    if (marker !== FINAL && !isNative) {
      const listed = await this.listOld(threadId);
      const source = { saver: this.old, reader: this.reader, listed };
      if (listed.length > 0) await this.port.moveIn(threadId, source, { mark: "final" });
      // While neither saver has the thread, a worker that has yet to switch may still start it in the old one.
      else if (!(await markNative(thread))) return;
    }
    this.settled.set(threadId, true);
  }

  private async listOld(threadId: string): Promise<Listed[]> {
    // The old saver may be one of ours that is itself still moving threads in.
    await portOf(this.old)?.arrival(threadId);
    return this.reader.list(threadId);
  }
}
