import { isError } from "../../errors.js";
import { describe } from "../../log/describe.js";
import { threadExists } from "../../log/refusals.js";
import { writeImage } from "../../transfer/image.js";
import { type ExportedThread, readExport } from "../../transfer/import.js";
import { chunksOf } from "../chunks.js";
import { report, sumUp, threadFailed } from "../each-thread.js";
import { plural } from "../format.js";
import { tell } from "../output.js";
import { progress } from "../progress.js";
import type { Session } from "../session.js";

interface Flags {
  overwrite?: boolean;
  skipExisting?: boolean;
  dryRun?: boolean;
}

async function importThread(session: Session, { threadId, image }: ExportedThread, flags: Flags) {
  const { overwrite, skipExisting, dryRun } = flags;
  const { checkpoints } = image.directory.version;
  try {
    await session.inThread("import", threadId, async (thread) => {
      if (!dryRun) await writeImage(thread, image, { overwrite });
      else if (!overwrite && (await describe(thread))) throw threadExists();
    });
  } catch (error) {
    if (!skipExisting || !isError(error, "THREAD_EXISTS")) {
      await threadFailed(session, threadId, error);
      return "failed";
    }
    await report(session, threadId, { status: "skipped", checkpoints }, "skipped, exists already");
    return "skipped";
  }
  const line = `${dryRun ? "would import" : "imported"} ${plural(checkpoints, "checkpoint")}`;
  await report(session, threadId, { status: "imported", checkpoints }, line);
  return "imported";
}

export async function run(session: Session, [file]: [string], flags: Flags): Promise<void> {
  const counts = { imported: 0, skipped: 0, failed: 0 };
  let seen = 0;
  await progress.during("Importing", async () => {
    for await (const thread of readExport(chunksOf(file), session.keyspace)) {
      counts[await importThread(session, thread, flags)]++;
      progress.update(++seen);
    }
  });
  const { imported, skipped, failed } = counts;
  const done = `${flags.dryRun ? "Would import" : "Imported"} ${plural(imported, "thread")}`;
  if (seen === 0) tell("The export holds no threads.");
  sumUp(session, imported + skipped, failed, skipped > 0 ? `${done}, skipped ${skipped}` : done);
}
