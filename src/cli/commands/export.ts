import { ExportWriter } from "../../transfer/export.js";
import { readImage } from "../../transfer/image.js";
import { eachThread, noThreadsOf } from "../each-thread.js";
import { plural } from "../format.js";
import { outputClosed, tell, write } from "../output.js";
import type { Session } from "../session.js";

export async function run(session: Session, [given]: [string[]], { owner }: { owner?: string }): Promise<void> {
  const writer = new ExportWriter(write);
  const named = owner === undefined ? given : await session.saver.threadOwners.threadIds(owner);
  if (owner !== undefined && named.length === 0) {
    noThreadsOf(session, owner);
    return writer.close();
  }
  // Standard output is the export, so nothing else may be printed there.
  const failed = await eachThread({ ...session, json: false }, "Exporting", named, async (threadId) => {
    if (outputClosed()) return;
    const image = await session.inThread("export", threadId, readImage);
    // The thread may have been handed over since it was listed.
    if (owner === undefined || image.owner === owner) await writer.add(threadId, image);
  });
  if (outputClosed() || (failed > 0 && writer.threads === 0)) return;
  await writer.close();
  tell(`Exported ${plural(writer.threads, "thread")}${failed > 0 ? `, and left out ${failed}` : ""}.`);
}
