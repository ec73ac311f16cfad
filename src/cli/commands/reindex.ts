import { rebuildIndexes } from "../../owners/rebuild.js";
import { plural } from "../format.js";
import { print, printJson } from "../output.js";
import { progress } from "../progress.js";
import type { Session } from "../session.js";

export async function run({ keyspace, json }: Session): Promise<void> {
  const operation = keyspace.operation("reindex", undefined, { paged: true });
  const result = await progress.during("Indexing", () =>
    operation.run(() => rebuildIndexes(keyspace, operation, (threads) => progress.update(threads))),
  );
  if (json) return printJson(result);
  await print(
    `${plural(result.threads, "thread")} with an owner. Index entries: ${result.added} added, ${result.removed} removed.`,
  );
}
