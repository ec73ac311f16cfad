// What each operator of a filter means.
import { isDeepStrictEqual, types } from "node:util";
import { RedisDeltaError } from "../errors.js";

export type Test = (field: unknown) => boolean;

const DECIMAL = /^[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?$/i;
const ISO_DATE = /^\d{4}-\d\d-\d\d(T|$)/;

export const isObject = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" && value !== null;

function equals(a: unknown, b: unknown): boolean {
  return a === b || (isObject(a) && isObject(b) && isDeepStrictEqual(a, b));
}

/** `value` as a number to compare with `other`, or NaN. */
function amountOf(value: unknown, other: unknown): number | bigint {
  if (typeof value === "number" || typeof value === "bigint") return value;
  if (types.isDate(value)) return value.getTime();
  if (typeof value === "boolean") return typeof other === "boolean" ? Number(value) : NaN;
  if (typeof value !== "string") return NaN;
  if (types.isDate(other) && ISO_DATE.test(value)) return Date.parse(value);
  return DECIMAL.test(value.trim()) ? Number(value) : NaN;
}

/** Two texts are compared as text. Every comparison with NaN is false, so what cannot be compared never matches. */
function ordering(holds: <Side extends string | number | bigint>(field: Side, operand: Side) => boolean) {
  return (operand: unknown): Test =>
    (field) =>
      typeof field === "string" && typeof operand === "string"
        ? holds<string>(field, operand)
        : holds(amountOf(field, operand), amountOf(operand, field));
}

function among(list: unknown): Test {
  if (!Array.isArray(list)) throw new RedisDeltaError("INVALID_ARGUMENT", "In a filter, $in and $nin take an array.");
  const [members, objects] = [new Set<unknown>(list), list.filter(isObject)];
  return (field) => (isObject(field) ? objects.some((one) => equals(one, field)) : members.has(field));
}

function not(test: Test): Test {
  return (field) => !test(field);
}

export const OPERATORS: Record<string, (operand: unknown) => Test> = {
  $eq: (operand) => (field) => equals(field, operand),
  $ne: (operand) => (field) => !equals(field, operand),
  $gt: ordering((field, operand) => field > operand),
  $gte: ordering((field, operand) => field >= operand),
  $lt: ordering((field, operand) => field < operand),
  $lte: ordering((field, operand) => field <= operand),
  $in: among,
  $nin: (operand) => not(among(operand)),
  $exists: (operand) => (field) => (field !== undefined) === Boolean(operand),
};
