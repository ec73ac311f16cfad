import type { CheckpointTuple, SerializerProtocol } from "@langchain/langgraph-checkpoint";
import type { Ids } from "../../checkpoint/ids.js";
import { toTuple } from "../../checkpoint/tuples.js";
import type { Address } from "../../format/address.js";
import { describe } from "../../log/describe.js";
import type { Keyspace } from "../../log/keyspace.js";
import { threadIds } from "../../log/lifecycle.js";
import { recordSets } from "../../log/history.js";
import { read } from "../../log/reader.js";
import type { Thread } from "../../log/thread.js";
import type { OnWritten } from "../../log/growth.js";
import type { WriteQueue } from "../../log/write-queue.js";
import type { AnySaver, Listed } from "../reader.js";
import type { OwnSaver, Source } from "../sides.js";
import type { MigrateInTerms } from "./decide.js";
import { FirstUse } from "./first-use.js";

export interface MigratorSettings {
  readonly serde?: SerializerProtocol | undefined;
  readonly migrateFrom?: AnySaver | undefined;
  /** Told of each thread that has been migrated in, and how many checkpoints it brought. */
  readonly onWritten?: OnWritten | undefined;
}

/** The side of one of our savers that migrations go through. It sees only what is in Redis, and renews no TTL. */
export class Migrator implements OwnSaver {
  readonly serde: SerializerProtocol | undefined;
  /** Present with `migrateFrom`. */
  readonly firstUse: FirstUse | undefined;
  private readonly onWritten: OnWritten | undefined;

  constructor(
    private readonly keyspace: Keyspace,
    private readonly writes: WriteQueue,
    private readonly ids: Ids,
    settings: MigratorSettings,
  ) {
    this.serde = settings.serde;
    this.firstUse = settings.migrateFrom && new FirstUse(this, settings.migrateFrom, keyspace.settings.timeoutMs);
    this.onWritten = settings.onWritten;
  }

  /**
   * The migration from `migrateFrom` that a call must wait for, if any. A migration takes as long as its thread needs,
   * so the time limit of a call that waits applies to each round trip instead.
   */
  pendingMigration(threadId: unknown): Promise<void> | undefined {
    return this.firstUse?.pending(this.ids.thread(threadId));
  }

  thread(threadId: string): Thread {
    const id = this.ids.thread(threadId);
    return this.keyspace.coldThread(id, this.keyspace.operation("migrate", id, { paged: true }));
  }

  drained(threadId: string): Promise<void> {
    return this.writes.drained(threadId);
  }

  async threadIds(): Promise<string[]> {
    const found: string[] = [];
    const operation = this.keyspace.operation("migrate", undefined, { paged: true });
    for await (const id of threadIds(this.keyspace, operation)) found.push(id);
    return found;
  }

  async list(threadId: string): Promise<Listed[]> {
    return read(this.thread(threadId), async (reader) => {
      const listed: Listed[] = [];
      for await (const { namespace, id, checkpoint } of recordSets(reader, {})) {
        if (checkpoint) listed.push({ namespace, id, parentId: checkpoint.parentId });
      }
      return listed;
    });
  }

  async tuple(threadId: string, { namespace, id }: Address): Promise<CheckpointTuple | undefined> {
    const thread = this.keyspace.thread(threadId, this.keyspace.operation("migrate", threadId));
    thread.renews = thread.bringsBack = false;
    const tuple = await read(thread, async (reader) => toTuple(reader, threadId, await reader.find(namespace, id)));
    this.keyspace.remember(thread);
    return tuple;
  }

  /** Resolves to how many checkpoints were written, or to nothing when the thread is to stay as it is. */
  migrateIn(threadId: string, source: Source, terms: MigrateInTerms): Promise<number | undefined> {
    const thread = this.thread(threadId);
    return thread.operation.run(async () => {
      const { migrateIn } = await import("./migrate-in.js");
      const written = await migrateIn(thread, this, this.ids, source, terms);
      if (written === undefined) return undefined;
      this.keyspace.forget(threadId);
      const facts = this.onWritten && (await describe(thread));
      if (facts) this.onWritten!(threadId, { ...facts, retained: 0, retainedBytes: 0 }, facts.uncompacted);
      return written;
    });
  }
}
