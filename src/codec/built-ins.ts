import { types } from "node:util";
import { Kind } from "../delta/node.js";
import { tagOf } from "./hidden-state.js";
import type { Fields } from "./message-types.js";
import { pickFields } from "./own-fields.js";

/** The kind and the items of a built-in container, from any realm and of any subclass. */
export function contentOfBuiltIn(value: object): [kind: number, items: readonly unknown[]] | undefined {
  if (Array.isArray(value)) return [Kind.List, value];
  if (types.isDate(value)) return [Kind.Date, [value.getTime()]];
  if (types.isMap(value)) return [Kind.Map, [...value].flat()];
  if (types.isSet(value)) return [Kind.Set, [...value]];
  if (types.isRegExp(value)) return [Kind.RegExp, [value.source, value.flags]];
  if (!(Symbol.iterator in value)) return undefined;
  const tag = tagOf(value);
  if (tag !== "Headers" && tag !== "URLSearchParams") return undefined;
  return [tag === "Headers" ? Kind.Headers : Kind.SearchParams, [...(value as Iterable<string[]>)].flat()];
}

/** The fields that a container has besides its content. */
export function addedFieldsOf(value: object, kind: number): Fields | undefined {
  const keys = Object.keys(value);
  // The indexes of an array come before its other keys.
  return pickFields(value, kind === Kind.List ? keys.slice(keys.findLastIndex((key) => /^\d+$/.test(key)) + 1) : keys);
}
