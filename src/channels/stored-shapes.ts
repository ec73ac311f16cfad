import { BaseMessage } from "@langchain/core/messages";

/**
 * Whether a reducer would still know `value`, a write or a base, after a saver had stored it. Serializers drop functions
 * and symbols and flatten instances; LangGraph's also turns dates, buffers and infinities into something else. What a
 * value only carries deeper down is not looked at: a plain channel would lose as much of it.
 */
export function survivesStorage(value: unknown): boolean {
  if (typeof value === "number") return Number.isFinite(value);
  if (typeof value !== "object") return typeof value === "string" || typeof value === "boolean" || value === undefined;
  if (value === null || Array.isArray(value) || BaseMessage.isInstance(value)) return true;
  if (isRecord(value))
    return Object.values(value).every((field) => typeof field !== "number" || Number.isFinite(field));
  return value.constructor === Map || value.constructor === Set || value.constructor === Uint8Array;
}

/** Of any realm, or with no prototype. */
export function isRecord(value: object): boolean {
  const prototype: unknown = Object.getPrototypeOf(value);
  return prototype === null || Object.getPrototypeOf(prototype) === null;
}
