import { isError } from "../../errors.js";
import type { RecordSet } from "../../format/record-set.js";
import { describe } from "../../log/describe.js";
import { threadNotFound } from "../../log/refusals.js";
import { readCheckpoint } from "../../log/read/read-checkpoint.js";
import { scan } from "../../log/scan.js";
import type { Thread } from "../../log/thread.js";
import { untilSettled } from "../../log/until-settled.js";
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

/** A checkpoint whose own bytes are sound may still be out of reach, behind a damaged snapshot or directory. */
async function firstReadable(thread: Thread, candidates: readonly RecordSet[]): Promise<string | undefined> {
  for (const { id } of candidates) {
    try {
      if (await readCheckpoint(thread, "", id)) return id;
    } catch (error) {
      if (isError(error, "SERDE_REQUIRED")) return id;
      if (!isDamage(error)) throw error;
    }
  }
  return undefined;
}

async function verifyOnce(thread: Thread): Promise<VerifyResult> {
  const described = await describe(thread);
  if (!described) throw threadNotFound();
  const { good, bad, errors, notes } = await check(
    await scan(thread, described.state, { withSegments: true }),
    thread.keyspace.codec,
  );
  try {
    described.assertWhole();
  } catch (error) {
    errors.unshift(error);
  }
  const problems = [...new Set(errors.map(problemOf))];
  const roots = good.filter((recordSet) => recordSet.namespace === "");
  const ok = problems.length === 0;
  const lastGoodCheckpointId =
    ok || described.state.object !== undefined ? roots[0]?.id : await firstReadable(thread, roots);
  return {
    ok,
    checkpoints: good.length + bad.length,
    damagedCheckpoints: bad.length,
    problems,
    lastGoodCheckpointId,
    notes,
  };
}

/** Checks every link and payload of a thread. Damage is reported, not thrown. */
export async function verify(thread: Thread): Promise<VerifyResult> {
  return untilSettled(() => verifyOnce(thread)).catch((error: unknown) => {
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
