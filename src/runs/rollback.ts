import { successorOf, versionText } from "../format/version.js";
import { LogBuilder } from "../log/builder.js";
import { markOf, readMark, recordsSince } from "../log/mark.js";
import { Reader } from "../log/reader.js";
import { replace } from "../log/replace.js";
import { sync } from "../log/sync.js";
import type { Thread } from "../log/thread.js";
import { untilSettled } from "../log/until-settled.js";
import { allRecords } from "../maintenance/appended.js";
import { chainCopier } from "../maintenance/copier.js";

/** Removes every record that a thread has gained since its run began. A second call finds nothing to remove. */
export function rollBack(thread: Thread, lockToken: string): Promise<void> {
  return untilSettled(async () => {
    const mark = await readMark(thread);
    if (mark === "") return;
    const reader = new Reader(thread, await sync(thread));
    const added = await recordsSince(reader, mark);
    if (added.length === 0) return;
    const builder = new LogBuilder(successorOf(reader.version));
    const copy = chainCopier(builder);
    for (const record of (await allRecords(reader)).slice(0, -added.length)) await copy(reader, record);
    const image = await builder.finish();
    const fields = { mark: markOf(image.directory.version) };
    await replace(thread, image, {
      stamp: versionText(reader.version),
      expect: { mark },
      fields,
      lockToken,
      freesMemory: true,
    });
  });
}
