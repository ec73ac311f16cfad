import type { queueAsPromised } from "fastq";
import type { Keyspace } from "../log/keyspace.js";
import type { Growth, OnWritten } from "../log/growth.js";
import { prune } from "./on-first-use.js";

/** A thread is pruned each time it has gained this many checkpoints, or more where a prune has more to rewrite. */
const LEAST_STEP = 64;
const BYTES_PER_CHECKPOINT = 4096;
/** One whose checkpoints are heavy is looked at this often, and pruned once it has doubled and gained this much. */
const [HEAVY_STEP, HEAVY_BYTES] = [8, 1024 * 1024];
/** So that threads which fall due together, as when the option is first set, do not crowd out the turns. */
const MAX_RUNNING = 4;

/**
 * Whether the write of `written` checkpoints made a thread due. Redis keeps the counts, so of any number of processes
 * exactly one sees each crossing. If its prune fails or removes nothing, the thread is due again at twice the gain.
 */
function fellDue({ checkpoints, bytes, retained, retainedBytes }: Growth, written: number): boolean {
  const gained = checkpoints - retained;
  const doublings = (count: number, step: number): number => (count < step ? -1 : Math.floor(Math.log2(count / step)));
  const crosses = (step: number): boolean => doublings(gained, step) > doublings(gained - written, step);
  if (bytes >= 2 * retainedBytes + HEAVY_BYTES && crosses(HEAVY_STEP)) return true;
  return crosses(Math.max(LEAST_STEP, retained / 2, retainedBytes / BYTES_PER_CHECKPOINT));
}

/** The saver's `retention` option: prunes threads as they are written, beside the turns and never in their way. */
export class Retainer {
  private queue: Promise<queueAsPromised<string, void>> | undefined;
  /** The threads that are in the queue or being pruned, and whether each has fallen due since its prune began. */
  private readonly isDue = new Map<string, boolean>();

  constructor(
    private readonly keyspace: Keyspace,
    private readonly keepTurns: number,
    /** Whoever else is told of each write. */
    private readonly next: OnWritten | undefined,
  ) {}

  readonly onWritten: OnWritten = (threadId, state, written) => {
    this.next?.(threadId, state, written);
    if (written === 0 || !fellDue(state, written)) return;
    if (!this.isDue.has(threadId)) void this.enqueue(threadId);
    this.isDue.set(threadId, true);
  };

  /** Resolves once no prune is under way or waiting. */
  async drained(): Promise<void> {
    await (await this.queue)?.drained();
  }

  private async enqueue(threadId: string): Promise<void> {
    this.queue ??= import("fastq").then(({ default: fastq }) => fastq.promise((id) => this.prune(id), MAX_RUNNING));
    void (await this.queue).push(threadId);
  }

  private async prune(threadId: string): Promise<void> {
    const { keyspace, keepTurns } = this;
    // The write that made it due is acknowledged first.
    await new Promise(setImmediate);
    this.isDue.set(threadId, false);
    const operation = keyspace.operation("retention", threadId, { paged: true });
    const request = { keepTurns, keepLast: 1, since: Infinity, dryRun: false };
    // A failure is reported on the diagnostics channel, and nowhere that could fail a turn.
    await operation.run(() => prune(keyspace.coldThread(threadId, operation), request)).catch(() => {});
    if (this.isDue.get(threadId)) await this.enqueue(threadId);
    else this.isDue.delete(threadId);
  }
}
