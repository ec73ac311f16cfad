import { createHash, randomUUID } from "node:crypto";
import type { BaseChatModel } from "@langchain/core/language_models/chat_models";
import { AIMessage, type BaseMessage, ToolMessage } from "@langchain/core/messages";
import { interrupt } from "@langchain/langgraph";
import { createAgent, createMiddleware, tool, type ToolRuntime } from "langchain";
import type { RedisDeltaSaver } from "langgraph-redis-delta";
import type { RedisStore } from "langgraph-redis-delta/store";
import { z } from "zod";
import type { Approval } from "./shapes.js";

/** What the agent needs from outside. */
export interface Services {
  model: BaseChatModel;
  /** A worker may die just after it has paid, and the next then asks again with the same `key`. Pay once for each. */
  payBack(refund: { order: string; key: string; signal: AbortSignal | undefined }): Promise<unknown>;
}

export type Assistant = ReturnType<typeof createAssistant>;

/** LangGraph refuses a label with a dot in it, and a user's id may be an email address. */
export const memoriesOf = (user: string): string[] => ["memories", createHash("sha256").update(user).digest("hex")];

function withEveryResult(messages: BaseMessage[]): BaseMessage[] {
  const answered = new Set(messages.filter((message) => ToolMessage.isInstance(message)).map((m) => m.tool_call_id));
  const content = "The call was stopped before it gave a result. It may have taken effect.";
  return messages.flatMap((message) => {
    const open = (AIMessage.isInstance(message) && message.tool_calls?.filter(({ id }) => !answered.has(id!))) || [];
    return [message, ...open.map(({ id, name }) => new ToolMessage({ tool_call_id: id!, name, content }))];
  });
}

/** A run that is stopped or fails in a tool leaves a call with no result, which a model's provider would refuse. */
const closeStoppedCalls = createMiddleware({
  name: "closeStoppedCalls",
  wrapModelCall: (request, call) => call({ ...request, messages: withEveryResult(request.messages) }),
});

export function createAssistant(saver: RedisDeltaSaver, store: RedisStore, services: Services) {
  const remember = tool(
    async ({ fact }, { configurable }) => {
      const [namespace, key] = [memoriesOf(configurable.user_id), randomUUID()];
      await store.put(namespace, key, { fact });
      // An erasure takes the threads first and the memories second. If the thread is still there, it will find this one.
      if (!(await saver.getThreadInfo(configurable.thread_id))) await store.delete(namespace, key);
      return "I will remember that.";
    },
    { name: "remember", description: "Keeps a fact about the user.", schema: z.object({ fact: z.string() }) },
  );

  const recall = tool(
    async (_, { configurable }) => {
      const items = await store.search(memoriesOf(configurable.user_id), { limit: 20 });
      return items.map(({ value }) => value.fact).join("; ") || "I know nothing about you.";
    },
    { name: "recall", description: "Lists what is known about the user.", schema: z.object({}) },
  );

  const refund = tool(
    async ({ order }, { toolCallId: callId, signal }: ToolRuntime) => {
      const { approved } = interrupt<Approval, { approved: boolean }>({ callId, question: `Refund ${order}?` });
      if (!approved) return "Nothing was refunded.";
      await services.payBack({ order, key: callId, signal });
      return `Refunded ${order}.`;
    },
    {
      name: "refund",
      description: "Refunds an order, once the user approves.",
      schema: z.object({ order: z.string() }),
    },
  );

  const tools = [remember, recall, refund];
  return createAgent({ model: services.model, tools, middleware: [closeStoppedCalls], checkpointer: saver, store })
    .graph;
}
