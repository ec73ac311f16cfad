import { pack } from "../../codec/wire.js";
import { deltaToWire } from "../../format/event.js";
import type { Reader } from "../../log/reader.js";

/** What a report needs to know of a delta. */
export interface Outline {
  readonly number: number;
  readonly links: readonly number[];
  /** Before compression. */
  readonly bytes: number;
}

/** Every delta of a log whose blocks have been fetched, by its number. */
export function outlinesOf(reader: Reader): Map<number, Outline> {
  const outlines = new Map<number, Outline>();
  for (let number = 1; number <= reader.version.deltas; number++) {
    const delta = reader.delta(number)!;
    outlines.set(number, { number, links: delta.links, bytes: pack(deltaToWire(number, delta)).length });
    const block = reader.blockOf(number);
    if (number === block?.row.deltas) block.closeContent();
  }
  return outlines;
}
