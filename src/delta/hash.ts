import { crc32 } from "node:zlib";
import { Blob, isDetail, type Node } from "./node.js";

const STRING_SAMPLES = 1024;
/** Beyond this length, a native call is quicker than a loop. */
const SHORT_STRING = 64;
const EDGE_ITEMS = 8;

function mix(hash: number, value: number): number {
  return Math.imul(hash ^ value, 0x01000193) ^ (hash >>> 15);
}

function hashString(text: string): number {
  if (text.length > SHORT_STRING && text.length < STRING_SAMPLES) return crc32(text) | 0;
  const step = 1 + Math.floor(text.length / STRING_SAMPLES);
  let hash = text.length;
  for (let i = 0; i < text.length; i += step) hash = mix(hash, text.charCodeAt(i));
  if (step === 1) return hash;
  for (let i = 0; i < 64; i++) hash = mix(mix(hash, text.charCodeAt(i)), text.charCodeAt(text.length - 1 - i));
  return hash;
}

function hashBytes(bytes: Uint8Array): number {
  const step = 1 + Math.floor(bytes.length / STRING_SAMPLES);
  let hash = bytes.length;
  for (let i = 0; i < bytes.length; i += step) hash = mix(hash, bytes[i]);
  return hash;
}

/** A hint for finding equal nodes, never a proof: long strings and containers are only sampled. Fits a V8 Smi. */
export function hashOf(node: Node): number {
  if (typeof node === "string") return hashString(node) >> 1;
  if (typeof node === "number") return mix(node | 0, node * 1048573) >> 1;
  if (node === undefined) return 0;
  if (typeof node !== "object" || node === null) return hashString(String(node)) >> 1;
  if (node instanceof Blob) return hashBytes(node.bytes) >> 1;
  if (node.hash === 0) {
    let hash = mix(node.kind, node.length);
    for (let i = 0; i < node.length; i++) {
      if (i === EDGE_ITEMS) i = Math.max(i, node.length - EDGE_ITEMS);
      if (!isDetail(node, node.items[i])) hash = mix(hash, hashOf(node.items[i]));
    }
    node.hash = hash >> 1 || 1;
  }
  return node.hash;
}
