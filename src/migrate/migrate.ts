import { randomUUID } from "node:crypto";
import { locate, RedisDeltaError } from "../errors.js";
import { sharesKeys } from "../log/stage.js";
import { parseOptions } from "../options.js";
import { anySaver, type MigrateOptions, migrateOptions, type MigrateResult } from "./options.js";
import type { AnySaver, Terms } from "./reader.js";
import { migratorOf, readerOf } from "./sides.js";

function assertSavers(from: unknown, to: unknown): void {
  if (![from, to].every((saver) => anySaver.safeParse(saver).success)) {
    throw new RedisDeltaError("INVALID_ARGUMENT", "migrate takes two checkpoint savers. Is an await missing?");
  }
  if (from === to) throw new RedisDeltaError("INVALID_ARGUMENT", "migrate was given the same saver twice.");
}

/** A copy that replaced its own source would drop the turns that were taken while it was made. */
async function assertApart(from: AnySaver, to: AnySaver): Promise<void> {
  const [source, target, probe] = [migratorOf(from), migratorOf(to), randomUUID()];
  if (!source || !target || !(await sharesKeys(target.thread(probe), source.thread(probe)))) return;
  const problem = "Both savers use the same Redis and prefix, so each thread would overwrite itself";
  throw new RedisDeltaError(
    "INVALID_ARGUMENT",
    `${problem}. To store threads again through another serde, use rewrite().`,
  );
}

/**
 * Copies threads between two checkpoint savers, with all their namespaces, forks, pending writes and interrupts. It
 * never writes to `from`, and can be stopped and run again: a thread that is up to date is skipped, and one that has
 * grown in `from` is brought up to date. What `to` cannot hold is an error before any of that thread is written.
 *
 * @example
 * const { threads, checkpoints } = await migrate(postgresSaver, redisDeltaSaver);
 */
export async function migrate(from: AnySaver, to: AnySaver, options: MigrateOptions = {}): Promise<MigrateResult> {
  assertSavers(from, to);
  const settings = parseOptions(migrateOptions, options, "migrate");
  const { onProgress, onError, onWarning, signal, overwrite, acceptLoss } = settings;
  const [reader, migrator] = [readerOf(from), migratorOf(to)];
  const mark = migrator?.firstUse ? "copied" : undefined;
  signal?.throwIfAborted();
  if (overwrite) await assertApart(from, to);
  const threadIds = settings.threadIds ? [...new Set(settings.threadIds.map(String))] : await reader.threadIds();
  const numbers = new Set(settings.threadIds?.filter((id) => typeof id === "number").map(String));
  const result: MigrateResult = { threads: 0, checkpoints: 0, skipped: 0, failed: 0 };

  async function migrateThread(threadId: string, terms: Terms): Promise<number | undefined> {
    await Promise.all([from, to].map(async (saver) => migratorOf(saver)?.drained(threadId)));
    const source = { saver: from, reader, listed: await reader.list(threadId) };
    if (source.listed.length > 0) {
      return migrator
        ? migrator.migrateIn(threadId, source, { ...terms, mark })
        : (await import("./out/migrate-out.js")).migrateOut(to, threadId, source, terms);
    }
    if (settings.threadIds) throw new RedisDeltaError("THREAD_NOT_FOUND", "The source has no such thread.");
    return undefined;
  }

  for (const threadId of threadIds) {
    signal?.throwIfAborted();
    const report = (written: number): void =>
      onProgress?.({ ...result, checkpoints: result.checkpoints + written, total: threadIds.length, threadId });
    const warn = (warning: Error, leftOut: number): void => {
      if (leftOut > 0) result.leftOut = (result.leftOut ?? 0) + leftOut;
      if (onWarning) onWarning(warning, threadId);
      else process.emitWarning(warning);
    };
    try {
      const terms = { overwrite, acceptLoss, signal, isNumber: numbers.has(threadId) };
      const written = await migrateThread(threadId, { ...terms, onCheckpoint: report, onWarning: warn });
      result[written === undefined ? "skipped" : "threads"]++;
      result.checkpoints += written ?? 0;
    } catch (error) {
      if (!onError || signal?.aborted) throw locate(error, { threadId });
      result.failed++;
      await onError(locate(error, { threadId }) as Error, threadId);
    }
    report(0);
  }
  return result;
}
