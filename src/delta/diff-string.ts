import type { Draft } from "./draft.js";
import { Kind } from "./node.js";
import type { Place } from "./place.js";

const MIN_SHARED = 96;

const isLowSurrogate = (code: number): boolean => (code & 0xfc00) === 0xdc00;

export function commonPrefix(a: string, b: string): number {
  if (a.length >= b.length && a.slice(0, b.length) === b) return b.length;
  let length = 0;
  while (length < a.length && a.charCodeAt(length) === b.charCodeAt(length)) length++;
  return length;
}

/** Keeps the start and the end that `text` shares with the string at `place`. Never cuts a surrogate pair. */
export function diffString<Source>(text: string, place: Place<Source>): Draft<Source> | undefined {
  const base = place.node as string;
  let head = commonPrefix(text, base);
  if (head > 0 && isLowSurrogate(text.charCodeAt(head))) head--;
  const limit = Math.min(text.length, base.length) - head;
  let tail = 0;
  while (tail < limit && text.charCodeAt(text.length - 1 - tail) === base.charCodeAt(base.length - 1 - tail)) tail++;
  if (tail > 0 && isLowSurrogate(text.charCodeAt(text.length - tail))) tail--;
  if (head + tail < MIN_SHARED) return undefined;

  const parts: Draft<Source>[] = [];
  if (head > 0) parts.push({ op: "slice", place, from: 0, count: head });
  if (head + tail < text.length) parts.push({ op: "run", node: text.slice(head, text.length - tail) });
  if (tail > 0) parts.push({ op: "slice", place, from: base.length - tail, count: tail });
  return { op: "build", kind: Kind.String, parts, reused: head + tail };
}
