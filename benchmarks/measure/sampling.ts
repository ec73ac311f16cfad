export interface Timing {
  median: number;
  /** By nearest rank, so with 100 samples or fewer it is close to the slowest one. */
  p99: number;
  samples: number;
}

export function percentile(values: number[], fraction: number): number {
  return values.toSorted((a, b) => a - b)[Math.ceil(fraction * values.length) - 1]!;
}

/** Of several results with one shape, a result that has the median of each number. */
export function medians<Result>(results: Result[]): Result {
  const [first] = results;
  if (typeof first === "number") return percentile(results as number[], 0.5) as Result;
  if (typeof first !== "object" || first === null) return first!;
  const parts = Object.keys(first).map((key) => [key, medians(results.map((result) => result[key as keyof Result]))]);
  return (Array.isArray(first) ? parts.map(([, part]) => part) : Object.fromEntries(parts)) as Result;
}

export function summarise(times: number[]): Timing {
  return { median: percentile(times, 0.5), p99: percentile(times, 0.99), samples: times.length };
}

export async function time(action: () => Promise<unknown>): Promise<number> {
  const start = performance.now();
  await action();
  return performance.now() - start;
}

/** Repeats `take` until it has run `most` times or the budget is spent, but `least` times in any case. */
export async function repeat<T>(
  take: () => Promise<T>,
  { least, most, budgetMs }: { least: number; most: number; budgetMs: number },
): Promise<T[]> {
  const deadline = performance.now() + budgetMs;
  const results: T[] = [];
  while (results.length < least || (results.length < most && performance.now() < deadline)) results.push(await take());
  return results;
}
