import { type Branch, contentOf, Kind, type Node, sizeOf } from "./node.js";
import { Op, type Ops, type Patch } from "./patch.js";
import { pathOf, type Place } from "./place.js";

/** A patch being worked out: its parts still name nodes and places, not numbers. */
export type Draft<Source> =
  | { readonly op: "literal"; readonly node: Node }
  | { readonly op: "run"; readonly node: Node }
  | { readonly op: "take"; readonly place: Place<Source> }
  | { readonly op: "slice"; readonly place: Place<Source>; readonly from: number; readonly count: number }
  | { readonly op: "build"; readonly kind: number; readonly parts: Draft<Source>[]; readonly reused: number };

export interface Delta<Source> {
  readonly patch: Patch;
  /** What the patch links to, in the order of its link numbers. */
  readonly sources: Source[];
  /** About how many bytes it takes from each of them. */
  readonly borrowed: number[];
  /** About how many bytes the patch takes when stored. */
  readonly size: number;
  /** How many expressions it has. */
  readonly parts: number;
}

const LINK_BYTES = 9;
export const PART_BYTES = 4;

/** A replacement that is made all over a text is stored once, if it is no longer than this. */
const MAX_SHARED_RUN = 256;

/** Numbers the literals and links of a draft. */
export function finish<Source>(root: Draft<Source>): Delta<Source> {
  const literals: Node[] = [];
  const links = new Map<Source, number>();
  let runs: Map<string, number> | undefined;
  let [size, parts] = [0, 0];
  const literal = (node: Node): number => {
    size += sizeOf(node);
    return literals.push(node) - 1;
  };
  const run = (node: Node): number => {
    if (typeof node !== "string" || node.length > MAX_SHARED_RUN) return literal(node);
    if (!(runs ??= new Map()).has(node)) runs.set(node, literal(node));
    return runs.get(node)!;
  };
  const borrowed: number[] = [];
  const address = (place: Place<Source>, share: number): number[] => {
    if (!links.has(place.source)) links.set(place.source, borrowed.push(0) - 1);
    const link = links.get(place.source)!;
    borrowed[link] += share * sizeOf(place.node);
    return [link, ...pathOf(place)];
  };
  const ops = (draft: Draft<Source>): Ops => {
    parts++;
    switch (draft.op) {
      case "literal":
        return draft.node === undefined && draft !== root ? [Op.Build, Kind.Undefined] : literal(draft.node);
      case "run":
        return [Op.Run, run(draft.node)];
      case "take":
        return [Op.Take, ...address(draft.place, 1)];
      case "slice":
        return [
          Op.Slice,
          draft.from,
          draft.count,
          ...address(draft.place, draft.count / (contentOf(draft.place.node) ?? (draft.place.node as Branch)).length),
        ];
      default:
        return [Op.Build, draft.kind, ...draft.parts.map(ops)];
    }
  };
  const patch = { ops: ops(root), literals };
  size += PART_BYTES * parts + LINK_BYTES * links.size;
  return { patch, sources: [...links.keys()], borrowed, size, parts };
}
