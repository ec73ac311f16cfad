import { quote, RedisDeltaError } from "../errors.js";

/** A use of `this.#name` that is not a call. The language has no other way to tell that a class has private fields. */
const PRIVATE_FIELD = /\bthis\.#[\p{ID_Continue}$]+(?![\p{ID_Continue}$(])/u;
const withPrivateFields = new WeakMap<object, boolean>();

/** The prototypes of `value`, short of its realm's `Object.prototype`. */
function prototypesOf(value: object): object[] {
  const prototypes: object[] = [];
  for (let next = Reflect.getPrototypeOf(value); next; next = Reflect.getPrototypeOf(next)) prototypes.push(next);
  return prototypes.slice(0, -1);
}

/** Whether a class of `value` has private fields. The class named `known`, and those it extends, do not count. */
export function hasPrivateFields(value: object, known?: string): boolean {
  for (const prototype of prototypesOf(value)) {
    const Class: unknown = prototype.constructor;
    if (typeof Class !== "function") continue;
    if (Class.name === known) break;
    if (!withPrivateFields.has(Class)) withPrivateFields.set(Class, PRIVATE_FIELD.test(String(Class)));
    if (withPrivateFields.get(Class)) return true;
  }
  return false;
}

function hasGetters(prototype: object): boolean {
  return Object.values(Object.getOwnPropertyDescriptors(prototype)).some((property) => property.get !== undefined);
}

/** Whether an instance holds something that its own fields do not show, as a `Promise` or a `Response` does. */
export function hidesState(value: object): boolean {
  if (hasPrivateFields(value)) return true;
  return Object.keys(value).length === 0 && (Symbol.toStringTag in value || prototypesOf(value).some(hasGetters));
}

export function classNameOf(value: object): string {
  const name = (value.constructor as { name?: string } | undefined)?.name;
  return name && name !== "Object" ? name : tagOf(value);
}

/** The name that a built-in class has in every realm. */
export function tagOf(value: object): string {
  return Object.prototype.toString.call(value).slice("[object ".length, -1);
}

export function stateIsHidden(value: object): RedisDeltaError {
  const problem = `A ${quote(classNameOf(value))} keeps its state private, so it would be stored without it`;
  const next = "Store the data that it holds in public fields, or keep it in an UntrackedValue channel.";
  return new RedisDeltaError("UNSUPPORTED_VALUE", `${problem}. ${next}`);
}
