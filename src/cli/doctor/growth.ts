import { isError } from "../../errors.js";
import { summaries, type ThreadSummary } from "../../maintenance/inspect/summaries.js";
import { threadIdPages } from "../../log/lifecycle.js";
import { explain } from "../failure.js";
import { name, plural } from "../format.js";
import type { Session } from "../session.js";
import { type Finding, finding } from "./finding.js";

// The check reads whole threads, so it looks at the largest of a sample, and stays quick on a server of any size.
const [MAX_PAGES, MAX_SAMPLED, MAX_READ] = [50, 500, 5];
const [MIN_BYTES, MAX_BYTES] = [32 * 1024, 128 * 1024 * 1024];

export const STORED_WHOLE_ADVICE =
  "Keep the value uncompressed and unencrypted in the state, or keep it elsewhere and store its id. See docs/channels.md.";

async function largestThreads({ keyspace }: Session): Promise<ThreadSummary[]> {
  const operation = keyspace.operation("the look at some threads", undefined, { paged: true });
  async function* firstPages(): AsyncGenerator<readonly string[]> {
    let [pages, sampled] = [0, 0];
    for await (const ids of threadIdPages(keyspace, operation)) {
      yield ids;
      if (++pages >= MAX_PAGES || (sampled += ids.length) >= MAX_SAMPLED) return;
    }
  }
  const threads: ThreadSummary[] = [];
  for await (const thread of operation.each(summaries(keyspace, operation, firstPages()))) {
    if (!thread.error && !thread.offloaded && thread.bytes >= MIN_BYTES && thread.bytes <= MAX_BYTES)
      threads.push(thread);
  }
  return threads.toSorted((a, b) => b.bytes - a.bytes).slice(0, MAX_READ);
}

/** A warning for each channel that is stored whole again and again. What is wrong with the server is for other checks. */
export async function checkGrowth(session: Session): Promise<Finding[]> {
  const warnings = new Map<string, Finding>();
  try {
    const threads = await largestThreads(session);
    for (const { threadId } of threads) {
      const stats = await session.saver.stats(threadId).catch((error: unknown) => {
        if (!isError(error, "THREAD_NOT_FOUND", "THREAD_TORN", "DATA_DAMAGED")) throw error;
      });
      for (const { channel, storedWhole } of stats?.channels ?? []) {
        const found = `channel ${name(channel)} is stored whole again and again, as in thread ${name(threadId)}`;
        if (storedWhole && !warnings.has(channel))
          warnings.set(channel, finding("growth", "warn", found, STORED_WHOLE_ADVICE));
      }
    }
    if (warnings.size > 0 || threads.length === 0) return [...warnings.values()];
    return [
      finding(
        "growth",
        "ok",
        `no channel is stored whole again and again in ${plural(threads.length, "large thread")}`,
      ),
    ];
  } catch (error) {
    if (!isError(error)) throw error;
    return error.code === "ACCESS_DENIED"
      ? []
      : [finding("growth", "warn", `threads cannot be read. ${explain(error)}`)];
  }
}
