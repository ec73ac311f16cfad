import { BaseMessage } from "@langchain/core/messages";
import { isBinaryWithFields } from "../codec/binary.js";
import { isRecord } from "./stored-shapes.js";

/** Deeper than any saver accepts; past it the saver's own error is clearer than a stack overflow. */
const MAX_DEPTH = 1000;

/**
 * A deep copy of data and messages. Instances of other classes are shared: they may have private state that a copy
 * would lack. So are built-in objects that have been given fields.
 */
export function copyValue<T>(value: T): T {
  return copy(value, new Map(), 0) as T;
}

function copy(value: unknown, seen: Map<object, unknown>, depth: number): unknown {
  if (typeof value !== "object" || value === null || depth > MAX_DEPTH) return value;
  const known = seen.get(value);
  if (known) return known;
  const result = shallowCopy(value);
  if (!result) return value;
  seen.set(value, result);
  depth++;
  if (Array.isArray(result)) {
    for (let i = 0; i < result.length; i++) result[i] = copy(result[i], seen, depth);
  } else if (result instanceof Map) {
    for (const [key, item] of value as typeof result) result.set(copy(key, seen, depth), copy(item, seen, depth));
  } else if (result instanceof Set) {
    for (const item of value as typeof result) result.add(copy(item, seen, depth));
  } else if (!ArrayBuffer.isView(result)) {
    const record = result as Record<string, unknown>;
    for (const key of Object.keys(record)) {
      const item = record[key];
      if (typeof item === "object") record[key] = copy(item, seen, depth);
    }
  }
  return result;
}

function shallowCopy(value: object): object | undefined {
  if (Array.isArray(value)) return value.slice();
  const prototype = Object.getPrototypeOf(value) as object | null;
  if (prototype !== null && isRecord(value)) return { ...value };
  if (prototype === null || BaseMessage.isInstance(value)) return Object.assign(Object.create(prototype), value);
  // Buffer's own `slice` makes a view, not a copy.
  if (value instanceof Uint8Array)
    return isBinaryWithFields(value) ? undefined : Uint8Array.prototype.slice.call(value);
  if (ArrayBuffer.isView(value) || Object.keys(value).length > 0) return undefined;
  if (prototype === Map.prototype) return new Map();
  if (prototype === Set.prototype) return new Set();
  return prototype === Date.prototype ? new Date(value as Date) : undefined;
}
