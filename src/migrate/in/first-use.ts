import { LRUCache } from "lru-cache";
import { locate } from "../../errors.js";
import { FINAL, markNative, readMigrationStatus, setMigrationStatus } from "../../log/migration-status.js";
import type { AnySaver, Listed, Reader } from "../reader.js";
import { migratorOf, type OwnSaver, readerOf } from "../sides.js";

const REMEMBERED_CHARACTERS = 4 * 1024 * 1024;
const ENTRY_CHARACTERS = 64;

/** Migrates each thread in from the old saver before anything else touches it. */
export class FirstUse {
  private readonly reader: Reader;
  /** Threads that the old saver has no more say about. Forgetting one costs a round trip. */
  private readonly settled = new LRUCache<string, true>({
    maxSize: REMEMBERED_CHARACTERS,
    sizeCalculation: (_, id) => id.length + ENTRY_CHARACTERS,
  });
  private readonly migrating = new Map<string, Promise<void>>();

  constructor(
    private readonly migrator: OwnSaver,
    private readonly old: AnySaver,
    timeoutMs: number,
  ) {
    this.reader = readerOf(old, timeoutMs);
  }

  /** What a call on the thread must wait for, if anything. Concurrent calls share one migration. */
  pending(threadId: string): Promise<void> | undefined {
    if (this.settled.get(threadId)) return undefined;
    let migration = this.migrating.get(threadId);
    if (!migration) {
      migration = this.settle(threadId)
        .catch((error: unknown) => Promise.reject(locate(error, { threadId })))
        .finally(() => this.migrating.delete(threadId));
      // The call that started it may be refused for its arguments before it waits.
      migration.catch(() => {});
      this.migrating.set(threadId, migration);
    }
    return migration;
  }

  /** To call before deleting a thread. From here on no migration can publish it, not even one under way elsewhere. */
  async preventMigration(threadId: string, lockToken: string): Promise<void> {
    const thread = this.migrator.thread(threadId);
    const { status, isNative } = await readMigrationStatus(thread);
    if (status === FINAL || isNative) return;
    if (status !== "" || (await this.listOld(threadId)).length > 0) await setMigrationStatus(thread, FINAL, lockToken);
  }

  private async settle(threadId: string): Promise<void> {
    const thread = this.migrator.thread(threadId);
    const { status, isNative } = await readMigrationStatus(thread);
    if (status !== FINAL && !isNative) {
      const listed = await this.listOld(threadId);
      const source = { saver: this.old, reader: this.reader, listed };
      if (listed.length > 0) await this.migrator.migrateIn(threadId, source, { mark: "final" });
      // While neither saver has the thread, a worker that has yet to switch may still start it in the old one.
      else if (!(await markNative(thread))) return;
    }
    this.settled.set(threadId, true);
  }

  private async listOld(threadId: string): Promise<Listed[]> {
    // The old saver may be one of ours that is itself still migrating threads in.
    await migratorOf(this.old)?.pendingMigration(threadId);
    return this.reader.list(threadId);
  }
}
