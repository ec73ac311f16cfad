import { locate, RedisDeltaError } from "../errors.js";
import type { Thread } from "../log/thread.js";
import { parseOptions } from "../options.js";
import type { RedisDeltaSaver } from "../saver/redis-delta-saver.js";
import { cancelRuns } from "./cancel.js";
import { findRuns, type RunPage } from "./find.js";
import {
  type CancelOptions,
  cancelOptions,
  type FindOptions,
  findOptions,
  type GetOptions,
  getOptions,
  type JoinOptions,
  joinOptions,
  type WaitOptions,
  waitOptions,
} from "./options.js";
import { readRun, runOf, storedId, storedOwner } from "./report.js";
import type { Run, RunEvent } from "./run.js";
import { Watchers } from "./watchers.js";

/** All that can be done with runs without their queue. */
export class StoredRuns {
  // A saver's options may hold a password, and this object may get logged.
  readonly #saver: RedisDeltaSaver;
  readonly #watchers: Watchers;
  #closure: RedisDeltaError | undefined;

  constructor(saver: RedisDeltaSaver) {
    this.#saver = saver;
    this.#watchers = new Watchers(saver.keyspace);
  }

  /** Replays a run's events, from the start or `after` a cursor, and then follows it. The last event is `end`. */
  async *join(threadId: string | number, runId: string, options: JoinOptions = {}): AsyncGenerator<RunEvent> {
    const { after, owner, signal } = parseOptions(joinOptions, options, "join");
    const [thread, report] = await this.inThread("joinRun", threadId, async (opened) => {
      return [opened, await readRun(opened, storedId(runId), storedOwner(owner))] as const;
    });
    try {
      this.assertOpen();
      yield* this.#watchers.join(thread, report, after ?? undefined, signal);
    } catch (error) {
      throw locate(error, { threadId: thread.id });
    }
  }

  /** Resolves to the run once it has ended, however that was. */
  async wait(threadId: string | number, runId: string, options: WaitOptions = {}): Promise<Run> {
    const { owner, signal } = parseOptions(waitOptions, options, "wait");
    return this.inThread("waitForRun", threadId, async (thread) => {
      const report = await readRun(thread, storedId(runId), storedOwner(owner));
      this.assertOpen();
      return this.#watchers.wait(thread, report, signal);
    });
  }

  /** Resolves once the cancel is stored, to the run as it is then. A run that has ended stays as it is. */
  async cancel(threadId: string | number, runId: string, options: CancelOptions = {}): Promise<Run> {
    const terms = parseOptions(cancelOptions, options, "cancel");
    // An id that is missing must not stand for all the thread's runs.
    return this.inThread("cancelRun", threadId, (thread) => cancelRuns(thread, runId ?? "", terms));
  }

  /** The run with an id, or the thread's latest; `undefined` when there is none. */
  async get(threadId: string | number, runId?: string, options: GetOptions = {}): Promise<Run | undefined> {
    const { owner } = parseOptions(getOptions, options, "get");
    return this.inThread("getRun", threadId, async (thread) =>
      runOf(thread, await readRun(thread, runId === undefined ? "" : storedId(runId), storedOwner(owner))),
    );
  }

  /** A page of the threads whose latest run has a status. Its cost does not depend on the other threads. */
  async find(options: FindOptions): Promise<RunPage> {
    const query = parseOptions(findOptions, options ?? {}, "find");
    const { keyspace } = this.#saver;
    this.assertOpen();
    const operation = keyspace.operation("findRuns", undefined, { paged: true });
    return operation.run(() => findRuns(keyspace, operation, query));
  }

  /** Rejects the calls that are following a run. The runs go on, and the saver stays open. */
  async close(): Promise<void> {
    this.#closure ??= new RedisDeltaError("SAVER_CLOSED", "The runs were used after close().");
    this.#watchers.close(this.#closure);
  }

  /** @internal */
  protected inThread<Result>(name: string, id: unknown, work: (thread: Thread) => Promise<Result>): Promise<Result> {
    this.assertOpen();
    const thread = this.#saver.coldThread(name, id);
    return thread.operation.run(() => work(thread));
  }

  private assertOpen(): void {
    if (this.#closure) throw this.#closure;
  }
}
