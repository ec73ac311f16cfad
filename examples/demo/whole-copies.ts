import type { BaseMessage } from "@langchain/core/messages";
import { MemorySaver } from "@langchain/langgraph";

/**
 * The bytes that a saver would hold if it stored the list again, with LangGraph's serializer, each time it gained a
 * message. That is the least a saver of whole values stores for this agent; `MemorySaver` copies the list at every step.
 */
export async function wholeCopyBytes(messages: BaseMessage[]): Promise<number> {
  const { serde } = new MemorySaver();
  let [list, total] = [0, 0];
  for (const message of messages) {
    const [, serialized] = await serde.dumpsTyped(message);
    list += serialized.length;
    total += list;
  }
  return total;
}
