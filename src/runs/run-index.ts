import { escape, ownerTag, unescape } from "../format/keys.js";
import type { Shared, Thread } from "../log/thread.js";
import type { Argument, ScriptName } from "../redis/connection.js";
import type { Operation } from "../redis/operation.js";
import { readRun, type Report } from "./report.js";
import type { RunStatus } from "./run.js";

/** Whatever changes a run has a worker look at its thread this much later, in case the process then dies. */
const CHECK_AFTER_MS = 1000;
const ANY_OWNER = "*";

/** A thread as the index has it. */
export interface Entry {
  readonly threadId: string;
  readonly changed: number;
}

/** What the caller of `file` knew before it read the thread. */
export interface Seen {
  readonly changed: number;
  /** From a sweep, with how soon an unfinished run is to be looked at again. */
  readonly sweep?: { readonly claim: string; readonly againMs: number };
}

/** The threads by the status of their latest run, and those that a worker must look at. It is only a hint. */
export class RunIndex {
  constructor(private readonly scope: { readonly keyspace: Shared; readonly operation: Operation }) {}

  /** To call before a run is stored. */
  async expect(threadId: string): Promise<void> {
    await this.run("expect-run", [escape(threadId), CHECK_AFTER_MS], true);
  }

  /** Files a thread as `report` has it. A sweep comes back to an idle thread only to see it expire. */
  async file(threadId: string, report: Report, { changed: seen, sweep }: Seen = { changed: 0 }): Promise<void> {
    const { latest, owner, changed, progress, ttlMs } = report;
    const idleMs = ttlMs === undefined ? "" : ttlMs + 1;
    const delayMs = !latest ? "" : !sweep ? CHECK_AFTER_MS : progress === "idle" ? idleMs : sweep.againMs;
    const entry = [latest ?? "", owner === undefined ? ANY_OWNER : ownerTag(owner), changed];
    await this.run("index-run", [escape(threadId), ...entry, seen, delayMs, sweep?.claim ?? ""]);
  }

  /** Newest first, from the entry that follows `after`. */
  async page(status: RunStatus, owner: string | undefined, limit: number, after?: Entry): Promise<Entry[]> {
    const stem = `${status} ${owner === undefined ? ANY_OWNER : ownerTag(owner)} `;
    const before = stem + (after ? `${after.changed} ${escape(after.threadId)}` : "~");
    const members = await this.run<Buffer[]>("find-runs", [stem, before, limit]);
    return members.map((member) => {
      const [changed, ...id] = String(member).slice(stem.length).split(" ");
      return { threadId: unescape(id.join(" ")), changed: Number(changed) };
    });
  }

  /** Takes threads that are due, which no other worker then gets for `leaseMs`. */
  async claim(leaseMs: number, limit: number): Promise<{ rebuilds: boolean; claim: string; due: Entry[] }> {
    const [rebuilds, claim, pairs] = await this.run<[number, Buffer, Buffer[][]]>("claim-runs", [leaseMs, limit]);
    const due = pairs.map(([id, changed]) => ({ threadId: unescape(String(id)), changed: Number(changed) }));
    return { rebuilds: rebuilds === 1, claim: String(claim), due };
  }

  /** Notes that a rebuild goes on for `leaseMs` more, or without that, that it is complete. */
  async noteRebuild(leaseMs?: number): Promise<void> {
    await this.run("note-rebuild", [leaseMs ?? ""]);
  }

  private run<Answer>(script: ScriptName, args: readonly Argument[], replicate = false): Promise<Answer> {
    const { keyspace, operation } = this.scope;
    // No thread id escapes to this hash tag.
    const keys = ["by-status", "entries", "due"].map((name) => `${keyspace.settings.prefix}:{%runs}:${name}`);
    return keyspace.connection.run(operation, { script, keys, args, replicate }) as Promise<Answer>;
  }
}

/** Files a thread after a change. If that fails a sweep does it, since a thread stays due while it has a run to end. */
export function tryFiling(thread: Thread, report: Report, seen?: Seen): Promise<void> {
  return new RunIndex(thread).file(thread.id, report, seen).catch(() => {});
}

/** For a thread with runs that has been deleted or handed over. `summary` is the field `runs` that its meta had. */
export async function refile(thread: Thread, summary: string): Promise<void> {
  await new RunIndex(thread).file(thread.id, await readRun(thread), { changed: Number(summary.split(" ")[2]) || 0 });
}
