// Nearly every step of a conversation leaves a list as it is, or adds a short message to it. These cases need no search.
import type { Catalog } from "./catalog.js";
import { isBounded, isHardlyUsed, type Location, type Version } from "./chain.js";
import { type Delta, type Draft, finish } from "./draft.js";
import { Branch, isDetail, isMessage, Kind, type Node, sizeOf } from "./node.js";
import type { Place } from "./place.js";

const MAX_ADDED = 4;
/** A field of a message below this size is not worth looking for, and one below that is not worth patching. */
const [SMALL_FIELD, SHORT_FIELD] = [96, 640];
/** A shorter list costs little to repeat, which `diff` weighs. */
const MIN_KEPT = 256;

/** `null` stands for a part that is simply stored, and `undefined` for one that takes a search. */
type Found<V> = Draft<V> | null | undefined;

const runOf = (items: Node[]): Draft<never> => ({ op: "run", node: new Branch(Kind.List, items) });

/** The parts for `branch` from `from` on, given a draft for each item that is not simply stored. */
function partsOf<V>(branch: Branch, from: number, find: (item: Node) => Found<V>): Draft<V>[] | null | undefined {
  const parts: Draft<V>[] = [];
  let covered = from;
  for (let i = from; i < branch.length; i++) {
    const draft = find(branch.items[i]);
    if (draft === undefined) return undefined;
    if (draft === null) continue;
    if (covered < i) parts.push(runOf(branch.items.slice(covered, i)));
    parts.push(draft);
    covered = i + 1;
  }
  if (covered === from) return null;
  if (covered < branch.length) parts.push(runOf(branch.items.slice(covered, branch.length)));
  return parts;
}

function built<V>(kind: number, parts: Draft<V>[] | null | undefined): Found<V> {
  return parts && { op: "build", kind, parts, reused: 0 };
}

function messageDraft<V extends Version>(message: Node, catalog: Catalog<V>): Found<V> {
  if (!isMessage(message)) return undefined;
  const place = catalog.exact(message);
  if (place) return { op: "take", place };
  // The reducer gives a message its id after it was stored as input, and then only its text is found.
  const fieldDraft = (field: Node): Found<V> => {
    if (sizeOf(field) < SMALL_FIELD || isDetail(message as Branch, field)) return null;
    const stored = catalog.exact(field);
    if (stored) return { op: "take", place: stored };
    return sizeOf(field) < SHORT_FIELD ? null : undefined;
  };
  return built((message as Branch).kind, partsOf(message as Branch, 0, fieldDraft));
}

function beginsWith(list: Branch, base: Branch): boolean {
  const [items, kept] = [list.items, base.items];
  for (let i = base.length - 1; i >= 0; i--) if (!Object.is(items[i], kept[i])) return false;
  return true;
}

/** For a channel's last version followed by a few messages. */
function appendedDraft<V extends Version>(list: Branch, place: Place<V>, catalog: Catalog<V>): Draft<V> | undefined {
  const base = place.node;
  if (!(base instanceof Branch) || base.kind !== Kind.List || list.kind !== Kind.List) return undefined;
  const added = list.length - base.length;
  if (added < 1 || added > MAX_ADDED || sizeOf(base) < MIN_KEPT || !beginsWith(list, base)) return undefined;
  // Another channel may hold the same list, as `__end__` and `__previous__` do.
  if (catalog.exact(list)) return undefined;
  const parts = partsOf(list, base.length, (message) => messageDraft(message, catalog));
  if (parts === undefined) return undefined;
  const kept: Draft<V>[] = [{ op: "slice", place, from: 0, count: base.length }];
  return built(Kind.List, kept.concat(parts ?? runOf(list.items.slice(base.length, list.length))))!;
}

/** For a list of one message, by itself as in a write, or as the one field of a record as in a graph's input. */
function loneDraft<V extends Version>(value: Branch, catalog: Catalog<V>): Draft<V> | undefined {
  const isInput = value.kind === Kind.Record && value.length === 2;
  const list = isInput ? value.items[1] : value;
  if (!(list instanceof Branch) || list.kind !== Kind.List || list.length !== 1) return undefined;
  const place = catalog.exact(list);
  if (place) return isInput ? undefined : { op: "take", place };
  const draft = messageDraft(list.items[0], catalog);
  if (draft === null) return { op: "literal", node: value };
  return draft && !isInput ? built(Kind.List, [draft])! : undefined;
}

/** The patch that `nextDelta` would search for, where it is plain to see; else nothing. */
export function shortcut<V extends Version>(value: Node, catalog: Catalog<V>, where: Location): Delta<V> | undefined {
  if (where.sealed || !(value instanceof Branch)) return undefined;
  const base = catalog.baseOf(where.namespace, where.channel);
  const latest = base?.parent ? undefined : base?.source;
  if (latest?.value === value) return finish({ op: "take", place: base! });
  const draft = where.transient ? loneDraft(value, catalog) : latest && appendedDraft(value, base!, catalog);
  if (!draft) return undefined;
  const delta = finish(draft);
  for (let i = 0; i < delta.sources.length; i++) {
    if (delta.sources[i] !== latest && isHardlyUsed(delta.sources[i], delta.borrowed[i])) return undefined;
  }
  return isBounded(delta, value, 2) ? delta : undefined;
}
