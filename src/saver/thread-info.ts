import { z } from "zod";
import { messageOf, quote, RedisDeltaError } from "../errors.js";
import type { ThreadInfo } from "../owners/info.js";

export type { ThreadInfo };

/** Each field replaces the stored one, and `null` removes it. `owner` hands the thread over, and is no part of the info. */
export interface ThreadInfoChanges {
  owner?: string | number | null | undefined;
  [field: string]: unknown;
}

/** Every page of `findThreads` carries it. */
const MAX_INFO_BYTES = 4096;

/** As `z.json()`, but with `undefined`, which JSON leaves out. */
const json: z.ZodType = z.lazy(() =>
  z.union([z.string(), z.number(), z.boolean(), z.array(json), fieldsShape]).nullish(),
);
const fieldsShape = z.record(z.string(), json);

const notJson = (problem: string, cause?: unknown): RedisDeltaError =>
  new RedisDeltaError(
    "INVALID_ARGUMENT",
    `${problem}. Pass a plain object of strings, finite numbers, booleans, null, arrays and plain objects.`,
    { cause },
  );

function limitedText(info: unknown): string {
  let text: string;
  try {
    text = JSON.stringify(info) ?? "";
  } catch (cause) {
    throw notJson(`The info is not JSON: ${messageOf(cause).split("\n")[0]}`, cause);
  }
  if (Buffer.byteLength(text) <= MAX_INFO_BYTES) return text;
  const problem = `A thread's info may take ${MAX_INFO_BYTES} bytes as JSON, and this would take more`;
  const next = "Nothing was changed. Keep large values in the graph's state.";
  throw new RedisDeltaError("LIMIT_EXCEEDED", `${problem}. ${next}`);
}

/** The fields are a copy, so that the caller may go on to change them. */
export function parseChanges(changes: unknown): { owner: unknown; fields: ThreadInfo } {
  if (!z.record(z.string(), z.unknown()).safeParse(changes).success) throw notJson("The info is not a plain object");
  const { owner, ...fields } = changes as ThreadInfoChanges;
  const text = limitedText(fields);
  const [issue] = fieldsShape.safeParse(fields).error?.issues ?? [];
  if (issue) throw notJson(`The info's field ${quote(String(issue.path[0]))} is not JSON`);
  return { owner, fields: JSON.parse(text) as ThreadInfo };
}

export function merged(info: ThreadInfo, fields: ThreadInfo): ThreadInfo {
  const kept = Object.entries({ ...info, ...fields }).filter(([, value]) => value !== null);
  return JSON.parse(limitedText(Object.fromEntries(kept))) as ThreadInfo;
}
