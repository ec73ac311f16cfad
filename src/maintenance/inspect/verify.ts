import { isError } from "../../errors.js";
import { read, type Reader } from "../../log/reader.js";
import { threadNotFound } from "../../log/refusals.js";
import type { Thread } from "../../log/thread.js";
import { check, problemOf } from "./check.js";

export interface VerifyResult {
  ok: boolean;
  /** How many checkpoints were found, and how many of those cannot be read. */
  checkpoints: number;
  damagedCheckpoints: number;
  /** What is wrong, each thing once. */
  problems: string[];
  /** The newest checkpoint of the root graph that reads back whole, if any does. */
  lastGoodCheckpointId: string | undefined;
  /** What could not be checked, and why. */
  notes: string[];
}

const isDamage = (error: unknown): boolean =>
  isError(error, "DATA_DAMAGED", "THREAD_TORN", "SERDE_FAILED", "OBJECT_MISSING", "OBJECT_DAMAGED");

async function verifyLog(reader: Reader): Promise<VerifyResult> {
  if (!reader.view.exists) throw threadNotFound();
  const { good, errors, notes } = await check(reader);
  const { checkpoints } = reader.version;
  return {
    ok: errors.length === 0,
    checkpoints,
    damagedCheckpoints: Math.max(0, checkpoints - good.length),
    problems: errors.map(problemOf),
    lastGoodCheckpointId: good.find((recordSet) => recordSet.namespace === "")?.id,
    notes,
  };
}

/** Checks every link and payload of a thread. Damage is reported, not thrown. */
export async function verify(thread: Thread): Promise<VerifyResult> {
  return read(thread, verifyLog).catch((error: unknown) => {
    if (!isDamage(error)) throw error;
    return {
      ok: false,
      checkpoints: 0,
      damagedCheckpoints: 0,
      problems: [problemOf(error)],
      lastGoodCheckpointId: undefined,
      notes: [],
    };
  });
}
