import { randomUUID } from "node:crypto";
import { BaseChatModel } from "@langchain/core/language_models/chat_models";
import { AIMessage, type BaseMessage } from "@langchain/core/messages";
import type { ChatResult } from "@langchain/core/outputs";

export interface Script {
  toolCall(): { name: string; args: Record<string, unknown> };
  answer(): string;
  /** Stands for the time that a real model takes. */
  wait?(): Promise<unknown>;
}

/** A chat model without an API key: it meets each question with one tool call, and the tool's result with an answer. */
export class ScriptedModel extends BaseChatModel {
  readonly #script: Script;

  constructor(script: Script) {
    super({});
    this.#script = script;
  }

  /** A context that never fills, so that no middleware summarises the history away. */
  override get profile() {
    return { maxInputTokens: 1e9 };
  }

  _llmType(): string {
    return "scripted";
  }

  override bindTools(): this {
    return this;
  }

  async _generate(messages: BaseMessage[]): Promise<ChatResult> {
    if (this.#script.wait) await this.#script.wait();
    const message =
      messages.at(-1)?.type === "tool"
        ? new AIMessage(this.#script.answer())
        : new AIMessage({ content: "", tool_calls: [{ id: `call_${randomUUID()}`, ...this.#script.toolCall() }] });
    return { generations: [{ text: message.text, message }] };
  }
}
