import { quote, RedisDeltaError } from "../../errors.js";
import { parseOptions } from "../../options.js";
import type { Operation } from "../../redis/operation.js";
import { Items } from "../../store/items.js";
import { storeOptions } from "../../store/options.js";
import type { StoredItem, Wanted } from "../../store/partitions.js";
import { runsOf } from "../../store/runs-of.js";
import { name } from "../format.js";
import type { Session } from "../session.js";

/** Items can be large, so few are held at a time. */
const RUN = 100;

/** The store on the session's connection. The command renews no TTL, and takes names of any length that are stored. */
export function openItems({ keyspace, options }: Session): Items {
  const { prefix, timeoutMs } = keyspace.settings;
  const given = { prefix, timeoutMs, serde: options.serde, limits: { maxIdLength: Number.MAX_SAFE_INTEGER } };
  return new Items(keyspace.connection, parseOptions(storeOptions, given, "the flags and --config"));
}

/** The items under a namespace prefix, in the order of a search. */
export async function* storedItems(
  { listings, partitions }: Items,
  operation: Operation,
  prefix: readonly string[],
  wanted: Wanted,
): AsyncGenerator<StoredItem> {
  for await (const lines of listings.walk(operation, prefix)) {
    for (const run of runsOf(lines, RUN)) {
      for (const item of await partitions.read(operation, run, wanted)) if (item) yield item;
    }
  }
}

/** A namespace as the arguments that name it. */
export function labels(namespace: readonly string[]): string {
  return namespace.map(name).join(" ");
}

export function noItems({ keyspace }: Session, prefix: readonly string[]): string {
  if (prefix.length > 0) return `There are no items under ${labels(prefix)}.`;
  return `There are no items under the prefix ${quote(keyspace.settings.prefix)}. Does the store use another --prefix?`;
}

/** The command exits with 3 for an item as it does for a thread. */
export function notFound(problem: string): RedisDeltaError {
  return new RedisDeltaError("THREAD_NOT_FOUND", problem);
}
