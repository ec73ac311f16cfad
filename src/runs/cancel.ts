import type { Thread } from "../log/thread.js";
import { reportOf, runOf, sendInPlace, storedId, storedOwner } from "./report.js";
import { tryFiling } from "./run-index.js";
import { type Run, runNotFound } from "./run.js";

/** Cancels the run with an id, and resolves to it. With no id, cancels all that have not ended, and gives the latest. */
export async function cancelRuns(
  thread: Thread,
  runId: string | undefined,
  { rollback, owner }: { rollback: boolean; owner?: string | undefined },
): Promise<Run> {
  const args = [runId === undefined ? "" : storedId(runId), storedOwner(owner), rollback ? "rollback" : "stop"];
  const report = reportOf(await sendInPlace(thread, "cancel-run", args, true));
  if (!report.record) throw runNotFound();
  await tryFiling(thread, report);
  return (await runOf(thread, report))!;
}
