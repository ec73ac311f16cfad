import { BUNDLE, namesIn, placeInBundle } from "./bundle.js";
import { hashOf } from "./hash.js";
import { LeafIndex } from "./leaf-index.js";
import { Branch, type Content, isDetail, isMessage, Kind, type Node, readsAs, same, sizeOf } from "./node.js";
import { Op, type Ops, type Patch } from "./patch.js";
import { childOf, type Place, placeOf } from "./place.js";

/** A stored value that later patches may link to. */
export interface Source {
  readonly value: Node;
  /** The cost of its delta and of those it depends on. */
  readonly weight: number;
  /** Set when the value turns out not to be stored after all. */
  gone: boolean;
}

/** Content smaller than this is repeated, so that unrelated values are not tied together by a few common bytes. */
const MIN_CONTENT = 96;
const MIN_BASE = 256;
const MAX_BASES_PER_VALUE = 24;
const MAX_RECENT = 16;
const MAX_NAMESPACES = 256;
const MAX_UNWALKED = 256;

function worthFinding(node: Node): boolean {
  return isMessage(node) || sizeOf(node) >= MIN_CONTENT;
}

/** The large containers and strings in a value, outermost first. Of a long list only the ends are looked into. */
function basesIn<S extends Source>(source: S): Place<S>[] {
  const places = [placeOf(source)];
  for (const place of places) {
    const { node } = place;
    if (!(node instanceof Branch)) continue;
    const skipMiddle = node.kind !== Kind.Record;
    for (let i = 0; i < node.length && places.length < MAX_BASES_PER_VALUE; i++) {
      if (skipMiddle && i === 2) i = Math.max(i, node.length - 2);
      if (sizeOf(node.items[i]) >= MIN_BASE) places.push(childOf(place, i));
    }
  }
  return places;
}

/** Where the content of one thread is stored, so that a new value can point at it instead of repeating it. */
export class Catalog<S extends Source> {
  private sawMessage = false;
  private readonly contents = new Map<number, Place<S>>();
  /** Indexing waits for the first look-up: a process that only reads never pays for it. */
  private unindexed: [S, Patch][] = [];
  private readonly latest = new Map<string, Map<string, S>>();
  private readonly recent: S[] = [];
  private leaves: LeafIndex<S> | undefined;
  /** What was read or written since a leaf last needed a base, oldest first. Most threads never ask. */
  private readonly unwalked = new Set<S>();
  private readonly bases = new WeakMap<S, Place<S>[]>();

  /** Makes the content that `patch` brought in findable. */
  add(source: S, patch: Patch): void {
    this.unindexed.push([source, patch]);
  }

  /** Notes that `source` was just read or written. */
  touch(source: S): void {
    if (this.recent[0] === source) return;
    this.unwalked.delete(source);
    if (this.unwalked.add(source).size > 2 * MAX_UNWALKED) {
      for (const old of [...this.unwalked].slice(0, MAX_UNWALKED)) this.unwalked.delete(old);
    }
    const { recent } = this;
    const known = recent.indexOf(source);
    for (let i = known < 0 ? Math.min(recent.length, MAX_RECENT - 1) : known; i > 0; i--) recent[i] = recent[i - 1];
    recent[0] = source;
  }

  setLatest(namespace: string, channel: string, source: S): void {
    const channels = this.latest.get(namespace) ?? new Map<string, S>();
    if (channel === BUNDLE) for (const name of namesIn(source.value).keys()) channels.delete(name as string);
    this.latest.delete(namespace);
    this.latest.set(namespace, channels.set(channel, source));
    if (this.latest.size <= MAX_NAMESPACES) return;
    const [oldest, next] = this.latest.keys();
    this.latest.delete(oldest === "" ? next : oldest);
  }

  /** The last version of a channel; a subgraph that has none yet starts from the root graph's. */
  latestOf(namespace: string, channel: string): S | undefined {
    const own = this.latest.get(namespace)?.get(channel);
    if (own && !own.gone) return own;
    return namespace === "" ? undefined : this.latestOf("", channel);
  }

  /** As `latestOf`, and also for a channel whose value is in a bundle. */
  baseOf(namespace: string, channel: string): Place<S> | undefined {
    const channels = this.latest.get(namespace);
    const own = channels?.get(channel);
    if (own && !own.gone) return placeOf(own);
    const bundle = channels?.get(BUNDLE);
    const place = bundle && !bundle.gone ? placeInBundle(bundle, channel) : undefined;
    return place ?? (namespace === "" ? undefined : this.baseOf("", channel));
  }

  /** The last version of every channel of a namespace, and of the root graph. */
  latestIn(namespace: string): S[] {
    const all = [...new Set([namespace, ""])].flatMap((name) => [...(this.latest.get(name)?.values() ?? [])]);
    return all.filter((source) => !source.gone);
  }

  /** The values that the next steps are likely to build on. */
  current(): S[] {
    const latest = [...this.latest.values()].flatMap((channels) => [...channels.values()]);
    return [...new Set([...this.recent, ...latest])].filter((source) => !source.gone);
  }

  /** Forgets where everything is but `current()`. */
  shrink(): void {
    this.contents.clear();
    this.leaves = undefined;
    this.unwalked.clear();
    for (const source of this.current().toReversed()) this.unwalked.add(source);
    this.unindexed = this.current().map((source) => [source, { ops: 0, literals: [] }]);
  }

  /** Indexes what has been added. */
  catchUp(): void {
    if (this.unindexed.length === 0) return;
    for (const [source, patch] of this.unindexed.splice(0)) this.indexPatch(placeOf(source), patch.ops, patch);
  }

  holdsMessages(): boolean {
    this.catchUp();
    return this.sawMessage;
  }

  exact(node: Node): Place<S> | undefined {
    if (!worthFinding(node)) return undefined;
    this.catchUp();
    const place = this.contents.get(hashOf(node));
    return place && !place.source.gone && readsAs(node, place.node) ? place : undefined;
  }

  similar(namespace: string): Place<S>[] {
    const sources = new Set(this.recent);
    for (const name of [namespace, ""]) {
      const limit = sources.size + MAX_RECENT;
      for (const source of this.latest.get(name)?.values() ?? []) if (sources.size < limit) sources.add(source);
    }
    return [...sources].filter((source) => !source.gone).flatMap((source) => this.basesOf(source));
  }

  resembling(content: Content, namespace: string): Place<S>[] {
    // A channel that has not changed for long may have been pushed out of `unwalked`.
    const resting = this.latestIn(namespace).filter((source) => source.value instanceof Branch || !this.leaves);
    this.leaves ??= new LeafIndex();
    for (const source of [...resting, ...this.unwalked]) if (!source.gone) this.leaves.add(placeOf(source));
    this.unwalked.clear();
    return this.leaves.resembling(content).filter((place) => !place.source.gone);
  }

  private basesOf(source: S): Place<S>[] {
    if (!this.bases.has(source)) this.bases.set(source, basesIn(source));
    return this.bases.get(source)!;
  }

  /** Of the places of some content, the cheapest to read is kept: mostly the first, until a new chain repeats it. */
  private index(place: Place<S>): void {
    const { node } = place;
    this.sawMessage ||= isMessage(node);
    const hash = hashOf(node instanceof Branch ? (node.written ?? node) : node);
    const held = this.contents.get(hash);
    const isBetter = !held || held.source.gone || place.source.weight < held.source.weight;
    if (isBetter || !same(held.node, node)) this.contents.set(hash, place);
  }

  private indexItems(parent: Place<S>, from: number, count: number): void {
    const container = parent.node as Branch;
    for (let i = from; i < from + count; i++) {
      const item = container.items[i];
      if (worthFinding(item) && !isDetail(container, item)) this.indexWhole(childOf(parent, i));
    }
  }

  private indexWhole(place: Place<S>): void {
    this.index(place);
    if (place.node instanceof Branch) this.indexItems(place, 0, place.node.length);
  }

  private indexPatch(place: Place<S>, ops: Ops, patch: Patch): void {
    if (typeof ops === "number") return worthFinding(place.node) ? this.indexWhole(place) : undefined;
    // Hashing each version of a growing string would flatten them all; they are found as bases instead.
    if (ops[0] !== Op.Build || !(place.node instanceof Branch)) return;
    this.index(place);
    let position = 0;
    for (const part of ops.slice(2)) {
      if (typeof part !== "number" && part[0] === Op.Slice) position += part[2] as number;
      else if (typeof part !== "number" && part[0] === Op.Run) {
        const { length } = patch.literals[part[1] as number] as Branch;
        this.indexItems(place, position, length);
        position += length;
      } else this.indexPatch(childOf(place, position++), part, patch);
    }
  }
}
