import { randomUUID } from "node:crypto";
import { BaseMessage, BaseMessageChunk, coerceMessageLikeToMessage } from "@langchain/core/messages";
import type { BaseMessageLike } from "@langchain/core/messages";
import { messagesStateReducer, type Messages } from "@langchain/langgraph";
import { copyValue } from "./copy-value.js";

/** By name too, since the application may have loaded LangGraph's other module format. */
export function isMessagesReducer(reducer: { name: string }): boolean {
  return reducer === messagesStateReducer || reducer.name === "messagesStateReducer";
}

/**
 * Turns a write into messages that all have ids. It is the default `prepare` of `messagesStateReducer`; pass it
 * yourself for a reducer that calls that one.
 */
export function stampMessageIds(write: Messages): Messages {
  const items = (Array.isArray(write) ? write : [write]) as BaseMessageLike[];
  const messages = items.map(stamp);
  return messages.every((message, i) => message === items[i]) ? write : messages;
}

/** As in the reducer, a message is stamped in place, so whoever streamed it sees the id, and a chunk is not. */
function stamp(item: BaseMessageLike): BaseMessage {
  const coerced = coerceMessageLikeToMessage(item);
  if (coerced.id != null) return coerced;
  const message = BaseMessageChunk.isInstance(coerced) ? copyValue(coerced) : coerced;
  message.id = message.lc_kwargs.id = randomUUID();
  return message;
}

export function isStampedList(value: unknown): boolean {
  return Array.isArray(value) && value.every(isStamped);
}

function isStamped(item: unknown): item is BaseMessage {
  return BaseMessage.isInstance(item) && item.id != null;
}

/**
 * `messagesStateReducer` visits the whole conversation on every call. Writes that only add or replace give the same
 * result in one call as in many, so replay joins them. A removal depends on what came before it, and stays apart.
 */
export function joinMessageWrites(writes: readonly unknown[]): unknown[] {
  const joined: unknown[] = [];
  let run: unknown[] | undefined;
  for (const write of writes) {
    const items: unknown[] = Array.isArray(write) ? write : [write];
    if (items.every((item) => isStamped(item) && item.type !== "remove")) {
      if (!run) joined.push((run = []));
      for (const item of items) run.push(item);
    } else {
      joined.push(write);
      run = undefined;
    }
  }
  return joined;
}
