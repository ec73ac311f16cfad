import { Annotation, DeltaChannel, START, StateGraph } from "@langchain/langgraph";
import { describe, expect, it } from "vitest";
import { collect } from "../support/collect.js";
import { threadConfig } from "../support/scripted-thread.js";
import { textOf } from "../support/seeded-random.js";
import { useKeyspace } from "../support/use-keyspace.js";
import { watchOperations } from "../support/watch-operations.js";

const keyspace = useKeyspace();
const config = threadConfig();

const list = (snapshotFrequency: number) =>
  new DeltaChannel((items, writes) => [...items, ...writes.flat()], { snapshotFrequency });

/** Its two channels take their snapshots at different steps. */
const graphOn = (checkpointer, more = {}) =>
  new StateGraph(Annotation.Root({ often: list(3), seldom: list(7), bulk: Annotation(), ...more }))
    .addNode("reply", ({ often }) => ({ often: [`re ${often.at(-1)}`], seldom: [often.length] }))
    .addEdge(START, "reply")
    .compile({ checkpointer });

const brief = ({ config: own, values: { often, seldom } }) => [own.configurable.checkpoint_id, often, seldom];

/** A thread of many blocks, with an update and a fork in it, and each of its states as `getState` gives it. */
async function longThread() {
  const saver = keyspace.saver();
  const graph = graphOn(saver);
  let earlier;
  for (let turn = 0; turn < 32; turn++) {
    const input = { often: [turn], seldom: [turn], bulk: textOf(turn, 20_000) };
    await graph.invoke(input, turn === 9 ? earlier : config);
    if (turn === 4) await graph.updateState(config, { often: ["update"] });
    if (turn === 6) earlier = (await graph.getState(config)).config;
  }
  await saver.end();
  const reader = keyspace.saver();
  const states = [];
  for (const tuple of await collect<any>(reader.list(config))) {
    states.push(brief(await graphOn(reader).getState(tuple.config)));
  }
  return states;
}

const OVERTAKERS = {
  "a prune": (id: string) => keyspace.saver().prune(id, { keepTurns: 2 }),
  "a deletion": (id: string) => keyspace.saver().deleteThread(id),
};

describe("getStateHistory on a DeltaChannel", () => {
  it.each(Object.entries(OVERTAKERS))("gives only right values when %s comes before any request", async (name, act) => {
    const states = await longThread();
    const kept = name === "a prune" ? 6 : 0;
    const lengths = new Set();
    for (let at = 0, isLast = false; !isLast; at++) {
      const id = `copy-${at}`;
      await keyspace.saver().copyThread("t", id);
      const { saver, proxy } = await keyspace.intercepted(({ index }) => index === at && act(id));
      const found = (await collect<any>(graphOn(saver).getStateHistory(threadConfig(id)))).map(brief);
      expect(found).toEqual(states.slice(0, Math.max(kept, found.length)));
      lengths.add(found.length);
      isLast = proxy.requests <= at;
    }
    expect([...lengths].filter((length) => length > kept && length < states.length)).not.toEqual([]);
    expect(lengths).toContain(states.length);
  });

  it.each(Object.entries(OVERTAKERS))("goes on or ends when its own loop makes %s", async (name, act) => {
    const states = await longThread();
    const found = [];
    // The graph has gained a channel, of which the stored checkpoints know nothing.
    for await (const state of graphOn(keyspace.saver(), { added: list(5) }).getStateHistory(config)) {
      if (found.push(brief(state)) === 2) await act("t");
    }
    expect(found).toEqual(states.slice(0, Math.max(name === "a prune" ? 6 : 2, found.length)));
  });

  it("makes no request of its own for each state, and answers from the listing only while it waits there", async () => {
    const states = await longThread();
    const saver = keyspace.saver();
    const { roundTrips } = await watchOperations(() => collect(graphOn(saver).getStateHistory(config)));
    expect(roundTrips).toBeLessThan(states.length / 3);

    const [head] = await collect<any>(saver.list(threadConfig("t", { checkpoint_ns: "" }), { limit: 1 }));
    const request = { config: head.config, channels: ["often", "seldom"] };
    const nothing = { often: { writes: [] }, seldom: { writes: [] } };
    expect(await saver.getDeltaChannelHistory(request)).not.toEqual(nothing);
    await saver.deleteThread("t");
    expect(await saver.getDeltaChannelHistory(request)).toEqual(nothing);
  });
});

it.each(["getState", "invoke"])("%s takes no DeltaChannel for empty when its thread is deleted", async (call) => {
  const saver = keyspace.saver();
  await graphOn(saver).invoke({ often: [1], seldom: [1] }, config);
  const getTuple = saver.getTuple.bind(saver);
  saver.getTuple = (given) => getTuple(given).finally(() => keyspace.saver().deleteThread("t"));
  const graph = graphOn(saver);
  const seen = [];
  const streamed = async () => {
    for await (const state of await graph.stream({ often: [2] }, { ...config, streamMode: "values" })) seen.push(state);
  };
  await expect(call === "invoke" ? streamed() : graph.getState(config)).rejects.toMatchObject({
    code: "THREAD_NOT_FOUND",
  });
  expect(seen).toEqual([]);
});
