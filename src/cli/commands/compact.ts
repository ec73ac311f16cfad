import { threadNotFound } from "../../log/refusals.js";
import { eachThread, report, sumUp } from "../each-thread.js";
import { bytes, plural } from "../format.js";
import type { Session } from "../session.js";

export async function run(session: Session, [named]: [string[]]): Promise<void> {
  let [done, before, after] = [0, 0, 0];
  const failed = await eachThread(session, "Compacting", named, async (threadId) => {
    const result = await session.saver.compact(threadId);
    const { checkpoints, segments, snapshot, bytesBefore, bytesAfter } = result;
    if (bytesBefore === 0) throw threadNotFound();
    [done, before, after] = [done + 1, before + bytesBefore, after + bytesAfter];
    const line =
      segments > 0 || snapshot
        ? `packed ${plural(checkpoints, "checkpoint")}, ${bytes(bytesBefore)} → ${bytes(bytesAfter)}`
        : `nothing new to pack, ${bytes(bytesAfter)}`;
    await report(session, threadId, result, line, result.notes);
  });
  sumUp(session, done, failed, `Compacted ${plural(done, "thread")}, ${bytes(before)} → ${bytes(after)}`);
}
