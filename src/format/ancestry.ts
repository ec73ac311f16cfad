import { quote, RedisDeltaError } from "../errors.js";
import type { Cell, TaskCell } from "./records.js";
import type { RecordSet } from "./record-set.js";

/** What a `DeltaChannel` is rebuilt from. */
interface ChannelHistory {
  seed: Cell | undefined;
  /** Newest first. */
  writes: TaskCell[];
}

export function ancestorMissing(id: string, channel?: string): RedisDeltaError {
  const problem = `The value is rebuilt from the writes of checkpoint ${quote(id)}, which is not stored`;
  const why = "it was deleted, pruned or has expired. Continue from the thread's latest checkpoint.";
  return new RedisDeltaError("ANCESTOR_MISSING", `${problem}: ${why}`, { channel });
}

/** LangGraph's walk up a checkpoint's ancestors, a record set at a time, until each channel has met a stored value. */
export class Ancestry {
  private readonly found = new Map<string, ChannelHistory>();
  private readonly unseeded: Set<string>;
  private readonly visited = new Set<string>();

  /** `next` is the id of the ancestor to visit, until the walk is over. */
  constructor(
    channels: Iterable<string>,
    public next: string | undefined,
    /** Takes each channel whose history is incomplete; by default that is an error. */
    private readonly onMissing = (id: string, channel: string): void => {
      throw ancestorMissing(id, channel);
    },
  ) {
    for (const channel of channels) this.found.set(channel, { seed: undefined, writes: [] });
    this.unseeded = new Set(this.found.keys());
    if (this.unseeded.size === 0) this.next = undefined;
  }

  /** `recordSet` is that of `next`, if there is one. */
  visit(recordSet: RecordSet | undefined): void {
    const id = this.next!;
    const known = recordSet && (recordSet.checkpoint ?? recordSet.history) && !this.visited.has(id);
    this.visited.add(id);
    this.next = undefined;
    for (const channel of !known ? this.unseeded : recordSet.checkpoint ? [] : recordSet.history!.dropped) {
      if (this.unseeded.delete(channel)) this.onMissing(id, channel);
    }
    if (!known) return;
    if (recordSet.checkpoint) {
      this.collect(recordSet.writes);
      for (const cell of recordSet.checkpoint.cells) this.seed(cell);
      if (this.unseeded.size > 0) this.next = recordSet.checkpoint.parentId;
    } else {
      const { cells } = recordSet.history!;
      // Writes can reach a checkpoint after it was pruned, and may repeat those that its history holds.
      const tasks = new Set(cells.map((cell) => cell.taskId));
      this.collect(recordSet.writes.filter((write) => !tasks.has(write.taskId)));
      this.collect(cells.filter((cell) => cell.taskId !== undefined));
      for (const cell of cells) if (cell.taskId === undefined) this.seed(cell);
    }
  }

  /** How many writes have been collected for each channel that has yet to meet its seed. */
  progress(): Map<string, number> {
    return new Map([...this.unseeded].map((channel) => [channel, this.found.get(channel)!.writes.length]));
  }

  /** For each channel its seed, which has no task, and then its writes, oldest first. */
  cells(): TaskCell[] {
    return [...this.found.values()].flatMap(({ seed, writes }) => [
      ...(seed ? [{ ...seed, taskId: undefined }] : []),
      ...writes.toReversed(),
    ]);
  }

  private collect(writes: readonly TaskCell[]): void {
    for (const write of writes.toReversed()) {
      if (this.unseeded.has(write.channel)) this.found.get(write.channel)!.writes.push(write);
    }
  }

  private seed(cell: Cell): void {
    if (this.unseeded.delete(cell.channel)) this.found.get(cell.channel)!.seed = cell;
  }
}
