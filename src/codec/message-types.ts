import { isDeepStrictEqual } from "node:util";
import {
  AIMessage,
  AIMessageChunk,
  BaseMessage,
  ChatMessage,
  ChatMessageChunk,
  FunctionMessage,
  FunctionMessageChunk,
  HumanMessage,
  HumanMessageChunk,
  RemoveMessage,
  SystemMessage,
  SystemMessageChunk,
  ToolMessage,
  ToolMessageChunk,
} from "@langchain/core/messages";
import { Kind } from "../delta/node.js";
import { hasPrivateFields } from "./hidden-state.js";

/** A message as this codec handles it: a bag of fields. */
export type Fields = Record<string | symbol, unknown>;

export interface MessageType {
  readonly kind: number;
  /** The `type` field of its messages. */
  readonly name: string;
  readonly Class: unknown;
  readonly className: string;
  /** Its own fields, beyond those that every message has; at most four. */
  readonly fields: readonly string[];
  /** A new message of the class, whose fields are yet to be set. */
  readonly create: () => Fields;
}

const AI = ["tool_calls", "invalid_tool_calls", "usage_metadata"];
const TOOL = ["tool_call_id", "status", "artifact", "metadata"];

/** The position in this list is part of the stored format: only ever append. */
const CLASSES: [new (fields: never) => BaseMessage, string, string[]][] = [
  [HumanMessage, "human", []],
  [AIMessage, "ai", AI],
  [ToolMessage, "tool", TOOL],
  [SystemMessage, "system", []],
  [RemoveMessage, "remove", []],
  [ChatMessage, "generic", ["role"]],
  [FunctionMessage, "function", []],
  [HumanMessageChunk, "human", []],
  [AIMessageChunk, "ai", [...AI, "tool_call_chunks"]],
  [ToolMessageChunk, "tool", TOOL],
  [SystemMessageChunk, "system", []],
  [ChatMessageChunk, "generic", ["role"]],
  [FunctionMessageChunk, "function", []],
];
export const AI_KIND = Kind.FirstMessage + 1;
const FIRST_CHUNK = Kind.FirstMessage + 7;
const MESSAGE_BRAND = Symbol.for("langchain.message");

/** A constructor that lays out what LangChain's would for an empty message, in a tenth of the time. */
function quickConstructor(prototype: object, name: string, isChunk: boolean): new () => Fields {
  function Message(this: Fields): void {
    this.lc_serializable = true;
    this.lc_kwargs = undefined;
    this.lc_namespace = ["langchain_core", "messages"];
    this[MESSAGE_BRAND] = true;
    this.id = undefined;
    this.name = undefined;
    this.content = "";
    this.additional_kwargs = undefined;
    this.response_metadata = undefined;
    if (name === "tool") this.lc_direct_tool_output = true;
    this.type = name;
    if (name === "ai") {
      this.tool_calls = undefined;
      this.invalid_tool_calls = undefined;
      if (isChunk) this.tool_call_chunks = undefined;
      this.usage_metadata = undefined;
    } else if (name === "tool") {
      this.status = undefined;
      this.tool_call_id = undefined;
      this.metadata = undefined;
      this.artifact = undefined;
    }
  }
  Message.prototype = prototype;
  return Message as unknown as new () => Fields;
}

/** The quick constructor is used only where it is seen to give what the installed LangChain's gives. */
function creatorOf([Class, name, fields]: (typeof CLASSES)[number]): () => Fields {
  const construct = (): Fields => new Class({ content: "" } as never) as unknown as Fields;
  const Quick = quickConstructor(Class.prototype as object, name, Class === AIMessageChunk);
  const real = construct();
  const quick = new Quick();
  for (const field of ["lc_kwargs", "additional_kwargs", "response_metadata", ...fields]) {
    if (field in quick) quick[field] = real[field];
  }
  const alike = isDeepStrictEqual(quick, real) && isDeepStrictEqual(Reflect.ownKeys(quick), Reflect.ownKeys(real));
  return alike && !hasPrivateFields(real) ? () => new Quick() : construct;
}

const TYPES: MessageType[] = CLASSES.map((row, i) => {
  let create: (() => Fields) | undefined;
  const [Class, name, fields] = row;
  return {
    kind: Kind.FirstMessage + i,
    name,
    Class,
    className: Class.name,
    fields,
    create: () => (create ??= creatorOf(row))(),
  };
});
const BY_PROTOTYPE = new Map<unknown, MessageType>(CLASSES.map(([Class], i) => [Class.prototype, TYPES[i]]));

export function messageTypeOfKind(kind: number): MessageType | undefined {
  return TYPES[kind - Kind.FirstMessage];
}

export function messageTypeOfPrototype(prototype: unknown): MessageType | undefined {
  return BY_PROTOTYPE.get(prototype);
}

/** The type for a message of a subclass, or one made by another copy of LangChain. */
export function nearestMessageType(value: object): MessageType | undefined {
  if (!BaseMessage.isInstance(value)) return undefined;
  const chunk = value.type !== "system" ? "concat" in value : value.lc_id.at(-1)?.endsWith("Chunk") === true;
  return TYPES.find((type) => type.name === value.type && type.kind >= FIRST_CHUNK === chunk);
}
