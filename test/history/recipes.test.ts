import { Annotation, START, StateGraph } from "@langchain/langgraph";
import { expect, it } from "vitest";
import { threadConfig } from "../support/scripted-thread.js";
import { useKeyspace } from "../support/use-keyspace.js";

const keyspace = useKeyspace();

it("renames a field as docs/history.md says, at the head and in a fork", async () => {
  const old = new StateGraph(Annotation.Root({ name: Annotation<string>() }))
    .addNode("greet", () => ({}))
    .addEdge(START, "greet")
    .compile({ checkpointer: keyspace.saver() });
  await old.invoke({ name: "Ada" }, threadConfig());
  const { config: early } = await old.getState(threadConfig());
  await old.invoke({ name: "Grace" }, threadConfig());

  const State = Annotation.Root({ name: Annotation<string | null>(), userName: Annotation<string>() });
  const graph = new StateGraph(State)
    .addNode("upgrade", ({ name, userName }) => (name == null ? {} : { userName: userName ?? name, name: null }))
    .addEdge(START, "upgrade")
    .compile({ checkpointer: keyspace.saver() });
  expect(await graph.invoke({}, threadConfig())).toEqual({ name: null, userName: "Grace" });
  expect(await graph.invoke({}, early)).toEqual({ name: null, userName: "Ada" });
});
