import type { Catalog, Source } from "./catalog.js";
import { diff, type Known } from "./diff.js";
import type { Delta } from "./draft.js";
import { type Node, sizeOf } from "./node.js";
import { type Place, placeOf } from "./place.js";

/** A stored value with the cost of reading it. */
export interface Version extends Source {
  /** The cost of its own entry, in bytes. */
  readonly ownWeight: number;
  /** The cost of its entry and of those it depends on. */
  readonly weight: number;
}

/** Fetching an entry costs about as much as this many more bytes. */
export const ENTRY_WEIGHT = 48;
const SLACK = 4096;

/** Chains mostly overlap, so the heaviest is counted whole and of the others only the entries linked to. */
export function weightOf(ownWeight: number, sources: readonly Version[]): number {
  let own = ownWeight;
  let behind = 0;
  for (const source of sources) {
    own += source.ownWeight;
    behind = Math.max(behind, source.weight - source.ownWeight);
  }
  return own + behind;
}

export interface Whereabouts {
  readonly namespace: string;
  readonly channel: string;
  readonly sealed: boolean;
}

/**
 * The patch to store for a value. As in Mercurial's revlog, a chain ends once reading it would cost about twice the
 * value, so a sliding window or a summarised history stays cheap to read. The next chain still points at content that
 * has an entry to itself.
 */
export function nextDelta<V extends Version>(value: Node, catalog: Catalog<V>, where: Whereabouts): Delta<V> {
  const { sealed } = where;
  const latest = catalog.latestOf(where.namespace, where.channel);
  let similar: Place<V>[] | undefined;
  // Messages are put together from parts only where the serde is seen to give messages back.
  const wholeMessages = sealed && !catalog.holdsMessages();
  const attempt = (known: Known<V>): Delta<V> | undefined => {
    const delta = diff(value, { ...known, sealed, wholeMessages });
    // A value that only borrows another channel's chain leaves ending it to that channel.
    const factor = latest && delta.sources.includes(latest) ? 2 : 4;
    return weightOf(0, delta.sources) <= factor * sizeOf(value) + SLACK ? delta : undefined;
  };
  const light = (node: Node): Place<V> | undefined => {
    const place = catalog.exact(node);
    return place && place.source.weight <= 1.5 * sizeOf(node) + 256 ? place : undefined;
  };
  return (
    attempt({
      base: latest && placeOf(latest),
      exact: (node) => catalog.exact(node),
      similar: () => (similar ??= catalog.similar(where.namespace)),
    }) ??
    attempt({ exact: light }) ??
    diff(value, { sealed })
  );
}
