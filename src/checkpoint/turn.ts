import { RedisDeltaError } from "../errors.js";
import type { LogEvent } from "../format/event.js";
import type { CheckpointRecord, StoredRecord, WritesRecord } from "../format/records.js";
import { isSameEdition, type Version, wordingOf } from "../format/version.js";
import type { Guard } from "../log/append.js";
import type { Change, WritesChange } from "../log/change.js";
import { recordSetAt, recordSets } from "../log/history.js";
import type { Reader } from "../log/reader.js";
import type { ThreadCache } from "../log/thread.js";
import { Seen, type Sight } from "./seen.js";
import { metadataOf } from "./tuples.js";

function threadConflict(): RedisDeltaError {
  const problem =
    "Another run or update has gone on from the checkpoint that this one started from, so this write was refused";
  const next = "Read the thread and repeat the turn, or make runs take turns with withLock().";
  return new RedisDeltaError("THREAD_CONFLICT", `${problem}. ${next}`);
}

function textRewritten(): RedisDeltaError {
  const problem =
    "The thread's text was rewritten since this run read it, and this write could bring the old text back";
  return new RedisDeltaError("THREAD_CONFLICT", `${problem}. Read the thread and repeat the turn.`);
}

function threadDeleted(): RedisDeltaError {
  const problem = "The thread was deleted or has expired since this run read it, so nothing was written";
  return new RedisDeltaError("THREAD_NOT_FOUND", `${problem}. A new run may use its id.`);
}

/** What a run or an update read before it wrote. */
export interface Start {
  /** Absent when there was no such thread. */
  readonly version: Version | undefined;
  /** The thread's head at that time. */
  readonly head: string | undefined;
  /** Whether the caller named the checkpoint, and so means to fork. */
  readonly isNamed: boolean;
  readonly sight: Sight;
  /** The owner that it named. A subgraph's own context may lack that. */
  readonly owner?: string | undefined;
  /** For a run on a thread that had no owner yet, its owner's erasure token at that time. */
  readonly erasureToken?: string | undefined;
}

const taskOf = ({ id, taskId }: WritesRecord | WritesChange): string => `${id} ${taskId}`;

/**
 * The writes of one run of the root graph, its subgraphs included, or of one `updateState` of any graph. They are
 * refused if they would leave another's acknowledged turn out of the head, or bring a deleted thread back.
 *
 * Of two turns that go on from one checkpoint, the first to write anything there wins. Pending writes count, because a
 * `DeltaChannel` replays all of an ancestor's, and because an answer that leads to another question writes nothing else.
 */
export class Turn implements Guard {
  /** Lets the turn's calls share what they know, even where the cache is off or has no room for it. */
  cache: ThreadCache | undefined;
  /** The checkpoints and tasks of the root graph whose writes have failed, unless the application has repeated those. */
  failed: Set<string | undefined> | undefined;
  private life: string | undefined;
  /** The version as of its read or its last write. While the thread is there, nobody else has written. */
  private known: Version | undefined;
  /** The newest root checkpoint that it has read or written. */
  private head: string | undefined;
  private readonly seen: Seen;
  private hasWritten = false;
  private refusal: unknown;
  /** The subgraphs that another turn has written in since this one began. */
  private takenNamespaces: Set<string> | undefined;
  /** The inputs that an aborted turn has written since. They have the task ids that this turn's would have. */
  private takenInputs: Set<string> | undefined;

  /** `earlier` are pending writes that were stored before anything showed them to be this turn's. */
  constructor(
    readonly threadId: string,
    readonly start: Start,
    private earlier: readonly WritesChange[] = [],
  ) {
    this.life = start.version?.life;
    this.known = start.version;
    this.head = start.head;
    this.seen = new Seen(start.sight);
    for (const change of earlier) this.seen.add(change);
  }

  check(reader: Reader, changes: readonly Change[]): Promise<void> | undefined {
    if (this.refusal) throw this.refusal;
    if (this.life !== undefined && (!reader.view.exists || reader.version.life !== this.life)) throw threadDeleted();
    if (this.known && this.known.edition !== reader.version.edition) return this.checkEdition(reader, changes);
    if (!reader.view.exists || (this.start.isNamed && !this.hasWritten)) return undefined;
    if (reader.version === this.known && !this.takenNamespaces && !this.takenInputs) return undefined;
    return this.checkOthers(reader, changes);
  }

  /** LangGraph rejects a run after a failed write, but may first go on to its end. */
  get hasFailed(): boolean {
    return this.failed !== undefined && this.failed.size > 0;
  }

  get isRefused(): boolean {
    return this.refusal !== undefined;
  }

  /** Once one write is refused, so are all that follow. */
  refuse(error: unknown): void {
    this.refusal = error;
  }

  accept({ version }: LogEvent, changes: readonly Change[]): void {
    this.life = version.life;
    this.known = version;
    this.earlier = [];
    for (const change of changes) {
      this.seen.add(change);
      const { kind, namespace, id } = change;
      if (kind !== "checkpoint" || namespace !== "") continue;
      const isFork = this.start.isNamed && !this.hasWritten;
      if (isFork || this.head === undefined || id > this.head) this.head = id;
      this.hasWritten = true;
    }
  }

  /** A turn outlives a prune, and a rewrite that has left the text as it was and that its serde can read. */
  private async checkEdition(reader: Reader, changes: readonly Change[]): Promise<void> {
    if (wordingOf(reader.version) !== wordingOf(this.known!)) throw textRewritten();
    const head = await recordSetAt(reader, "");
    if (head?.checkpoint) await metadataOf(reader, head.checkpoint);
    if (!this.start.isNamed || this.hasWritten) await this.checkOthers(reader, changes);
  }

  private async checkOthers(reader: Reader, changes: readonly Change[]): Promise<void> {
    if ((await this.isOvertaken(reader, changes)) || (await this.isContested(reader, changes))) throw threadConflict();
  }

  /** A fork has given up the head on purpose. It is overtaken only by a run that has gone on from it. */
  private async isOvertaken(reader: Reader, changes: readonly Change[]): Promise<boolean> {
    const head = this.head ?? "";
    if ((reader.head ?? "") <= head) return false;
    const own = changes.flatMap(({ kind, namespace, id }) => (kind === "checkpoint" && namespace === "" ? id : []));
    for await (const { id, checkpoint } of recordSets(reader, { namespace: "" })) {
      if (id <= head) break;
      if (!checkpoint || own.includes(id) || (this.start.isNamed && checkpoint.parentId !== head)) continue;
      // What an aborted run left can be passed by, but only with a greater id.
      if (!checkpoint.aborted || own.some((ownId) => ownId < id)) return true;
    }
    return false;
  }

  /** Whether another turn has begun to write where this one is. */
  private async isContested(reader: Reader, changes: readonly Change[]): Promise<boolean> {
    const { head, start } = this;
    for (const record of await this.othersRecords(reader, changes)) {
      if (record.kind === "history") continue;
      if (record.namespace !== "") {
        if (record.aborted || start.isNamed) continue;
        if (record.kind === "checkpoint" && (await this.wouldDrop(reader, record))) return true;
        (this.takenNamespaces ??= new Set()).add(record.namespace);
      } else if (record.kind === "writes" && record.id === head) {
        if (!record.aborted) return true;
        const isInput = record.taskPath === "" && record.cells.some(({ index }) => index >= 0);
        if (isInput) (this.takenInputs ??= new Set()).add(taskOf(record));
      }
    }
    return changes.some(
      (change) =>
        this.takenNamespaces?.has(change.namespace) ||
        (change.kind === "writes" && this.takenInputs?.has(taskOf(change))),
    );
  }

  /** Under `durability: "exit"` a run writes nothing in a subgraph that it finishes, and would not meet an update there. */
  private async wouldDrop(reader: Reader, checkpoint: CheckpointRecord): Promise<boolean> {
    if (this.start.sight.namespace !== "") return false;
    const metadata = await metadataOf(reader, checkpoint);
    return metadata?.source === "update" && metadata.parents?.[""] === this.head;
  }

  /** What others have appended since `known`. */
  private async othersRecords(reader: Reader, changes: readonly Change[]): Promise<StoredRecord[]> {
    if (this.known && !isSameEdition(this.known, reader.version)) return this.seen.unseen(reader, this.head, changes);
    const own = new Set(this.earlier.map(taskOf));
    const records = await reader.recordsAfter(this.known?.events ?? 0);
    return records.filter((record) => record.kind !== "writes" || !own.delete(taskOf(record)));
  }
}
