import { BaseMessage } from "@langchain/core/messages";

const TAG = /^\$(undefined|bigint|number|bytes|map|set|date|regexp|error|message)$/;

const isEmpty = (value: unknown): boolean =>
  value === undefined || (typeof value === "object" && value !== null && Object.keys(value).length === 0);

/** A key of the user's that looks like a tag gets one more `$`. */
function fieldsOf(entries: [string, unknown][]): Record<string, unknown> {
  return Object.fromEntries(
    entries.map(([key, field]) => [TAG.test(key.replace(/^\$+/, "$")) ? `$${key}` : key, plain(field)]),
  );
}

/** A value as JSON can hold it, for reading and comparing. What JSON has no form for is tagged, as `{ "$set": [...] }`. */
export function plain(value: unknown): unknown {
  if (value === undefined) return { $undefined: true };
  if (typeof value === "bigint") return { $bigint: String(value) };
  if (typeof value === "number" && !Number.isFinite(value)) return { $number: String(value) };
  if (typeof value !== "object" || value === null) return value;
  if (Array.isArray(value)) return Array.from(value, plain);
  if (value instanceof Uint8Array) return { $bytes: Buffer.from(value).toString("base64") };
  if (value instanceof Map) return { $map: plain([...value]) };
  if (value instanceof Set) return { $set: plain([...value]) };
  if (value instanceof Date) return { $date: value.toJSON() };
  if (value instanceof RegExp) return { $regexp: String(value) };
  if (value instanceof Error) return { $error: value.name, message: value.message };
  const entries = Object.entries(value);
  if (!BaseMessage.isInstance(value)) return fieldsOf(entries.filter(([, field]) => field !== undefined));
  const own = entries.filter(([key, field]) => !key.startsWith("lc_") && key !== "type" && !isEmpty(field));
  return { $message: value.type, ...fieldsOf(own) };
}

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

export function isTagged(value: unknown): value is Record<string, unknown> {
  return isRecord(value) && Object.keys(value).some((key) => TAG.test(key));
}
