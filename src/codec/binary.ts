import { inspect, types } from "node:util";
import { Blob, Kind, type Node } from "../delta/node.js";
import { damaged, quote, RedisDeltaError } from "../errors.js";
import { classNameOf } from "./hidden-state.js";

const VIEWS: Record<string, new (buffer: ArrayBufferLike, offset?: number, length?: number) => object> = {
  Uint8Array,
  Uint8ClampedArray,
  Uint16Array,
  Uint32Array,
  Int8Array,
  Int16Array,
  Int32Array,
  Float32Array,
  Float64Array,
  BigInt64Array,
  BigUint64Array,
  DataView,
};

/** The name of a binary value's type and a view of its bytes, if it is binary. */
export function asBinary(value: object): [type: string, bytes: Uint8Array] | undefined {
  if (types.isAnyArrayBuffer(value)) return ["ArrayBuffer", new Uint8Array(value)];
  if (!ArrayBuffer.isView(value)) return undefined;
  const type = Buffer.isBuffer(value) ? "Buffer" : (value as Uint8Array)[Symbol.toStringTag];
  if (type !== "Buffer" && !Object.hasOwn(VIEWS, type)) return undefined;
  return [type, new Uint8Array(value.buffer, value.byteOffset, value.byteLength)];
}

const WITHOUT_ITEMS = { maxArrayLength: 0, depth: 0, showHidden: false, customInspect: false, getters: false };

/**
 * Whether a value is binary and has fields besides its bytes. `Object.keys` would list a typed array's every index, at
 * 200 ms a megabyte. Only `inspect` can skip them, so the array is shown beside a bare one, in a few microseconds.
 */
export function isBinaryWithFields(value: object): boolean {
  if (types.isAnyArrayBuffer(value) || types.isDataView(value)) return Object.keys(value).length > 0;
  const View = types.isTypedArray(value) && VIEWS[value[Symbol.toStringTag]];
  if (!View) return false;
  const bare = new View(value.buffer, value.byteOffset, value.length);
  Object.setPrototypeOf(bare, Object.getPrototypeOf(value) as object);
  return inspect(value, WITHOUT_ITEMS) !== inspect(bare, WITHOUT_ITEMS);
}

export function fieldsOnBinary(value: object): RedisDeltaError {
  const problem = `A ${quote(classNameOf(value))} has fields of its own, and only its bytes would be stored`;
  return new RedisDeltaError("UNSUPPORTED_VALUE", `${problem}. Keep the fields beside it, as in { name, bytes }.`);
}

/** Whether the node is just this binary value. */
export function holds(node: Node, type: string, bytes: Uint8Array): boolean {
  return (
    node instanceof Blob && node.kind === Kind.Binary && node.type === type && Buffer.compare(node.bytes, bytes) === 0
  );
}

export function restoreBinary(type: string, bytes: Uint8Array): unknown {
  const { buffer } = new Uint8Array(bytes);
  if (type === "ArrayBuffer") return buffer;
  if (type === "Buffer") return Buffer.from(buffer);
  if (!Object.hasOwn(VIEWS, type)) throw damaged("binary data has an unknown type");
  return new VIEWS[type](buffer);
}
