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
  /** The cost of its own delta, in bytes. */
  readonly ownWeight: number;
  /** The number and the cost of the largest among its delta and those it depends on. */
  readonly bulk: number;
  readonly bulkWeight: number;
}

/** Fetching a delta costs about as much as this many more bytes. */
export const DELTA_WEIGHT = 48;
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

/** Chains mostly overlap, so what lies behind the deltas linked to is counted only for the longest. */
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

/** Finds content that has a delta nearly to itself, and no chain behind that. */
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

/** The cost of the largest delta behind `delta`, if another channel's value consists mostly of that delta too. */
function sharedBulk(delta: Delta<Version>, current: readonly Version[], own: Version | undefined): number {
  const trunk = trunkOf(delta.sources);
  const shares = (other: Version): boolean =>
    other !== own && other.bulk === trunk?.bulk && other.bulkWeight <= 2 * sizeOf(other.value);
  return current.find(shares)?.bulkWeight ?? 0;
}

function pays(delta: Delta<unknown>, otherSize: number, least: number): boolean {
  return otherSize - delta.size >= Math.max(least, otherSize / 2);
}

/** The ways in which one value can be stored, and what makes a way cheap enough to read. */
class Choice<V extends Version> {
  private readonly base: Place<V> | undefined;
  private readonly latest: V | undefined;
  private readonly size: number;
  private readonly rules: Known<V>;
  private readonly withinBase: (node: Node) => Place<V> | undefined;
  private similar: Place<V>[] | undefined;

  constructor(
    private readonly value: Node,
    private readonly catalog: Catalog<V>,
    private readonly where: Location,
  ) {
    this.base = catalog.baseOf(where.namespace, where.channel);
    this.latest = this.base?.source;
    this.size = sizeOf(value);
    // Messages are put together from parts only where the serde is seen to give messages back.
    this.rules = { sealed: where.sealed, wholeMessages: where.sealed && !catalog.holdsMessages() };
    this.withinBase = contentWithin(this.base);
  }

  /** What a diff may build on: all that is stored, less the sources to avoid. */
  known(avoids: (source: V) => boolean = () => false): Required<Pick<Known<V>, "exact">> & Known<V> {
    const { catalog, base } = this;
    const { namespace } = this.where;
    const reach = (place: Place<V> | undefined): Place<V> | undefined =>
      place && avoids(place.source) ? this.withinBase(place.node) : place;
    return {
      ...this.rules,
      base,
      exact: (node) => reach(catalog.exact(node)),
      similar: () => (this.similar ??= catalog.similar(namespace)).filter((place) => !avoids(place.source)),
      resembling: (content) =>
        catalog
          .resembling(content, namespace)
          .slice(0, 4)
          .flatMap((place) => reach(place) ?? []),
    };
  }

  /** Whether a patch adds nothing to what a reader of its checkpoint has to fetch anyway. */
  isFree(delta: Delta<V>): boolean {
    const { latest, size } = this;
    if (delta.parts === 1 && latest && delta.sources[0] === latest && readsAs(this.value, latest.value)) return true;
    if (!this.where.transient || !pays(delta, size, WORTH_BORROWING)) return false;
    const beside = trunkOf(this.catalog.latestIn(this.where.namespace))?.weight ?? 0;
    return weightOf(0, delta.sources) - beside <= size + SLACK_BYTES;
  }

  /** The patch again, without the sources that a reader would fetch for only a small part of them. */
  withoutHardlyUsed(delta: Delta<V>): Delta<V> {
    const isReadAnyway = (source: V): boolean =>
      source === this.latest || (this.continues(delta) && liesBehind(source, this.latest));
    const avoided = new Set(
      delta.sources.filter((source, i) => isHardlyUsed(source, delta.borrowed[i]) && !isReadAnyway(source)),
    );
    return avoided.size === 0
      ? delta
      : diff(
          this.value,
          this.known((source) => avoided.has(source)),
        );
  }

  /** A value that only borrows another channel's chain leaves ending it to that channel. */
  isLight(delta: Delta<V>): boolean {
    const factor = this.continues(delta) ? 2 : 4;
    if (isBounded(delta, this.value, factor)) return true;
    if (!pays(delta, this.size, WORTH_BORROWING)) return false;
    return isBounded(
      delta,
      this.value,
      factor,
      sharedBulk(delta, this.catalog.latestIn(this.where.namespace), this.latest),
    );
  }

  /** Whether a patch leaves a chain that has just begun for a heavy one, such as the chain that it replaced. */
  goesBack(delta: Delta<V>): boolean {
    const hasJustBegun = this.latest !== undefined && this.latest.weight <= 2 * this.size;
    return hasJustBegun && !this.continues(delta) && !isBounded(delta, this.value, 2);
  }

  /** A patch that builds only on the channel's own chain, and on content that has no chain behind it. */
  onOwnChain(): Delta<V> {
    const [known, lone] = [this.known((source) => source !== this.latest), loneContent(this.catalog)];
    return diff(this.value, { ...known, exact: (node) => lone(node) ?? known.exact(node) });
  }

  /** The start of a new chain, which still points at content that is cheap to reach. */
  newChain(): Delta<V> {
    const { value, size, catalog, rules } = this;
    // Where all items change a little, as scores do, their content is still where it first came, before the chain.
    const isNear = (place: Place<V> | undefined): boolean => !place || place.source.weight <= 1.5 * size;
    const first = diff(value, { ...rules, exact: (node) => [catalog.exact(node)].find(isNear) });
    if (isBounded(first, value, 1.5) && pays(first, size, SLACK_BYTES)) return first;
    const lone = diff(value, { ...rules, exact: loneContent(catalog) });
    return this.isLight(lone) ? lone : diff(value, { sealed: this.where.sealed });
  }

  private continues(delta: Delta<V>): boolean {
    return this.latest !== undefined && delta.sources.includes(this.latest);
  }
}

/**
 * The patch to store for a value. As in Mercurial's revlog, a chain ends once reading it would cost about twice the value,
 * so a sliding window or a summarised history stays cheap to read.
 */
export function nextDelta<V extends Version>(value: Node, catalog: Catalog<V>, where: Location): Delta<V> {
  const choice = new Choice(value, catalog, where);
  const smallest = diff(value, choice.known());
  if (choice.isFree(smallest)) return smallest;
  const usual = choice.withoutHardlyUsed(smallest);
  const isUsualLight = choice.isLight(usual);
  if (isUsualLight && !choice.goesBack(usual)) return usual;
  // What is too heavy may be something borrowed, and not the channel's own chain.
  const own = choice.onOwnChain();
  if (!choice.isLight(own)) return isUsualLight ? usual : choice.newChain();
  const costsMuchMore = own.size > usual.size + sizeOf(value) / 8;
  return isUsualLight && costsMuchMore ? usual : own;
}
