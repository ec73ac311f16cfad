import { setImmediate as idle } from "node:timers/promises";
import { LRUCache } from "lru-cache";
import { Operation } from "../redis/operation.js";
import type { Shared } from "../log/thread.js";
import { indexOf, longest, repair, restoreEntries } from "./confirm.js";
import type { IndexPage, IndexUpdate, OwnerIndex } from "./owner-index.js";

/** The writes of a turn come close together, and one update of the index does for them all. */
const SAME_TURN_MS = 200;
const REMEMBERED_OWNERS = 10_000;
const UPDATES_AT_ONCE = 256;

/** That a thread has been used. */
export interface Use extends IndexUpdate {
  readonly score: number;
  readonly ttlMs: number;
  /** Entries that may be of threads which have expired, to check on this occasion. */
  readonly old?: IndexPage | undefined;
}

/** The uses of one owner that share the next call. */
interface Batch {
  readonly uses: Use[];
  readonly sent: Promise<void>;
  isOpen: boolean;
}

/** Moves threads to the top of their owners' indexes, beside the writes and not in their way. */
export class IndexUpdater {
  /** For each owner, the batch that will be sent last. */
  private readonly batches = new Map<string, Batch>();
  /** For each owner, the last use that was passed on. */
  private readonly last = new LRUCache<string, { use: Use; at: number }>({
    maxSize: REMEMBERED_OWNERS,
    sizeCalculation: () => 1,
  });

  constructor(private readonly keyspace: Shared) {}

  note(owner: string, use: Use): void {
    const at = performance.now();
    const last = this.last.get(owner);
    const isOnTop = last?.use.threadId === use.threadId && last.use.ttlMs === use.ttlMs;
    if (isOnTop && use.seen === undefined && at - last.at < Math.min(SAME_TURN_MS, use.ttlMs / 2 || Infinity)) return;
    this.last.set(owner, { use, at });
    this.queue(owner, use);
  }

  /** As `note`, for a use that renews the thread's TTL and leaves its place as it is. */
  queue(owner: string, use: Use): void {
    const before = this.batches.get(owner);
    if (before?.isOpen && before.uses.length < UPDATES_AT_ONCE) return void before.uses.push(use);
    // The run's next write leaves first, and the update is sent while the process would only be waiting for it.
    const sent = (before?.sent ?? idle()).then(() => this.sendBatch(owner, batch));
    const batch: Batch = { uses: [use], sent, isOpen: true };
    this.batches.set(owner, batch);
  }

  /** As `restoreEntries`, beside the caller. A use this early and brief moves no entry and lengthens no TTL. */
  restore(owner: string, threadIds: readonly string[]): void {
    for (const threadId of threadIds) this.queue(owner, { threadId, score: 0, ttlMs: 1 });
  }

  /** Resolves once the uses noted so far, of one owner or of all, have been sent and answered. */
  async drained(owner?: string): Promise<void> {
    const batches = owner === undefined ? [...this.batches.values()] : [this.batches.get(owner)];
    await Promise.all(batches.flatMap((batch) => (batch ? [batch.sent] : [])));
  }

  private async sendBatch(owner: string, batch: Batch): Promise<void> {
    const { keyspace } = this;
    const operation = new Operation("updateOwnerIndex", undefined, keyspace.settings.timeoutMs, true);
    batch.isOpen = false;
    // A failure is reported on the diagnostics channel, and the thread's next write makes up for it.
    await operation
      .run(() => send(indexOf({ keyspace, operation }, owner), batch.uses))
      .catch(() => this.last.delete(owner));
    if (this.batches.get(owner) === batch) this.batches.delete(owner);
  }
}

async function send(index: OwnerIndex, uses: readonly Use[]): Promise<void> {
  const missing = await index.update(uses, longest(uses.map((use) => use.ttlMs)));
  await restoreEntries(index, [...new Set(missing)]);
  for (const { old } of uses) if (old && old.entries.length > 0) await repair(index, old);
}
