import type { Catalog, Source } from "./catalog.js";
import { diff, type Known } from "./diff.js";
import type { Delta } from "./draft.js";
import { Branch, Kind, type Node, same, sizeOf } from "./node.js";
import { type Place, placeOf } from "./place.js";

/** A stored value with the cost of reading it. */
export interface Version extends Source {
  /** The cost of its own entry, in bytes. */
  readonly ownWeight: number;
  /** The cost of its entry and of those it depends on. */
  readonly weight: number;
  /** The earlier version that its chain's next roll-up builds on; none when that is the version itself. */
  anchor: this | undefined;
  /** How many more entries its chain takes before that roll-up. */
  room: number;
}

/** Fetching an entry costs about as much as this many more bytes. */
export const ENTRY_WEIGHT = 48;
const SLACK_BYTES = 4096;
/** How many entries a chain takes between roll-ups. */
export const ROOM = 96;
/** For content this large a copy would save little time and cost much memory, so a roll-up only points at it. */
const NEVER_COPIED = 1024;

/** The source whose chain costs the most. */
export function trunkOf<V extends Version>(sources: readonly V[]): V | undefined {
  let trunk: V | undefined;
  for (const source of sources)
    if (!trunk || source.weight - source.ownWeight > trunk.weight - trunk.ownWeight) trunk = source;
  return trunk;
}

/** Chains mostly overlap, so the heaviest is counted whole and of the others only the entries linked to. */
export function weightOf(ownWeight: number, sources: readonly Version[]): number {
  const trunk = trunkOf(sources);
  let weight = ownWeight + (trunk ? trunk.weight - trunk.ownWeight : 0);
  for (const source of sources) weight += source.ownWeight;
  return weight;
}

export interface Whereabouts {
  readonly namespace: string;
  readonly channel: string;
  readonly sealed: boolean;
}

function isBounded(delta: Delta<Version>, value: Node, factor: number): boolean {
  return weightOf(0, delta.sources) <= factor * sizeOf(value) + SLACK_BYTES;
}

/** The sources that a reader would fetch for a small part of them. That part is better repeated. */
function hardlyUsed<V extends Version>({ sources, borrowed }: Delta<V>): V[] {
  return sources.filter((source, i) => source.ownWeight > 4 * borrowed[i] + 256);
}

/** Finds content of `minSize` or more that has an entry nearly to itself. */
function loneContent<V extends Version>(catalog: Catalog<V>, minSize: number): (node: Node) => Place<V> | undefined {
  return (node) => {
    const place = sizeOf(node) >= minSize ? catalog.exact(node) : undefined;
    return place && place.source.weight <= 1.5 * sizeOf(node) + 256 ? place : undefined;
  };
}

/**
 * The patch to store for a value. As in Mercurial's revlog, a chain ends once reading it would cost about twice the
 * value, so a sliding window or a summarised history stays cheap to read. The next chain still points at content that
 * has an entry to itself.
 */
export function nextDelta<V extends Version>(value: Node, catalog: Catalog<V>, where: Whereabouts): Delta<V> {
  const { sealed } = where;
  const latest = catalog.latestOf(where.namespace, where.channel);
  // Messages are put together from parts only where the serde is seen to give messages back.
  const wholeMessages = sealed && !catalog.holdsMessages();
  let similar: Place<V>[] | undefined;
  const base = latest && placeOf(latest);
  const avoided = new Set<V>();
  const known: Known<V> = {
    base,
    exact: (node) => {
      const place = catalog.exact(node);
      return place && avoided.has(place.source) ? undefined : place;
    },
    similar: () => (similar ??= catalog.similar(where.namespace)).filter((place) => !avoided.has(place.source)),
    sealed,
    wholeMessages,
  };
  let delta = diff(value, known);
  for (const source of hardlyUsed(delta)) if (source !== latest) avoided.add(source);
  if (avoided.size > 0) delta = diff(value, known);
  // A value that only borrows another channel's chain leaves ending it to that channel.
  const isSound = (tried: Delta<V>): boolean =>
    isBounded(tried, value, latest && tried.sources.includes(latest) ? 2 : 4);
  if (isSound(delta)) return delta;
  // What is too heavy may be something borrowed, and not the channel's own chain.
  const exact = loneContent(catalog, 0);
  const own = diff(value, { base, exact, sealed, wholeMessages });
  if (isSound(own)) return own;
  const fresh = diff(value, { exact, sealed, wholeMessages });
  return isSound(fresh) ? fresh : diff(value, { sealed });
}

/**
 * A cold read pays for each entry far more than for its bytes. So when `delta` would continue a long chain, this gives a
 * roll-up to store instead: a patch against the last roll-up that repeats the small content added since.
 */
export function rollUp<V extends Version>(
  value: Node,
  delta: Delta<V>,
  catalog: Catalog<V>,
  where: Whereabouts,
): Delta<V> | undefined {
  const trunk = trunkOf(delta.sources);
  // Ciphertext does not compress, and a serde's own work outweighs fetching entries.
  if (!trunk || trunk.room >= delta.sources.length || where.sealed) return undefined;
  // A DiffChannel is rolled up at its snapshots, which would otherwise repeat its writes a second time.
  if (
    value instanceof Branch &&
    value.kind === Kind.Chain &&
    trunk.value instanceof Branch &&
    value.length > trunk.value.length
  )
    return undefined;
  // A value that borrows another channel's chain leaves rolling it up to that channel.
  const latest = catalog.latestOf(where.namespace, where.channel);
  if ((latest && !delta.sources.includes(latest)) || same(value, trunk.value)) return undefined;
  const exact = loneContent(catalog, NEVER_COPIED);
  const rolled = diff(value, { base: placeOf(trunk.anchor ?? trunk), exact });
  return isBounded(rolled, value, 2) ? rolled : diff(value, { exact });
}
