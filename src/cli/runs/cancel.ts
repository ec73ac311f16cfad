import { cancelRuns } from "../../runs/cancel.js";
import { name } from "../format.js";
import { print, printJson } from "../output.js";
import type { Session } from "../session.js";

export async function run(
  session: Session,
  [threadId, runId]: [string, string?],
  { rollback = false }: { rollback?: boolean },
): Promise<void> {
  const found = await session.inThread("cancelRun", threadId, (thread) => cancelRuns(thread, runId, { rollback }));
  if (session.json) return printJson(found);
  const outcome = found.endedAt ? found.status : "asked to stop";
  await print(`${name(threadId)}: run ${name(found.runId)} is ${outcome}`);
}
