import type { BaseCheckpointSaver, CheckpointTuple } from "@langchain/langgraph-checkpoint";
import type { RunnableConfig } from "@langchain/core/runnables";
import { quote, RedisDeltaError } from "../errors.js";

const FIRST_BATCH = 16;
const GROWTH = 4;
const LARGEST_BATCH = 4096;

/** One namespace of one thread. */
export interface Place {
  readonly thread_id: string;
  readonly checkpoint_ns: string;
}

export function placeOf({ configurable }: RunnableConfig): Place {
  return { thread_id: configurable?.thread_id, checkpoint_ns: configurable?.checkpoint_ns ?? "" };
}

export function samePlace(a: Place, b: Place): boolean {
  return String(a.thread_id) === String(b.thread_id) && a.checkpoint_ns === b.checkpoint_ns;
}

export function configAt(place: Place, id?: string): RunnableConfig {
  return { configurable: id === undefined ? { ...place } : { ...place, checkpoint_id: id } };
}

/**
 * Reads older checkpoints through `list`, in batches that grow, keeping what `pick` takes from each. A batch is
 * consumed only as far as needed, since savers decode as they yield. Call `close` when done.
 */
export class Ancestors<Kept> {
  readonly #kept = new Map<string, Kept>();
  #batch: AsyncGenerator<CheckpointTuple> | undefined;
  #size = 0;

  constructor(
    private readonly saver: BaseCheckpointSaver<string | number>,
    readonly place: Place,
    private readonly pick: (tuple: CheckpointTuple) => Kept,
  ) {}

  /** The checkpoint `id`, which `child` builds on. `expected` is a guess at how many more will be asked for. */
  async get(id: string, child: string, expected = 0): Promise<Kept> {
    if (!this.#kept.has(id)) await this.#readUpTo(id);
    if (!this.#kept.has(id)) {
      await this.close();
      this.#size = Math.min(LARGEST_BATCH, Math.max(FIRST_BATCH, expected, this.#size * GROWTH));
      const before = configAt(this.place, child);
      this.#batch = this.saver.list(configAt(this.place), { before, limit: this.#size });
      await this.#readUpTo(id);
    }
    return this.#kept.get(id) ?? (await this.#readOne(id));
  }

  async close(): Promise<void> {
    await this.#batch?.return(undefined);
    this.#batch = undefined;
  }

  async #readUpTo(id: string): Promise<void> {
    for (let next = await this.#batch?.next(); next && !next.done; next = await this.#batch?.next()) {
      const tuple = next.value;
      if (!samePlace(placeOf(tuple.config), this.place)) continue;
      this.#kept.set(tuple.checkpoint.id, this.pick(tuple));
      if (tuple.checkpoint.id <= id) return;
    }
  }

  /** For the far side of a fork, and for a parent whose id came from a clock that ran ahead. */
  async #readOne(id: string): Promise<Kept> {
    await this.close();
    const tuple = await this.saver.getTuple(configAt(this.place, id));
    if (!tuple) throw ancestorMissing(id, this.place);
    const kept = this.pick(tuple);
    this.#kept.set(id, kept);
    return kept;
  }
}

export function ancestorMissing(id: string, place: Place): RedisDeltaError {
  return new RedisDeltaError(
    "ANCESTOR_MISSING",
    `A channel is rebuilt from checkpoint ${quote(id)}, whose data the saver no longer has. Restore it or delete the ` +
      "thread; old checkpoints of a thread with delta channels cannot be removed one by one.",
    { threadId: String(place.thread_id) },
  );
}

export function circular(place: Place): RedisDeltaError {
  const reason = "Stored data is damaged: a checkpoint is its own ancestor. Restore or delete the thread.";
  return new RedisDeltaError("DATA_DAMAGED", reason, { threadId: String(place.thread_id) });
}
