import { parseOptions } from "../options.js";
import type { RedisDeltaSaver } from "../saver/redis-delta-saver.js";
import { type RunsOptions, runsOptions, type StartOptions, startOptions } from "./options.js";
import { RunQueue } from "./queue.js";
import { runOf } from "./report.js";
import { tryFiling } from "./run-index.js";
import type { Run } from "./run.js";
import { keepOwnerIndex, storeRun } from "./start.js";
import { StoredRuns } from "./stored-runs.js";

/** Starts, follows and cancels runs, from any process. */
export class Runs extends StoredRuns {
  readonly #saver: RedisDeltaSaver;
  readonly #queue: RunQueue;
  readonly #starting = new Set<Promise<Run>>();

  /** @internal */
  constructor(saver: RedisDeltaSaver, queue: RunQueue) {
    super(saver);
    this.#saver = saver;
    this.#queue = queue;
  }

  /** Stores a run, and resolves to it. From then on it ends, whatever process dies. */
  async start(threadId: string | number, options: StartOptions): Promise<Run> {
    const start = parseOptions(startOptions, options ?? {}, "start");
    const started = this.inThread("startRun", threadId, async (thread) => {
      const report = await storeRun(this.#saver, thread, start);
      // A run that waits for another is queued when that one ends.
      if (report.next === report.number && report.progress !== "running") void this.#queue.add(thread.id);
      await Promise.all([tryFiling(thread, report), keepOwnerIndex(thread, report)]);
      return (await runOf(thread, report))!;
    });
    this.#starting.add(started);
    return started.finally(() => this.#starting.delete(started));
  }

  /** Rejects the calls that are following a run, and disconnects from the queue. The runs go on; the saver stays open. */
  override async close(): Promise<void> {
    await super.close();
    await Promise.allSettled(this.#starting);
    await this.#queue.close();
  }
}

/** The application's end of runs. It connects when first used, so it can be made while Redis is down. */
export function createRuns(options: RunsOptions): Runs {
  const settings = parseOptions(runsOptions, options, "createRuns");
  return new Runs(settings.saver, new RunQueue(settings, settings.saver.keyspace));
}
