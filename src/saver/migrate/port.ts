import type { CheckpointTuple, SerializerProtocol } from "@langchain/langgraph-checkpoint";
import { isError } from "../../errors.js";
import { readImage, type SoundImage, writeImage } from "../../maintenance/image.js";
import { compare, newestOf, type Side, wentApart } from "../../maintenance/migrate/history.js";
import { type RoundTrip, through } from "../../maintenance/migrate/losses.js";
import { copiedUpTo, FINAL, readMarker, setMarker } from "../../maintenance/migrate/marker.js";
import type { AnySaver, Listed, Reader, Terms } from "../../maintenance/migrate/reader.js";
import { describe } from "../../maintenance/scan.js";
import { type Publishing, stageThread } from "../../maintenance/stage.js";
import { listAllSlots } from "../../store/list-slots.js";
import { readCheckpoint } from "../../store/read-checkpoint.js";
import type { Address } from "../../store/slot-key.js";
import type { Store } from "../../store/store.js";
import type { Thread } from "../../store/thread.js";
import { threadIds } from "../../store/threads.js";
import type { WriteQueue } from "../../store/write-queue.js";
import { FirstUse } from "./first-use.js";
import type { Ids } from "../ids.js";
import { replay } from "./replay.js";
import { portOf } from "./sides.js";
import { queueWhenDue } from "../open-store.js";
import type { Settings } from "../options.js";
import { toTuple } from "../tuples.js";

const MAX_ATTEMPTS = 4;

export interface Source extends Side {
  readonly saver: AnySaver;
}

export interface MoveInTerms extends Terms {
  /** The marker to leave: that of a copy made ahead of use, or the final one. */
  readonly mark: "copied" | "final" | undefined;
}

/** Whether each serde reads what the other writes, as two instances with one key do. */
async function areAlike(a: SerializerProtocol | undefined, b: SerializerProtocol | undefined): Promise<boolean> {
  if (a === b || !a || !b) return a === b;
  const reads = async (writer: SerializerProtocol, reader: SerializerProtocol): Promise<boolean> =>
    (await reader.loadsTyped(...(await writer.dumpsTyped(["probe"]))))[0] === "probe";
  return (await Promise.all([reads(a, b), reads(b, a)]).catch(() => [false])).every(Boolean);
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

  image(threadId: string): Promise<SoundImage> {
    return readImage(this.thread(threadId));
  }

  /** Resolves to how many checkpoints were written, or to nothing when the thread is to stay as it is. */
  moveIn(threadId: string, source: Source, terms: MoveInTerms): Promise<number | undefined> {
    const thread = this.thread(threadId);
    return thread.operation.run(async () => {
      for (let attempt = 1; ; attempt++) {
        const publishing = await this.decide(thread, source, terms);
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

  private async decide(
    thread: Thread,
    source: Side,
    { overwrite, mark }: MoveInTerms,
  ): Promise<Publishing | undefined> {
    const { marker } = await readMarker(thread);
    if (mark === "final" && marker === FINAL) return undefined;
    const copied = copiedUpTo(newestOf(source.listed).id);
    const next = marker === FINAL || mark === "final" ? FINAL : mark || marker ? copied : "";
    if (overwrite) return { overwrite, marker: { from: marker, to: next } };
    const held = (await describe(thread))?.state;
    // A marker without a thread means that it was deleted or has expired, unless the old saver has used it since.
    const standing = held
      ? await compare(thread.id, source, { reader: this, listed: await this.list(thread.id) })
      : marker === FINAL || marker === copied
        ? "current"
        : "behind";
    if (standing === "behind") {
      return { overwrite: held !== undefined, stamp: held?.stamp, marker: { from: marker, to: next } };
    }
    if (standing === "apart" && mark !== "final") throw wentApart();
    if (next !== marker) await setMarker(thread, next);
    return undefined;
  }

  private async copy(thread: Thread, source: Source, publishing: Publishing, terms: Terms): Promise<void> {
    const port = portOf(source.saver);
    if (port && (await areAlike(port.serde, this.serde))) {
      const image = await port.image(thread.id);
      terms.signal?.throwIfAborted();
      await writeImage(thread, image, publishing);
      return terms.onCheckpoint?.(source.listed.length, source.listed.length);
    }
    const replaying = { ...terms, ids: this.ids, roundTrip: this.roundTrip(source.saver.serde) };
    await stageThread(thread, publishing, (staging) => replay(staging, thread, source, replaying));
  }

  /** Nothing when no value can be lost: it has been through this serde already, or through LangGraph's into our codec. */
  private roundTrip(from: SerializerProtocol | undefined): RoundTrip | undefined {
    const { codec } = this.store;
    if (this.serde) return from === this.serde ? undefined : through(this.serde);
    if (from?.constructor?.name === "JsonPlusSerializer") return undefined;
    return async (value) => {
      const captures = codec.capturing();
      const node = captures.value(value);
      await captures.settled();
      return (await codec.restore([node]))[0];
    };
  }
}
