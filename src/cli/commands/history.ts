import { metadataOf } from "../../checkpoint/tuples.js";
import { isError, quote, RedisDeltaError } from "../../errors.js";
import type { RecordSet } from "../../format/record-set.js";
import type { CheckpointRecord } from "../../format/records.js";
import { recordSets } from "../../log/history.js";
import { read, type Reader } from "../../log/reader.js";
import { threadNotFound } from "../../log/refusals.js";
import { drawTree } from "../draw-tree.js";
import { name, plural, time } from "../format.js";
import { outputClosed, print, printJson, tell } from "../output.js";
import type { Session } from "../session.js";

interface Flags {
  namespace: string;
  limit?: number;
}

interface Row {
  id: string;
  parentId: string | null;
  time: Date;
  /** From the metadata, so `null` when that needs a serde which was not given. */
  step: number | null;
  source: string | null;
  /** The nodes that were due to run from it. */
  next: string[];
  interrupted: boolean;
  failed: boolean;
  /** The subgraphs called from it, with how many checkpoints each made. */
  subgraphs: { namespace: string; checkpoints: number }[];
}

const [TRIGGER, PULL, PUSH] = ["branch:to:", "~__pregel_pull, ", "~__pregel_push"];

/** The rest of each text that begins with `start`. A migration may have added to a path, after U+0001, to order it. */
const after = (start: string, texts: string[]): string[] =>
  texts.filter((text) => text.startsWith(start)).map((text) => text.slice(start.length).split("\u0001")[0]);

async function stepOf(reader: Reader, record: CheckpointRecord): Promise<Pick<Row, "step" | "source">> {
  try {
    const metadata = await metadataOf(reader, record);
    const { step, source } = { ...(metadata as object) } as Record<string, unknown>;
    return { step: typeof step === "number" ? step : null, source: typeof source === "string" ? source : null };
  } catch (error) {
    if (isError(error, "SERDE_REQUIRED")) return { step: null, source: null };
    throw error;
  }
}

/**
 * A `Send` names its node only inside a value, so its task shows as "(Send)". That, and a node that waits for several
 * others, is known only from the paths of the tasks that have run.
 */
function nextOf({ checkpoint, records }: RecordSet): string[] {
  const channels = checkpoint!.cells.map((cell) => cell.channel);
  const paths = records.flatMap((record) => (record.kind === "writes" ? [record.taskPath] : []));
  const ran = after(PULL, paths);
  const start = ran.length === 0 && channels.includes("__start__") ? ["__start__"] : [];
  return [...new Set([...start, ...after(TRIGGER, channels), ...ran, ...after(PUSH, paths).map(() => "(Send)")])];
}

/** Newest first. It reads records alone, and no value. A subgraph's checkpoints are newer than the one that called it. */
async function rowsOf(reader: Reader, { namespace, limit }: Flags): Promise<Row[]> {
  if (!reader.view.exists) throw threadNotFound();
  const rows: Row[] = [];
  const calls = new Map<string | undefined, Map<string, number>>();
  for await (const recordSet of recordSets(reader, {})) {
    const { id, checkpoint, writes } = recordSet;
    if (!checkpoint) continue;
    if (recordSet.namespace !== namespace) {
      const counts = calls.get(checkpoint.callerId) ?? new Map<string, number>();
      calls.set(checkpoint.callerId, counts.set(recordSet.namespace, (counts.get(recordSet.namespace) ?? 0) + 1));
      continue;
    }
    rows.push({
      id,
      parentId: checkpoint.parentId ?? null,
      time: new Date(checkpoint.time),
      ...(await stepOf(reader, checkpoint)),
      next: nextOf(recordSet),
      interrupted: writes.some((write) => write.channel === "__interrupt__"),
      failed: writes.some((write) => write.channel === "__error__"),
      subgraphs: [...(calls.get(id) ?? [])].map(([called, checkpoints]) => ({ namespace: called, checkpoints })),
    });
    if (rows.length === limit) break;
  }
  if (rows.length > 0) return rows;
  throw new RedisDeltaError("THREAD_NOT_FOUND", `There is no checkpoint in the namespace ${quote(namespace)}.`);
}

function linesOf(row: Row, isLatest: boolean): string[] {
  const marks = Object.entries({ interrupted: row.interrupted, failed: row.failed, latest: isLatest });
  const fields = [
    name(row.id),
    time(row.time),
    ...(row.source === null ? [] : [`${String(row.step ?? "").padStart(3)} ${name(row.source).padEnd(6)}`]),
    ...(row.next.length > 0 ? [`→ ${row.next.map(name).join(", ")}`] : []),
    ...marks.filter(([, isSet]) => isSet).map(([mark]) => `[${mark}]`),
  ];
  const calls = row.subgraphs.map(
    (call) => `  subgraph ${name(call.namespace)}, ${plural(call.checkpoints, "checkpoint")}`,
  );
  return [fields.join("  ").trimEnd(), ...calls];
}

export async function run(session: Session, [threadId]: [string], flags: Flags): Promise<void> {
  const rows = (
    await session.inThread("history", threadId, (thread) => read(thread, (reader) => rowsOf(reader, flags)))
  ).toReversed();
  if (!session.json) await print(drawTree(rows, (row) => linesOf(row, row === rows.at(-1))));
  else for (const row of rows) if (!outputClosed()) await printJson(row);
  if (rows.every((row) => row.source === null))
    tell("Steps and sources need the thread's serde: give it with --config.");
}
