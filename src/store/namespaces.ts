import type { MatchCondition } from "@langchain/langgraph-checkpoint";
import type { Operation } from "../redis/operation.js";
import { namespaceOf, partitionsOf, pathOf } from "./layout.js";
import type { Listings } from "./listings.js";

export interface NamespaceQuery {
  readonly kind: "listNamespaces";
  readonly conditions: readonly MatchCondition[];
  readonly maxDepth: number;
  readonly limit: number;
  readonly offset: number;
}

const EVERY_LABEL = 2 ** 31;

function matches(namespace: readonly string[], { matchType, path }: MatchCondition): boolean {
  const start = matchType === "prefix" ? 0 : namespace.length - path.length;
  return path.length <= namespace.length && path.every((label, at) => label === "*" || label === namespace[start + at]);
}

/** The longest run of labels that every match must start with. */
export function fixedPrefixOf({ conditions }: NamespaceQuery): string[] {
  const prefixes = conditions
    .filter(({ matchType }) => matchType === "prefix")
    .map(({ path }) => (path.includes("*") ? path.slice(0, path.indexOf("*")) : path));
  return prefixes.reduce((longest, prefix) => (prefix.length > longest.length ? prefix : longest), []);
}

/** How many labels decide the answer. Redis skips over namespaces that differ only after those. */
function depthOf({ conditions, maxDepth }: NamespaceQuery): number {
  const needs = conditions.map(({ matchType, path }) => (matchType === "prefix" ? path.length : EVERY_LABEL));
  return Math.min(Math.max(1, maxDepth, ...needs), EVERY_LABEL);
}

/** The namespaces that hold an item, in `InMemoryStore`'s order. That is the locale's, so all must be read first. */
export async function listNamespaces(
  listings: Listings,
  operation: Operation,
  query: NamespaceQuery,
): Promise<string[][]> {
  const prefix = fixedPrefixOf(query);
  const found = new Map<string, { namespace: string[]; name: string }>();
  const readPartition = async (partition: number): Promise<void> => {
    for await (const paths of listings.paths(operation, partition, pathOf(prefix), depthOf(query))) {
      for (const whole of paths.map(namespaceOf)) {
        if (!query.conditions.every((condition) => matches(whole, condition))) continue;
        const namespace = whole.slice(0, query.maxDepth);
        found.set(pathOf(namespace), { namespace, name: namespace.join(":") });
      }
    }
  };
  await Promise.all(partitionsOf(prefix).map(readPartition));
  // Names that the locale cannot tell apart still need one order, or pages would overlap.
  const sorted = [...found].toSorted(([a, one], [b, other]) => one.name.localeCompare(other.name) || (a < b ? -1 : 1));
  return sorted.slice(query.offset, query.offset + query.limit).map(([, { namespace }]) => namespace);
}
