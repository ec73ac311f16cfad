import { types } from "node:util";
import { defineFields, pickFields } from "./own-fields.js";

// An error is a container of its name, its message, a record of its enumerable fields and a record of the two that the
// language hides, less any records that are missing at its end.

const CLASSES = [EvalError, RangeError, ReferenceError, SyntaxError, TypeError, URIError];
const UNLISTED = ["cause", "errors"];

/** An error of any realm. A `DOMException` is an instance of `Error`, but not a native one. */
export function isAnyError(value: object): value is Error {
  return value instanceof Error || types.isNativeError(value);
}

export function partsOfError(error: Error): unknown[] {
  const keys = Object.keys(error).filter((key) => key !== "name" && key !== "message");
  const unlisted = UNLISTED.filter((key) => Object.hasOwn(error, key) && !keys.includes(key));
  const parts = [error.name, error.message, pickFields(error, keys), pickFields(error, unlisted)];
  while (parts.length > 2 && parts.at(-1) === undefined) parts.pop();
  return parts;
}

export function restoreError([name, message, fields, unlisted]: readonly unknown[]): Error {
  const error = new (CLASSES.find((type) => type.name === name) ?? Error)(String(message));
  if (error.name !== name) defineFields(error, { name }, false);
  return defineFields(defineFields(error, fields), unlisted, false);
}
