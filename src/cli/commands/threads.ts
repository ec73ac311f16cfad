import { summaries, type ThreadSummary } from "../../maintenance/inspect/summaries.js";
import { threadIdPages } from "../../log/lifecycle.js";
import { noThreads, noThreadsOf } from "../each-thread.js";
import { errorJson } from "../failure.js";
import { bytes, name, plural, span, time } from "../format.js";
import { matcherOf } from "./id-pattern.js";
import { outputClosed, print, printJson, tell } from "../output.js";
import { progress } from "../progress.js";
import type { Session } from "../session.js";

const IDS_AT_ONCE = 256;

const latestFirst = (a: ThreadSummary, b: ThreadSummary): number => b.updatedAt.getTime() - a.updatedAt.getTime();
const ORDERS = {
  id: () => 0,
  size: (a, b) => b.bytes - a.bytes,
  checkpoints: (a, b) => b.checkpoints - a.checkpoints,
  time: latestFirst,
  updated: latestFirst,
} satisfies Record<string, (a: ThreadSummary, b: ThreadSummary) => number>;

interface Flags {
  sort: keyof typeof ORDERS | "none";
  limit?: number;
  owner?: string;
  match?: string;
  /** In ms. */
  idle?: number;
}

/** The id comes last, so that rows line up without being seen first, however long or wide it is. */
function row(size: string, checkpoints: string, updated: string, ttl: string, id: string): string {
  return [size.padStart(10), checkpoints.padStart(11), updated.padEnd(20), ttl.padStart(5), id].join("  ");
}

function rowOf({ threadId, checkpoints, bytes: size, updatedAt, ttlMs, offloaded, error }: ThreadSummary): string {
  if (error) return row("?", "?", error.code, "?", name(threadId));
  return row(
    offloaded ? "offloaded" : bytes(size),
    String(checkpoints),
    time(updatedAt),
    ttlMs === null ? "none" : span(ttlMs),
    name(threadId),
  );
}

async function* chosen(
  { keyspace, saver }: Session,
  { owner, match = "*", idle }: Flags,
): AsyncGenerator<ThreadSummary> {
  const operation = keyspace.operation("listThreads", undefined, { paged: true });
  const matches = matcherOf(match);
  async function* pages(): AsyncGenerator<string[]> {
    const found =
      owner === undefined ? threadIdPages(keyspace, operation) : [await saver.threadOwners.threadIds(owner)];
    for await (const page of found) {
      for (const ids = page.filter(matches); ids.length > 0;) yield ids.splice(0, IDS_AT_ONCE);
    }
  }
  const latest = idle === undefined ? Infinity : Date.now() - idle;
  for await (const thread of operation.each(summaries(keyspace, operation, pages()))) {
    if (thread.updatedAt.getTime() <= latest) yield thread;
  }
}

function noneChosen(session: Session, { owner, match, idle }: Flags): void {
  if ((match ?? idle) !== undefined) tell("No thread fits the filters.");
  else if (owner === undefined) noThreads(session);
  else noThreadsOf(session, owner);
}

async function sorted(listed: AsyncIterable<ThreadSummary>, order: keyof typeof ORDERS): Promise<ThreadSummary[]> {
  const threads: ThreadSummary[] = [];
  for await (const thread of listed) progress.update(threads.push(thread));
  return threads.toSorted((a, b) => ORDERS[order](a, b) || (a.threadId < b.threadId ? -1 : 1));
}

export async function run(session: Session, _: [], flags: Flags): Promise<void> {
  const { sort, limit } = flags;
  const listed = chosen(session, flags);
  const threads = sort === "none" ? listed : await progress.during("Listing", () => sorted(listed, sort));
  let [count, size, unwell] = [0, 0, 0];
  for await (const thread of threads) {
    if (count === 0 && !session.json) await print(row("SIZE", "CHECKPOINTS", "LAST WRITE", "TTL", "THREAD"));
    await (session.json
      ? printJson({ ...thread, error: thread.error && errorJson(thread.error) })
      : print(rowOf(thread)));
    if (!thread.offloaded) size += thread.bytes;
    if (thread.error) unwell++;
    if (++count === limit || outputClosed()) break;
  }
  if (outputClosed()) return;
  if (count === 0) noneChosen(session, flags);
  else if (!session.json && count !== limit) tell(`${plural(count, "thread")}, ${bytes(size)}.`);
  if (unwell > 0) tell(`${plural(unwell, "thread")} cannot be read; \`verify\` says why.`);
}
