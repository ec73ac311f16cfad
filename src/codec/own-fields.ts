import type { Fields } from "./message-types.js";
import { setOwn } from "./set-own.js";

export const isStorable = (value: unknown): boolean => typeof value !== "function" && typeof value !== "symbol";

/** A record of the fields of `value` that are named in `keys` and can be stored, if there are any. */
export function pickFields(value: object, keys: readonly string[]): Fields | undefined {
  let fields: Fields | undefined;
  for (const key of keys) {
    const field = (value as Fields)[key];
    if (isStorable(field)) setOwn<unknown>((fields ??= {}), key, field);
  }
  return fields;
}

/** Defines the fields rather than assigning them, since the class may have a getter of the same name. */
export function defineFields<Target extends object>(target: Target, fields: unknown, enumerable = true): Target {
  for (const [key, value] of Object.entries(fields ?? {})) {
    Object.defineProperty(target, key, { value, enumerable, writable: true, configurable: true });
  }
  return target;
}
