import { statusOf } from "./refusals.js";
import type { Thread } from "./thread.js";

/** The old saver has no more say about this thread. */
export const FINAL = "final";

/** The thread was copied ahead of its first use, up to this checkpoint. The old saver may have gone on since. */
export const copiedUpTo = (id: string): string => `copied ${JSON.stringify(id)}`;

interface MigrationStatus {
  /** "" when there is none. */
  readonly status: string;
  /** Whether the thread exists, and the old saver is known never to have had it. */
  readonly isNative: boolean;
}

async function run(
  thread: Thread,
  action: "read" | "set" | "native",
  status = "",
  lockToken = "",
): Promise<MigrationStatus> {
  const options = { moreKeys: [thread.keys.moved], replicate: action === "set" };
  const reply = await thread.send("migration-status", [action, status, lockToken], options);
  statusOf(reply);
  return { status: String(reply[1]), isNative: reply[2] === 1 };
}

export function readMigrationStatus(thread: Thread): Promise<MigrationStatus> {
  return run(thread, "read");
}

/** A final migration status stays as it is. */
export async function setMigrationStatus(thread: Thread, status: string, lockToken?: string): Promise<void> {
  await run(thread, "set", status, lockToken);
}

/** Makes the migration status final if there is one, so that it keeps the thread out whatever the old saver gains. */
export async function closeMigration(thread: Thread): Promise<void> {
  const { status } = await readMigrationStatus(thread);
  if (status !== "" && status !== FINAL) await setMigrationStatus(thread, FINAL);
}

/** Notes within the thread, and so no longer than it lives, that the old saver never had it. Says whether it exists. */
export async function markNative(thread: Thread): Promise<boolean> {
  return (await run(thread, "native")).isNative;
}
