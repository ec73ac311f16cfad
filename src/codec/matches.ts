import { Branch, EMPTY_LIST, EMPTY_RECORD, Kind, type Node } from "../delta/node.js";
import { EXTRAS, extraOf, isUnset, shapeOf } from "./message-shape.js";
import { AI_KIND, type Fields } from "./message-types.js";

/**
 * Whether capturing `value` would give `node`. It runs for every message at every step, so it allocates nothing and
 * knows only plain data and messages: for anything else it says no, and the caller captures the value in full.
 */
export function matches(value: unknown, node: Node): boolean {
  if (typeof node !== "object" || node === null)
    return typeof node === "number" ? Object.is(value, node) : value === node;
  if (typeof value !== "object" || value === null) return false;
  if (node.kind === Kind.Record) return matchesRecord(value as Fields, node as Branch);
  if (node.kind === Kind.List) return matchesList(value, node as Branch);
  return node.kind >= Kind.FirstMessage && matchesMessage(value as Fields, node as Branch);
}

function matchesList(value: object, { items, length }: Branch): boolean {
  if (!Array.isArray(value) || value.length !== length) return false;
  for (let i = 0; i < length; i++) if (!matches(value[i], items[i])) return false;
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

// The usual cases of `matches`, small enough for the engine to inline.

/** `Object.is` sees that a string is the very one handed out without fetching it from memory, which `===` does. */
function matchesText(value: unknown, node: Node): boolean {
  return Object.is(value, node) || matches(value, node);
}

function matchesFields(value: unknown, node: Node): boolean {
  if (node !== EMPTY_RECORD) return matches(value, node);
  if (typeof value !== "object" || value?.constructor !== Object) return false;
  for (const _ in value) return false;
  return true;
}

function matchesCalls(value: unknown, node: Node): boolean {
  return node === EMPTY_LIST ? Array.isArray(value) && value.length === 0 : matches(value, node);
}

/** How many items at the start of `values` are messages that match those of `list`. */
export function matchingMessages(values: readonly unknown[], { items, length }: Branch): number {
  const limit = Math.min(length, values.length);
  for (let i = 0; i < limit; i++) {
    const value = values[i];
    const node = items[i];
    if (!(node instanceof Branch) || node.kind < Kind.FirstMessage) return i;
    if (typeof value !== "object" || value === null || !matchesMessage(value as Fields, node)) return i;
  }
  return limit;
}

function matchesMessage(message: Fields, node: Branch): boolean {
  const { items, length } = node;
  const { type, keys } = shapeOf(node);
  if (message.constructor !== type.Class || length < 5) return false;
  if (!matchesText(message.content, items[1]) || !matchesText(message.id, items[2])) return false;
  if (!matchesFields(message.additional_kwargs, items[3]) || !matchesFields(message.response_metadata, items[4]))
    return false;
  if (!matchesText(message.name, length > 5 ? items[5] : undefined)) return false;
  if (type.kind === AI_KIND) {
    if (
      length < 8 ||
      !matchesCalls(message.tool_calls, items[6]) ||
      !matchesCalls(message.invalid_tool_calls, items[7])
    )
      return false;
    if (!matchesText(message.usage_metadata, length > 8 ? items[8] : undefined)) return false;
  } else {
    for (let i = 0; i < type.fields.length; i++) if (!matches(message[type.fields[i]], items[6 + i])) return false;
  }

  const kwargs = message.lc_kwargs as Fields;
  let next = 0;
  let extra = 0;
  for (const key in kwargs) {
    if (kwargs[key] === undefined && isUnset(message, kwargs, key)) continue;
    if (key === keys[next++]) continue;
    if (length <= EXTRAS || next > keys.length || keys[next - 1] !== undefined) return false;
    const extras = (items[EXTRAS] as Branch).items;
    if (key !== extras[extra++] || !matches(extraOf(message, kwargs, key), extras[extra++])) return false;
  }
  return next === keys.length;
}
