import { threadNotFound } from "../../log/refusals.js";
import { eachThread, report, sumUp } from "../each-thread.js";
import { bytes, plural } from "../format.js";
import type { Session } from "../session.js";

interface Flags {
  keepLast?: number;
  keepTurns?: number;
  /** In milliseconds. */
  olderThan?: number;
  dryRun?: boolean;
}

export async function run(
  session: Session,
  [named]: [string[]],
  { keepLast, keepTurns, olderThan, dryRun }: Flags,
): Promise<void> {
  const policy = {
    keepLast,
    keepTurns,
    dryRun,
    olderThan: olderThan === undefined ? undefined : new Date(Date.now() - olderThan),
  };
  let [done, total, before, after] = [0, 0, 0, 0];
  const failed = await eachThread(session, "Pruning", named, async (threadId) => {
    const result = await session.saver.prune(threadId, policy);
    const { kept, removed, bytesBefore, bytesAfter } = result;
    if (bytesBefore === 0) throw threadNotFound();
    [done, total, before, after] = [done + 1, total + removed, before + bytesBefore, after + bytesAfter];
    const count = `${removed} of ${plural(kept + removed, "checkpoint")}`;
    const line = `${dryRun ? "would remove" : "removed"} ${count}, ${bytes(bytesBefore)} → ${bytes(bytesAfter)}`;
    await report(session, threadId, result, line, result.notes);
  });
  const count = `${plural(total, "checkpoint")} from ${plural(done, "thread")}`;
  sumUp(session, done, failed, `${dryRun ? "Would remove" : "Removed"} ${count}, ${bytes(before)} → ${bytes(after)}`);
}
