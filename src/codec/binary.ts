import { types } from "node:util";
import { Blob, Kind, type Node } from "../delta/node.js";
import { damaged } from "../errors.js";

const VIEWS: Record<string, new (buffer: ArrayBuffer) => unknown> = {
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
