import type { VerifyResult } from "../../maintenance/inspect/verify.js";
import { eachThread, report, sumUp } from "../each-thread.js";
import { EXIT, willExitWith } from "../failure.js";
import { name, plural } from "../format.js";
import type { Session } from "../session.js";

function verdict({ ok, checkpoints, damagedCheckpoints, problems }: VerifyResult): string {
  if (ok) return `ok, ${plural(checkpoints, "checkpoint")}`;
  if (problems.every((problem) => problem.startsWith("The serde"))) return "UNREADABLE with this serde";
  return damagedCheckpoints > 0 ? `DAMAGED, ${damagedCheckpoints} of ${checkpoints} checkpoints unreadable` : "DAMAGED";
}

export async function run(session: Session, [named]: [string[]]): Promise<void> {
  let [sound, damaged] = [0, 0];
  const failed = await eachThread(session, "Verifying", named, async (threadId) => {
    const result = await session.saver.verify(threadId);
    const { ok, lastGoodCheckpointId: id } = result;
    const details = [...result.problems, ...result.notes];
    if (ok) sound++;
    else {
      damaged++;
      details.push(id === undefined ? "No checkpoint reads back whole." : `Last good checkpoint: ${name(id)}`);
      willExitWith(EXIT.failed);
    }
    await report(session, threadId, { ...result, lastGoodCheckpointId: id ?? null }, verdict(result), details);
  });
  sumUp(session, sound + damaged, failed, `${plural(sound, "thread")} ok, ${damaged} not`);
}
