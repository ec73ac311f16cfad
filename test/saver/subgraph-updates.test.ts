// An update of a subgraph's state is a turn like any other, also when a prune comes between it and another.
import { Annotation, Command, interrupt, START, StateGraph } from "@langchain/langgraph";
import { describe, expect, it } from "vitest";
import { deltaList, LISTS, plainList } from "../support/graphs.js";
import { threadConfig } from "../support/scripted-thread.js";
import { useKeyspace } from "../support/use-keyspace.js";
import { afterNextRead, DURABILITIES, gate, outcomeOf, say } from "./held-runs.js";

const keyspace = useKeyspace();
const CONFLICT = { code: "THREAD_CONFLICT" };

/** A thread with some history, whose subgraph waits for an answer. */
async function paused(list = plainList) {
  const graphOn = (checkpointer, hold = async () => {}) => {
    const inner = new StateGraph(Annotation.Root({ notes: list() }))
      .addNode({ draft: () => ({}), ask: async () => (await hold(), { notes: [interrupt("well?")] }) })
      .addEdge(START, "draft")
      .addEdge("draft", "ask");
    return new StateGraph(Annotation.Root({ notes: Annotation() }))
      .addNode("inner", inner.compile())
      .addEdge(START, "inner")
      .compile({ checkpointer });
  };
  await say(keyspace.saver(), "old");
  await graphOn(keyspace.saver()).invoke({ notes: [] }, threadConfig());
  const task = async (subgraphs: boolean): Promise<any> =>
    (await graphOn(keyspace.saver()).getState(threadConfig(), { subgraphs })).tasks[0].state;
  const latest = await task(false);
  return {
    named: (await task(true)).config,
    notes: async () => (await task(true)).values.notes,
    update: (saver, note: string, config = latest) => graphOn(saver).updateState(config, { notes: [note] }, "draft"),
    answer: (saver, durability?, hold?) =>
      graphOn(saver, hold).invoke(new Command({ resume: "yes" }), { ...threadConfig(), durability }),
  };
}

const prune = async () => expect((await keyspace.saver().prune("t", { keepLast: 1 })).removed).toBeGreaterThan(0);

describe.each([
  ["nothing", async () => {}],
  ["a prune", prune],
])("with %s between two turns,", (_, between) => {
  describe.each(DURABILITIES)("under durability %s,", (durability) => {
    it("refuses an update of a subgraph that a run has finished since it read", async () => {
      const [{ update, answer }, saver] = [await paused(), keyspace.saver()];
      afterNextRead(saver, () => answer(keyspace.saver(), durability).then(between));
      await expect(update(saver, "edit")).rejects.toMatchObject(CONFLICT);
    });

    it("refuses a run whose subgraph has been updated since it read", async () => {
      const [{ update, answer }, node] = [await paused(), gate()];
      const running = outcomeOf(answer(keyspace.saver(), durability, node.pass));
      await node.reached;
      // The run's first writes may still be on their way, and have the update refused.
      await expect.poll(() => update(keyspace.saver(), "edit")).toBeDefined();
      await between();
      node.open();
      expect((await running).error).toMatchObject(CONFLICT);
    });

    it("takes a run that follows an update", async () => {
      const [{ update, answer }, saver] = [await paused(), keyspace.saver()];
      await update(saver, "edit");
      afterNextRead(saver, between);
      expect((await answer(saver, durability)).notes).toEqual(["edit", "yes"]);
    });
  });

  describe.each(Object.entries(LISTS))("with %s,", (_name, list) => {
    it("takes one of two updates that read the same checkpoint", async () => {
      const [{ update, notes }, saver] = [await paused(list), keyspace.saver()];
      afterNextRead(saver, () => update(keyspace.saver(), "y").then(between));
      // A DeltaChannel's history is read in a second call, which the prune has overtaken.
      const code = between === prune && list === deltaList ? "ANCESTOR_MISSING" : CONFLICT.code;
      await expect(update(saver, "x")).rejects.toMatchObject({ code });
      expect(await notes()).toEqual(["y"]);
    });

    it("takes an update that nobody has overtaken", async () => {
      const [{ update, notes }, saver] = [await paused(list), keyspace.saver()];
      afterNextRead(saver, between);
      await update(saver, "x");
      expect(await notes()).toEqual(["x"]);
    });
  });

  it("takes an update of a checkpoint that the caller named, whatever has come since", async () => {
    const [{ update, notes, named }, saver] = [await paused(), keyspace.saver()];
    afterNextRead(saver, () => update(keyspace.saver(), "y").then(between));
    await update(saver, "x", named);
    expect(await notes()).toEqual(["x"]);
  });
});

it.each([false, true])("does not bring a deleted thread back (from a named checkpoint: %s)", async (isNamed) => {
  const [{ update, named }, saver] = [await paused(), keyspace.saver()];
  afterNextRead(saver, () => keyspace.saver().deleteThread("t"));
  await expect(update(saver, "x", isNamed ? named : undefined)).rejects.toMatchObject({ code: "THREAD_NOT_FOUND" });
  expect(await keyspace.keys()).toEqual([]);
});
