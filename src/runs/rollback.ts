import { RedisDeltaError } from "../errors.js";
import { successorOf, versionText } from "../format/version.js";
import { LogBuilder } from "../log/builder.js";
import { describeRaw } from "../log/describe.js";
import { markOf, recordsSince } from "../log/mark.js";
import { Reader } from "../log/reader.js";
import { replace } from "../log/replace.js";
import { sync } from "../log/sync.js";
import type { Thread } from "../log/thread.js";
import { untilSettled } from "../log/until-settled.js";
import { allRecords } from "../maintenance/appended.js";
import { chainCopier } from "../maintenance/copier.js";

function builtUpon(): RedisDeltaError {
  const problem = "The run was stopped but not rolled back, since another turn has been stored after its steps";
  return new RedisDeltaError("THREAD_CONFLICT", `${problem}. To undo both, fork from an earlier checkpoint.`);
}

/** Removes every record that a thread has gained since its run began. A second call finds nothing to remove. */
export function rollBack(thread: Thread, lockToken: string): Promise<void> {
  return untilSettled(async () => {
    const { mark, overtaken } = (await describeRaw(thread))?.meta ?? {};
    if (mark === undefined) return;
    if (overtaken !== undefined) throw builtUpon();
    const reader = new Reader(thread, await sync(thread));
    const added = await recordsSince(reader, mark);
    if (added.length === 0) return;
    const builder = new LogBuilder(successorOf(reader.version));
    const copy = chainCopier(builder);
    for (const record of (await allRecords(reader)).slice(0, -added.length)) await copy(reader, record);
    const image = await builder.finish();
    // The run has stored nothing now, so a turn that comes before it has ended only moves the mark.
    const fields = { mark: markOf(image.directory.version), unwritten: "1" };
    await replace(thread, image, {
      stamp: versionText(reader.version),
      expect: { mark, overtaken: "" },
      fields,
      lockToken,
      freesMemory: true,
    });
  });
}
