import type { RunnableConfig } from "@langchain/core/runnables";
import {
  BaseCheckpointSaver,
  type ChannelVersions,
  type Checkpoint,
  type CheckpointListOptions,
  type CheckpointMetadata,
  type CheckpointTuple,
  type PendingWrite,
} from "@langchain/langgraph-checkpoint";
import type { CheckpointChanges } from "../checkpoint/feed/feed.js";
import { Ids } from "../checkpoint/ids.js";
import { nextVersion } from "../checkpoint/versions.js";
import { isError } from "../errors.js";
import type { DeltaChannelHistory } from "../langgraph.js";
import type { CompactResult } from "../maintenance/compact.js";
import type { ThreadStats } from "../maintenance/inspect/stats.js";
import type { ThreadSummary } from "../maintenance/inspect/summaries.js";
import type { VerifyResult } from "../maintenance/inspect/verify.js";
import type { PruneResult } from "../maintenance/prune/prune.js";
import type { RewriteResult } from "../maintenance/rewrite/rewrite.js";
import { Migrator } from "../migrate/in/migrator.js";
import { MIGRATOR } from "../migrate/sides.js";
import { minutes, parseOptions, toMs } from "../options.js";
import type { RedisClient } from "../redis/open.js";
import type { Keyspace } from "../log/keyspace.js";
import { deleteThread } from "../log/lifecycle.js";
import { lockTokenOf, released } from "../lock/lock.js";
import { closeMigration } from "../log/migration-status.js";
import { Sealer } from "../log/sealer.js";
import { Claims } from "../owners/claims.js";
import { dropEntry } from "../owners/confirm.js";
import { ownerOf } from "../owners/label.js";
import { sender } from "./sender.js";
import type { Thread } from "../log/thread.js";
import { WriteQueue } from "../log/write-queue.js";
import type { OffloadResult } from "../transfer/offload/offload.js";
import { Calls } from "./calls.js";
import { type LockedStream, lockedStream, type OpenStream } from "./locked-stream.js";
import {
  changes,
  compact,
  offload,
  prune,
  readImage,
  rewrite,
  stats,
  summaries,
  verify,
  writeImage,
} from "./on-first-use.js";
import { openKeyspace, queueWhenDue } from "./open-keyspace.js";
import {
  type ChangesOptions,
  changesOptions,
  type CompactOptions,
  compactOptions,
  type CopyOptions,
  copyOptions,
  type FromUrlOptions,
  type LockOptions,
  type OffloadOptions,
  offloadOptions,
  type PruneOptions,
  pruneOptions,
  type RewriteOptions,
  rewriteOptions,
  urlOptions,
} from "./options.js";
import {
  type DeleteThreadOptions,
  type DeleteThreadsOptions,
  type FindThreadsOptions,
  Owners,
  type ThreadDetails,
  type ThreadPage,
} from "./owners.js";
import { Pulse } from "./pulse.js";
import { Retainer } from "./retention.js";
import type { ThreadInfoChanges } from "./thread-info.js";

/** A LangGraph checkpointer for Redis and Valkey that stores what changed. */
export class RedisDeltaSaver extends BaseCheckpointSaver {
  /** @internal Tells `DiffChannel`'s helpers that this saver assembles chains itself. */
  readonly storesDiffChains = true;
  /** @internal For the worker and the command, which do more than the public methods offer. */
  readonly keyspace: Keyspace;
  /** @internal For the command. */
  readonly threadOwners: Owners;
  private readonly writes: WriteQueue;
  private readonly ids: Ids;
  private readonly retainer: Retainer | undefined;
  private readonly [MIGRATOR]: Migrator;
  private readonly calls: Calls;
  private readonly claims: Claims;
  private readonly sealer: Sealer;
  private readonly pulse: Pulse | undefined;

  /**
   * Given a URL, connects at first use, and lets an idle process end. Given an ioredis or node-redis client, borrows it,
   * and `end()` leaves it open. There is no setup step.
   */
  constructor(client: string | RedisClient, options: FromUrlOptions = {}) {
    const settings = parseOptions(urlOptions, options, "RedisDeltaSaver");
    super(settings.serde);
    this.keyspace = openKeyspace(client, settings);
    const queueIfDue = settings.compaction && queueWhenDue(this.keyspace, settings.compaction);
    this.retainer = settings.retention && new Retainer(this.keyspace, settings.retention.keepTurns, queueIfDue);
    const onWritten = this.retainer?.onWritten ?? queueIfDue;
    this.claims = new Claims(this.keyspace);
    this.sealer = new Sealer(this.keyspace);
    this.pulse = settings.offload && new Pulse(this.keyspace);
    this.writes = new WriteQueue(this.keyspace, sender(this.claims, this.sealer, onWritten));
    this.ids = new Ids(settings.limits.maxIdLength);
    this[MIGRATOR] = new Migrator(this.keyspace, this.writes, this.ids, { ...settings, onWritten });
    this.threadOwners = new Owners(this.keyspace, this.claims, this.writes, this.ids, this[MIGRATOR], settings);
    this.calls = new Calls(this.keyspace, this.claims, this.writes, this.ids, this[MIGRATOR], this.threadOwners);
    // Logging the saver must not print the client's password. Assigning a serde would look like encryption and be none.
    const hidden = { enumerable: false, writable: false };
    Object.defineProperties(this, {
      keyspace: hidden,
      writes: hidden,
      retainer: hidden,
      threadOwners: hidden,
      calls: hidden,
      claims: hidden,
      sealer: hidden,
      pulse: hidden,
      serde: hidden,
      [MIGRATOR]: hidden,
    });
  }

  /** Connects to `url` now, or says why it cannot. The saver owns the connection, and `end()` closes it. */
  static async fromUrl(url: string, options: FromUrlOptions = {}): Promise<RedisDeltaSaver> {
    const saver = new RedisDeltaSaver(typeof url === "string" ? url : "", options);
    await saver.keyspace.connection.connect();
    return saver;
  }

  getTuple(config: RunnableConfig): Promise<CheckpointTuple | undefined> {
    this.pulse?.noteUse();
    return this.calls.getTuple(config);
  }

  /** Newest first within each thread. Without a `thread_id` it covers every thread, and without a `limit` it has none. */
  list(config: RunnableConfig, options: CheckpointListOptions = {}): AsyncGenerator<CheckpointTuple> {
    return this.calls.list(config, options);
  }

  put(
    config: RunnableConfig,
    checkpoint: Checkpoint,
    metadata: CheckpointMetadata,
    newVersions: ChannelVersions,
  ): Promise<RunnableConfig> {
    return this.calls.put(config, checkpoint, metadata, newVersions);
  }

  putWrites(config: RunnableConfig, writes: PendingWrite[], taskId: string, taskPath?: string): Promise<void> {
    return this.calls.putWrites(config, writes, taskId, taskPath);
  }

  /** What LangGraph rebuilds `DeltaChannel`s from, in one call. An ancestor that is not stored is an error. */
  override async getDeltaChannelHistory({
    config,
    channels,
  }: {
    config: RunnableConfig;
    channels: string[];
  }): Promise<Record<string, DeltaChannelHistory>> {
    return this.calls.deltaHistories(config, channels);
  }

  /** The next integer plus a random fraction, so that two branches of a thread do not give one version to two values. */
  override getNextVersion(current: number | undefined): number {
    return nextVersion(current);
  }

  /** Removes every key of the thread. Works on a full server, and on a torn or damaged thread. */
  async deleteThread(threadId: string | number, options: DeleteThreadOptions = {}): Promise<void> {
    const erasure = this.threadOwners.erasure(options);
    const thread = this.calls.thread("deleteThread", threadId, { paged: true });
    await thread.operation.run(async () => {
      await this.writes.drained(thread.id);
      await this[MIGRATOR].firstUse?.preventMigration(thread.id, lockTokenOf(thread));
      const lockToken = lockTokenOf(thread);
      const { facts } = await deleteThread(thread, { lockToken, ...erasure });
      this.keyspace.forget(thread.id);
      this.sealer.forget(thread.id);
      if (facts?.owner !== undefined) await dropEntry(thread, ownerOf(facts)!, facts.updated);
      if (erasure) await closeMigration(thread);
    });
  }

  /** Erases every thread of an owner for good. Their runs in progress are refused from now on. */
  async deleteThreads(options: DeleteThreadsOptions): Promise<{ deleted: number }> {
    return { deleted: await this.threadOwners.erase(options) };
  }

  /** Lets the id of an erased thread be used before `erasedTTL` is over. Resolves to whether it was being refused. */
  async reopenThread(threadId: string | number): Promise<boolean> {
    return this.threadOwners.reopen(threadId);
  }

  /** A page of one owner's threads, newest first. Its cost does not depend on the threads of others. */
  async findThreads(options: FindThreadsOptions): Promise<ThreadPage> {
    return this.threadOwners.find(options);
  }

  /** A thread's owner, info and last write, or `undefined` when there is no such thread. */
  async getThreadInfo(threadId: string | number): Promise<ThreadDetails | undefined> {
    return this.threadOwners.getInfo(threadId);
  }

  /** Merges fields into the info of a thread that exists: up to 4 KiB of JSON, which goes through a custom serde. */
  async setThreadInfo(threadId: string | number, changes: ThreadInfoChanges): Promise<ThreadDetails> {
    return this.threadOwners.setInfo(threadId, changes);
  }

  /**
   * Gives a thread its own TTL in minutes, starting now. `null` pins it, and `"default"` returns it to
   * `defaultTTL`. Resolves to whether the thread exists.
   */
  async setThreadTTL(threadId: string | number, ttl: number | null | "default"): Promise<boolean> {
    const ms = ttl === "default" ? undefined : ttl === null ? 0 : toMs(parseOptions(minutes, ttl, "setThreadTTL"));
    return this.calls.read("setThreadTTL", { configurable: { thread_id: threadId } }, (thread) =>
      this.claims.setTtl(thread, ms, this.threadOwners.key !== undefined),
    );
  }

  /**
   * Runs `work` while holding the thread's lock, across processes. The lease renews itself. If it is lost all the same,
   * `signal` aborts and Redis refuses every write that `work` goes on to make.
   */
  async withLock<Result>(
    threadId: string | number,
    work: (signal: AbortSignal) => Result | Promise<Result>,
    options: LockOptions = {},
  ): Promise<Result> {
    return this.calls.locked("withLock", threadId, work, options);
  }

  /**
   * As `withLock`, for a run that is streamed. It gives the kind of stream that `open` does. The lock is held until the
   * stream ends, fails or is left, and leaving it aborts `signal`.
   *
   * @example
   * const stream = await saver.streamWithLock(id, (signal) => graph.stream(input, { ...config, signal }));
   */
  async streamWithLock<Stream extends AsyncIterable<unknown>>(
    threadId: string | number,
    open: OpenStream<Stream>,
    options: LockOptions = {},
  ): Promise<LockedStream<Stream>> {
    return lockedStream((work) => this.calls.locked("streamWithLock", threadId, work, options), open);
  }

  /** Packs the thread's history into larger blocks, compressed harder, and never leaves it larger. Every checkpoint reads as before. */
  async compact(threadId: string | number, options: CompactOptions = {}): Promise<CompactResult> {
    const { signal } = parseOptions(compactOptions, options, "compact");
    return this.maintain("compact", threadId, (thread) => compact(thread, { signal }));
  }

  /** Removes old checkpoints and frees what only they needed. The latest is always kept. */
  async prune(threadId: string | number, options: PruneOptions): Promise<PruneResult> {
    const { keepLast = 1, keepTurns, olderThan, dryRun, signal } = parseOptions(pruneOptions, options ?? {}, "prune");
    const since = typeof olderThan === "number" ? Date.now() - toMs(olderThan) : (olderThan?.getTime() ?? Infinity);
    return this.maintain("prune", threadId, (thread) => prune(thread, { keepLast, keepTurns, since, dryRun, signal }));
  }

  /**
   * Each checkpoint of a thread in the order stored, in all namespaces, with what it changed against its parent.
   *
   * @example
   * for await (const { cursor, changes } of saver.changes(id, { after, follow: true, signal })) publish(cursor, changes);
   */
  async *changes(threadId: string | number, options: ChangesOptions = {}): AsyncGenerator<CheckpointChanges> {
    const request = parseOptions(changesOptions, options, "changes");
    const thread = this.coldThread("changes", threadId);
    await this[MIGRATOR].pendingMigration(thread.id);
    yield* thread.operation.each(changes(thread, request));
  }

  /**
   * Stores all of a thread's history again through this saver's serde, to change its key, and with `text` to correct its
   * strings. Ids, forks, interrupts, owner and TTL stay. If it rejects, repeat it.
   */
  async rewrite(threadId: string | number, options: RewriteOptions = {}): Promise<RewriteResult> {
    const request = parseOptions(rewriteOptions, options, "rewrite");
    await this[MIGRATOR].pendingMigration(threadId);
    // Rewriting every thread must not fill Redis with the idle ones. One that is in use stays.
    const offloadAgain = (): Promise<unknown> =>
      this.offload(threadId).catch((error: unknown) => isError(error, "THREAD_BUSY") || Promise.reject(error));
    return this.maintain("rewrite", threadId, (thread) => rewrite(thread, request, offloadAgain));
  }

  /** Writes the thread to the object store, and leaves a stub in Redis. The next read or write brings it back. */
  async offload(threadId: string | number, options: OffloadOptions = {}): Promise<OffloadResult> {
    const { idleFor, signal } = parseOptions(offloadOptions, options, "offload");
    return this.maintain("offload", threadId, (thread) =>
      offload(thread, { idleMs: idleFor && toMs(idleFor), signal }),
    );
  }

  /** Every thread under the prefix, on every shard, in no order. It scans the keyspace, a page at a time. */
  listThreads(): AsyncGenerator<ThreadSummary> {
    const operation = this.keyspace.operation("listThreads", undefined, { paged: true });
    return operation.each(summaries(this.keyspace, operation));
  }

  /** Copies a thread as it is at one moment, with all its history. The copy appears whole or not at all. */
  async copyThread(fromId: string | number, toId: string | number, options: CopyOptions = {}): Promise<void> {
    const publishing = parseOptions(copyOptions, options, "copyThread");
    for (const id of [fromId, toId].map((given) => this.ids.thread(given))) await this[MIGRATOR].pendingMigration(id);
    const image = await this.maintain("copyThread", fromId, readImage);
    await this.maintain("copyThread", toId, (thread) => {
      const source = this.keyspace.coldThread(this.ids.thread(fromId), thread.operation);
      return writeImage(thread, image, { ...publishing, source });
    });
  }

  /** Where a thread's bytes are, channel by channel. */
  async stats(threadId: string | number): Promise<ThreadStats> {
    return this.maintain("stats", threadId, stats);
  }

  /** Checks every link and payload of a thread, and names its last good checkpoint. */
  async verify(threadId: string | number): Promise<VerifyResult> {
    return this.maintain("verify", threadId, verify);
  }

  /** Waits for the writes and retention under way, seals what it has written, and closes the connection if the saver opened it. */
  async end(): Promise<void> {
    await this.writes.drained();
    await this.retainer?.drained();
    await this.sealer.drained();
    await this.claims.updater.drained();
    await this.pulse?.drained();
    await released(this.keyspace);
    this.keyspace.close();
  }

  /** @internal Maintenance sees this process's earlier writes, trusts no cache, and does not count as using the thread. */
  maintain<Result>(name: string, threadId: unknown, work: (thread: Thread) => Promise<Result>): Promise<Result> {
    const thread = this.coldThread(name, threadId);
    return thread.operation.run(async () => {
      await this.writes.drained(thread.id);
      return work(thread);
    });
  }

  /** @internal As `withLock`, for a caller that will come back. Its `LOCK_TIMEOUT` is not reported as a failure. */
  tryWithLock<Result>(
    threadId: string,
    work: (signal: AbortSignal) => Promise<Result>,
    options: LockOptions,
  ): Promise<Result> {
    return this.calls.locked("withLock", threadId, work, options, true);
  }

  /** @internal A thread with no cache, for an operation that the caller runs. */
  coldThread(name: string, threadId: unknown): Thread {
    const id = this.ids.thread(threadId);
    return this.keyspace.coldThread(id, this.keyspace.operation(name, id, { paged: true }));
  }
}
