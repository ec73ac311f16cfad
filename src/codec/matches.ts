import { type Branch, Kind, type Node } from "../delta/node.js";
import { fieldsOf, shapeOf } from "./message-shape.js";
import type { Fields } from "./message-types.js";

/**
 * Whether capturing `value` would give `node`. It knows only plain data and messages: for anything else it says no, and
 * the caller captures the value in full.
 */
export function matches(value: unknown, node: Node): boolean {
  if (typeof node !== "object" || node === null) return Object.is(value, node);
  if (typeof value !== "object" || value === null) return false;
  if (node.kind === Kind.Record) return matchesRecord(value as Fields, node as Branch);
  if (node.kind === Kind.List) return isPlainList(value) && matchesItems(value, node as Branch);
  if (node.kind < Kind.FirstMessage) return false;
  const { type } = shapeOf(node as Branch);
  return value.constructor === type.Class && matchesItems(fieldsOf(value as Fields, type), node as Branch);
}

export function isPlainList(value: object): value is unknown[] {
  return Array.isArray(value) && value.constructor === Array;
}

function matchesItems(values: readonly unknown[], { items, length }: Branch): boolean {
  if (values.length !== length) return false;
  for (let i = 0; i < length; i++) if (!matches(values[i], items[i])) return false;
  return true;
}

function matchesRecord(value: Fields, { items, length }: Branch): boolean {
  if (value.constructor !== Object) return false;
  let i = 0;
  for (const key in value) {
    if (i >= length || key !== items[i] || !matches(value[key], items[i + 1])) return false;
    i += 2;
  }
  return i === length;
}
