import { readsAs } from "../delta/node.js";
import { RedisDeltaError } from "../errors.js";
import type { LogEvent } from "../format/event.js";
import type { RecordSet } from "../format/record-set.js";
import type { Version } from "../format/version.js";
import { groupBy } from "../group-by.js";
import type { Guard } from "../log/append.js";
import type { Change, WritesChange } from "../log/change.js";
import { recordSets } from "../log/history.js";
import type { Reader } from "../log/reader.js";
import type { ThreadCache } from "../log/thread.js";

function threadConflict(): RedisDeltaError {
  const problem =
    "Another run or update has gone on from the checkpoint that this one started from, so this write was refused";
  const next = "Read the thread and repeat the turn, or make runs take turns with withLock().";
  return new RedisDeltaError("THREAD_CONFLICT", `${problem}. ${next}`);
}

export function threadDeleted(): RedisDeltaError {
  const problem = "The thread was deleted or has expired since this run read it, so nothing was written";
  return new RedisDeltaError("THREAD_NOT_FOUND", `${problem}. A new run may use its id.`);
}

/** What a run or an update read before it wrote. */
export interface Start {
  /** Absent when there was no such thread. */
  readonly version: Version | undefined;
  /** The thread's head at that time, and the checkpoint that was read. */
  readonly head: string | undefined;
  readonly recordSet: RecordSet | undefined;
  /** Whether the caller named the checkpoint, and so means to fork. */
  readonly isNamed: boolean;
}

/**
 * The writes of one run of the root graph, its subgraphs included, or of one `updateState`. They are refused if they
 * would leave another's acknowledged turn out of the head, or bring a deleted thread back.
 */
export class Turn implements Guard {
  /** Lets the turn's calls share what they know, even where the cache is off or has no room for it. */
  cache: ThreadCache | undefined;
  /** Pending writes that were stored before anything showed them to be this turn's. */
  earlier: readonly WritesChange[] = [];
  private life: string | undefined;
  /** The version as of its read or its last write. While the thread is there, nobody else has written. */
  private known: Version | undefined;
  /** The newest root checkpoint that it has read or written. */
  private head: string | undefined;
  private hasWritten = false;
  private refusal: unknown;

  constructor(
    readonly threadId: string,
    readonly start: Start,
    private readonly signal?: AbortSignal,
  ) {
    this.life = start.version?.life;
    this.known = start.version;
    this.head = start.head;
  }

  get isAborted(): boolean {
    return this.signal?.aborted === true;
  }

  check(reader: Reader, changes: readonly Change[]): Promise<void> | undefined {
    if (this.refusal) throw this.refusal;
    if (this.life !== undefined && (!reader.view.exists || reader.version.life !== this.life)) throw threadDeleted();
    if (!reader.view.exists || (reader.version === this.known && this.earlier.length === 0)) return undefined;
    return this.checkOthers(reader, changes);
  }

  /** Once one write is refused, so are all that follow. */
  refuse(error: unknown): void {
    this.refusal = error;
  }

  accept({ version }: LogEvent, changes: readonly Change[]): void {
    this.life = version.life;
    this.known = version;
    for (const { kind, namespace, id } of changes) {
      if (kind !== "checkpoint" || namespace !== "") continue;
      const isFork = this.start.isNamed && !this.hasWritten;
      if (isFork || this.head === undefined || id > this.head) this.head = id;
      this.hasWritten = true;
    }
  }

  private async checkOthers(reader: Reader, changes: readonly Change[]): Promise<void> {
    if (this.start.isNamed && !this.hasWritten) return;
    if ((await this.isOvertaken(reader, changes)) || (await this.isShadowed(reader, changes))) throw threadConflict();
  }

  /** A fork has given up the head on purpose. It is overtaken only by a run that has gone on from it. */
  private async isOvertaken(reader: Reader, changes: readonly Change[]): Promise<boolean> {
    const head = this.head ?? "";
    if ((reader.head ?? "") <= head) return false;
    for await (const { id, checkpoint } of recordSets(reader, { namespace: "" })) {
      if (id <= head) break;
      const isOwn = changes.some((change) => change.kind === "checkpoint" && change.id === id);
      if (checkpoint && !checkpoint.aborted && !isOwn && (!this.start.isNamed || checkpoint.parentId === head))
        return true;
    }
    return false;
  }

  /**
   * Two turns from one checkpoint give their input the same task id, and the first write of a task is the one that stays.
   * A `DeltaChannel` would then be rebuilt with the other turn's input in place of this one's.
   */
  private async isShadowed(reader: Reader, changes: readonly Change[]): Promise<boolean> {
    const { recordSet: started } = this.start;
    const isNew = (change: Change): change is WritesChange =>
      change.kind === "writes" &&
      change.namespace === "" &&
      !(
        change.id === started?.id && started.writes.some(({ taskId, index }) => taskId === change.taskId && index >= 0)
      );
    for (const [id, own] of groupBy([...this.earlier, ...changes].filter(isNew), (change) => change.id)) {
      const stored = groupBy((await reader.find("", id))?.writes ?? [], (write) => write.taskId);
      for (const { taskId, values } of own) {
        const rivals = (stored.get(taskId) ?? []).filter(({ index }) => index >= 0);
        if (rivals.length === 0 || values.every(({ index }) => index < 0)) continue;
        const nodes = await reader.values(rivals);
        const differs = ({ index, channel }: (typeof rivals)[number], i: number): boolean =>
          !values.some((value) => value.index === index && value.channel === channel && readsAs(value.node, nodes[i]));
        if (rivals.some(differs)) return true;
      }
    }
    return false;
  }
}
