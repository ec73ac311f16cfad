import { isError } from "../errors.js";
import { type Cell, linksOf } from "../format/records.js";
import type { Reader } from "./reader.js";

const MAX_GROUP = 64;
const GROUP_BYTES = 8 * 1024 * 1024;

/**
 * Cuts `items` into groups, and works out each group's values in one pass, which opens a block once and overlaps a serde's
 * calls. Groups grow while their values are small. The thread's cache is kept small, so it must be a cold one's.
 */
export async function* inGroups<Item>(
  reader: Reader,
  items: readonly Item[],
  cellsOf: (item: Item) => readonly Cell[],
): AsyncGenerator<readonly Item[]> {
  for (let first = 0, size = 1; first < items.length;) {
    const group = items.slice(first, (first += size));
    reader.thread.cache.shrinkTo(4 * GROUP_BYTES);
    const held = reader.view.values.bytes;
    // Damage is reported when the item that has it is reached.
    await reader.stored(linksOf(group.flatMap(cellsOf))).catch((error: unknown) => {
      if (!isError(error, "DATA_DAMAGED")) throw error;
    });
    size = reader.view.values.bytes - held > GROUP_BYTES ? Math.ceil(size / 2) : Math.min(4 * size, MAX_GROUP);
    yield group;
  }
}
