import { type Branch, EMPTY_LIST, EMPTY_RECORD, type Node } from "../delta/node.js";
import { EXTRAS, OTHER_FIELDS, type Shape, shapeOf } from "./message-shape.js";
import { AI_KIND, type Fields } from "./message-types.js";
import { defineFields } from "./own-fields.js";
import { setOwn } from "./set-own.js";

// This runs for every message at every read. Fields are spelled out, which lets the engine specialise each store.

/**
 * Fields are set on an empty message, not passed to its constructor, which would parse tool calls again and rewrite
 * content blocks: what comes back is what was written.
 */
export function restoreMessage(node: Branch, restore: (node: Node) => unknown): Fields {
  const { items, length } = node;
  const { type, keys } = shapeOf(node);
  const message = type.create();
  message.content = typeof items[1] === "string" ? items[1] : restore(items[1]);
  message.id = typeof items[2] === "string" ? items[2] : restore(items[2]);
  message.additional_kwargs = items[3] === EMPTY_RECORD ? {} : restore(items[3]);
  message.response_metadata = items[4] === EMPTY_RECORD ? {} : restore(items[4]);
  if (length > 5) message.name = restore(items[5]);
  if (type.kind === AI_KIND) {
    message.tool_calls = items[6] === EMPTY_LIST ? [] : restore(items[6]);
    message.invalid_tool_calls = items[7] === EMPTY_LIST ? [] : restore(items[7]);
    if (length > 8) message.usage_metadata = restore(items[8]);
  } else {
    for (let i = 0; i < type.fields.length; i++) setTypeField(message, type.fields[i], restore(items[6 + i]));
  }
  if (length > OTHER_FIELDS) defineFields(message, restore(items[OTHER_FIELDS]));
  const extras = length > EXTRAS ? Object.entries(restore(items[EXTRAS]) ?? {}) : undefined;
  message.lc_kwargs = restoreKwargs(message, keys, extras);
  return message;
}

export function setTypeField(message: Fields, field: string, value: unknown): void {
  if (value !== undefined || field in message) message[field] = value;
}

export function restoreKwargs(message: Fields, keys: Shape["keys"], extras: [string, unknown][] | undefined): Fields {
  const kwargs: Fields = {};
  let blocks = false;
  for (let i = 0; i < keys.length; i++) {
    const key = keys[i];
    if (key === "content") kwargs.content = message.content;
    else if (key === "id") kwargs.id = message.id;
    else if (key === "additional_kwargs") kwargs.additional_kwargs = message.additional_kwargs;
    else if (key === "response_metadata") kwargs.response_metadata = message.response_metadata;
    else if (key === "tool_calls") kwargs.tool_calls = message.tool_calls;
    else if (key === "invalid_tool_calls") kwargs.invalid_tool_calls = message.invalid_tool_calls;
    else if (key !== undefined) {
      blocks ||= key === "contentBlocks";
      kwargs[key] = key === "contentBlocks" ? message.content : message[key];
    } else if (extras?.length) {
      const [name, value] = extras.shift()!;
      setOwn(kwargs, name, value === undefined ? message[name] : value);
    }
  }
  // As LangChain's constructor leaves it when the content is standard blocks.
  if (blocks && "content" in kwargs && (message.response_metadata as Fields | undefined)?.output_version === "v1") {
    kwargs.content = undefined;
  }
  return kwargs;
}
