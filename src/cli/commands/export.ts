import { isOfApplication } from "../../checkpoint/feed/state-changes.js";
import { threadNotFound } from "../../log/refusals.js";
import { ExportWriter } from "../../transfer/export.js";
import { readImage } from "../../transfer/image.js";
import { eachThread, noThreadsOf } from "../each-thread.js";
import { plural } from "../format.js";
import { outputClosed, printJson, tell, write } from "../output.js";
import type { Session } from "../session.js";
import { readState } from "../state/read-state.js";

interface Flags {
  owner?: string;
  readable?: boolean;
}

/** A line for each thread. A declared channel has what its reducer would be given, since the command has no reducer. */
async function printReadable(session: Session, named: string[], owner: string | undefined): Promise<void> {
  let printed = 0;
  const failed = await eachThread({ ...session, json: false }, "Exporting", named, async (threadId) => {
    if (outputClosed()) return;
    const state = await session.inThread("export", threadId, (thread) =>
      readState(thread, "", undefined, isOfApplication),
    );
    const details = await session.saver.getThreadInfo(threadId);
    if (!details) throw threadNotFound();
    if (owner !== undefined && details.owner !== owner) return;
    const channels = [...(state?.channels ?? [])].map(([name, view]) => [
      name,
      view.kind === "value" ? view.value : view,
    ]);
    const { updatedAt, info } = details;
    await printJson({ threadId, owner: details.owner ?? null, updatedAt, info, state: Object.fromEntries(channels) });
    printed++;
  });
  if (!outputClosed()) tellCount(printed, failed);
}

function tellCount(threads: number, failed: number): void {
  tell(`Exported ${plural(threads, "thread")}${failed > 0 ? `, and left out ${failed}` : ""}.`);
}

export async function run(session: Session, [given]: [string[]], { owner, readable }: Flags): Promise<void> {
  const writer = new ExportWriter(write);
  const named = owner === undefined ? given : await session.saver.threadOwners.threadIds(owner);
  if (owner !== undefined && named.length === 0) {
    noThreadsOf(session, owner);
    return readable ? undefined : writer.close();
  }
  if (readable) return printReadable(session, named, owner);
  // Standard output is the export, so nothing else may be printed there.
  const failed = await eachThread({ ...session, json: false }, "Exporting", named, async (threadId) => {
    if (outputClosed()) return;
    const image = await session.inThread("export", threadId, readImage);
    // The thread may have been handed over since it was listed.
    if (owner === undefined || image.owner === owner) await writer.add(threadId, image);
  });
  if (outputClosed() || (failed > 0 && writer.threads === 0)) return;
  await writer.close();
  tellCount(writer.threads, failed);
}
