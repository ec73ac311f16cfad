import { damaged } from "../errors.js";
import { parseSealed } from "../format/directory.js";
import { FORMAT, parseVersion } from "../format/version.js";
import { formatTooNew, type Reply, statusOf, torn } from "./refusals.js";
import type { Facts, Meta, Thread } from "./thread.js";

/** A thread's `meta`, not yet interpreted. */
export interface RawDescription {
  readonly meta: Meta;
  /** What a replace of the thread expects. */
  readonly stamp: string;
  /** Its stamp and its owner, byte for byte, since damage may have left either of them no text. */
  readonly identity: readonly [stamp: Buffer, owner: Buffer | ""];
  /** How long it has left, or `null` when it does not expire. */
  readonly ttlMs: number | null;
  readonly hasKeys: boolean;
  readonly hasRightTypes: boolean;
}

export interface Description extends Facts, RawDescription {
  /** Throws if the thread has lost a key. */
  assertWhole(): Promise<void>;
}

/** A thread of an older format that has lost its `meta` is looked for among this many of its streams. */
export const LEGACY_STREAMS = 12;

/** Every field is text, but for the `head` of an older format, which is bytes. */
export function metaOf(fields: readonly Buffer[]): Meta {
  const names = fields.filter((_, i) => i % 2 === 0).map(String);
  return Object.fromEntries(
    names.map((name, i) => [name, fields[2 * i + 1].toString(name === "head" ? "latin1" : "utf8")]),
  );
}

/** Whether `meta` is of format 1 or 2. Throws if it is of none that can be read. */
export function isLegacy({ format = "" }: Meta): boolean {
  if (!/^[1-9]\d{0,2}$/.test(format)) throw damaged("the thread's format cannot be read");
  if (Number(format) > FORMAT) throw formatTooNew(format);
  return Number(format) < FORMAT;
}

export const numberIn = (text: string | undefined): number | undefined => (text ? Number(text) : undefined);

function sizesOf(meta: Meta): Pick<Facts, "checkpoints" | "uncompacted" | "bytes" | "object"> {
  if (meta.version === undefined) {
    const stub = /^(\S+) (\d+) (\d+)$/.exec(meta.stub ?? "");
    if (!stub) throw damaged("the thread has neither a version nor an object");
    return { object: stub[1], checkpoints: Number(stub[2]), bytes: Number(stub[3]), uncompacted: 0 };
  }
  const [{ checkpoints, bytes }, sealed] = [parseVersion(meta.version), parseSealed(meta.sealed)];
  return {
    object: undefined,
    checkpoints,
    uncompacted: checkpoints - sealed.compacted,
    bytes: sealed.size + bytes - sealed.rawBytes,
  };
}

export async function factsOf({ keyspace }: Thread, meta: Meta): Promise<Facts> {
  if (isLegacy(meta)) return (await keyspace.legacy()).factsOf(meta);
  const { owner, info } = meta;
  return {
    ...sizesOf(meta),
    owner,
    info,
    ttl: numberIn(meta.ttl),
    updated: numberIn(meta.updated) ?? 0,
    returned: numberIn(meta.returned),
  };
}

/** Nothing when there is no `meta`. The mark of an erasure is one. */
export async function describeRaw(thread: Thread): Promise<RawDescription | undefined> {
  const reply = await thread.send("describe", [], { moreKeys: thread.keys.legacy(1) });
  if (statusOf(reply) === "absent") return undefined;
  const [, fields, stamp, left, hasKeys, hasRightTypes] = reply as [Reply[0], Buffer[], Buffer, number, number, number];
  return {
    meta: metaOf(fields),
    stamp: String(stamp),
    identity: [stamp, fields.find((_, i) => i % 2 === 1 && String(fields[i - 1]) === "owner") ?? ""],
    ttlMs: left < 0 ? null : left,
    hasKeys: hasKeys === 1,
    hasRightTypes: hasRightTypes === 1,
  };
}

export async function interpret(thread: Thread, raw: RawDescription): Promise<Description> {
  const facts = await factsOf(thread, raw.meta);
  const assertWhole = async (): Promise<void> => {
    if (isLegacy(raw.meta)) await (await thread.keyspace.legacy()).assertWhole(thread, raw.meta);
    else if (!raw.hasKeys) throw torn();
    else if (!raw.hasRightTypes) throw damaged("one of the thread's keys is of the wrong type");
  };
  return { ...raw, ...facts, assertWhole };
}

/** A thread in any format, offloaded or not, without opening its log. Nothing when it is absent or erased. */
export async function describe(thread: Thread): Promise<Description | undefined> {
  const raw = await describeRaw(thread);
  return raw && !raw.meta.erased ? interpret(thread, raw) : undefined;
}
