import { describe } from "../../log/describe.js";
import { copiedUpTo, FINAL, readMigrationStatus, setMigrationStatus } from "../../log/migration-status.js";
import { wasErased } from "../../owners/label.js";
import type { Publishing } from "../../transfer/image.js";
import type { Thread } from "../../log/thread.js";
import { compare, conflict } from "../compare.js";
import { newestOf } from "../history.js";
import type { Reader, Side, Terms } from "../reader.js";

export interface MigrateInTerms extends Terms {
  /** The migration status to leave: that of a copy made ahead of use, or the final one. */
  readonly mark: "copied" | "final" | undefined;
}

/**
 * The conditions on which a copy of `source` may take the place of `thread`, which `reader` reads. Nothing when the thread
 * is to stay as it is; its migration status is then brought up to date here.
 */
export async function decide(
  thread: Thread,
  reader: Reader,
  source: Side,
  { overwrite, mark }: MigrateInTerms,
): Promise<Publishing | undefined> {
  const { status } = await readMigrationStatus(thread);
  if (mark === "final" && status === FINAL) return undefined;
  const copied = copiedUpTo(newestOf(source.listed).id);
  const next = status === FINAL || mark === "final" ? FINAL : mark || status ? copied : "";
  if (overwrite) return { overwrite, migration: { from: status, to: next } };
  const held = await describe(thread);
  if (!held && (await wasErased(thread))) return void (await setMigrationStatus(thread, FINAL));
  // A migration status without a thread means that it was deleted or has expired, unless the old saver has used it since.
  const withoutThread = status === FINAL || status === copied ? "current" : "behind";
  const standing = held
    ? await compare(thread.id, source, { reader, listed: await reader.list(thread.id) })
    : withoutThread;
  if (standing === "behind") {
    return { overwrite: held !== undefined, stamp: held?.stamp, migration: { from: status, to: next } };
  }
  // Since its first use, a thread may have been pruned past the switch, or have ended and begun anew.
  const isSettled = mark === "final" || (status === FINAL && standing === "unrelated");
  if (standing !== "current" && !isSettled) throw conflict(standing);
  if (next !== status) await setMigrationStatus(thread, next);
  return undefined;
}
