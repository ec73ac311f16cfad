import { Branch, type Node } from "../delta/node.js";
import { damaged } from "../errors.js";
import type { Fields, MessageType } from "./message-types.js";
import { setOwn } from "./set-own.js";

/**
 * A message is a container with fixed positions, less any that are undefined at its end:
 * 0 order, 1 content, 2 id, 3 additional_kwargs, 4 response_metadata, 5 name, 6-9 its type's own fields, 10 extras.
 *
 * LangChain serialises a message from the keys of its `lc_kwargs`, so those are kept too. `order` has a letter for each
 * key that is a field, and a "+" for each that is not; `extras` is a record of the latter.
 */
const COMMON = ["content", "id", "additional_kwargs", "response_metadata", "name"];
const FIRST_OWN = 1 + COMMON.length;
const EXTRAS = 10;
const LETTERS = "cikrn0123";
const BLOCKS = "b";
const EXTRA = "+";
const MAX_ORDERS = 512;

const keysByOrder = new Map<MessageType, Map<string, (string | undefined)[]>>();

/** The keys that `order` stands for, with `undefined` for an extra. */
function keysOf(type: MessageType, order: string): (string | undefined)[] {
  let orders = keysByOrder.get(type);
  const known = orders?.get(order);
  if (known) return known;
  if (!orders || orders.size >= MAX_ORDERS) keysByOrder.set(type, (orders = new Map()));
  const fields = [...COMMON, ...type.fields];
  const keys = order.split("").map((letter) => (letter === BLOCKS ? "contentBlocks" : fields[LETTERS.indexOf(letter)]));
  orders.set(order, keys);
  return keys;
}

function hasOrder(message: Fields, keys: readonly (string | undefined)[]): boolean {
  const kwargs = message.lc_kwargs as Fields;
  let next = 0;
  for (const key in kwargs) {
    if (kwargs[key] === undefined && message[key] === undefined) continue;
    if (key !== keys[next++]) return false;
  }
  return next === keys.length;
}

function describeKwargs(message: Fields, type: MessageType): [order: string, extras: Fields | undefined] {
  const kwargs = (message.lc_kwargs ?? {}) as Fields;
  const fields = [...COMMON, ...type.fields];
  let order = "";
  let extras: Fields | undefined;
  for (const key of Object.keys(kwargs)) {
    // `new AIMessage({ ...message })` leaves the old message's bookkeeping, and a second copy of it, among the keys.
    if (key.startsWith("lc_") || (kwargs[key] === undefined && message[key] === undefined)) continue;
    const letter = key === "contentBlocks" ? BLOCKS : LETTERS[fields.indexOf(key)];
    const extra = letter ? undefined : Object.hasOwn(message, key) ? message[key] : kwargs[key];
    if (letter) order += letter;
    else if (extra !== undefined && typeof extra !== "function" && typeof extra !== "symbol") {
      order += EXTRA;
      setOwn<unknown>((extras ??= {}), key, extra);
    }
  }
  return [order, extras];
}

interface Capturer {
  node(value: unknown, hint: Node, depth: number): Node;
}

const NO_ITEMS: readonly Node[] = [];

/** The node for a message: `hint` itself when nothing differs from it. This runs for every message at every step. */
export function captureMessage(message: Fields, type: MessageType, hint: Node, using: Capturer, depth: number): Node {
  const old = hint instanceof Branch && hint.kind === type.kind ? hint.items : NO_ITEMS;
  let order = old[0];
  let extras: Node;
  if (typeof order !== "string" || !hasOrder(message, keysOf(type, order))) {
    const described = describeKwargs(message, type);
    order = described[0];
    extras = using.node(described[1], old[EXTRAS], depth);
  }
  const { fields } = type;
  const content = using.node(message.content, old[1], depth);
  const id = using.node(message.id, old[2], depth);
  const kwargs = using.node(message.additional_kwargs, old[3], depth);
  const response = using.node(message.response_metadata, old[4], depth);
  const name = using.node(message.name, old[5], depth);
  const own0 = fields.length > 0 ? using.node(message[fields[0]], old[6], depth) : undefined;
  const own1 = fields.length > 1 ? using.node(message[fields[1]], old[7], depth) : undefined;
  const own2 = fields.length > 2 ? using.node(message[fields[2]], old[8], depth) : undefined;
  const own3 = fields.length > 3 ? using.node(message[fields[3]], old[9], depth) : undefined;
  const sameCommon = order === old[0] && Object.is(content, old[1]) && Object.is(id, old[2]) && kwargs === old[3];
  const sameOwn = Object.is(own0, old[6]) && Object.is(own1, old[7]) && Object.is(own2, old[8]) && own3 === old[9];
  if (sameCommon && sameOwn && response === old[4] && name === old[5] && extras === old[EXTRAS]) return hint;
  const items = [order, content, id, kwargs, response, name, own0, own1, own2, own3, extras];
  return new Branch(type.kind, items.slice(0, items.findLastIndex((item) => item !== undefined) + 1));
}

/**
 * Fields are set on an empty message, not passed to its constructor, which would parse tool calls again and rewrite
 * content blocks: what comes back is what was written.
 */
export function restoreMessage(node: Branch, type: MessageType, restore: (node: Node) => unknown): Fields {
  const { items } = node;
  if (typeof items[0] !== "string" || node.length > EXTRAS + 1) throw damaged("a message has an unknown layout");
  const message = type.create();
  message.content = restore(items[1]);
  message.id = restore(items[2]);
  message.additional_kwargs = restore(items[3]);
  message.response_metadata = restore(items[4]);
  message.name = restore(items[5]);
  for (let i = 0; i < type.fields.length; i++) {
    const value = restore(items[FIRST_OWN + i]);
    if (value !== undefined || type.fields[i] in message) message[type.fields[i]] = value;
  }
  const extras = node.length > EXTRAS ? Object.entries(restore(items[EXTRAS]) ?? {}) : undefined;
  message.lc_kwargs = restoreKwargs(message, keysOf(type, items[0]), extras);
  return message;
}

function restoreKwargs(message: Fields, keys: readonly (string | undefined)[], extras?: [string, unknown][]): Fields {
  const kwargs: Fields = {};
  for (const key of keys) {
    // The common keys are spelled out, which lets the engine specialise each store.
    if (key === "content") kwargs.content = message.content;
    else if (key === "id") kwargs.id = message.id;
    else if (key === "additional_kwargs") kwargs.additional_kwargs = message.additional_kwargs;
    else if (key === "response_metadata") kwargs.response_metadata = message.response_metadata;
    else if (key === "tool_calls") kwargs.tool_calls = message.tool_calls;
    else if (key === "invalid_tool_calls") kwargs.invalid_tool_calls = message.invalid_tool_calls;
    else if (key === "contentBlocks") kwargs.contentBlocks = message.content;
    else if (key !== undefined) kwargs[key] = message[key];
    else if (extras?.length) setOwn(kwargs, ...extras.shift()!);
  }
  // As LangChain's constructor leaves it when the content is standard blocks.
  if (kwargs.contentBlocks && (message.response_metadata as Fields | undefined)?.output_version === "v1") {
    if ("content" in kwargs) kwargs.content = undefined;
  }
  return kwargs;
}
