import type { Branch } from "../delta/node.js";
import { damaged } from "../errors.js";
import { type Fields, type MessageType, messageTypeOfKind } from "./message-types.js";
import { setOwn } from "./set-own.js";

/**
 * A message is a container with fixed positions, less any that are undefined at its end:
 * 0 order, 1 content, 2 id, 3 additional_kwargs, 4 response_metadata, 5 name, 6-9 its type's own fields, 10 extras.
 *
 * LangChain serialises a message from the keys of its `lc_kwargs`, so those are kept too. `order` has a letter for each
 * key that is a field, and a "+" for each that is not; `extras` is a record of the latter.
 */
export const EXTRAS = 10;
const COMMON = ["content", "id", "additional_kwargs", "response_metadata", "name"];
const LETTERS = "cikrn0123";
const BLOCKS = "b";
const EXTRA = "+";
const MAX_SHAPES = 1024;

/** What messages of one type with the same keys have in common. */
export interface Shape {
  readonly type: MessageType;
  /** The keys of `lc_kwargs` in order, with `undefined` for an extra. */
  readonly keys: readonly (string | undefined)[];
}

const shapes = new Map<string, Shape[]>();

function findShape({ kind, items, length }: Branch): Shape {
  const [order] = items;
  const type = messageTypeOfKind(kind);
  if (!type || typeof order !== "string" || length > EXTRAS + 1) throw damaged("a value is of an unknown kind");
  if (shapes.size >= MAX_SHAPES) shapes.clear();
  let known = shapes.get(order);
  if (!known) shapes.set(order, (known = []));
  const keyOf = (letter: string): string | undefined =>
    letter === BLOCKS ? "contentBlocks" : [...COMMON, ...type.fields][LETTERS.indexOf(letter)];
  return (known[kind] ??= { type, keys: order.split("").map(keyOf) });
}

export function shapeOf(message: Branch): Shape {
  return (message.memo ??= findShape(message)) as Shape;
}

/** A key with no value counts for nothing, as serializers drop it. */
export function isUnset(message: Fields, kwargs: Fields, key: string): boolean {
  return kwargs[key] === undefined && message[key] === undefined;
}

export function extraOf(message: Fields, kwargs: Fields, key: string): unknown {
  return Object.hasOwn(message, key) ? message[key] : kwargs[key];
}

/** The values at a message's positions. */
export function fieldsOf(message: Fields, { fields }: MessageType): unknown[] {
  const kwargs = (message.lc_kwargs ?? {}) as Fields;
  const values: unknown[] = ["", message.content, message.id, message.additional_kwargs, message.response_metadata];
  values.push(message.name);
  for (const field of fields) values.push(message[field]);
  let order = "";
  for (const key of Object.keys(kwargs)) {
    if (isUnset(message, kwargs, key)) continue;
    const own = fields.indexOf(key);
    const letter = key === "contentBlocks" ? BLOCKS : LETTERS[own < 0 ? COMMON.indexOf(key) : COMMON.length + own];
    // `new AIMessage({ ...message })` leaves the old message's bookkeeping, and a second copy of it, among the keys.
    const extra = letter || key.startsWith("lc_") ? undefined : extraOf(message, kwargs, key);
    if (letter) order += letter;
    else if (extra !== undefined && typeof extra !== "function" && typeof extra !== "symbol") {
      order += EXTRA;
      setOwn<unknown>((values[EXTRAS] ??= {}) as Fields, key, extra);
    }
  }
  values[0] = order;
  while (values[values.length - 1] === undefined) values.pop();
  return values;
}
