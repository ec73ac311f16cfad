import { isDeepStrictEqual } from "node:util";
import { BaseCheckpointSaver, MemorySaver } from "@langchain/langgraph-checkpoint";
import { expect } from "vitest";
import { comparable, comparableTuple } from "../../support/comparable.js";

/** What a thread should hold: a `MemorySaver` that sees every write, and the checkpoints pruned since. */
export class Ledger {
  readonly memory = new MemorySaver();
  readonly #pruned = new Set<string>();
  readonly #running = new Set<Promise<unknown>>();
  #started = 0;

  /** @param replay Turns a `DiffChannel`'s chain into its value. */
  constructor(private readonly replay: (channel: string, chain: unknown) => unknown) {}

  /** Runs something that changes the thread. */
  async change<T>(work: Promise<T>): Promise<T> {
    this.#started++;
    this.#running.add(work);
    try {
      return await work;
    } finally {
      this.#running.delete(work);
    }
  }

  async settled() {
    while (this.#running.size > 0) await Promise.allSettled(this.#running);
  }

  /** Reads both stores. They can only be expected to agree when no change overlapped the reads. */
  async both(readActual, readExpected) {
    const [quiet, started] = [this.#running.size === 0, this.#started];
    const [actual, expected] = await Promise.all([readActual(), readExpected()]);
    return { actual, expected, comparable: quiet && started === this.#started };
  }

  notePruned(checkpoints) {
    for (const { namespace, id } of checkpoints) this.#pruned.add(`${namespace}\n${id}`);
  }

  get prunedCount() {
    return this.#pruned.size;
  }

  isKept({ configurable: { checkpoint_ns = "", checkpoint_id } }) {
    return !this.#pruned.has(`${checkpoint_ns}\n${checkpoint_id}`);
  }

  /** The configs of a thread's kept checkpoints, newest first. */
  kept(thread_id: string, namespace?: string) {
    return Object.entries(this.memory.storage[thread_id] ?? {})
      .filter(([checkpoint_ns]) => namespace === undefined || checkpoint_ns === namespace)
      .flatMap(([checkpoint_ns, byId]) =>
        Object.keys(byId).map((checkpoint_id) => ({ configurable: { thread_id, checkpoint_ns, checkpoint_id } })),
      )
      .filter((config) => this.isKept(config))
      .sort((a, b) => (a.configurable.checkpoint_id < b.configurable.checkpoint_id ? 1 : -1));
  }

  /** Chains come from reads, and go back to `put` as they are when a checkpoint is copied. */
  withoutChains(checkpoint) {
    const values = Object.entries<any>(checkpoint.channel_values);
    const replayed = values.map(([name, value]) => [name, value?.deltas ? this.replay(name, value) : value]);
    return { ...checkpoint, channel_values: Object.fromEntries(replayed) };
  }

  expectTuple(actual, expected, where: string) {
    const replayed = actual && { ...actual, checkpoint: this.withoutChains(actual.checkpoint) };
    expectSame(comparableTuple(replayed), comparableTuple(expected), where);
  }
}

/** Vitest's matcher is many times slower than Node's, so it only words the failure. */
export function expectSame(actual: unknown, expected: unknown, where: string) {
  if (!isDeepStrictEqual(actual, expected)) expect(actual, where).toStrictEqual(expected);
}

/** Hands each write to both savers in the same tick. The graph runs on the subject's reads, which are checked. */
export class TeeSaver extends BaseCheckpointSaver {
  constructor(
    private readonly subject: BaseCheckpointSaver,
    private readonly ledger: Ledger,
  ) {
    super();
  }

  override getNextVersion(current) {
    return this.subject.getNextVersion(current);
  }

  async put(config, checkpoint, metadata, newVersions) {
    const stored = this.subject.put(config, checkpoint, metadata, newVersions);
    const shadowed = this.ledger.memory.put(config, this.ledger.withoutChains(checkpoint), metadata);
    return (await this.ledger.change(Promise.all([stored, shadowed])))[0];
  }

  async putWrites(...args: Parameters<MemorySaver["putWrites"]>) {
    await this.ledger.change(Promise.all([this.subject.putWrites(...args), this.ledger.memory.putWrites(...args)]));
  }

  async deleteThread(threadId: string) {
    const deleted = [this.subject.deleteThread(threadId), this.ledger.memory.deleteThread(threadId)];
    await this.ledger.change(Promise.all(deleted));
  }

  async getTuple(config) {
    const read = await this.ledger.both(
      () => this.subject.getTuple(config),
      () => this.ledger.memory.getTuple(config),
    );
    if (read.comparable && (!read.expected || this.ledger.isKept(read.expected.config))) {
      this.ledger.expectTuple(read.actual, read.expected, "a checkpoint that the graph loaded");
    }
    return read.actual;
  }

  override async getDeltaChannelHistory(options) {
    const read = await this.ledger.both(
      () => this.subject.getDeltaChannelHistory(options),
      () => this.ledger.memory.getDeltaChannelHistory(options),
    );
    const shape = (histories) =>
      options.channels.map((name) => [name, comparable(histories[name].seed), comparable(histories[name].writes)]);
    if (read.comparable) expectSame(shape(read.actual), shape(read.expected), "a history that the graph loaded");
    return read.actual;
  }

  list(config, options) {
    return this.subject.list(config, options);
  }
}
