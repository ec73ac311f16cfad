import { type BaseChannel, DeltaChannel, messagesDeltaReducer, messagesStateReducer } from "@langchain/langgraph";
import { DiffChannel } from "langgraph-redis-delta";
import type { ChannelKind } from "./contenders.js";

/** The three ways to hold `messages`, each with its default settings. */
export const CHANNELS: Record<ChannelKind, (() => BaseChannel) | undefined> = {
  plain: undefined,
  diff: () => new DiffChannel(messagesStateReducer),
  delta: () => new DeltaChannel(messagesDeltaReducer),
};
