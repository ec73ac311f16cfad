import type { Catalog } from "../delta/catalog.js";
import { Branch, Kind, type Node, same } from "../delta/node.js";
import type { Stored } from "./evaluate.js";

const MAX_LOOK_UPS = 64;

/** What the values of a write probably equal. A hint saves copying, and is compared in full before it is used. */
export class Hints {
  private lists: Node[] | undefined;
  private lookUps = 0;

  constructor(
    private readonly catalog: Catalog<Stored> | undefined,
    private readonly namespace: string,
  ) {}

  valueOf(channel: string): Node {
    return this.catalog?.baseOf(this.namespace, channel)?.node;
  }

  /** A history that travels inside another value starts as a stored one does. Rows of numbers are not worth asking. */
  listStartingWith(first: Node): Branch | undefined {
    if (!(first instanceof Branch) || this.lookUps++ >= MAX_LOOK_UPS) return undefined;
    this.lists ??= this.catalog?.similar(this.namespace).map((place) => place.node) ?? [];
    const starts = (node: Node): node is Branch =>
      node instanceof Branch && node.kind === Kind.List && node.length > 1 && same(first, node.items[0]);
    return this.lists.find(starts);
  }
}
