import type { Codec } from "../../codec/codec.js";
import { classNameOf } from "../../codec/hidden-state.js";
import { Blob, Branch, Kind, type Node } from "../../delta/node.js";
import { wholePatch } from "../../delta/patch.js";
import { quote, RedisDeltaError } from "../../errors.js";

const ALWAYS_KEPT: readonly number[] = [Kind.List, Kind.Record, Kind.DiffChain, Kind.DeltaSnapshot, Kind.Custom];

/** The sort of a value that JSON has no form for. */
function sortOf(node: Node): string | undefined {
  if (typeof node === "bigint" || (typeof node === "number" && !Number.isFinite(node))) return typeof node;
  if (typeof node !== "object" || node === null || ALWAYS_KEPT.includes(node.kind)) return undefined;
  return node instanceof Blob ? `${node.kind} ${node.type}` : String(node.kind);
}

/** A value that was stored with no serde may be of a sort that the serde turns into another. It is tried on one of each. */
export class Losses {
  private readonly seen = new Set<string>();
  private readonly untried: Node[] = [];

  constructor(private readonly codec: Codec) {}

  readonly note = (node: Node): void => {
    const sort = sortOf(node);
    if (sort === undefined || this.seen.has(sort)) return;
    this.seen.add(sort);
    this.untried.push(node);
  };

  /** Throws if the serde would change what has been noted. */
  async check(): Promise<void> {
    const { codec } = this;
    for (const node of this.untried.splice(0)) {
      const { literals } = await codec.open(await codec.seal(wholePatch(new Branch(Kind.List, [node]))));
      const back = literals[0] instanceof Branch ? literals[0].items[0] : undefined;
      const isObject = back instanceof Blob && (back.kind === Kind.Custom || back.kind === (node as Blob).kind);
      if (isObject || sortOf(back) === sortOf(node)) continue;
      const [value] = await codec.restore([node]);
      const what = typeof value === "number" ? String(value) : `a ${quote(classNameOf(Object(value) as object))}`;
      const next = "Use a serde that keeps it, or pass acceptLoss.";
      throw new RedisDeltaError(
        "UNSUPPORTED_VALUE",
        `The serde would change ${what}, so the thread was not rewritten. ${next}`,
      );
    }
  }
}
