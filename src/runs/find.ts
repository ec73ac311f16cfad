import type { z } from "zod";
import { isError } from "../errors.js";
import type { Keyspace } from "../log/keyspace.js";
import { cursorOf, parseCursor } from "../page-cursor.js";
import type { Operation } from "../redis/operation.js";
import type { findOptions } from "./options.js";
import { readRun, runOf } from "./report.js";
import { type Entry, RunIndex, tryFiling } from "./run-index.js";
import type { Run } from "./run.js";

export interface RunPage {
  /** The latest run of each thread, the most recently changed first. */
  runs: Run[];
  /** Leads to the next page. The last page has none. */
  cursor?: string;
}

function entryOf(cursor: string): Entry {
  const [changed, threadId] = parseCursor(cursor, "find");
  return { changed, threadId };
}

/** Each entry of the index is confirmed against its thread, and put right if it is wrong. */
export async function findRuns(
  keyspace: Keyspace,
  operation: Operation,
  { status, owner, limit, cursor }: z.output<typeof findOptions>,
): Promise<RunPage> {
  const confirm = async (entry: Entry): Promise<{ entry: Entry; run: Run }[]> => {
    const thread = keyspace.coldThread(entry.threadId, operation);
    // One thread that has lost a key must not hide the others. `get` reports it.
    const report = await readRun(thread).catch((error: unknown) =>
      isError(error, "THREAD_TORN") ? undefined : Promise.reject(error),
    );
    if (!report) return [];
    const fits = report.record?.status === status && (owner ?? report.owner) === report.owner;
    if (fits) return [{ entry, run: (await runOf(thread, report))! }];
    await tryFiling(thread, report, entry.changed);
    return [];
  };
  const found: { entry: Entry; run: Run }[] = [];
  for (let after = cursor ? entryOf(cursor) : undefined; found.length <= limit;) {
    const wanted = Math.max(limit + 1 - found.length, Math.ceil(limit / 2));
    const entries = await new RunIndex({ keyspace, operation }).page(status, owner, wanted, after);
    found.push(...(await operation.together(entries, confirm)).flat());
    if (entries.length < wanted) break;
    after = entries.at(-1);
  }
  const runs = found.slice(0, limit).map(({ run }) => run);
  if (found.length <= limit) return { runs };
  const { changed, threadId } = found[limit - 1].entry;
  return { runs, cursor: cursorOf(changed, threadId) };
}
