import { quote } from "../../errors.js";
import { eachThread, noThreadsOf, report, sumUp } from "../each-thread.js";
import { usageError } from "../failure.js";
import { bytes, plural } from "../format.js";
import { loadModule } from "../load-module.js";
import type { Session } from "../session.js";

interface Flags {
  owner?: string;
  /** The path of a module, which keeps a secret out of the shell's history. */
  text?: string;
  acceptLoss?: boolean;
  dryRun?: boolean;
}

async function loadText(path: string): Promise<(text: string) => string> {
  const { text } = Object(await loadModule(path, "--text")) as { text?: unknown };
  if (typeof text === "function") return text as (text: string) => string;
  throw usageError(`--text: ${quote(path)} must export a function, as in: export const text = (s) => s.trim()`);
}

export async function run(session: Session, [given]: [string[]], flags: Flags): Promise<void> {
  const { owner, acceptLoss, dryRun } = flags;
  const text = flags.text === undefined ? undefined : await loadText(flags.text);
  if (!text && !session.keyspace.codec.sealed) {
    throw usageError("A rewrite would change nothing. Give --config a module that exports a serde, or give --text.");
  }
  const named = owner === undefined ? given : await session.saver.threadOwners.threadIds(owner);
  if (owner !== undefined && named.length === 0) return noThreadsOf(session, owner);
  let [done, changed] = [0, 0];
  const failed = await eachThread(session, "Rewriting", named, async (threadId) => {
    const result = await session.saver.rewrite(threadId, { text, acceptLoss, dryRun });
    [done, changed] = [done + 1, changed + Number(result.changed)];
    const parts = [
      `${dryRun ? "would rewrite" : "rewrote"} ${plural(result.checkpoints, "checkpoint")}`,
      `${bytes(result.bytesBefore)} → ${bytes(result.bytesAfter)}`,
      ...(text ? [result.changed ? "with new text" : "with the same text"] : []),
    ];
    await report(session, threadId, result, parts.join(", "));
  });
  const total = `${dryRun ? "Would rewrite" : "Rewrote"} ${plural(done, "thread")}`;
  sumUp(session, done, failed, text ? `${total}, ${changed} with new text` : total);
}
