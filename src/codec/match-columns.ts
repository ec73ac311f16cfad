import { type Branch, Kind, type Node } from "../delta/node.js";
import {
  AS_NODE,
  type Cells,
  columnsOf,
  type Layout,
  NO_CALLS,
  NO_INVALID_CALLS,
  NO_KWARGS,
  NO_METADATA,
} from "./columns.js";
import { isPlainList, matches } from "./matches.js";
import { isUnset, type Shape } from "./message-shape.js";
import { AI_KIND, type Fields } from "./message-types.js";

// This runs for every message at every step, so it allocates nothing. Objects are read with `for...in`, which sees a
// field that was added, and which the engine makes quick however many classes and shapes pass through.

/** For a long list, a function that gives the first position from `from` on where `values` is not seen to match it. */
export function skipperOver(values: readonly unknown[], list: Branch): ((from: number) => number) | undefined {
  const columns = columnsOf(list);
  if (!columns) return undefined;
  const { cells, rows } = columns;
  const limit = Math.min(list.length, values.length);
  return (from) => {
    let i = from;
    while (i < limit && matchesRow(values[i], cells, rows[i])) i++;
    return i;
  };
}

function matchesRow(value: unknown, cells: Cells, row: number): boolean {
  const layout = cells[row] as Layout;
  if (layout === AS_NODE) return matches(value, cells[row + 1] as Node);
  if (typeof value !== "object" || value === null) return false;
  if (layout.kind === Kind.Record) return matchesRecord(value as Fields, layout, cells, row + 1);
  if (layout.kind === Kind.List) return matchesList(value, layout, cells, row + 1);
  return matchesMessage(value as Fields, layout, cells, row + 1);
}

/** `Object.is` sees that a string is the very one handed out without fetching it from memory, which `===` does. */
function matchesCell(value: unknown, nested: number, cells: Cells, first: number, i: number): boolean {
  return (nested >> i) & 1 ? matchesRow(value, cells, cells[first + i] as number) : Object.is(value, cells[first + i]);
}

// Most fields of most messages are unset or empty. These are small enough for the engine to inline.

function matchesField(value: unknown, { length, nested }: Layout, cells: Cells, first: number, i: number): boolean {
  if (value === undefined) return i >= length || cells[first + i] === undefined;
  return i < length && matchesCell(value, nested, cells, first, i);
}

function isEmptyRecord(value: unknown): boolean {
  if (typeof value !== "object" || value?.constructor !== Object) return false;
  for (const _ in value) return false;
  return true;
}

function isEmptyList(value: unknown): boolean {
  return Array.isArray(value) && value.length === 0 && value.constructor === Array;
}

function matchesList(value: object, { length, nested }: Layout, cells: Cells, first: number): boolean {
  if (!isPlainList(value) || value.length !== length) return false;
  for (let i = 0; i < length; i++) if (!matchesCell(value[i], nested, cells, first, i)) return false;
  return true;
}

function matchesRecord(value: Fields, { length, nested, keys }: Layout, cells: Cells, first: number): boolean {
  if (value.constructor !== Object) return false;
  let i = 0;
  for (const key in value) {
    if (i === length || key !== keys[i] || !matchesCell(value[key], nested, cells, first, i)) return false;
    i++;
  }
  return i === length;
}

function matchesMessage(message: Fields, layout: Layout, cells: Cells, first: number): boolean {
  const { empty, nested } = layout;
  const { type, keys, ownKeys } = layout.message!;
  if (message.constructor !== type.Class || message.type !== type.name || !hasKeys(message, ownKeys)) return false;
  const { content, id, additional_kwargs: kwargs, response_metadata: metadata, name } = message;
  if (!matchesCell(content, nested, cells, first, 1) || !matchesCell(id, nested, cells, first, 2)) return false;
  if (!(empty & NO_KWARGS ? isEmptyRecord(kwargs) : matchesCell(kwargs, nested, cells, first, 3))) return false;
  if (!(empty & NO_METADATA ? isEmptyRecord(metadata) : matchesCell(metadata, nested, cells, first, 4))) return false;
  if (!matchesField(name, layout, cells, first, 5)) return false;
  if (type.kind === AI_KIND) {
    const { tool_calls: calls, invalid_tool_calls: invalid, usage_metadata: usage } = message;
    if (!(empty & NO_CALLS ? isEmptyList(calls) : matchesField(calls, layout, cells, first, 6))) return false;
    if (!(empty & NO_INVALID_CALLS ? isEmptyList(invalid) : matchesField(invalid, layout, cells, first, 7)))
      return false;
    if (!matchesField(usage, layout, cells, first, 8)) return false;
  } else {
    const { fields } = type;
    for (let i = 0; i < fields.length; i++)
      if (!matchesField(message[fields[i]], layout, cells, first, 6 + i)) return false;
  }
  return matchesKwargs(message, keys);
}

function hasKeys(message: Fields, keys: readonly string[]): boolean {
  let i = 0;
  for (const key in message) if (i === keys.length || key !== keys[i++]) return false;
  return i === keys.length;
}

function matchesKwargs(message: Fields, keys: Shape["keys"]): boolean {
  const kwargs = message.lc_kwargs as Fields;
  let i = 0;
  for (const key in kwargs) {
    if (kwargs[key] === undefined && isUnset(message, kwargs, key)) continue;
    if (i === keys.length || key !== keys[i++]) return false;
  }
  return i === keys.length;
}
