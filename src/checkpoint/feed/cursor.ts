// A cursor names a checkpoint and the life of its thread. Neither changes when history is packed, moved or rewritten.
import { z } from "zod";
import { RedisDeltaError } from "../../errors.js";
import type { Address } from "../../format/address.js";
import { mayHold } from "../../format/directory.js";
import type { RecordSet } from "../../format/record-set.js";
import type { CheckpointRecord, StoredRecord } from "../../format/records.js";
import type { Reader } from "../../log/reader.js";

export interface Cursor extends Address {
  readonly life: string;
}

const shape = z.tuple([z.string(), z.string(), z.string()]);

export function cursorText({ life, namespace, id }: Cursor): string {
  return Buffer.from(JSON.stringify([life, namespace, id])).toString("base64url");
}

export function parseCursor(text: string): Cursor {
  try {
    const [life, namespace, id] = shape.parse(JSON.parse(Buffer.from(text, "base64url").toString()));
    return { life, namespace, id };
  } catch (cause) {
    const problem = "Invalid options for changes: after: expected a cursor that changes() has yielded.";
    throw new RedisDeltaError("INVALID_OPTION", problem, { cause });
  }
}

export function cursorNotFound(): RedisDeltaError {
  const problem = "The thread's history does not have the cursor's checkpoint";
  const why = "it was pruned, rolled back or deleted, or is another thread's. Start again without `after`.";
  return new RedisDeltaError("CURSOR_NOT_FOUND", `${problem}: ${why}`);
}

/** A checkpoint that was stored twice has the place of its first record, and the content of its last. */
const placeOf = (recordSet: RecordSet | undefined): StoredRecord | undefined =>
  recordSet?.records.find(({ kind }) => kind === "checkpoint");

async function* recordsAfter(reader: Reader, { namespace, id }: Address): AsyncGenerator<readonly StoredRecord[]> {
  const start = placeOf(await reader.find(namespace, id));
  if (!start) throw cursorNotFound();
  const holds = mayHold(namespace, id);
  const block = reader.blocks.findIndex((some) => holds(some.row) && some.records().includes(start));
  for await (const records of reader.records(block < 0 ? reader.blocks.length : block)) {
    yield records.slice(records.indexOf(start) + 1);
  }
}

/** The checkpoints that were stored after one, or all, in that order and a block at a time. */
export async function* checkpointsAfter(reader: Reader, last: Address | undefined): AsyncGenerator<CheckpointRecord[]> {
  for await (const records of last ? recordsAfter(reader, last) : reader.records()) {
    const checkpoints: CheckpointRecord[] = [];
    for (const record of records) {
      const recordSet = record.kind === "checkpoint" ? await reader.find(record.namespace, record.id) : undefined;
      if (placeOf(recordSet) === record) checkpoints.push(recordSet!.checkpoint!);
    }
    yield checkpoints;
  }
}
