import { setTimeout as sleep } from "node:timers/promises";
import { RedisDeltaError } from "../errors.js";
import {
  type Archive,
  directoryField,
  type PackedSegment,
  parseTable,
  segmentField,
  SNAPSHOT_FIELD,
  TABLE_FIELD,
} from "../store/archive.js";
import { NO_BYTES } from "../store/bytes.js";
import type { Argument, ScriptName } from "../store/connection.js";
import type { Layout } from "../store/layout.js";
import type { ThreadState } from "../store/thread-cache.js";
import { Overtaken, type Reply, statusOf, type Thread } from "../store/thread.js";

/** A thread's stored bytes, unchecked. Members may hold records newer than `state.seq`; entries end there. */
export interface Scan {
  readonly state: ThreadState;
  /** May have names beyond those of `state`'s moment. */
  readonly layout: Layout;
  readonly members: readonly Buffer[];
  /** Stream by stream. */
  readonly entries: readonly Buffer[];
  readonly archive: Archive;
}

export interface Description {
  readonly state: ThreadState;
  readonly layout: Layout;
  readonly ttlMs: number | null;
  /** Throws if the thread has lost a key or a record. */
  assertWhole(): void;
}

const MAX_ATTEMPTS = 12;
const FIELDS_PER_CALL = 256;

export async function describe(thread: Thread): Promise<Description | undefined> {
  const answer = await thread.call<[number, Reply]>("describe-thread", () => []);
  if (!answer) return undefined;
  const [ttl, refusal] = answer.parts;
  const assertWhole = (): void => void (refusal.length > 0 && statusOf(refusal));
  return { state: answer.state, layout: answer.layout, ttlMs: ttl < 0 ? null : ttl, assertWhole };
}

/** As `describe`, for work that cannot go on without all of the thread. */
export async function describeWhole(thread: Thread): Promise<Description | undefined> {
  const described = await describe(thread);
  described?.assertWhole();
  return described;
}

/** Repeats `work` while other maintenance, or a failover, changes the thread under it. */
export async function untilSettled<Result>(work: () => Promise<Result>): Promise<Result> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await work();
    } catch (error) {
      if (!(error instanceof Overtaken)) throw error;
      if (attempt === MAX_ATTEMPTS) {
        const problem = `Other maintenance changed the thread ${attempt} times while this was working on it`;
        throw new RedisDeltaError("THREAD_BUSY", `${problem}. Nothing was lost; try again later.`);
      }
    }
    await sleep(Math.random() * 2 ** attempt);
  }
}

/**
 * Reads a thread in short pages. A thread only grows between commits of maintenance, so pages of one epoch add up to
 * the thread as it was at `state`.
 */
class Scanner {
  layout!: Layout;

  constructor(
    private readonly thread: Thread,
    private readonly state: ThreadState,
    private readonly signal: AbortSignal | undefined,
  ) {}

  async members(): Promise<Buffer[]> {
    const members: Buffer[] = [];
    for (;;) {
      const after = members.length > 0 ? Buffer.concat([Buffer.from("("), members[members.length - 1]]) : "-";
      const [page] = await this.page<[Buffer[]]>("scan-index", [after]);
      if (page.length === 0) return members;
      members.push(...page);
    }
  }

  async entries(): Promise<Buffer[]> {
    const entries: Buffer[] = [];
    const { packed, seq } = this.state;
    for (let stream = 0; packed < seq && stream < this.layout.streams.length; stream++) {
      for (let from = String(packed + 1); from !== "";) {
        const [page, next] = await this.page<[Buffer[], Buffer]>("scan-stream", [stream, from, seq]);
        entries.push(...page);
        from = next.toString();
      }
    }
    return entries;
  }

  async archive(withSegments: boolean): Promise<Archive> {
    const [table, snapshotId] = await this.fields([TABLE_FIELD, SNAPSHOT_FIELD]);
    const rows = parseTable(table);
    const segments = await this.segments(
      rows.map((row) => row.id),
      withSegments,
    );
    const [snapshot] = snapshotId.length > 0 ? await this.segments([snapshotId.toString("hex")], true) : [];
    return { segments: segments.map((segment, i) => ({ ...segment, ...rows[i] })), snapshot };
  }

  private async segments(ids: readonly string[], withBytes: boolean): Promise<PackedSegment[]> {
    const directories = await this.fields(ids.map(directoryField));
    const bytes = withBytes ? await this.fields(ids.map(segmentField)) : [];
    return ids.map((id, i) => ({ id, bytes: bytes[i] ?? NO_BYTES, directory: directories[i] }));
  }

  private async fields(names: readonly Buffer[]): Promise<Buffer[]> {
    const values: Buffer[] = [];
    while (values.length < names.length) {
      const [page] = await this.page<[Buffer[]]>(
        "scan-archive",
        names.slice(values.length, values.length + FIELDS_PER_CALL),
      );
      values.push(...page);
    }
    return values;
  }

  private async page<Parts>(script: ScriptName, args: readonly Argument[]): Promise<Parts> {
    this.signal?.throwIfAborted();
    const answer = await this.thread.call<Parts>(script, () => args);
    if (answer?.state.epoch !== this.state.epoch || answer.state.seq < this.state.seq) throw new Overtaken();
    this.layout = answer.layout;
    return answer.parts;
  }
}

export interface ScanOptions {
  /** Whether to fetch the segments themselves, besides their directories and the snapshot. */
  readonly withSegments: boolean;
  readonly signal?: AbortSignal | undefined;
}

export async function scan(thread: Thread, state: ThreadState, { withSegments, signal }: ScanOptions): Promise<Scan> {
  const scanner = new Scanner(thread, state, signal);
  const members = await scanner.members();
  const entries = await scanner.entries();
  const archive = await scanner.archive(withSegments);
  return { state, layout: scanner.layout, members, entries, archive };
}
