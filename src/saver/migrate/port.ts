import type { CheckpointTuple, SerializerProtocol } from "@langchain/langgraph-checkpoint";
import { isError } from "../../errors.js";
import { readImage, writeImage } from "../../maintenance/image.js";
import { decide, type MoveInTerms } from "../../maintenance/migrate/decide.js";
import type { AnySaver, Listed, Reader, Side, Terms } from "../../maintenance/migrate/reader.js";
import { describe } from "../../maintenance/scan.js";
import { type Publishing, stageThread } from "../../maintenance/stage.js";
import { listAllSlots } from "../../store/list-slots.js";
import { readCheckpoint } from "../../store/read-checkpoint.js";
import type { Address } from "../../store/slot-key.js";
import type { Store } from "../../store/store.js";
import type { Thread } from "../../store/thread.js";
import { threadIds } from "../../store/threads.js";
import type { WriteQueue } from "../../store/write-queue.js";
import type { Ids } from "../ids.js";
import { queueWhenDue } from "../open-store.js";
import type { Settings } from "../options.js";
import { toTuple } from "../tuples.js";
import { FirstUse } from "./first-use.js";
import { replay } from "./replay.js";
import { areAlike, roundTripOf } from "./serdes.js";
import { portOf } from "./sides.js";

const MAX_ATTEMPTS = 4;

interface Source extends Side {
  readonly saver: AnySaver;
}

/** The side of one of our savers that moves go through. It sees only what is in Redis, and renews no lifetime. */
export class Port implements Reader {
  readonly serde: SerializerProtocol | undefined;
  /** Present with `migrateFrom`. */
  readonly firstUse: FirstUse | undefined;
  private readonly compaction: Settings["compaction"];

  constructor(
    private readonly store: Store,
    private readonly writes: WriteQueue,
    private readonly ids: Ids,
    settings: Settings,
  ) {
    this.serde = settings.serde;
    this.firstUse = settings.migrateFrom && new FirstUse(this, settings.migrateFrom, settings.timeoutMs);
    this.compaction = settings.compaction;
  }

  /**
   * The move from `migrateFrom` that a call must wait for, if any. A move takes as long as its thread needs, so the time
   * limit of a call that waits applies to each round trip instead.
   */
  arrival(threadId: unknown): Promise<void> | undefined {
    return this.firstUse?.pending(this.ids.thread(threadId));
  }

  thread(threadId: string): Thread {
    const id = this.ids.thread(threadId);
    return this.store.coldThread(id, this.store.operation("migrate", id, { paged: true }));
  }

  drained(threadId: string): Promise<void> {
    return this.writes.drained(threadId);
  }

  async threadIds(): Promise<string[]> {
    const found: string[] = [];
    const operation = this.store.operation("migrate", undefined, { paged: true });
    for await (const id of threadIds(this.store, operation)) found.push(id);
    return found;
  }

  async list(threadId: string): Promise<Listed[]> {
    const listed: Listed[] = [];
    for await (const { namespace, id, checkpoint } of listAllSlots(this.thread(threadId))) {
      if (checkpoint) listed.push({ namespace, id, parentId: checkpoint.parentId });
    }
    return listed;
  }

  async tuple(threadId: string, { namespace, id }: Address): Promise<CheckpointTuple | undefined> {
    const thread = this.store.thread(threadId, this.store.operation("migrate", threadId));
    thread.renews = false;
    const loaded = await readCheckpoint(thread, namespace, id);
    this.store.remember(thread);
    return loaded && toTuple(thread, threadId, loaded);
  }

  /** Resolves to how many checkpoints were written, or to nothing when the thread is to stay as it is. */
  moveIn(threadId: string, source: Source, terms: MoveInTerms): Promise<number | undefined> {
    const thread = this.thread(threadId);
    return thread.operation.run(async () => {
      for (let attempt = 1; ; attempt++) {
        const publishing = await decide(thread, this, source, terms);
        if (!publishing) return undefined;
        try {
          await this.copy(thread, source, publishing, terms);
          break;
        } catch (error) {
          // Someone moved, wrote or deleted the thread meanwhile.
          if (!isError(error, "THREAD_EXISTS") || attempt === MAX_ATTEMPTS) throw error;
        }
      }
      this.store.forget(threadId);
      const state = this.compaction && (await describe(thread))?.state;
      if (state) queueWhenDue(this.store, this.compaction!)(threadId, state, state.fresh);
      return source.listed.length;
    });
  }

  private async copy(thread: Thread, source: Source, publishing: Publishing, terms: Terms): Promise<void> {
    const port = portOf(source.saver);
    if (port && (await areAlike(port.serde, this.serde))) {
      const image = await readImage(port.thread(thread.id));
      terms.signal?.throwIfAborted();
      await writeImage(thread, image, publishing);
      return terms.onCheckpoint?.(source.listed.length);
    }
    const ttl = port && (await describe(port.thread(thread.id)))?.state.ttl;
    const replaying = {
      ...terms,
      ids: this.ids,
      roundTrip: roundTripOf(source.saver.serde, this.serde, this.store.codec),
    };
    await stageThread(thread, { ...publishing, ttl }, (staging) => replay(staging, thread, source, replaying));
  }
}
