import type { BaseMessage } from "@langchain/core/messages";
import type { RunnableConfig } from "@langchain/core/runnables";
import type { BaseChannel, BaseCheckpointSaver, StateSnapshot } from "@langchain/langgraph";
import type { Prose } from "./prose.js";

export const MESSAGE_LENGTH = 400;

export interface Setup {
  checkpointer: BaseCheckpointSaver;
  prose: Prose;
  /** Makes the `messages` channel, in place of the ordinary one. The two prebuilt agents keep their own. */
  channel?: (() => BaseChannel) | undefined;
}

/** What the workloads' compiled graphs have in common. */
export interface Graph {
  invoke(input: { messages: BaseMessage[] }, config: RunnableConfig): Promise<{ messages: BaseMessage[] }>;
  getState(config: RunnableConfig): Promise<StateSnapshot>;
  getStateHistory(config: RunnableConfig, options?: { limit: number }): AsyncIterable<StateSnapshot>;
}

export interface Workload {
  title: string;
  build(setup: Setup): Graph | Promise<Graph>;
  /** How many messages a thread must hold after so many turns. */
  messagesAfter(turns: number): number;
  /** The first turn's input, where it differs from the others. */
  opening?(prose: Prose): BaseMessage;
}
