import { escape, unescape } from "../format/keys.js";
import { askRunIndex, CHECK_AFTER_MS, fileRuns, type IndexScope, tagInRunIndex } from "../log/runs.js";
import type { Thread } from "../log/thread.js";
import type { Report } from "./report.js";
import type { RunStatus } from "./run.js";

/** A thread as the index has it. */
export interface Entry {
  readonly threadId: string;
  readonly changed: number;
}

/** What the index needs to know of a thread. */
export type Standing = Pick<Report, "latest" | "changed" | "owner" | "progress" | "ttlMs">;

/** The threads by the status of their latest run, and those that a worker must look at. It is only a hint. */
export class RunIndex {
  constructor(private readonly scope: IndexScope) {}

  /** To call before a run is stored. */
  async expect(threadId: string): Promise<void> {
    await askRunIndex(this.scope, "expect-run", [escape(threadId), CHECK_AFTER_MS], true);
  }

  /** Files a thread, and makes it due. `seen` is when its entry changed, if the caller saw that before the thread. */
  file(threadId: string, standing: Standing, seen?: number): Promise<void> {
    return fileRuns(this.scope, threadId, { ...standing, seen, delayMs: standing.latest && CHECK_AFTER_MS });
  }

  /** As `file`, for a thread that was claimed. An idle one falls due again only when it is to expire. */
  settle({ threadId, changed: seen }: Entry, standing: Standing, claim: string, againMs: number): Promise<void> {
    const { latest, progress, ttlMs } = standing;
    const delayMs = progress !== "idle" ? againMs : latest && ttlMs !== undefined ? ttlMs + 1 : undefined;
    return fileRuns(this.scope, threadId, { ...standing, seen, delayMs, claim });
  }

  /** Newest first, from the entry that follows `after`. */
  async page(status: RunStatus, owner: string | undefined, limit: number, after?: Entry): Promise<Entry[]> {
    const stem = `${status} ${tagInRunIndex(owner)} `;
    const before = stem + (after ? `${after.changed} ${escape(after.threadId)}` : "~");
    const members = await askRunIndex<Buffer[]>(this.scope, "find-runs", [stem, before, limit]);
    return members.map((member) => {
      const [changed, ...id] = String(member).slice(stem.length).split(" ");
      return { threadId: unescape(id.join(" ")), changed: Number(changed) };
    });
  }

  /** Takes threads that are due, which no other worker then gets for `leaseMs`. */
  async claim(leaseMs: number, limit: number): Promise<{ rebuilds: boolean; claim: string; due: Entry[] }> {
    const reply = await askRunIndex<[number, Buffer, Buffer[][]]>(this.scope, "claim-runs", [leaseMs, limit]);
    const due = reply[2].map(([id, changed]) => ({ threadId: unescape(String(id)), changed: Number(changed) }));
    return { rebuilds: reply[0] === 1, claim: String(reply[1]), due };
  }

  /** Notes that a rebuild goes on for `leaseMs` more, or without that, that it is complete. */
  async noteRebuild(leaseMs?: number): Promise<void> {
    await askRunIndex(this.scope, "note-rebuild", [leaseMs ?? ""]);
  }
}

/** Files a thread after a change. If that fails a sweep does it, since a thread stays due while it has a run to end. */
export function tryFiling(thread: Thread, standing: Standing, seen?: number): Promise<void> {
  return new RunIndex(thread).file(thread.id, standing, seen).catch(() => {});
}
