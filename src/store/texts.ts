// Which texts of a value are embedded. LangGraph does not export the function that `InMemoryStore` uses for this.
import { types } from "node:util";
import { isError, messageOf, RedisDeltaError } from "../errors.js";

/** An index such as `[0]` or `[*]`, a choice such as `{a,b.c}`, or a name. */
const STEP = /\[[^\]]*\]|\{[^}]*\}|[^.[{]+/g;

const INDENT = 2;

const isBinary = (value: unknown): boolean => ArrayBuffer.isView(value) || types.isAnyArrayBuffer(value);

/** Bytes say nothing to a model, and their JSON is many times their size. They go before a `Buffer`'s `toJSON` is called. */
function withoutBinary(holder: object): object {
  if (!Object.values(holder).some(isBinary)) return holder;
  if (Array.isArray(holder)) return holder.filter((item) => !isBinary(item));
  return Object.fromEntries(Object.entries(holder).filter(([, field]) => !isBinary(field)));
}

/** `spend` hears of each part before it is written, since indents and shared objects make a text larger than its value. */
function jsonOf(value: object, spend: (length: number) => void): string {
  const holders: object[] = [];
  function part(this: object, name: string, field: unknown): unknown {
    holders.length = holders.lastIndexOf(this) + 1;
    spend(INDENT * holders.length + name.length + (typeof field === "string" ? field.length : 1));
    if (typeof field !== "object" || field === null) return typeof field === "bigint" ? String(field) : field;
    holders.push(withoutBinary(field));
    return holders.at(-1);
  }
  try {
    return JSON.stringify(value, part, INDENT) ?? "";
  } catch (cause) {
    if (isError(cause)) throw cause;
    const problem = `A value cannot be embedded, because it has no JSON form (${messageOf(cause).split("\n")[0]})`;
    throw new RedisDeltaError("UNSUPPORTED_VALUE", `${problem}. Name its text fields in index.fields.`, { cause });
  }
}

function textOf(value: unknown, spend: (length: number) => void): string {
  if (typeof value === "object") return value === null || isBinary(value) ? "" : jsonOf(value, spend);
  return ["string", "number", "boolean", "bigint"].includes(typeof value) ? `${value as string}` : "";
}

function follow(value: unknown, step: string): unknown[] {
  if (typeof value !== "object" || value === null || isBinary(value)) return [];
  if (step === "*") return Object.values(value);
  if (step.startsWith("{")) {
    const paths = step.slice(1, -1).split(",");
    return paths.flatMap((path) => (path.trim() === "" ? [] : valuesAt(value, path.trim())));
  }
  if (!step.startsWith("[")) return step in value ? [(value as Record<string, unknown>)[step]] : [];
  if (!Array.isArray(value)) return [];
  if (step === "[*]") return value;
  const index = parseInt(step.slice(1), 10);
  return Number.isNaN(index) ? [] : [value.at(index)];
}

function valuesAt(value: unknown, path: string): unknown[] {
  const steps = path.match(STEP) ?? [];
  return steps.reduce((found, step) => found.flatMap((one) => follow(one, step)), [value]);
}

function tooMuch(what: string, maxBytes: number): RedisDeltaError {
  const next = "Name fewer fields in index.fields, split the item, or raise limits.maxValueBytes.";
  return new RedisDeltaError("LIMIT_EXCEEDED", `${what} would be larger than ${maxBytes} bytes. ${next}`);
}

/**
 * The distinct texts at `paths`, but for blank ones, which models refuse. The path `$` is the whole value, and so is a `$`
 * that starts a longer one. Neither the texts nor their vectors of `dims` numbers may be larger than `maxBytes`.
 */
export function textsAt(value: unknown, paths: readonly string[], dims: number, maxBytes: number): string[] {
  let left = maxBytes;
  const spend = (length: number): void => {
    if ((left -= length) < 0) throw tooMuch("An item's texts to embed", maxBytes);
  };
  const found = new Set(paths.flatMap((path) => valuesAt(value, path.replace(/^\$(?=$|[.[{])/, ""))));
  const texts = [...new Set([...found].map((one) => textOf(one, spend)))].filter((text) => text.trim() !== "");
  if (texts.length * dims * Float32Array.BYTES_PER_ELEMENT <= maxBytes) return texts;
  throw tooMuch(`The vectors of an item's ${texts.length} texts`, maxBytes);
}
