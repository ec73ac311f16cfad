// Finds the place of an offset among the lines of several partitions, without reading the lines before it.
import { boundAfter, type Range } from "./layout.js";
import type { Count } from "./partitions.js";

export interface Place {
  /** The bound from which to read. */
  readonly from: string;
  /** How many lines lie between that bound and the offset. */
  readonly toSkip: number;
}

type Counter = (partition: number, range: Range, position?: number) => Promise<Count>;

/** Reading this many lines costs less than another round of counting. */
const FEW_LINES = 128;

const sum = (counts: readonly number[]): number => counts.reduce((total, count) => total + count, 0);

/**
 * Narrows a range that holds the offset. Each round takes the line at which the offset would lie in the fullest partition
 * if all were alike, and counts the lines up to it in the others. One partition takes one round, and 32 take two or three.
 */
export async function seek(
  count: Counter,
  partitions: readonly number[],
  range: Range,
  offset: number,
): Promise<Place> {
  let [from, toSkip] = [range[0], offset];
  if (toSkip <= FEW_LINES) return { from, toSkip };
  const first = await Promise.all(partitions.map((partition) => count(partition, range)));
  // Counts would include the expired lines that Redis may not remove.
  if (first.some(({ expiredTo }) => expiredTo)) return { from, toSkip };
  let counts = first.map((one) => one.count);
  if (toSkip >= sum(counts)) return { from: range[1], toSkip: 0 };
  while (toSkip > FEW_LINES && toSkip <= sum(counts)) {
    const fullest = counts.indexOf(Math.max(...counts));
    const position = Math.floor(((toSkip - 1) * counts[fullest]) / sum(counts));
    const { line } = await count(partitions[fullest], [from, range[1]], position);
    if (line === undefined) break;
    const passed: Range = [from, boundAfter(line)];
    const upTo = await Promise.all(
      counts.map(async (held, at) => {
        if (at === fullest) return position + 1;
        return held > 0 ? (await count(partitions[at], passed)).count : 0;
      }),
    );
    if (sum(upTo) > toSkip) counts = upTo.with(fullest, position);
    else [from, toSkip, counts] = [passed[1], toSkip - sum(upTo), counts.map((held, at) => held - upTo[at])];
  }
  return { from, toSkip };
}
