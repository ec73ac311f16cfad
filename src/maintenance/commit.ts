import type { Field } from "../store/archive.js";
import { NO_BYTES, randomToken } from "../store/bytes.js";
import type { Argument } from "../store/connection.js";
import type { RawRecord } from "../store/record.js";
import type { Member } from "../store/slot.js";
import type { ThreadState } from "../store/thread-cache.js";
import { Overtaken, type Thread } from "../store/thread.js";
import { Writer } from "../store/writer.js";

/** The changes that lua/lib/upkeep.lua takes. */
export interface Upkeep {
  readonly packed: number;
  readonly growth: number;
  readonly members: readonly Buffer[];
  /** A later field wins over an earlier one of the same name. */
  readonly fields: readonly Field[];
}

export function listOf(items: readonly Buffer[]): Buffer {
  const list = new Writer(items.reduce((sum, item) => sum + 4 + item.length, 0));
  for (const item of items) list.sized(item);
  return list.finish();
}

/** Commits the steps of one compaction or prune, each only if the thread is still as it was scanned. */
export class Committer {
  private readonly newest: [key: Buffer, record: Buffer] = [NO_BYTES, NO_BYTES];
  private epoch: string;

  constructor(
    private readonly thread: Thread,
    /** As of the last commit. */
    public state: ThreadState,
    live: readonly Member[],
  ) {
    this.epoch = state.epoch;
    let newest: RawRecord | undefined;
    for (const { key, records } of live) {
      const last = records[records.length - 1];
      if (last.stamp <= (newest?.stamp ?? 0)) continue;
      newest = last;
      this.newest = [key, last.bytes];
    }
  }

  async commit(script: "compact-commit" | "prune-commit", upkeep: Upkeep, more: readonly Argument[]): Promise<void> {
    const next = randomToken();
    const fields = new Map(upkeep.fields.map((field) => [field[0].toString("hex"), field]));
    const changes = [upkeep.packed, upkeep.growth, listOf(upkeep.members), listOf([...fields.values()].flat())];
    const answer = await this.thread.call(script, () => [this.epoch, next, ...this.newest, ...changes, ...more]);
    if (!answer) throw new Overtaken();
    this.state = answer.state;
    this.epoch = next;
  }
}
