// The strings of objects that nodes hold only as a serializer's bytes.
import { types } from "node:util";
import { BaseMessage } from "@langchain/core/messages";
import { asBinary } from "../../codec/binary.js";
import { contentOfBuiltIn } from "../../codec/built-ins.js";
import type { Codec } from "../../codec/codec.js";
import { classNameOf, hasPrivateFields, hidesState } from "../../codec/hidden-state.js";
import { Blob, Kind, type Node } from "../../delta/node.js";
import { quote, RedisDeltaError } from "../../errors.js";

export type MapText = (text: string) => string;

function cannotMap(value: object): RedisDeltaError {
  const problem = `The text of a ${quote(classNameOf(value))} is private or read-only, so the thread was not rewritten`;
  return new RedisDeltaError("UNSUPPORTED_VALUE", `${problem}. Rewrite it with a serde that loads this as plain data.`);
}

/** LangGraph's serializer writes an object as an envelope, of which only `kwargs` and `args` are content. */
function mapJson(value: unknown, text: MapText): unknown {
  if (typeof value === "string") return text(value);
  if (typeof value !== "object" || value === null) return value;
  if (Array.isArray(value)) return value.map((item) => mapJson(item, text));
  const isEnvelope = "lc" in value && typeof value.lc === "number" && "type" in value;
  const isContent = (key: string): boolean => !isEnvelope || !["type", "id", "method"].includes(key);
  return Object.fromEntries(
    Object.entries(value).map(([key, field]) => [key, isContent(key) ? mapJson(field, text) : field]),
  );
}

/** Changes, in place, an object that a serde has just loaded. */
class InPlace {
  hasChanged = false;
  private readonly seen = new Set<object>();

  constructor(private readonly text: MapText) {}

  map(value: unknown): unknown {
    if (typeof value === "string") {
      const mapped = this.text(value);
      this.hasChanged ||= mapped !== value;
      return mapped;
    }
    if (typeof value !== "object" || value === null || this.seen.has(value) || asBinary(value)) return value;
    this.seen.add(value);
    this.content(value);
    for (const key of Reflect.ownKeys(value)) {
      if (key === "lc_namespace" || (key === "type" && BaseMessage.isInstance(value))) continue;
      const field: unknown = Reflect.get(value, key);
      const mapped = this.map(field);
      if (Object.is(mapped, field)) continue;
      if (!Reflect.set(value, key, mapped) || Reflect.get(value, key) !== mapped) throw cannotMap(value);
    }
    return value;
  }

  /** What an object holds beside its own fields. */
  private content(value: object): void {
    const fixed = value instanceof URL ? [value.href] : contentOfBuiltIn(value)?.[1];
    const isContainer = Array.isArray(value) || types.isMap(value) || types.isSet(value);
    if (isContainer ? hasPrivateFields(value) : !fixed && hidesState(value)) throw cannotMap(value);
    if (types.isMap(value)) {
      for (const [key, item] of value) value.set(key, this.map(item));
    } else if (types.isSet(value)) {
      const items = [...value].map((item) => this.map(item));
      value.clear();
      for (const item of items) value.add(item);
    } else if (!isContainer && fixed?.some((item) => !Object.is(this.map(item), item))) throw cannotMap(value);
  }
}

/** The node of an object with its strings mapped. */
export async function mapObject(blob: Blob, codec: Codec, text: MapText): Promise<Node> {
  if (blob.kind === Kind.LangChain) {
    const json = JSON.stringify(mapJson(JSON.parse(Buffer.from(blob.bytes).toString()), text));
    return new Blob(blob.kind, blob.type, new TextEncoder().encode(json));
  }
  const [value] = await codec.restore([blob]);
  const inPlace = new InPlace(text);
  const mapped = inPlace.map(value);
  if (!inPlace.hasChanged) return blob;
  const captures = codec.capturing();
  const node = captures.value(mapped);
  await captures.settled();
  return node;
}
