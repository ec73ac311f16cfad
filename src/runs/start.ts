import { randomUUID } from "node:crypto";
import type { RunnableConfig } from "@langchain/core/runnables";
import type { z } from "zod";
import { sha1 } from "../format/bytes.js";
import { escape } from "../format/keys.js";
import { firstVersion, versionText } from "../format/version.js";
import type { Reply } from "../log/refusals.js";
import type { Thread } from "../log/thread.js";
import { migratorOf } from "../migrate/sides.js";
import { indexOf, withEntry } from "../owners/confirm.js";
import type { RedisDeltaSaver } from "../saver/redis-delta-saver.js";
import type { startOptions } from "./options.js";
import { loadValue, storeValue } from "../codec/stored-value.js";
import { type Report, reportOf, sendInPlace, storedOwner } from "./report.js";
import { awaitedBy, commandOf, configurableOf, type RunRequest } from "./request.js";
import { RunIndex } from "./run-index.js";

export type Start = z.output<typeof startOptions>;

/** The request as stored, and for a resume a digest of the interrupts that it answers. */
async function prepare(saver: RedisDeltaSaver, threadId: string, start: Start): Promise<[Buffer, string]> {
  const { graph: _graph, ifBusy: _ifBusy, runId: _runId, input, ...config } = start;
  const { codec } = saver.keyspace;
  const command = commandOf(input);
  const stored = await storeValue(codec, command ? { command, config } : { input, config });
  if (command?.resume === undefined) return [stored, ""];
  const request = await loadValue<RunRequest>(codec, stored);
  const configurable = configurableOf(request, threadId, true);
  const awaited = awaitedBy(request.command!.resume, await saver.getTuple({ configurable }));
  const answers = awaited.interrupts.length > 0 ? sha1(awaited.interrupts.join()).toString("base64url") : "";
  return [await storeValue(codec, { ...request, awaited }), answers];
}

/** Stores a run with its thread, unless it is there already. From then on the workers will find it. */
export async function storeRun(saver: RedisDeltaSaver, thread: Thread, start: Start): Promise<Report> {
  const { ttlMs } = thread.keyspace.settings;
  const owner = saver.threadOwners.of({
    configurable: start.configurable ?? {},
    context: start.context,
  } as RunnableConfig);
  const [[request, answers]] = await Promise.all([
    prepare(saver, thread.id, start),
    migratorOf(saver)!.pendingMigration(thread.id),
    new RunIndex(thread).expect(thread.id),
  ]);
  const run = [escape(start.runId ?? randomUUID()), escape(start.graph), request, start.ifBusy, answers];
  const store = (isIndexed: boolean): Promise<Reply> => {
    const claim = [storedOwner(owner), isIndexed ? "1" : ""];
    return sendInPlace(thread, "start-run", [...run, ...claim, versionText(firstVersion()), ttlMs], true);
  };
  const reply = await store(false);
  if (String(reply[0]) !== "unindexed") return reportOf(reply);
  return reportOf(await withEntry(indexOf(thread, owner!), thread.id, ttlMs, () => store(true)));
}

/** A start renews its thread's TTL, and the owner's index must outlive the thread. */
export async function keepOwnerIndex(thread: Thread, { owner, ttlMs }: Report): Promise<void> {
  if (owner === undefined || ttlMs === undefined) return;
  // The run's first checkpoint makes up for a failure.
  await indexOf(thread, owner)
    .update([], Math.max(1, ttlMs))
    .catch(() => {});
}
