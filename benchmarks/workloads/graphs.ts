import { createHash } from "node:crypto";
import { AIMessage, type BaseMessage, HumanMessage, RemoveMessage } from "@langchain/core/messages";
import { Annotation, MessagesAnnotation, Send, START, StateGraph } from "@langchain/langgraph";
import { providerAnswer } from "./provider-answer.js";
import { MESSAGE_LENGTH, type Setup, type Workload } from "./workload.js";

const WINDOW = 60;
const SENDS = 2;
const ATTACHMENT_LENGTH = 1_000_000;

function newGraph({ channel }: Setup) {
  const state = channel ? Annotation.Root({ messages: channel() }) : MessagesAnnotation;
  return new StateGraph(state as typeof MessagesAnnotation);
}

function reply({ prose }: Setup) {
  return () => ({ messages: [new AIMessage(prose.next(MESSAGE_LENGTH))] });
}

function oneNode(setup: Setup, node: (state: { messages: BaseMessage[] }) => { messages: BaseMessage[] }) {
  return newGraph(setup).addNode("model", node).addEdge(START, "model");
}

export const chat: Workload = {
  title: "Chat",
  messagesAfter: (turns) => 2 * turns,
  build: (setup) =>
    oneNode(setup, ({ messages }) => ({
      messages: [providerAnswer(setup.prose.next(MESSAGE_LENGTH), messages.length * MESSAGE_LENGTH)],
    })).compile({ checkpointer: setup.checkpointer }),
};

export const plainChat: Workload = {
  title: "Plain chat",
  messagesAfter: (turns) => 2 * turns,
  build: (setup) => oneNode(setup, reply(setup)).compile({ checkpointer: setup.checkpointer }),
};

export const subgraph: Workload = {
  title: "A subgraph per turn",
  messagesAfter: (turns) => 2 * turns,
  build: (setup) =>
    newGraph(setup)
      .addNode("child", oneNode(setup, reply(setup)).compile())
      .addEdge(START, "child")
      .compile({ checkpointer: setup.checkpointer }),
};

export const send: Workload = {
  title: "Sends carrying the history",
  messagesAfter: (turns) => (1 + SENDS) * turns,
  build: (setup) =>
    newGraph(setup)
      .addNode("expert", reply(setup))
      .addConditionalEdges(START, ({ messages }) =>
        Array.from({ length: SENDS }, (_, seat) => new Send("expert", { seat, messages })),
      )
      .compile({ checkpointer: setup.checkpointer }),
};

export const slidingWindow: Workload = {
  title: `A ${WINDOW}-message sliding window`,
  messagesAfter: (turns) => Math.min(2 * turns, WINDOW),
  build: (setup) =>
    oneNode(setup, ({ messages }) => {
      const removals = messages.slice(0, 1 - WINDOW).map(({ id }) => new RemoveMessage({ id: id! }));
      return { messages: [...removals, ...reply(setup)().messages] };
    }).compile({ checkpointer: setup.checkpointer }),
};

export const attachment: Workload = {
  ...plainChat,
  title: "Chat with a 1 MB attachment",
  opening(prose) {
    const text = prose.next(MESSAGE_LENGTH);
    // Random bytes in base64 compress as a photograph does, and the same text always gives the same ones.
    const data = createHash("shake128", { outputLength: ATTACHMENT_LENGTH * 0.75 })
      .update(text)
      .digest("base64");
    prose.written += data.length;
    return new HumanMessage({
      content: [
        { type: "text", text },
        { type: "image_url", image_url: { url: `data:image/jpeg;base64,${data}` } },
      ],
    });
  },
};
