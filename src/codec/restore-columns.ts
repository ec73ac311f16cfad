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
import { AI_KIND, type Fields } from "./message-types.js";
import { restoreKwargs, setTypeField } from "./restore-message.js";

type Restore = (node: Node) => unknown;

/** Adds to `values` an object for each further item of `list`. */
export function restoreItems(list: Branch, values: unknown[], restore: Restore): unknown[] {
  const columns = values.length < list.length ? columnsOf(list) : undefined;
  if (columns) {
    const { cells, rows } = columns;
    for (let i = values.length; i < list.length; i++) values.push(restoreRow(cells, rows[i], restore));
  } else for (let i = values.length; i < list.length; i++) values.push(restore(list.items[i]));
  return values;
}

function restoreRow(cells: Cells, row: number, restore: Restore): unknown {
  const layout = cells[row] as Layout;
  if (layout.kind === Kind.Record) return restoreRecord(layout, cells, row + 1, restore);
  if (layout.message) return restoreMessage(layout, cells, row + 1, restore);
  if (layout === AS_NODE) return restore(cells[row + 1] as Node);
  const values = cells.slice(row + 1, row + 1 + layout.length);
  for (let i = 0; i < values.length; i++) values[i] = restoreCell(layout.nested, cells, row + 1, i, restore);
  return values;
}

function restoreCell(nested: number, cells: Cells, first: number, i: number, restore: Restore): unknown {
  return (nested >> i) & 1 ? restoreRow(cells, cells[first + i] as number, restore) : cells[first + i];
}

function restoreRecord({ keys, nested }: Layout, cells: Cells, first: number, restore: Restore): Fields {
  const record: Fields = {};
  for (let i = 0; i < keys.length; i++) record[keys[i]] = restoreCell(nested, cells, first, i, restore);
  return record;
}

function restoreMessage(layout: Layout, cells: Cells, first: number, restore: Restore): Fields {
  const { length, nested, empty } = layout;
  const { type, keys } = layout.message!;
  const message = type.create();
  message.content = restoreCell(nested, cells, first, 1, restore);
  message.id = restoreCell(nested, cells, first, 2, restore);
  message.additional_kwargs = empty & NO_KWARGS ? {} : restoreCell(nested, cells, first, 3, restore);
  message.response_metadata = empty & NO_METADATA ? {} : restoreCell(nested, cells, first, 4, restore);
  if (length > 5) message.name = restoreCell(nested, cells, first, 5, restore);
  if (type.kind === AI_KIND && length > 7) {
    message.tool_calls = empty & NO_CALLS ? [] : restoreCell(nested, cells, first, 6, restore);
    message.invalid_tool_calls = empty & NO_INVALID_CALLS ? [] : restoreCell(nested, cells, first, 7, restore);
    if (length > 8) message.usage_metadata = restoreCell(nested, cells, first, 8, restore);
  } else {
    for (let i = 0; i < type.fields.length; i++) {
      setTypeField(
        message,
        type.fields[i],
        6 + i < length ? restoreCell(nested, cells, first, 6 + i, restore) : undefined,
      );
    }
  }
  message.lc_kwargs = restoreKwargs(message, keys, undefined);
  return message;
}
