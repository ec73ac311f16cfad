import type { Catalog, Source } from "./catalog.js";
import { diff, type Known } from "./diff.js";
import type { Delta } from "./draft.js";
import { MIN_LEAF } from "./leaf-index.js";
import { Branch, type Node, readsAs, same, sizeOf } from "./node.js";
import { childOf, type Place } from "./place.js";

/** A stored value with the cost of reading it. */
export interface Version extends Source {
  /** The number of its delta. */
  readonly number: number;
  /** The cost of its own entry, in bytes. */
  readonly ownWeight: number;
  /** The number and the cost of the largest among its entry and those it depends on. */
  readonly bulk: number;
  readonly bulkWeight: number;
}

/** Fetching an entry costs about as much as this many more bytes. */
export const ENTRY_WEIGHT = 48;
export const SLACK_BYTES = 4096;
/** A transient value that saves this much, and half, may build on anything that its checkpoint is read from. */
const WORTH_BORROWING = 512;
const MAX_VISITS = 200_000;

/** The source that costs the most to read: the chain that a version continues. */
export function trunkOf<V extends Version>(sources: readonly V[]): V | undefined {
  let trunk: V | undefined;
  for (const source of sources) if (!trunk || source.weight > trunk.weight) trunk = source;
  return trunk;
}

/** Whether `source` is known to be read anyway, for `other`. */
function liesBehind(source: Version, other: Version | undefined): boolean {
  return other !== undefined && other !== source && other.bulk === source.number;
}

/** Chains mostly overlap, so what lies behind the entries linked to is counted only for the longest. */
export function weightOf(ownWeight: number, sources: readonly Version[]): number {
  const trunk = trunkOf(sources);
  let linked = 0;
  let behind = 0;
  for (const source of sources) {
    if (liesBehind(source, trunk)) continue;
    linked += source.ownWeight;
    behind = Math.max(behind, source.weight - source.ownWeight);
  }
  return ownWeight + linked + behind;
}

export interface Location {
  readonly namespace: string;
  readonly channel: string;
  readonly sealed: boolean;
  /** Whether the value is read only beside a checkpoint's other values, for one step, as a pending write is. */
  readonly transient?: boolean;
}

export function isBounded(delta: Delta<Version>, value: Node, factor: number, free = 0): boolean {
  return weightOf(0, delta.sources) - free <= factor * sizeOf(value) + SLACK_BYTES;
}

/** Whether a reader would fetch `source` for only a small part of it. That part is better repeated. */
export function isHardlyUsed(source: Version, borrowed: number): boolean {
  return source.ownWeight > 4 * borrowed + 256;
}

/** Finds content that has an entry nearly to itself, and no chain behind that. */
function loneContent<V extends Version>(catalog: Catalog<V>): (node: Node) => Place<V> | undefined {
  return (node) => {
    const place = catalog.exact(node);
    return place && place.source.weight <= 1.5 * sizeOf(node) + 256 ? place : undefined;
  };
}

/** Finds large content again within `base`, which a reader fetches anyway, when its first place is out of the way. */
function contentWithin<V>(base: Place<V> | undefined): (node: Node) => Place<V> | undefined {
  let visits = 0;
  const find = (node: Node, size: number, place: Place<V>): Place<V> | undefined => {
    const within = place.node;
    if (sizeOf(within) === size) return same(node, within) ? place : undefined;
    for (let i = 0; within instanceof Branch && i < within.length && visits++ < MAX_VISITS; i++) {
      const found = sizeOf(within.items[i]) >= size ? find(node, size, childOf(place, i)) : undefined;
      if (found) return found;
    }
    return undefined;
  };
  return (node) => (base && sizeOf(node) >= MIN_LEAF ? find(node, sizeOf(node), base) : undefined);
}

/** The cost of the largest entry behind `delta`, if another channel's value consists mostly of that entry too. */
function sharedBulk(delta: Delta<Version>, current: readonly Version[], own: Version | undefined): number {
  const trunk = trunkOf(delta.sources);
  const shares = (other: Version): boolean =>
    other !== own && other.bulk === trunk?.bulk && other.bulkWeight <= 2 * sizeOf(other.value);
  return current.find(shares)?.bulkWeight ?? 0;
}

function pays(delta: Delta<unknown>, otherSize: number, least: number): boolean {
  return otherSize - delta.size >= Math.max(least, otherSize / 2);
}

/**
 * The patch to store for a value. As in Mercurial's revlog, a chain ends once reading it would cost about twice the value, so a sliding window or a
 * summarised history stays cheap to read. The next chain still points at content that is cheap to reach.
 */
export function nextDelta<V extends Version>(value: Node, catalog: Catalog<V>, where: Location): Delta<V> {
  const { sealed, namespace } = where;
  const base = catalog.baseOf(namespace, where.channel);
  const latest = base?.source;
  // Messages are put together from parts only where the serde is seen to give messages back.
  const wholeMessages = sealed && !catalog.holdsMessages();
  const withinBase = contentWithin(base);
  let similar: Place<V>[] | undefined;
  let avoids: (source: V) => boolean = () => false;
  const reach = (place: Place<V> | undefined): Place<V> | undefined =>
    place && avoids(place.source) ? withinBase(place.node) : place;
  const known: Known<V> = {
    base,
    exact: (node) => reach(catalog.exact(node)),
    similar: () => (similar ??= catalog.similar(namespace)).filter((place) => !avoids(place.source)),
    resembling: (content) =>
      catalog
        .resembling(content, namespace)
        .slice(0, 4)
        .flatMap((place) => reach(place) ?? []),
    sealed,
    wholeMessages,
  };
  let delta = diff(value, known);
  // An unchanged value needs no entry, so it makes no chain longer.
  if (delta.parts === 1 && delta.sources[0] === latest && latest && readsAs(value, latest.value)) return delta;
  if (where.transient && pays(delta, sizeOf(value), WORTH_BORROWING)) {
    const beside = trunkOf(catalog.latestIn(namespace))?.weight ?? 0;
    const ownChain = weightOf(0, delta.sources) - beside;
    if (ownChain <= sizeOf(value) + SLACK_BYTES) return delta;
  }
  const isAvoided = (source: V, i: number): boolean =>
    source !== latest && isHardlyUsed(source, delta.borrowed[i]) && !(isContinued(delta) && liesBehind(source, latest));
  const isContinued = (tried: Delta<V>): boolean => latest !== undefined && tried.sources.includes(latest);
  const avoided = new Set(delta.sources.filter(isAvoided));
  avoids = (source) => avoided.has(source);
  if (avoided.size > 0) delta = diff(value, known);
  const readAnyway = (tried: Delta<V>): number =>
    pays(tried, sizeOf(value), WORTH_BORROWING) ? sharedBulk(tried, catalog.latestIn(namespace), latest) : 0;
  // A value that only borrows another channel's chain leaves ending it to that channel.
  const isSound = (tried: Delta<V>): boolean => {
    const factor = isContinued(tried) ? 2 : 4;
    return isBounded(tried, value, factor) || isBounded(tried, value, factor, readAnyway(tried));
  };
  // A chain that has just begun is not left for a heavy one, such as the chain that it replaced, to save a few bytes.
  const isRelapse = latest && !isContinued(delta) && !isBounded(delta, value, 2) && latest.weight <= 2 * sizeOf(value);
  if (isSound(delta) && !isRelapse) return delta;

  // What is too heavy may be something borrowed, and not the channel's own chain.
  const lone = loneContent(catalog);
  const rules = { sealed, wholeMessages };
  avoids = (source) => source !== latest;
  const own = diff(value, { ...known, exact: (node) => lone(node) ?? known.exact!(node) });
  if (isRelapse && isSound(delta) && !(isSound(own) && own.size <= delta.size + sizeOf(value) / 8)) return delta;
  if (isSound(own)) return own;
  // Where all items change a little, as scores do, their content is still where it first came, before the chain.
  const isLight = (place: Place<V> | undefined): boolean => !place || place.source.weight <= 1.5 * sizeOf(value);
  const first = diff(value, { ...rules, exact: (node) => [catalog.exact(node)].find(isLight) });
  if (isBounded(first, value, 1.5) && pays(first, sizeOf(value), SLACK_BYTES)) return first;
  const fresh = diff(value, { ...rules, exact: lone });
  return isSound(fresh) ? fresh : diff(value, { sealed });
}
