import { isError } from "../../errors.js";
import { describe } from "../../log/describe.js";
import { threadNotFound } from "../../log/refusals.js";
import { eachThread, noThreadsOf, report, sumUp } from "../each-thread.js";
import { plural } from "../format.js";
import { progress } from "../progress.js";
import type { Session } from "../session.js";

interface Flags {
  owner?: string;
  final?: boolean;
}

async function erase(session: Session, owner: string): Promise<void> {
  let seen = 0;
  const deleted = await progress.during("Deleting", () =>
    session.saver.threadOwners.erase({ owner }, (threadId) => {
      progress.update(++seen);
      return report(session, threadId, { deleted: true }, "deleted");
    }),
  );
  if (deleted === 0) noThreadsOf(session, owner);
  sumUp(session, deleted, 0, `Deleted ${plural(deleted, "thread")}`);
}

export async function run(session: Session, [named]: [string[]], { owner, final }: Flags): Promise<void> {
  if (owner !== undefined) return erase(session, owner);
  await eachThread(session, "Deleting", named, async (threadId) => {
    const found = await session.inThread("deleteThread", threadId, describe).catch((error: unknown) => {
      if (isError(error, "THREAD_TORN", "DATA_DAMAGED")) return true;
      throw error;
    });
    // With `migrateFrom`, this also keeps a thread that has not been migrated yet from being fetched.
    await session.saver.deleteThread(threadId, { final });
    if (!found) throw threadNotFound();
    await report(session, threadId, { deleted: true }, "deleted");
  });
}
