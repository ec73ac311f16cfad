import { randomUUID } from "node:crypto";
import { HumanMessage } from "@langchain/core/messages";
import { agent, deepAgent } from "./agents.js";
import { attachment, chat, plainChat, send, slidingWindow, subgraph } from "./graphs.js";
import { Prose } from "./prose.js";
import { type Graph, MESSAGE_LENGTH, type Setup, type Workload } from "./workload.js";

export const WORKLOADS = {
  chat,
  "plain-chat": plainChat,
  agent,
  subgraph,
  send,
  window: slidingWindow,
  "deep-agent": deepAgent,
  attachment,
};
export type WorkloadName = keyof typeof WORKLOADS;

export interface ConversationOptions {
  channel?: Setup["channel"];
  threadId?: string;
  prose?: Prose;
}

/**
 * One thread of a workload, which any saver can continue:
 *
 *     const conversation = new Conversation("subgraph");
 *     await conversation.talk(await conversation.graphOn(saver), 20);
 */
export class Conversation {
  readonly threadId: string;
  readonly prose: Prose;
  turns = 0;
  readonly #workload: Workload;
  readonly #channel: Setup["channel"];

  constructor(name: WorkloadName, { channel, threadId = randomUUID(), prose = new Prose() }: ConversationOptions = {}) {
    this.#workload = WORKLOADS[name];
    this.#channel = channel;
    this.threadId = threadId;
    this.prose = prose;
  }

  get config() {
    return { configurable: { thread_id: this.threadId } };
  }

  async graphOn(checkpointer: Setup["checkpointer"]): Promise<Graph> {
    return this.#workload.build({ checkpointer, prose: this.prose, channel: this.#channel });
  }

  async talk(graph: Graph, turns = 1): Promise<void> {
    for (let turn = 0; turn < turns; turn++) {
      const opening = this.turns++ === 0 ? this.#workload.opening?.(this.prose) : undefined;
      const input = opening ?? new HumanMessage(this.prose.next(MESSAGE_LENGTH));
      this.#check((await graph.invoke({ messages: [input] }, this.config)).messages);
    }
  }

  async read(graph: Graph): Promise<void> {
    this.#check((await graph.getState(this.config)).values.messages);
  }

  /** A saver that lost the history would otherwise win every measurement. */
  #check(messages: unknown[] = []): void {
    const expected = this.#workload.messagesAfter(this.turns);
    if (messages.length !== expected) {
      throw new Error(
        `${this.#workload.title}: ${messages.length} messages after ${this.turns} turns, not ${expected}.`,
      );
    }
  }
}
