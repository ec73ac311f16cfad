export interface Timing {
  median: number;
  /** By nearest rank, so with 100 samples or fewer it is close to the slowest one. */
  p99: number;
  samples: number;
}

export function percentile(values: number[], fraction: number): number {
  return values.toSorted((a, b) => a - b)[Math.ceil(fraction * values.length) - 1]!;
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
