import type { Branch, Node } from "./node.js";

/** A node within a stored value. */
export interface Place<Source> {
  readonly source: Source;
  readonly node: Node;
  /** The container that holds the node; none when the node is the whole value. */
  readonly parent: Place<Source> | undefined;
  readonly position: number;
}

export function placeOf<Source extends { readonly value: Node }>(source: Source): Place<Source> {
  return { source, node: source.value, parent: undefined, position: 0 };
}

export function childOf<Source>(parent: Place<Source>, position: number): Place<Source> {
  return { source: parent.source, node: (parent.node as Branch).items[position], parent, position };
}

export function pathOf(place: Place<unknown>): number[] {
  return place.parent ? [...pathOf(place.parent), place.position] : [];
}
