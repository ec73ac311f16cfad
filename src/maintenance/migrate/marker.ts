import { type Reply, statusOf, type Thread } from "../../store/thread.js";

/** The old saver has no more say about this thread. */
export const FINAL = "final";

/** The thread was copied ahead of its first use, up to this checkpoint. The old saver may have gone on since. */
export const copiedUpTo = (id: string): string => `copied ${JSON.stringify(id)}`;

interface Marks {
  /** "" when there is none. */
  readonly marker: string;
  /** Whether the thread exists, and the old saver is known never to have had it. */
  readonly isNative: boolean;
}

async function run(thread: Thread, action: "read" | "set" | "native", marker = "", lockToken = ""): Promise<Marks> {
  const { meta, moved, lock } = thread.keys;
  const call = { keys: [meta, moved, lock], args: [action, marker, lockToken], replicate: action === "set" };
  const reply = (await thread.store.connection.run(thread.operation, { script: "move-marker", ...call })) as Reply;
  statusOf(reply);
  return { marker: String(reply[1]), isNative: reply[2] === 1 };
}

export function readMarker(thread: Thread): Promise<Marks> {
  return run(thread, "read");
}

/** A final marker stays as it is. */
export async function setMarker(thread: Thread, marker: string, lockToken?: string): Promise<void> {
  await run(thread, "set", marker, lockToken);
}

/** Notes within the thread, and so no longer than it lives, that the old saver never had it. Says whether it exists. */
export async function markNative(thread: Thread): Promise<boolean> {
  return (await run(thread, "native")).isNative;
}
