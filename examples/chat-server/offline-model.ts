import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { BaseChatModel } from "@langchain/core/language_models/chat_models";
import { AIMessage, AIMessageChunk, type BaseMessage, ToolMessage } from "@langchain/core/messages";
import { ChatGenerationChunk, type ChatResult } from "@langchain/core/outputs";

/** Resolves when the model may say a word. */
export type Pace = (word: string, signal: AbortSignal | undefined) => Promise<unknown>;

const WORD_MS = 40;

const EXPLANATION = `This answer is a run. A worker writes it to Redis word by word, and any server can read it from there.

So refresh the page, or open it in a second tab: the answer goes on. If the worker dies, another takes over from the last \
step that was stored. Stop reaches the run wherever it is, and an approval can wait for days without holding a process.`;

function replyTo({ type, text }: BaseMessage): AIMessageChunk[] {
  const [, verb = "", rest] = /^(\w+)\s*(.*)$/s.exec(type === "human" ? text : "") ?? [];
  const name = verb.toLowerCase();
  const args = new Map<string, object>([
    ["remember", { fact: rest }],
    ["refund", { order: rest }],
    ["recall", {}],
  ]).get(name);
  if (args) {
    const call = { id: randomUUID(), index: 0, name, args: JSON.stringify(args) };
    return [new AIMessageChunk({ content: "", tool_call_chunks: [call] })];
  }
  const answer = type === "tool" ? text : name === "explain" ? EXPLANATION : `You said: ${text}`;
  return answer.split(/(?<=\s)(?=\S)/).map((word) => new AIMessageChunk(word));
}

/** Providers refuse a tool call that is not followed by its result, so their stand-in does too. */
function assertCallsAnswered(messages: BaseMessage[]): void {
  const open = new Set<string | undefined>();
  for (const message of messages) {
    if (ToolMessage.isInstance(message)) open.delete(message.tool_call_id);
    else if (open.size > 0) break;
    else if (AIMessage.isInstance(message)) message.tool_calls?.forEach(({ id }) => open.add(id));
  }
  if (open.size > 0) throw new Error("A tool call has no result.");
}

/** Stands in for a real model. It calls the tool that a message starts with, and repeats anything else word by word. */
export class OfflineModel extends BaseChatModel {
  constructor(private readonly pace: Pace = (_word, signal) => sleep(WORD_MS, undefined, { signal })) {
    super({});
  }

  _llmType(): string {
    return "offline";
  }

  override bindTools(): this {
    return this;
  }

  override async *_streamResponseChunks(
    messages: BaseMessage[],
    { signal }: this["ParsedCallOptions"],
  ): AsyncGenerator<ChatGenerationChunk> {
    assertCallsAnswered(messages);
    for (const message of replyTo(messages.at(-1)!)) {
      await this.pace(message.text, signal);
      yield new ChatGenerationChunk({ text: message.text, message });
    }
  }

  async _generate(messages: BaseMessage[], options: this["ParsedCallOptions"]): Promise<ChatResult> {
    const chunks: ChatGenerationChunk[] = [];
    for await (const chunk of this._streamResponseChunks(messages, options)) chunks.push(chunk);
    return { generations: [chunks.reduce((whole, chunk) => whole.concat(chunk))] };
  }
}
