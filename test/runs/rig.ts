import { AIMessage } from "@langchain/core/messages";
import { FakeListChatModel } from "@langchain/core/utils/testing";
import { Annotation, MessagesAnnotation, START, StateGraph } from "@langchain/langgraph";
import { onTestFinished } from "vitest";
import { RedisDeltaSaver } from "../../src/index.js";
import { createRuns, createRunWorker } from "../../src/runs/index.js";
import { collect } from "../support/collect.js";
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

/** Holds the steps named `at` until `open()`, or until their run is aborted. */
export function gate(at = "b") {
  let open;
  const opened = new Promise((resolve) => (open = resolve));
  const [ran, signals] = [[], []];
  async function visit(name, { signal }) {
    ran.push(name);
    if (name !== at) return;
    signals.push(signal);
    await Promise.race([
      opened,
      new Promise((_, reject) => signal.addEventListener("abort", () => reject(signal.reason))),
    ]);
  }
  return { visit, open, ran, signals, reached: (times = 1) => expect.poll(() => signals.length).toBe(times) };
}

/** Savers, workers and callers on one prefix, each with its own connections, until the test ends. */
export function deployment({ url, connection = undefined }, saverOptions: any = {}) {
  const prefix = saverOptions.prefix ?? `test-${crypto.randomUUID().slice(0, 8)}`;
  function saver(options = {}) {
    const made = new RedisDeltaSaver(url, { prefix, connection, ...saverOptions, ...options });
    onTestFinished(() => made.end());
    return made;
  }
  function caller(own = saver()) {
    const made = createRuns({ saver: own, url, connection });
    onTestFinished(() => made.close());
    return made;
  }
  async function worker(graphsOf, options = {}, own = saver()) {
    const settings = { saver: own, url, connection, graphs: graphsOf(own), logger: silent, graceMs: 0, ...options };
    const made = await createRunWorker(settings);
    onTestFinished(() => made.close());
    return made;
  }
  const own = saver();
  const runs = caller(own);
  return {
    prefix,
    saver: own,
    runs,
    newSaver: saver,
    caller,
    worker,
    /** Starts a run, and resolves to it once it has ended. */
    finish: async (threadId, options) => runs.wait(threadId, (await runs.start(threadId, options)).runId),
    events: (threadId, runId, options?) => collect<any>(runs.join(threadId, runId, options)),
    done: async (thread_id = "t") => (await steps(own).getState({ configurable: { thread_id } })).values.done,
  };
}

export const go = (mark = "in", more = {}) => ({ graph: "steps", input: { done: [mark] }, ...more });
