import type { RunnableConfig } from "@langchain/core/runnables";
import type {
  ChannelVersions,
  Checkpoint,
  CheckpointListOptions,
  CheckpointMetadata,
  CheckpointTuple,
  DeltaChannelHistory,
  PendingWrite,
} from "@langchain/langgraph-checkpoint";
import { ChangeCapture } from "../checkpoint/changes.js";
import { assertAfterParent, clockPassing } from "../checkpoint/clock.js";
import { configOf, type Ids, mappedId, threadOf } from "../checkpoint/ids.js";
import { listTuples } from "../checkpoint/list-tuples.js";
import { listings } from "../checkpoint/listed-ancestry.js";
import { MissedCheckpoints } from "../checkpoint/missed-checkpoints.js";
import { sightOf } from "../checkpoint/seen.js";
import { SubgraphFailures } from "../checkpoint/subgraph-failures.js";
import { deltaHistories, toTuple } from "../checkpoint/tuples.js";
import type { Turn } from "../checkpoint/turn.js";
import { isInRun, Turns } from "../checkpoint/turns.js";
import { survivable } from "../checkpoint/unawaited-writes.js";
import { isError, locate, RedisDeltaError } from "../errors.js";
import { lockTokenOf, readAheadOf, withLock } from "../lock/lock.js";
import { ReadAhead } from "../lock/read-ahead.js";
import type { Change } from "../log/change.js";
import { recordSetAt } from "../log/history.js";
import type { Keyspace } from "../log/keyspace.js";
import { threadIds } from "../log/lifecycle.js";
import { read, type Reader } from "../log/reader.js";
import { threadNotFound, wrongOwner } from "../log/refusals.js";
import { Thread } from "../log/thread.js";
import type { WriteQueue } from "../log/write-queue.js";
import type { Migrator } from "../migrate/in/migrator.js";
import { parseOptions } from "../options.js";
import type { Claims } from "../owners/claims.js";
import { type LockOptions, lockOptions } from "./options.js";
import type { Owners } from "./owners.js";

/** A step on the turn's path is no async function, each of which costs two promises. Its throws still reject. */
function rejecting<Result>(step: () => Promise<Result>): Promise<Result> {
  try {
    return step();
  } catch (error) {
    return Promise.reject(error);
  }
}

/** The calls that a run makes. Each waits for its thread's migration, is timed and reported, and uses the cache. */
export class Calls {
  private readonly missed = new MissedCheckpoints();
  private readonly subgraphs = new SubgraphFailures();
  private readonly turns = new Turns();
  /** The `config` of each tuple that `getTuple` has given out. */
  private readonly given = new WeakSet<object>();

  constructor(
    private readonly keyspace: Keyspace,
    private readonly claims: Claims,
    private readonly writes: WriteQueue,
    private readonly ids: Ids,
    private readonly migrator: Migrator,
    private readonly owners: Owners,
  ) {}

  getTuple(config: RunnableConfig): Promise<CheckpointTuple | undefined> {
    return rejecting(() => {
      const threadId = threadOf(config);
      if (threadId === undefined) return Promise.resolve(undefined);
      return this.read("getTuple", config, (thread) => {
        const namespace = this.ids.namespace(config);
        const id = this.ids.checkpoint(config);
        const owner = this.owners.of(config);
        const isHead = namespace === "" && id === undefined;
        this.subgraphs.noteRead(config);
        const startsRun = owner !== undefined && namespace === "" && isInRun(config);
        const erasure = startsRun ? this.claims.askErasureToken(thread, owner) : undefined;
        const load = async (reader: Reader): Promise<CheckpointTuple | undefined> => {
          if (this.claims.isForeign(thread, owner)) throw wrongOwner();
          const erasureToken = erasure && (await erasure());
          const recordSet = await recordSetAt(reader, namespace, id);
          const passing = recordSet?.checkpoint && clockPassing(namespace === "" ? reader.head! : recordSet.id);
          if (passing) await passing;
          const tuple = await toTuple(reader, threadId, recordSet, { headStart });
          if (tuple) this.given.add(tuple.config);
          else if (id !== undefined) this.missed.note(thread, { namespace, id });
          if (namespace !== "" && isInRun(config)) return tuple;
          const version = reader.view.exists ? reader.version : undefined;
          const sight = sightOf(reader, namespace, recordSet);
          const start = { version, head: reader.head, isNamed: id !== undefined, sight, owner, erasureToken };
          this.turns.noteRead(config, thread, start, tuple);
          return tuple;
        };
        const reading = read(thread, load, isHead);
        // While Redis answers, objects are built for the head as last seen. Only those that it confirms are used.
        const headStart = isHead ? this.keyspace.codec.startOn(thread.cache.view?.values.head ?? []) : undefined;
        return reading;
      });
    });
  }

  deltaHistories(config: RunnableConfig, channels: string[]): Promise<Record<string, DeltaChannelHistory>> {
    const request = { namespace: this.ids.namespace(config), id: this.ids.checkpoint(config), channels };
    if (threadOf(config) === undefined) return deltaHistories(undefined, request);
    return this.read("getDeltaChannelHistory", config, (thread) => {
      // LangGraph reads a state in two calls. After a deletion between them, an empty history would pass for the true one.
      const hasExisted = this.given.has(config) || this.turns.of(config, thread.id)?.start.version !== undefined;
      const load = (reader: Reader): ReturnType<typeof deltaHistories> =>
        hasExisted && !reader.view.exists ? Promise.reject(threadNotFound()) : deltaHistories(reader, request);
      return listings.get(config)?.histories(request) ?? read(thread, load);
    });
  }

  async *list(config: RunnableConfig, options: CheckpointListOptions): AsyncGenerator<CheckpointTuple> {
    const { ids, keyspace } = this;
    const namespace = config.configurable?.checkpoint_ns === undefined ? undefined : ids.namespace(config);
    let left = options.limit ?? Infinity;
    const query = {
      namespace,
      id: ids.checkpoint(config),
      before: ids.checkpoint(options.before),
      filter: options.filter,
      limit: left,
    };
    const [named, owner] = [threadOf(config), this.owners.of(config)];
    if (!(left > 0)) return;
    if (named !== undefined) await this.migrator.pendingMigration(named);
    for await (const threadId of named === undefined
      ? threadIds(keyspace, keyspace.operation("list", undefined, { paged: true }))
      : [named]) {
      const thread = this.thread("list", threadId, { paged: true });
      thread.bringsBack = named !== undefined;
      try {
        for await (const tuple of thread.operation.each(listTuples(thread, threadId, query))) {
          if (this.claims.isForeign(thread, owner)) {
            if (named === undefined) break;
            throw locate(wrongOwner(), { threadId: thread.id });
          }
          yield tuple;
          if (--left <= 0) return;
        }
      } finally {
        this.noteRead(thread);
      }
    }
  }

  put(
    config: RunnableConfig,
    checkpoint: Checkpoint,
    metadata: CheckpointMetadata,
    newVersions: ChannelVersions,
  ): Promise<RunnableConfig> {
    return this.write("put", checkpoint?.id, config, metadata, (thread, capture) => {
      const change = capture.checkpoint(checkpoint, metadata, newVersions);
      const { namespace, id, header } = change;
      assertAfterParent(id, header.parentId);
      // A run from a subgraph's config takes its start from the map, and has no parent if that was not found.
      const checked = this.missed.check(thread, namespace, header.parentId ?? mappedId(config, namespace), metadata);
      return { change, checked, result: configOf(threadOf(config), namespace, id) };
    });
  }

  putWrites(config: RunnableConfig, writes: PendingWrite[], taskId: string, taskPath?: string): Promise<void> {
    return this.write("putWrites", taskId, config, undefined, (_, capture) => {
      this.subgraphs.check(config, writes);
      return { change: capture.writes(writes, taskId, taskPath), checked: undefined, result: undefined };
    });
  }

  /** With `config`, a call of a run shares what that run knows of the thread. */
  thread(operation: string, threadId: unknown, options?: { paged: boolean }, config?: RunnableConfig): Thread {
    const id = this.ids.thread(threadId);
    const held = config && this.turns.of(config, id)?.cache;
    return this.writes.thread(id, this.keyspace.operation(operation, id, options), held);
  }

  locked<Result>(
    name: string,
    threadId: unknown,
    work: (signal: AbortSignal) => Result | Promise<Result>,
    options: LockOptions,
    isOptional = false,
  ): Promise<Result> {
    const terms = { ...parseOptions(lockOptions, options, name), isOptional };
    if (typeof work !== "function") throw new RedisDeltaError("INVALID_ARGUMENT", `${name} needs a function to run.`);
    const thread = this.thread(name, threadId, { paged: true });
    // The read has an operation of its own, which is not reported: it adds no round trip to the lock's.
    const reading = this.keyspace.operation(name, thread.id, { paged: true });
    const reader = new Thread(this.keyspace, thread.id, reading, thread.cache);
    const ahead = new ReadAhead(reader, () => this.noteRead(reader));
    const hold = async (signal: AbortSignal): Promise<Result> => {
      // A stream may have been left, and work that fails may have been aborted.
      let mayBeCutShort = true;
      try {
        const result = await work(signal);
        mayBeCutShort = name === "streamWithLock";
        return result;
      } finally {
        if (mayBeCutShort) await this.writes.woundDown(thread.id, lockTokenOf(thread), terms.leaseMs);
        await this.writes.drained(thread.id);
      }
    };
    return withLock(thread, terms, hold, ahead);
  }

  read<Result>(operation: string, config: RunnableConfig, work: (thread: Thread) => Promise<Result>): Promise<Result> {
    const threadId = threadOf(config);
    const pendingMigration = this.migrator.pendingMigration(threadId);
    const own = this.thread(operation, threadId, { paged: pendingMigration !== undefined }, config);
    const thread = pendingMigration ? own : (readAheadOf(own)?.standIn(own) ?? own);
    return thread.operation.run(async () => {
      try {
        if (pendingMigration) await pendingMigration;
        return await work(thread);
      } finally {
        this.noteRead(thread);
      }
    });
  }

  /** A read that is refused or fails may have renewed the TTL all the same. */
  private noteRead(thread: Thread): void {
    if (thread.renews) this.claims.noteRead(thread);
    this.keyspace.remember(thread);
  }

  /** `id` is the checkpoint's or the task's. `checked` is a promise that the write waits for, and that may refuse it. */
  private write<Result>(
    name: string,
    id: string | undefined,
    config: RunnableConfig,
    metadata: CheckpointMetadata | undefined,
    describe: (
      thread: Thread,
      capture: ChangeCapture,
    ) => { change: Change; checked: Promise<void> | undefined; result: Result },
  ): Promise<Result> {
    return rejecting(() => {
      const pendingMigration = this.migrator.pendingMigration(threadOf(config));
      const thread = this.thread(name, threadOf(config), { paged: pendingMigration !== undefined }, config);
      const { operation } = thread;
      const run = this.turns.of(config, thread.id);
      run?.failed?.delete(id);
      let written = operation.run(() => {
        const owner = this.owners.of(config) ?? run?.start.owner;
        const capture = new ChangeCapture(this.keyspace.codec, thread.cache.view?.values.catalog, this.ids, config);
        const { change, checked, result } = describe(thread, capture);
        if (change.kind === "writes" && change.values.length === 0) return Promise.resolve(result);
        const settled = capture.settled();
        const captured = (pendingMigration ?? checked) ? Promise.all([settled, pendingMigration, checked]) : settled;
        const guard =
          run ??
          (change.kind === "writes"
            ? this.turns.forWrites(config, thread.id, change)
            : this.turns.forCheckpoint(config, thread.id, change, metadata));
        return this.writes.write(
          thread,
          {
            change,
            operation,
            lockToken: lockTokenOf(thread),
            owner,
            erasureToken: run?.start.erasureToken,
            guard,
            captured,
          },
          result,
        );
      });
      if (run && !config.configurable?.checkpoint_ns)
        written = written.catch((error) => this.fail(run, id, thread, error));
      return this.subgraphs.watch(config, isInRun(config) ? survivable(written) : written);
    });
  }

  /** LangGraph rejects a run at its first failed write. The others must not land after its caller has spoken again. */
  private async fail(run: Turn, id: string | undefined, thread: Thread, error: unknown): Promise<never> {
    (run.failed ??= new Set()).add(id);
    if (!run.isRefused && !isError(error, "TIMEOUT", "NOT_REPLICATED")) {
      await this.writes.woundDown(thread.id, lockTokenOf(thread), this.keyspace.settings.timeoutMs);
    }
    throw error;
  }
}
