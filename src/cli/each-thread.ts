import { isError, locate, quote } from "../errors.js";
import { summaries } from "../maintenance/inspect/summaries.js";
import { errorJson, EXIT, exitCodeOf, explain, willExitWith } from "./failure.js";
import { name } from "./format.js";
import { print, printJson, tell } from "./output.js";
import { progress } from "./progress.js";
import type { Session } from "./session.js";

export function noThreads({ keyspace }: Session): void {
  tell(
    `There are no threads under the prefix ${quote(keyspace.settings.prefix)}. Does the saver use another --prefix?`,
  );
}

export function noThreadsOf({ keyspace }: Session, owner: string): void {
  tell(`The owner ${quote(owner)} has no threads under the prefix ${quote(keyspace.settings.prefix)}.`);
}

/** Prints what became of one thread: `result` with `--json`, else a line and its details. */
export function report(session: Session, threadId: string, result: object, line: string, details: string[] = []) {
  if (session.json) return printJson({ threadId, ...result });
  return print([`${name(threadId)}: ${line}`, ...details.map((detail) => `  ${detail}`)]);
}

/** Notes that one thread failed, so that the others can go on. A failure that they would all meet is thrown. */
export async function threadFailed({ json }: Session, threadId: string, error: unknown): Promise<void> {
  if (!isError(error) || exitCodeOf(error) === EXIT.unreachable) throw error;
  tell(`error: ${explain(locate(error, { threadId }))}`);
  if (json) await printJson({ threadId, error: errorJson(error) });
  willExitWith(exitCodeOf(error));
}

/** The note that an erasure leaves is no thread. */
async function allThreadIds({ keyspace }: Session): Promise<string[]> {
  const ids: string[] = [];
  for await (const { threadId } of summaries(keyspace, keyspace.operation("listThreads", undefined, { paged: true }))) {
    progress.update(ids.push(threadId));
  }
  return ids.toSorted();
}

/** Runs `work` on the threads named, or on all when none is, with progress. Resolves to how many failed. */
export async function eachThread(
  session: Session,
  label: string,
  named: readonly string[],
  work: (threadId: string) => Promise<void>,
): Promise<number> {
  const ids = named.length > 0 ? [...new Set(named)] : await progress.during("Listing", () => allThreadIds(session));
  if (ids.length === 0) noThreads(session);
  let failed = 0;
  await progress.during(label, async () => {
    for (const [done, threadId] of ids.entries()) {
      progress.update(done, ids.length);
      await work(threadId).catch((error: unknown) => {
        const goneSinceListed = named.length === 0 && isError(error, "THREAD_NOT_FOUND");
        if (goneSinceListed) return undefined;
        failed++;
        return threadFailed(session, threadId, error);
      });
    }
  });
  return failed;
}

/** The closing line of work on several threads. It is no result, so it stays out of a pipe. */
export function sumUp(session: Session, done: number, failed: number, line: string): void {
  if (!session.json && done + failed > 1) tell(failed > 0 ? `${line}; ${failed} failed.` : `${line}.`);
}
