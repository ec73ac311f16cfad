import { Alignment, MIN_REUSED, sizeOfRange } from "./align.js";
import { LeafDiffer } from "./diff-leaf.js";
import { type Delta, type Draft, finish } from "./draft.js";
import { resemblance } from "./item-finder.js";
import {
  type Blob,
  Branch,
  type Content,
  isCollection,
  isMessage,
  Kind,
  type Node,
  readsAs,
  sizeOf,
  strideOf,
} from "./node.js";
import { childOf, type Place } from "./place.js";

/** What is stored already, as far as a diff needs to know. */
export interface Known<Source> {
  /** The previous version of the value, if there is one. */
  readonly base?: Place<Source> | undefined;
  /** Where a node of this very content is stored. */
  readonly exact?: (node: Node) => Place<Source> | undefined;
  /** Large containers and strings that the value, or a part of it, may be a version of. */
  readonly similar?: () => readonly Place<Source>[];
  /** The stored strings and blobs that some content resembles, best first. */
  readonly resembling?: (content: Content) => readonly Place<Source>[];
  /** Literals go through a custom serde, which must be handed nothing but the application's own kinds of value. */
  readonly sealed?: boolean;
  /** A message is copied whole or not at all. */
  readonly wholeMessages?: boolean;
}

/** Only values this large look for a base beyond their previous version, and only so often per diff. */
const SEARCH_FROM_BYTES = 512;
const SEARCH_FROM_ITEMS = 4;
const MAX_SEARCHES = 64;
/** How many items of candidates one diff may scan, beyond a few times the container that it wants a base for. */
const MAX_SCANNED = 50_000;
/** The same for the characters and bytes of bases. */
const MAX_HASHED = 1_000_000;

/** Collects the parts of one container, joining neighbouring literals and neighbouring copies. */
class Parts<Source> {
  readonly list: Draft<Source>[] = [];
  reused = 0;
  private covered = 0;

  constructor(
    private readonly target: Branch,
    private readonly sealed: boolean,
  ) {}

  /** Covers `count` items from `from` on with `draft`; the items passed over since the last call are literals. */
  add(from: number, count: number, draft: Draft<Source>, reused: number): void {
    this.literalsUpTo(from);
    this.covered = from + count;
    this.reused += reused;
    const joined = this.list.length > 0 && join(this.list[this.list.length - 1], draft);
    if (joined) this.list[this.list.length - 1] = joined;
    else this.list.push(draft);
  }

  /** Whether the items up to `end` are covered, the last of them by a copy of `place` that stops at `from`. */
  endsAt(end: number, place: Place<Source> | undefined, from: number): boolean {
    const last = this.list.at(-1);
    return this.covered === end && last?.op === "slice" && last.place === place && last.from + last.count === from;
  }

  literalsUpTo(end: number): void {
    if (end === this.covered) return;
    const { kind } = this.target;
    const items = this.target.items.slice(this.covered, end);
    this.covered = end;
    if (this.sealed && isMessage(this.target))
      this.list.push(...items.map((node) => ({ op: "literal" as const, node })));
    else this.list.push({ op: "run", node: new Branch(strideOf(kind) === 2 ? kind : Kind.List, items) });
  }
}

function asSlice<Source>(draft: Draft<Source>): Extract<Draft<Source>, { op: "slice" }> | undefined {
  if (draft.op === "slice") return draft;
  if (draft.op !== "take" || !draft.place.parent) return undefined;
  return { op: "slice", place: draft.place.parent, from: draft.place.position, count: 1 };
}

function join<Source>(first: Draft<Source>, second: Draft<Source>): Draft<Source> | undefined {
  const a = asSlice(first);
  const b = asSlice(second);
  if (!a || !b || a.place.node !== b.place.node || a.from + a.count !== b.from) return undefined;
  return { ...a, count: a.count + b.count };
}

class Differ<Source> {
  private searches = 0;
  private scanned = 0;
  private readonly leaves: LeafDiffer<Source>;
  private readonly sealed: boolean;

  constructor(
    private readonly known: Known<Source>,
    size: number,
  ) {
    const resembling = (content: Content): readonly Place<Source>[] => known.resembling?.(content) ?? [];
    this.leaves = new LeafDiffer(resembling, MAX_HASHED + 8 * size + sizeOf(known.base?.node));
    this.sealed = known.sealed === true;
  }

  /** How to make `target` from what is stored, or nothing when it is best written out. */
  node(target: Node, base: Place<Source> | undefined): Draft<Source> | undefined {
    const forced = this.sealed && target instanceof Branch && isInternal(target);
    if (sizeOf(target) < MIN_REUSED && !forced) return undefined;
    const place = this.known.exact?.(target) ?? (base && readsAs(target, base.node) ? base : undefined);
    if (place) return { op: "take", place };
    if (!(target instanceof Branch)) return this.leaf(target as string | Blob, base);
    if (this.known.wholeMessages && isMessage(target)) return undefined;
    const best = this.bestBase(target, base);
    // A `Map` or a `Set` is put together from parts only where the serde is seen to give one back.
    if (this.sealed && isCollection(target.kind) && !best) return undefined;
    const parts = this.branch(target, best);
    if (parts.reused < MIN_REUSED && !forced) return undefined;
    parts.literalsUpTo(target.length);
    return { op: "build", kind: target.kind, parts: parts.list, reused: parts.reused };
  }

  private candidates(target: Node): readonly Place<Source>[] {
    if (sizeOf(target) < SEARCH_FROM_BYTES || this.searches++ >= MAX_SEARCHES) return [];
    return this.known.similar?.() ?? [];
  }

  private leaf(target: string | Blob, base: Place<Source> | undefined): Draft<Source> | undefined {
    // The catalog does not know the versions of a string or a blob by their content.
    const equal = this.candidates(target).find((place) => readsAs(target, place.node));
    if (equal) return { op: "take", place: equal };
    if (typeof target === "string") return this.leaves.diff(target, base);
    const isOpen = target.kind === Kind.Binary || (target.kind === Kind.LangChain && !this.sealed);
    return isOpen ? this.leaves.diff(target, base) : undefined;
  }

  private bestBase(target: Branch, base: Place<Source> | undefined): Place<Source> | undefined {
    const fits = (place: Place<Source>): boolean => place.node instanceof Branch && place.node.kind === target.kind;
    let best = base && fits(base) ? base : undefined;
    if (isMessage(target) || target.length < SEARCH_FROM_ITEMS) return best;
    let score = best ? resemblance(target, best.node as Branch) : 0;
    // One element short of everything: no other base could save more than one part.
    if (score >= target.length - strideOf(target.kind)) return best;
    for (const place of this.candidates(target)) {
      if (!fits(place) || (place.node as Branch).length <= score) continue;
      this.scanned += (place.node as Branch).length;
      if (this.scanned > MAX_SCANNED + 8 * target.length) break;
      const rival = resemblance(target, place.node as Branch);
      if (rival > score) [best, score] = [place, rival];
    }
    return best;
  }

  private branch(target: Branch, place: Place<Source> | undefined): Parts<Source> {
    const parts = new Parts<Source>(target, this.sealed);
    const stride = strideOf(target.kind);
    const alignment = place && new Alignment(target, place.node as Branch, this.known.exact !== undefined);
    let [i, cursor] = [0, 0];
    const changedUpTo = (end: number): void => {
      for (; i < end; i += stride, cursor += stride) {
        const at = i + stride - 1;
        const item = target.items[at];
        // No element is looked for that is too small to be patched.
        const from = this.sealed || sizeOf(item) >= MIN_REUSED ? alignment?.counterpartOf(i, cursor) : undefined;
        const draft = this.node(item, from === undefined ? undefined : childOf(place!, from + stride - 1));
        // A key that follows a copy joins it for nothing. A serde is given keys with their values, as it may go by them.
        const keyJoins = !this.sealed && parts.endsAt(i, place, cursor) && alignment?.keyOf(i) === cursor;
        if (keyJoins) parts.add(i, 1, { op: "slice", place: place!, from: cursor, count: 1 }, 0);
        else if (draft && at > i) parts.add(i, 1, { op: "literal", node: target.items[i] }, 0);
        if (draft) parts.add(at, 1, draft, draft.op === "build" ? draft.reused : sizeOf(item));
        else if (keyJoins) parts.add(at, 1, { op: "literal", node: item }, 0);
      }
    };
    for (const { at, from, count } of alignment?.kept ?? []) {
      changedUpTo(at);
      parts.add(at, count, { op: "slice", place: place!, from, count }, sizeOfRange(target, at, count));
      [i, cursor] = [at + count, from + count];
    }
    changedUpTo(target.length);
    return parts;
  }
}

/** Containers that stand for LangGraph's and our own bookkeeping, which no serde is asked to keep. */
function isInternal(branch: Branch): boolean {
  return branch.kind === Kind.DiffChain || branch.kind === Kind.DeltaSnapshot;
}

/** A patch that makes `target` out of what is `known`. With nothing known, the patch holds the whole value. */
export function diff<Source>(target: Node, known: Known<Source>): Delta<Source> {
  const { base } = known;
  // An unchanged value is its last version, which needs no new delta, even if it first came as a part of another.
  if (base && !base.parent && readsAs(target, base.node)) return finish({ op: "take", place: base });
  const draft = new Differ(known, sizeOf(target)).node(target, base);
  return finish(draft ?? { op: "literal", node: target });
}
