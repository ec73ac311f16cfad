import { AIMessage } from "@langchain/core/messages";
import { Annotation, DeltaChannel, interrupt, messagesStateReducer, START, StateGraph } from "@langchain/langgraph";
import { DiffChannel } from "../../src/index.js";

export const concat = (list, write) => list.concat(write);
export const plain = (reducer = concat, initial = () => []) => Annotation({ reducer, default: initial });
export const diff = (options?) => new DiffChannel(concat, options);
export const diffMessages = (options?) => new DiffChannel(messagesStateReducer, options);
export const delta = (options?) => new DeltaChannel((list, writes) => list.concat(...writes), options);

export const thread = (thread_id = "t") => ({ configurable: { thread_id } });
export const texts = (messages) => messages.map((message) => message.content);
export const ids = (messages) => messages.map((message) => message.id);
export const range = (length) => Array.from({ length }, (_, i) => i);

export const stateGraph = (channels) => new StateGraph(Annotation.Root(channels));

/** Answers each turn with the length of the list so far. */
export function echo(log, checkpointer) {
  return stateGraph({ log })
    .addNode("reply", (state) => ({ log: [`r${state.log.length}`] }))
    .addEdge(START, "reply")
    .compile({ checkpointer });
}

export function chat(messages, checkpointer) {
  return stateGraph({ messages })
    .addNode("reply", (state) => ({ messages: [new AIMessage(`re: ${state.messages.at(-1).content}`)] }))
    .addEdge(START, "reply")
    .compile({ checkpointer });
}

/** `done` finishes while its sibling, a subgraph, waits for an answer. `ran` collects the nodes that completed. */
export function approval(channel, checkpointer, ran = []) {
  const step = (name, write) => () => {
    const log = [write()];
    ran.push(name);
    return { log };
  };
  const child = stateGraph({ log: channel() })
    .addNode(
      "draft",
      step("draft", () => "draft"),
    )
    .addNode(
      "ask",
      step("ask", () => `answer ${interrupt("ok?")}`),
    )
    .addEdge(START, "draft")
    .addEdge("draft", "ask")
    .compile();
  return stateGraph({ log: channel() })
    .addNode("child", child)
    .addNode(
      "done",
      step("done", () => "done"),
    )
    .addEdge(START, "child")
    .addEdge(START, "done")
    .compile({ checkpointer });
}

export async function historyOf(graph, config = thread()) {
  const states = [];
  for await (const state of graph.getStateHistory(config)) states.push(state);
  return states;
}

export const valuesOf = async (graph, config = thread()) => (await graph.getState(config)).values;
export const historyValues = async (graph) => (await historyOf(graph)).map((state) => state.values);
export const storedValue = async (saver, channel, config = thread()) =>
  (await saver.getTuple(config)).checkpoint.channel_values[channel];
