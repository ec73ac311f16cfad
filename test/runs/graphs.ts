import { AIMessage } from "@langchain/core/messages";
import { FakeListChatModel } from "@langchain/core/utils/testing";
import { Annotation, Command, interrupt, MessagesAnnotation, START, StateGraph } from "@langchain/langgraph";
import { plainList } from "../support/graphs.js";

export const ANSWER = "Hello there";
export const silent = { debug() {}, info() {}, warn() {}, error() {} };

/** Streams its answer a letter at a time. */
export const talker = (checkpointer) =>
  new StateGraph(MessagesAnnotation)
    .addNode("model", async ({ messages }) => ({
      messages: [(await new FakeListChatModel({ responses: [ANSWER] }).invoke(messages)) as AIMessage],
    }))
    .addEdge(START, "model")
    .compile({ checkpointer });

/** The steps a, b and c in a row. Each awaits `visit`, and adds its name to the list `done`. */
export function steps(checkpointer, visit: (name: string, config, state) => unknown = () => {}, options = {}) {
  const { list = plainList, ...compiling } = options as any;
  const graph = new StateGraph(Annotation.Root({ done: list() }));
  for (const [previous, name] of [
    [START, "a"],
    ["a", "b"],
    ["b", "c"],
  ]) {
    graph.addNode(name, async (state, config) => (await visit(name, config, state), { done: [name] }));
    graph.addEdge(previous, name);
  }
  return graph.compile({ checkpointer, ...compiling });
}

/** Step b asks twice, and tells `visit` of each answer. */
export const asking = (checkpointer, visit = (_name: string, _config): unknown => undefined, options = {}) =>
  steps(
    checkpointer,
    async (name, config) => {
      if (name !== "b") return visit(name, config);
      const answers = [interrupt("first?"), interrupt("second?")];
      return visit(`b ${answers.join(" ")}`, config);
    },
    options,
  );

/** `inner` as the one node of another graph. */
export const around = (checkpointer, inner) =>
  new StateGraph(Annotation.Root({ done: Annotation() }))
    .addNode("inner", inner)
    .addEdge(START, "inner")
    .compile({ checkpointer });

export const go = (mark = "in", more = {}) => ({ graph: "steps", input: { done: [mark] }, ...more });
export const resume = (answer, more = {}) => ({ graph: "steps", input: new Command({ resume: answer }), ...more });

/** The graphs of the tests that kill a process. */
export const mortal = (saver, visit) => ({
  steps: steps(saver, visit),
  asking: asking(saver, visit),
  stopping: steps(saver, visit, { interruptBefore: ["c"] }),
  nested: around(saver, steps(undefined, visit, { interruptAfter: ["b"] })),
});
