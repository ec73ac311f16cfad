import { damaged } from "../errors.js";
import { sha1 } from "../format/bytes.js";
import type { Facts, Meta, Shelved } from "../log/thread.js";

/** The field `state` of `meta`, as far as it still matters. */
export interface State {
  /** The hash of the field `layout`. */
  readonly layout: string;
  readonly seq: number;
  /** Entries up to this seq are in segments. */
  readonly packed: number;
  /** Changes with every compaction and prune. In between, a thread only grows. */
  readonly epoch: string;
  readonly streams: number;
  readonly archived?: true;
  readonly members: number;
  readonly checkpoints: number;
  /** How many checkpoints are uncompacted. */
  readonly fresh: number;
  readonly bytes: number;
  readonly updated: number;
  readonly ttl?: number;
  readonly owner?: string;
  readonly returned?: number;
  readonly pruned?: true;
}

const CHECKSUM_LENGTH = 8;

/** The text of a field that starts with a checksum, which also covers what stands `before` and `after` it. */
function checked(what: string, field = "", before = "", after = ""): string {
  const text = field.slice(CHECKSUM_LENGTH);
  const hash = sha1(Buffer.concat([Buffer.from(before + text), Buffer.from(after, "latin1")])).toString("hex");
  if (field.slice(0, CHECKSUM_LENGTH) !== hash.slice(0, CHECKSUM_LENGTH)) throw damaged(`${what} fails its checksum`);
  return text;
}

export function stateOf({ state, head }: Meta): State {
  return JSON.parse(checked("the thread's state", state, "", head)) as State;
}

/** A layout starts with a random incarnation, which tells a thread from an earlier one with the same id. */
export function parseLayout(text: string, state: State): { life: string; names: string[] } {
  if (sha1(text).toString("hex", 0, 8) !== state.layout) {
    throw damaged("the thread's list of channels fails its checksum");
  }
  const [incarnation, names] = JSON.parse(text) as [string, string[]];
  return { life: Buffer.from(incarnation, "hex").toString("base64url", 0, 6), names };
}

/** An offloaded thread has no state. Its `stub` names the object, and its `summary` has the numbers. */
export function factsOf(meta: Meta): Facts {
  const { stub: object, info } = meta;
  if (object === undefined) {
    const { checkpoints, fresh, bytes, updated, ttl, owner, returned } = stateOf(meta);
    return { checkpoints, uncompacted: fresh, bytes, updated, ttl, owner, info, object, returned };
  }
  const summary = checked("the stub of the offloaded thread", meta.summary, object);
  const [checkpoints, bytes, updated, ttl] = summary.trim().split(" ").map(Number);
  return { checkpoints, uncompacted: 0, bytes, updated, ttl, owner: meta.owner, info, object, returned: undefined };
}

/** The changes that make it a `meta` of today's format. Its `info`, `native` and `spare:…` mean the same in both. */
export function fieldsOf(meta: Meta): Shelved["fields"] {
  const { owner = "", ttl = "", returned = "", updated } = factsOf(meta);
  const removals = { state: "", head: "", layout: "", stub: "", summary: "" };
  return { ...removals, owner, ttl: String(ttl), returned: String(returned), updated: String(updated) };
}

/** Of a thread that is not offloaded. */
export const lifeOf = (meta: Meta): string => parseLayout(meta.layout ?? "", stateOf(meta)).life;
