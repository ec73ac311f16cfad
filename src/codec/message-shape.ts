import type { Branch } from "../delta/node.js";
import { damaged } from "../errors.js";
import { type Fields, type MessageType, messageTypeOfKind } from "./message-types.js";
import { isStorable, pickFields } from "./own-fields.js";
import { setOwn } from "./set-own.js";

/**
 * A message is a container with fixed positions, less any that are undefined at its end:
 * 0 order, 1 content, 2 id, 3 additional_kwargs, 4 response_metadata, 5 name, 6-9 its type's fields, 10 extras,
 * 11 a record of any other fields, such as a subclass's.
 *
 * LangChain serialises a message from the keys of its `lc_kwargs`, so those are kept too. `order` has a letter for each
 * key that is a field, and a "+" for each that is not; `extras` is a record of the latter, with `undefined` for
 * one whose value is among the other fields.
 */
export const EXTRAS = 10;
export const OTHER_FIELDS = 11;
const BOOKKEEPING = ["lc_serializable", "lc_kwargs", "lc_namespace", "lc_direct_tool_output"];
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
  /** The keys that every message of the type has, in order. */
  readonly ownKeys: readonly string[];
}

const shapes = new Map<string, Shape[]>();

function findShape({ kind, items, length }: Branch): Shape {
  const [order] = items;
  const type = messageTypeOfKind(kind);
  if (!type || typeof order !== "string" || length > OTHER_FIELDS + 1) throw damaged("a value is of an unknown kind");
  if (shapes.size >= MAX_SHAPES) shapes.clear();
  let known = shapes.get(order);
  if (!known) shapes.set(order, (known = []));
  return (known[kind] ??= newShape(type, order));
}

function newShape(type: MessageType, order: string): Shape {
  const fields = [...COMMON, ...type.fields];
  const keys = order.split("").map((letter) => (letter === BLOCKS ? "contentBlocks" : fields[LETTERS.indexOf(letter)]));
  // A key that this codec does not know is left out, so that a message which has it is compared in full.
  const ownKeys = [...new Set([...Object.keys(type.create()), ...fields])].filter((key) => isStock(key, type));
  return { type, keys, ownKeys };
}

function isStock(key: string, { fields }: MessageType): boolean {
  return COMMON.includes(key) || BOOKKEEPING.includes(key) || key === "type" || fields.includes(key);
}

export function shapeOf(message: Branch): Shape {
  return (message.memo ??= findShape(message)) as Shape;
}

/** A key with no value counts for nothing, as serializers drop it. */
export function isUnset(message: Fields, kwargs: Fields, key: string): boolean {
  return kwargs[key] === undefined && message[key] === undefined;
}

function otherFieldsOf(message: Fields, type: MessageType): Fields | undefined {
  const isOther = (key: string): boolean =>
    key === "type" ? message.type !== type.name : !isStock(key, type) && message[key] !== undefined;
  return pickFields(message, Object.keys(message).filter(isOther));
}

/** The values at a message's positions. */
export function fieldsOf(message: Fields, type: MessageType): unknown[] {
  const { fields } = type;
  const others = otherFieldsOf(message, type);
  const kwargs = (message.lc_kwargs ?? {}) as Fields;
  const values: unknown[] = ["", message.content, message.id, message.additional_kwargs, message.response_metadata];
  values.push(message.name);
  for (const field of fields) values.push(message[field]);
  let order = "";
  for (const key of Object.keys(kwargs)) {
    if (isUnset(message, kwargs, key)) continue;
    const own = fields.indexOf(key);
    const letter = key === "contentBlocks" ? BLOCKS : LETTERS[own < 0 ? COMMON.indexOf(key) : COMMON.length + own];
    order += letter ?? "";
    // `new AIMessage({ ...message })` leaves the old message's bookkeeping, and a second copy of it, among the keys.
    if (letter || key.startsWith("lc_")) continue;
    const extra = Object.hasOwn(message, key) ? message[key] : kwargs[key];
    if (extra === undefined || !isStorable(extra)) continue;
    order += EXTRA;
    setOwn<unknown>((values[EXTRAS] ??= {}) as Fields, key, others && Object.hasOwn(others, key) ? undefined : extra);
  }
  if (others) values[OTHER_FIELDS] = others;
  values[0] = order;
  while (values[values.length - 1] === undefined) values.pop();
  return values;
}
