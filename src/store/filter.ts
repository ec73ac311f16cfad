import { types } from "node:util";
import { quote, RedisDeltaError } from "../errors.js";
import { isObject, OPERATORS, type Test } from "./operators.js";

export type Filter = (value: unknown) => boolean;

/** An object that a filter holds in several places counts in each, as it must be tested in each. */
const MAX_OBJECTS = 10_000;
const MAX_VALUES = 1_000_000;

const invalid = (problem: string): RedisDeltaError => new RedisDeltaError("INVALID_ARGUMENT", problem);
const isOperator = (name: string): boolean => name.startsWith("$");
const isJoiner = (name: string): boolean => name === "$and" || name === "$or";

/** Whether an object is all in its fields, unlike an array, a date or a map. */
function isRecord(value: unknown): value is Record<string, unknown> {
  return Object.prototype.toString.call(value) === "[object Object]";
}

/** It may have no prototype, or the `Object.prototype` of another realm. */
function isPlain(value: unknown): value is Record<string, unknown> {
  return isRecord(value) && Object.getPrototypeOf(Object.getPrototypeOf(value) ?? Object.prototype) === null;
}

function ownField(value: unknown, name: string): unknown {
  return isObject(value) && Object.hasOwn(value, name) ? value[name] : undefined;
}

/** A name with periods is a path, unless the value has a field of that very name. */
function fieldOf(value: unknown, name: string): unknown {
  let field = ownField(value, name);
  if (field !== undefined || !name.includes(".")) return field;
  field = value;
  for (let at = 0; at <= name.length && field !== undefined;) {
    const period = name.indexOf(".", at);
    const end = period < 0 ? name.length : period;
    [field, at] = [ownField(field, name.slice(at, end)), end + 1];
  }
  return field;
}

function allOf(tests: readonly Test[]): Test {
  return tests.length === 1 ? tests[0] : (value) => tests.every((test) => test(value));
}

/** Turns one filter into a test. Operands are copied, since their caller may change them while the search waits. */
class Compiler {
  private objects = 0;
  private values = 0;

  constructor(private readonly maxDepth: number) {}

  filter(filter: unknown, depth: number): Test {
    if (!isRecord(filter)) throw invalid("A filter must be an object, with a condition for each field.");
    const tests = this.entries(filter, depth).map(([name, condition]): Test => {
      if (isJoiner(name)) return this.joined(name, condition, depth + 1, (part) => this.filter(part, depth + 2));
      if (isOperator(name)) throw invalid(`A filter holds fields, $and and $or, and ${quote(name)} is none of those.`);
      const test = this.condition(condition, depth + 1);
      return (value) => test(fieldOf(value, name));
    });
    return allOf(tests);
  }

  private condition(condition: unknown, depth: number): Test {
    if (!isRecord(condition) || !Object.keys(condition).some(isOperator)) {
      return OPERATORS.$eq(this.copy(condition, depth, true));
    }
    const tests = this.entries(condition, depth).map(([name, operand]): Test => {
      if (isJoiner(name)) return this.joined(name, operand, depth + 1, (part) => this.condition(part, depth + 2));
      if (Object.hasOwn(OPERATORS, name)) return OPERATORS[name](this.copy(operand, depth + 1, false));
      const next = `Use ${Object.keys(OPERATORS).join(", ")}. To match an object with such a field, put it under $eq.`;
      throw invalid(`The filter has no operator ${quote(name)}. ${next}`);
    });
    return allOf(tests);
  }

  private joined(name: string, parts: unknown, depth: number, compile: (part: unknown) => Test): Test {
    if (!Array.isArray(parts)) throw invalid(`In a filter, ${name} takes an array.`);
    this.count(parts.length, depth);
    const tests = Array.from(parts, compile);
    return name === "$and" ? allOf(tests) : (value) => tests.some((test) => test(value));
  }

  /** In a value that is `bare`, with no operator over it, a `$` key is far more likely a slip than data. */
  private copy(operand: unknown, depth: number, bare: boolean): unknown {
    if (types.isDate(operand)) return new Date(operand);
    if (Array.isArray(operand)) {
      this.count(operand.length, depth);
      return Array.from(operand, (item) => this.copy(item, depth + 1, bare));
    }
    if (!isPlain(operand)) return operand;
    const fields = this.entries(operand, depth).map(([name, field]) => {
      if (!bare || !isOperator(name)) return [name, this.copy(field, depth + 1, bare)];
      const next = 'Name a nested field by its path, as in { "a.b": { $gt: 1 } }, or put the value under $eq.';
      throw invalid(`The filter has ${quote(name)} inside a value to be matched. ${next}`);
    });
    return Object.fromEntries(fields);
  }

  private entries(record: Record<string, unknown>, depth: number): [string, unknown][] {
    const names = Object.keys(record);
    this.count(names.length, depth);
    return names.map((name) => [name, record[name]]);
  }

  private count(values: number, depth: number): void {
    if (depth >= this.maxDepth) {
      const problem = `A filter is nested more than ${this.maxDepth} levels deep`;
      throw new RedisDeltaError("LIMIT_EXCEEDED", `${problem}. Flatten it, or raise limits.maxDepth.`);
    }
    if (++this.objects > MAX_OBJECTS || (this.values += values) > MAX_VALUES) {
      const problem = `A filter has more than ${MAX_OBJECTS} objects or ${MAX_VALUES} values, counting each wherever it stands`;
      throw new RedisDeltaError("LIMIT_EXCEEDED", `${problem}. Split the search.`);
    }
  }
}

/** The test that a search's `filter` stands for, or nothing if every value passes. */
export function compileFilter(filter: unknown, maxDepth: number): Filter | undefined {
  if (filter == null || (isRecord(filter) && Object.keys(filter).length === 0)) return undefined;
  return new Compiler(maxDepth).filter(filter, 0);
}
