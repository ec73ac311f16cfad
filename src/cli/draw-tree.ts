import { groupBy } from "../group-by.js";

interface Linked {
  readonly id: string;
  readonly parentId: string | null;
}

/** How many checkpoints descend from each, itself included. The line to the latest outweighs all others. */
function weigh<Item extends Linked>(
  items: readonly Item[],
  parentOf: (item: Item) => Item | undefined,
): Map<Item, number> {
  const weights = new Map(items.map((item) => [item, item === items.at(-1) ? items.length : 1]));
  for (const item of items.toReversed()) {
    const parent = parentOf(item);
    if (parent) weights.set(parent, weights.get(parent)! + weights.get(item)!);
  }
  return weights;
}

/**
 * Draws `items`, which are in order of id, oldest at the top. At a fork the heaviest branch goes straight on and the others
 * step aside, so the indentation stays within the logarithm of their number, and the latest comes last.
 */
export function drawTree<Item extends Linked>(items: readonly Item[], linesOf: (item: Item) => string[]): string[] {
  const byId = new Map(items.map((item) => [item.id, item]));
  // Ids grow with time. Following only links that agree with that rules out cycles.
  const parentOf = ({ id, parentId }: Item): Item | undefined =>
    parentId !== null && parentId < id ? byId.get(parentId) : undefined;
  const weights = weigh(items, parentOf);
  const children = groupBy(items, parentOf);
  const lightestFirst = (parent?: Item): Item[] =>
    (children.get(parent) ?? []).toSorted((a, b) => weights.get(a)! - weights.get(b)!);
  const drawn: string[] = [];

  function drawBranch(first: Item, lead: string, margin: string): void {
    for (let item: Item | undefined = first; item;) {
      const aside = lightestFirst(item);
      const next = aside.pop();
      const [line, ...details] = linesOf(item);
      drawn.push(`${item === first ? lead : margin}● ${line}`);
      for (const detail of details) drawn.push(`${margin}${next ? "│" : " "} ${detail}`);
      for (const branch of aside) drawBranch(branch, `${margin}├─`, `${margin}│ `);
      item = next;
    }
  }

  for (const root of lightestFirst()) {
    if (drawn.length > 0) drawn.push("");
    if (root.parentId !== null) drawn.push("┆ (earlier checkpoints are pruned or not shown)");
    drawBranch(root, "", "");
  }
  return drawn;
}
