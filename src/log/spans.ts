import { mayHold, type Row } from "../format/directory.js";

/** A few ranges of delta numbers that cover a chain: the first and the last of each, in order. They are only a hint. */
export type Spans = readonly number[];

const MAX_RANGES = 8;
/** Ranges this close are likely to lie in the same block or in neighbours. */
const NEAR = 96;

/** The spans of a delta that builds on `sources`. */
export function spansOf(number: number, sources: readonly { readonly spans: Spans }[]): Spans {
  let first = number;
  let isOneRange = true;
  for (const { spans } of sources) {
    isOneRange &&= spans.length === 2 && number - spans[1] <= NEAR;
    first = Math.min(first, spans[0]);
  }
  return isOneRange ? [first, number] : joined([[number, number], ...sources.map((source) => source.spans)]);
}

function joined(all: readonly Spans[]): Spans {
  const ranges = all
    .flatMap((spans) => Array.from({ length: spans.length / 2 }, (_, i) => [spans[2 * i], spans[2 * i + 1]]))
    .toSorted((a, b) => a[0] - b[0]);
  for (let near = NEAR; ; near *= 4) {
    const spans: number[] = [];
    for (const [first, last] of ranges) {
      const end = spans.length - 1;
      if (end > 0 && first - spans[end] <= near) spans[end] = Math.max(spans[end], last);
      else spans.push(first, last);
    }
    if (spans.length <= 2 * MAX_RANGES) return spans;
  }
}

export function overlaps(spans: Spans, first: number, last: number): boolean {
  for (let i = 0; i < spans.length; i += 2) if (spans[i] <= last && spans[i + 1] >= first) return true;
  return false;
}

/** Marks the rows that a cold read of the head needs: those with its records, and those that its `chains` lie in. */
export function markHot(rows: readonly Row[], head: string | undefined, chains: readonly Spans[]): Row[] {
  const holdsHead = mayHold("", head ?? "");
  return rows.map((row, i) => {
    const first = (rows[i - 1]?.deltas ?? 0) + 1;
    const hot = holdsHead(row) || (first <= row.deltas && chains.some((spans) => overlaps(spans, first, row.deltas)));
    return hot === row.hot ? row : { ...row, hot };
  });
}
