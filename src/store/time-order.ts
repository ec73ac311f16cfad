import type { Operation } from "../redis/operation.js";
import type { Line } from "./layout.js";
import type { StoreOrder } from "./options.js";
import type { Sources } from "./ranking.js";

const oldestFirst = (a: Line, b: Line): number => a.createdUs - b.createdUs || (a.text < b.text ? -1 : 1);

/** A line does not hold the time of its item's last put, so that is read once for each version. */
async function lastPutFirst({ partitions, cache }: Sources, operation: Operation, lines: Line[]): Promise<Line[]> {
  const [timed, missing]: [{ line: Line; updatedMs: number }[], Line[]] = [[], []];
  for (const line of lines) {
    const updatedMs = cache.factsOf(line)?.updatedMs;
    if (updatedMs === undefined) missing.push(line);
    else timed.push({ line, updatedMs });
  }
  for (const item of await partitions.read(operation, missing, "nothing")) {
    if (!item) continue;
    const { line, updatedMs } = item;
    cache.learn(line, { updatedMs });
    timed.push({ line, updatedMs });
  }
  return timed.toSorted((a, b) => b.updatedMs - a.updatedMs || oldestFirst(b.line, a.line)).map(({ line }) => line);
}

/** All the lines under a prefix in order of time, whatever their namespaces. */
export async function linesByTime(
  sources: Sources,
  operation: Operation,
  prefix: readonly string[],
  order: Exclude<StoreOrder, "namespace">,
): Promise<Line[]> {
  const lines = await sources.listings.all(operation, prefix);
  if (order === "updated") return lastPutFirst(sources, operation, lines);
  return lines.toSorted(order === "oldest" ? oldestFirst : (a, b) => oldestFirst(b, a));
}
