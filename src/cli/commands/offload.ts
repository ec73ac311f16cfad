import { collectObjects } from "../../transfer/offload/collect.js";
import { tierOf } from "../../transfer/offload/tier.js";
import { eachThread, report, sumUp } from "../each-thread.js";
import { EXIT, willExitWith } from "../failure.js";
import { bytes, plural } from "../format.js";
import { print, printJson, tell } from "../output.js";
import { progress } from "../progress.js";
import type { Session } from "../session.js";

/** `idle` is in ms. */
export async function run(session: Session, [named]: [string[]], { idle }: { idle?: number }): Promise<void> {
  await tierOf(session.keyspace);
  let [done, freed, written] = [0, 0, 0];
  const failed = await eachThread(session, "Offloading", named, async (threadId) => {
    const result = await session.saver.offload(threadId, { idleFor: idle && idle / 60_000 });
    if (result.offloaded) {
      [done, freed, written] = [done + 1, freed + result.bytes, written + result.objectBytes];
      const sizes = `${bytes(result.bytes)} → an object of ${bytes(result.objectBytes)}`;
      await report(session, threadId, result, `offloaded ${plural(result.checkpoints, "checkpoint")}, ${sizes}`);
    } else if (named.length > 0 || session.json) {
      await report(
        session,
        threadId,
        result,
        idle === undefined ? "offloaded already" : "offloaded already, or not idle",
      );
    }
  });
  const line = `Offloaded ${plural(done, "thread")}, ${bytes(freed)} → objects of ${bytes(written)}`;
  if (done + failed === 0 && named.length === 0 && !session.json) tell("No thread was left to offload.");
  sumUp(session, done, failed, line);
}

export async function collect(session: Session, _: [], { force }: { force?: boolean }): Promise<void> {
  const result = await progress.during("Collecting", () => collectObjects(session.keyspace, { force }));
  const found = plural(result.objects, "object");
  await (session.json ? printJson(result) : print(`Removed ${result.removed} of ${found}.`));
  if (result.foreign > 0 && !session.json) {
    const left = `Left ${plural(result.foreign, "object")} that another Redis may be using.`;
    tell(`${left} If no other Redis offloads to this place, add --force.`);
  }
  if (!result.unrecognised) return;
  tell(
    `error: This Redis has the thread of none of the ${found}. If it is the right one and they expired, add --force.`,
  );
  willExitWith(EXIT.failed);
}
