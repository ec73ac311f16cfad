import { AIMessage, RemoveMessage } from "@langchain/core/messages";
import { Annotation, entrypoint, getPreviousState, MessagesAnnotation, Send } from "@langchain/langgraph";
import { START, StateGraph, task } from "@langchain/langgraph";
import { describe, expect, it } from "vitest";
import { encryptingSerde } from "../support/encrypting-serde.js";
import { threadConfig } from "../support/scripted-thread.js";
import { answerTo, ask, chatGraph, question, reply } from "../support/graphs.js";
import { scriptedAgent } from "../support/scripted-agent.js";
import { useKeyspace } from "../support/use-keyspace.js";

const keyspace = useKeyspace();

const oneNode = (state, node) => new StateGraph(state).addNode("node", node).addEdge(START, "node");
const last = ({ messages }) => messages.at(-1).content;
const withInput = (fields) => Annotation.Root({ text: Annotation(), ...fields });
const asText = (turn: number) => ({ text: question(turn) });
const answer = task("answer", async (messages) => reply({ messages }).messages);

/** Each has a graph, and an input if that is not a message. All write about 800 characters a turn, the agent 1,200. */
const WORKLOADS = {
  "a chat": { graph: chatGraph },
  "createAgent with a tool": { graph: scriptedAgent },
  "a subgraph each turn": {
    graph: (checkpointer) => oneNode(MessagesAnnotation, chatGraph()).compile({ checkpointer }),
  },
  "a subagent with messages of its own": {
    graph: (checkpointer) =>
      oneNode(MessagesAnnotation, async (state) => {
        const { messages } = await chatGraph().invoke({ messages: [last(state)] });
        return { messages: messages.slice(-1) };
      }).compile({ checkpointer }),
  },
  "Sends that carry the history": {
    graph: (checkpointer) =>
      new StateGraph(MessagesAnnotation)
        .addNode("work", ({ worker, history }) => (worker === 0 ? reply({ messages: history }) : {}))
        .addConditionalEdges(START, (state) =>
          [0, 1, 2].map((worker) => new Send("work", { worker, history: state.messages })),
        )
        .compile({ checkpointer }),
  },
  "the functional API": {
    graph: (checkpointer) =>
      entrypoint({ name: "chat", checkpointer }, async (input) => {
        const messages = [...(getPreviousState() ?? []), ...input.messages];
        return [...messages, ...(await answer(messages))];
      }),
  },
  "a node that returns the whole list": {
    graph: (checkpointer) =>
      oneNode(withInput({ lines: Annotation() }), ({ text, lines = [] }) => ({
        lines: [...lines, text, answerTo(text)],
      })).compile({ checkpointer }),
    input: asText,
  },
  "a growing record": {
    graph: (checkpointer) =>
      oneNode(withInput({ project: Annotation() }), ({ text, project }) => ({
        project: {
          name: "notes",
          files: { ...project?.files, [text.slice(0, 20)]: { text, summary: answerTo(text) } },
        },
      })).compile({ checkpointer }),
    input: asText,
  },
  "a growing string": {
    graph: (checkpointer) =>
      oneNode(withInput({ draft: Annotation() }), ({ text, draft = "" }) => ({
        draft: draft + text + answerTo(text),
      })).compile({ checkpointer }),
    input: asText,
  },
  "replies that all have the same metadata": {
    graph: (checkpointer) =>
      oneNode(MessagesAnnotation, (state) => ({
        messages: [new AIMessage({ content: answerTo(last(state)), response_metadata: { model: question(-1) } })],
      })).compile({ checkpointer }),
  },
  "replies that have ids, and all the same metadata": {
    graph: (checkpointer) =>
      oneNode(MessagesAnnotation, (state) => {
        const response_metadata = { model: question(-1).slice(0, 130) };
        const id = `reply ${state.messages.length}`;
        return { messages: [new AIMessage({ id, content: answerTo(last(state)), response_metadata })] };
      }).compile({ checkpointer }),
  },
  "a second channel that collects each reply's text": {
    graph: (checkpointer) =>
      oneNode(Annotation.Root({ ...MessagesAnnotation.spec, answers: Annotation() }), (state) => ({
        ...reply(state),
        answers: [...(state.answers ?? []), answerTo(last(state))],
      })).compile({ checkpointer }),
  },
  "a sliding window": {
    graph: (checkpointer) =>
      oneNode(MessagesAnnotation, (state) => ({
        messages: [...state.messages.slice(0, -9).map(({ id }) => new RemoveMessage({ id })), ...reply(state).messages],
      })).compile({ checkpointer }),
  },
};

describe.each([
  { mode: "one saver", options: {}, reuse: true },
  { mode: "a new saver each turn", options: {} },
  { mode: "a new, encrypting saver each turn", options: { serde: encryptingSerde() } },
])("storage grows linearly with $mode", ({ options, reuse }) => {
  it.each(Object.entries(WORKLOADS))("on %s", async (_name, { graph, input = ask }) => {
    const turns = options.serde ? 20 : 30;
    const sizes = [];
    let saver = keyspace.saver(options);
    for (let turn = 1; turn <= 2 * turns; turn++) {
      await graph(saver).invoke(input(turn), threadConfig());
      const isWeighed = turn % turns === 0;
      if (isWeighed || !reuse) saver = await saver.end().then(() => keyspace.saver(options));
      if (isWeighed) sizes.push(await keyspace.bytes());
    }
    expect(sizes[0]).toBeGreaterThan(turns * 400);
    expect(sizes[1] / sizes[0]).toBeLessThan(2.2);
    // One whole copy of the state in each turn would average 20 times the text.
    expect(sizes[1] / (2 * turns * 800)).toBeLessThan(options.serde ? 8 : 3);
  });
});
