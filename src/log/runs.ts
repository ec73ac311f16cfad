// What the storage layer does with a thread's runs, without knowing what a run is. src/runs has the rest.
import { escape, ownerTag } from "../format/keys.js";
import type { Argument, ScriptName } from "../redis/connection.js";
import { outcomeOf } from "./refusals.js";
import type { Thread } from "./thread.js";

/** Whatever changes a run has a worker look at its thread this much later, in case the process then dies. */
export const CHECK_AFTER_MS = 1000;
const FIELDS_AT_ONCE = 500;

export type IndexScope = Pick<Thread, "keyspace" | "operation">;

/** The field `runs` of meta: the status of the latest run, and when any run last changed status. */
export function parseRuns(text = ""): { latest: string | undefined; changed: number } {
  const [, latest, changed = 0] = text.split(" ");
  return { latest, changed: Number(changed) };
}

/** Runs a script that follows lua/runs/lib/run-index.lua. */
export function askRunIndex<Answer>(
  { keyspace, operation }: IndexScope,
  script: ScriptName,
  args: readonly Argument[],
  replicate = false,
): Promise<Answer> {
  // No thread id escapes to this hash tag.
  const keys = ["by-status", "entries", "due"].map((name) => `${keyspace.settings.prefix}:{%runs}:${name}`);
  return keyspace.connection.run(operation, { script, keys, args, replicate }) as Promise<Answer>;
}

export const tagInRunIndex = (owner: string | undefined): string => (owner === undefined ? "*" : ownerTag(owner));

/** See lua/runs/index-run.lua. */
export interface Filing {
  readonly latest: string | undefined;
  readonly changed: number;
  readonly owner?: string | undefined;
  readonly seen?: number | undefined;
  readonly delayMs?: number | undefined;
  readonly claim?: string | undefined;
}

export async function fileRuns(scope: IndexScope, threadId: string, filing: Filing): Promise<void> {
  const { latest = "", owner, changed, seen = 0, delayMs = "", claim = "" } = filing;
  await askRunIndex(scope, "index-run", [
    escape(threadId),
    latest,
    tagInRunIndex(owner),
    changed,
    seen,
    delayMs,
    claim,
  ]);
}

/** Removes a deleted thread from the index. `runs` is what its meta had. An entry that stays is only spare. */
export async function dropFromRunIndex(thread: Thread, runs: string): Promise<void> {
  await fileRuns(thread, thread.id, { ...parseRuns(runs), latest: undefined }).catch(() => {});
}

/** Files a thread under the owner that it has been handed to. */
export function moveInRunIndex(thread: Thread, runs: string, owner: string | undefined): Promise<void> {
  return fileRuns(thread, thread.id, { ...parseRuns(runs), owner, delayMs: CHECK_AFTER_MS });
}

/** Every field of the key `runs`, a page at a time. */
export async function readRunFields(thread: Thread): Promise<Map<string, Buffer>> {
  const fields = new Map<string, Buffer>();
  let cursor = "0";
  do {
    const [next, pairs] = await thread.send<[Buffer, Buffer[]]>("scan-runs", [cursor, FIELDS_AT_ONCE]);
    for (let i = 0; i < pairs.length; i += 2) fields.set(String(pairs[i]), pairs[i + 1]);
    cursor = String(next);
  } while (cursor !== "0");
  return fields;
}

/** Puts back the fields that went to an object, while the thread is still in that object. */
export async function restoreRunFields(thread: Thread, object: string, fields: [string, Buffer][]): Promise<void> {
  for (let i = 0; i < fields.length; i += FIELDS_AT_ONCE) {
    outcomeOf(await thread.send("restore-runs", [object, ...fields.slice(i, i + FIELDS_AT_ONCE).flat()]));
  }
}
