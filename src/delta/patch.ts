import { damaged } from "../errors.js";
import { Blob, Branch, type Content, contentOf, extend, Kind, type Node, strideOf } from "./node.js";

/** Part of the stored format: never renumber. */
export const Op = { Take: 0, Slice: 1, Run: 2, Build: 3 } as const;

/**
 * An expression over a patch's literals and the values it links to. A path is a list of item positions.
 *
 * - `n`: literal number `n`
 * - `[Take, link, ...path]`: a node of a linked value
 * - `[Build, kind, ...parts]`: a container or string, made of expressions (one item each) and of:
 *   - `[Slice, from, count, link, ...path]`: a range of the items, or characters, of a node of a linked value
 *   - `[Run, n]`: all the items, or characters, of literal number `n`
 * - `[Build, kind, type, ...ranges]`, where the kind is a blob's: its bytes, made of `Slice`s and `Run`s
 */
export type Ops = number | readonly Ops[];

/** The structure, which says nothing of the content, is kept apart from the literals, which a serde may encrypt. */
export interface Patch {
  readonly ops: Ops;
  readonly literals: readonly Node[];
}

/** What applying a patch cost beyond its literals. */
export interface Effort {
  /** Bytes of items and characters copied from linked values. */
  copied: number;
  /** How many containers, strings and blobs were built, and of how many parts. */
  built: number;
  parts: number;
}

export const noEffort = (): Effort => ({ copied: 0, built: 0, parts: 0 });

export function wholePatch(node: Node): Patch {
  return { ops: 0, literals: [node] };
}

function misfit(): never {
  throw damaged("a delta does not fit the value it builds on");
}

function at(values: readonly Node[], index: Ops, length = values.length): Node {
  return typeof index === "number" && index >= 0 && index < length ? values[index] : misfit();
}

function follow(linked: readonly Node[], op: readonly Ops[], linkAt: number): Node {
  let node = at(linked, op[linkAt]);
  for (let i = linkAt + 1; i < op.length; i++) {
    node = node instanceof Branch ? at(node.items, op[i], node.length) : misfit();
  }
  return node;
}

class Applier {
  constructor(
    private readonly literals: readonly Node[],
    private readonly linked: readonly Node[],
    private readonly effort: Effort,
  ) {}

  value(op: Ops): Node {
    if (typeof op === "number") return at(this.literals, op);
    if (op[0] === Op.Take) return follow(this.linked, op, 1);
    if (op[0] !== Op.Build || typeof op[1] !== "number") return misfit();
    if (op[1] === Kind.Undefined) return undefined;
    this.effort.built++;
    this.effort.parts += op.length - 1;
    if (op[1] === Kind.Binary || op[1] === Kind.LangChain) return this.blob(op[1], op);
    return op[1] === Kind.String ? this.string(op) : this.branch(op[1], op);
  }

  /** The node that a `Slice` or `Run` draws on, and the range it takes. */
  private range(part: readonly Ops[]): [Branch | Content, number, number] {
    const whole = part[0] === Op.Run ? at(this.literals, part[1]) : follow(this.linked, part, 3);
    const node = whole instanceof Branch ? whole : (contentOf(whole) ?? misfit());
    if (part[0] === Op.Run) return [node, 0, node.length];
    const from = part[1] as number;
    const to = from + (part[2] as number);
    return from >= 0 && from <= to && to <= node.length ? [node, from, to] : misfit();
  }

  private string(op: readonly Ops[]): string {
    let text = "";
    for (let i = 2; i < op.length; i++) {
      const [node, from, to] = this.range(op[i] as Ops[]);
      text += typeof node === "string" ? node.slice(from, to) : misfit();
    }
    this.effort.copied += text.length;
    return text;
  }

  private blob(kind: number, op: readonly Ops[]): Blob {
    const type = at(this.literals, op[2]);
    const chunks = op.slice(3).map((part) => {
      const [node, from, to] = this.range(part as Ops[]);
      return node instanceof Uint8Array ? node.subarray(from, to) : misfit();
    });
    // A small Buffer would be cut from a shared pool, and keep all of that alive.
    const bytes = new Uint8Array(chunks.reduce((sum, chunk) => sum + chunk.length, 0));
    let filled = 0;
    for (const chunk of chunks) {
      bytes.set(chunk, filled);
      filled += chunk.length;
    }
    this.effort.copied += filled;
    return typeof type === "string" ? new Blob(kind, type, bytes) : misfit();
  }

  private branch(kind: number, op: readonly Ops[]): Branch {
    let base: Branch | undefined;
    let items: Node[] = [];
    for (let i = 2; i < op.length; i++) {
      const part = op[i];
      if (typeof part === "number" || (part[0] !== Op.Slice && part[0] !== Op.Run)) {
        items.push(this.value(part));
        continue;
      }
      const [node, from, to] = this.range(part);
      if (!(node instanceof Branch) || (part[0] === Op.Run && strideOf(node.kind) !== strideOf(kind))) return misfit();
      if (i === 2 && node.kind === kind && from === 0 && to === node.length) base = node;
      else if (to - from > items.length) items = items.concat(node.items.slice(from, to));
      else for (let j = from; j < to; j++) items.push(node.items[j]);
    }
    const built = base ? extend(base, items) : new Branch(kind, items);
    this.effort.copied += 8 * (built.items === base?.items ? items.length : built.length);
    return built.length % strideOf(kind) === 0 ? built : misfit();
  }
}

/** The value that `patch` describes, given the values of its links. */
export function applyPatch(patch: Patch, linked: readonly Node[], effort = noEffort()): Node {
  return patch.ops === 0 ? at(patch.literals, 0) : new Applier(patch.literals, linked, effort).value(patch.ops);
}
