// What differs between two values, for people and programs to read. A patch says the same in fewer bytes.
import { hashOf } from "./hash.js";
import { Branch, Kind, type Node, same } from "./node.js";

/** The channel, then keys and list positions within its value. */
export type Path = (string | number)[];

export interface Difference {
  readonly op: "add" | "remove" | "write" | "snapshot";
  readonly path: Path;
  readonly node: Node;
}

/** Among items with one hash, only so many are compared. One that is missed shows as removed and added. */
const MAX_CANDIDATES = 32;

const isOfKind = (node: Node, kind: number): node is Branch => node instanceof Branch && node.kind === kind;

/** Either holds a base, and a diff chain goes on with a list of writes for each step. */
export function isDeclared(node: Node): node is Branch {
  return isOfKind(node, Kind.DiffChain) || isOfKind(node, Kind.DeltaSnapshot);
}

function commonPrefix(a: Branch, b: Branch): number {
  const shared = Math.min(a.length, b.length);
  let count = a.items === b.items ? shared : 0;
  while (count < shared && same(a.items[count], b.items[count])) count++;
  return count;
}

/** Matches items in order, so that an append, an edit and a sliding window each show only their own items. */
function* listDifferences(before: Branch, after: Branch, path: Path): Generator<Difference> {
  const first = commonPrefix(before, after);
  const places = new Map<number, number[]>();
  for (let at = before.length - 1; at >= first; at--) {
    const hash = hashOf(before.items[at]);
    if (!places.get(hash)?.push(at)) places.set(hash, [at]);
  }
  const added: Difference[] = [];
  const kept = new Set<number>();
  for (let at = first, last = -1; at < after.length; at++) {
    const node = after.items[at];
    const candidates = (places.size > 0 && places.get(hashOf(node))) || [];
    while (candidates.length > 0 && candidates.at(-1)! <= last) candidates.pop();
    const found = candidates.slice(-MAX_CANDIDATES).findLast((place) => same(before.items[place], node));
    if (found === undefined) added.push({ op: "add", path: [...path, at], node });
    else kept.add((last = found));
  }
  for (let at = first; at < before.length; at++) {
    if (!kept.has(at)) yield { op: "remove", path: [...path, at], node: before.items[at] };
  }
  yield* added;
}

function fieldsOf({ items, length }: Branch): Map<string, Node> {
  const fields = new Map<string, Node>();
  for (let i = 0; i < length; i += 2) fields.set(items[i] as string, items[i + 1]);
  return fields;
}

/** `undefined` stands for a value that is not there. */
export function* differences(before: Node, after: Node, path: Path): Generator<Difference> {
  if (Object.is(before, after)) return;
  if (isOfKind(before, Kind.List) && isOfKind(after, Kind.List)) return yield* listDifferences(before, after, path);
  if (isOfKind(before, Kind.Record) && isOfKind(after, Kind.Record)) {
    const [old, now] = [fieldsOf(before), fieldsOf(after)];
    for (const key of new Set([...old.keys(), ...now.keys()]))
      yield* differences(old.get(key), now.get(key), [...path, key]);
    return;
  }
  if (same(before, after)) return;
  if (before !== undefined) yield { op: "remove", path, node: before };
  if (after !== undefined) yield { op: "add", path, node: after };
}

/** For a declared channel: the writes that it has gained, after its base if it does not go on from `before`. */
export function* declaredDifferences(before: Node, after: Branch, path: Path): Generator<Difference> {
  const old = isDeclared(before) ? before : new Branch(Kind.DiffChain, [before]);
  const continues = commonPrefix(old, after) === old.length;
  if (!continues && after.items[0] !== undefined) yield { op: "snapshot", path, node: after.items[0] };
  for (let step = continues ? old.length : 1; step < after.length; step++) {
    const { items, length } = after.items[step] as Branch;
    for (let i = 0; i < length; i++) yield { op: "write", path, node: items[i] };
  }
}
