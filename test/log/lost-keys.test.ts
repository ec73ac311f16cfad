import { isDeepStrictEqual } from "node:util";
import { Annotation, START, StateGraph } from "@langchain/langgraph";
import { describe, expect, it } from "vitest";
import { collect } from "../support/collect.js";
import { threadConfig } from "../support/scripted-thread.js";
import { textOf } from "../support/seeded-random.js";
import { deltaList, diffList, plainList } from "../support/graphs.js";
import { useKeyspace } from "../support/use-keyspace.js";

const keyspace = useKeyspace();
const config = threadConfig();
const NAMED = ["THREAD_TORN", "DATA_DAMAGED", "ANCESTOR_MISSING"];

const everywhere = (text: string) => ({ plain: [text], diff: [text], delta: [text] });
const graphOn = (checkpointer) =>
  new StateGraph(Annotation.Root({ plain: plainList(), diff: diffList(), delta: deltaList(), draft: Annotation() }))
    .addNode("write", ({ plain, draft = "" }) => ({ ...everywhere(textOf(plain.length)), draft: draft + plain.at(-1) }))
    .addEdge(START, "write")
    .compile({ checkpointer });

const READS = {
  state: async (saver) => (await graphOn(saver).getState(config)).values,
  history: async (saver) => (await collect(graphOn(saver).getStateHistory(config))).map(({ values }) => values),
};

async function expectWholeOrNamed(read: Promise<unknown>, whole: unknown, where: string) {
  const outcome = await read.then(
    (value) => (isDeepStrictEqual(value, whole) ? "whole" : `different: ${JSON.stringify(value).slice(0, 200)}`),
    (error) => (error.threadId === "t" ? error.code : `unnamed: ${error.stack}`),
  );
  expect(["whole", ...NAMED], where).toContain(outcome);
  return outcome;
}

async function turns(saver, from: number, to: number) {
  for (let turn = from; turn < to; turn++) await graphOn(saver).invoke(everywhere(textOf(`input ${turn}`)), config);
}

describe.each([
  ["as written", async () => {}],
  ["compacted", (saver) => saver.compact("t")],
  ["compacted and continued", (saver) => saver.compact("t").then(() => turns(saver, 4, 6))],
  ["pruned", (saver) => saver.prune("t", { keepLast: 4 })],
])("losing any one key of a thread %s", (_name, maintain) => {
  /** Builds the thread anew for each of its keys, and removes that key. */
  async function forEachLoss(check: (warm, whole, key: string) => Promise<void>) {
    for (let at = 0, count = 1; at < count; at++) {
      const warm = keyspace.saver();
      await turns(warm, 0, 4);
      await maintain(warm);
      const whole = { state: await READS.state(warm), history: await READS.history(warm) };
      const keys = await keyspace.keys();
      count = keys.length;
      expect(count).toBeGreaterThan(1);
      await keyspace.redis.client.del(keys[at]);
      await check(warm, whole, keys[at]);
      await keyspace.saver().deleteThread("t");
      expect(await keyspace.keys(), `left after losing ${keys[at]}`).toEqual([]);
    }
  }

  it("gives the whole state or a named error, warm and cold, and the rest can be deleted", async () => {
    const outcomes = [];
    await forEachLoss(async (warm, whole, key) => {
      for (const [name, read] of Object.entries(READS)) {
        outcomes.push(await expectWholeOrNamed(read(warm), whole[name], `warm ${name} without ${key}`));
        outcomes.push(await expectWholeOrNamed(read(keyspace.saver()), whole[name], `cold ${name} without ${key}`));
      }
    });
    expect(outcomes.filter((outcome) => outcome !== "whole")).not.toEqual([]);
  });

  it("never lets the next turn continue from less", async () => {
    await forEachLoss(async (warm, { state }, key) => {
      const added = [textOf("input 9"), textOf(state.plain.length + 1)];
      const items = [...state.plain, ...added];
      const whole = { plain: items, diff: items, delta: items, draft: state.draft + added[0] };
      const turn = graphOn(warm).invoke(everywhere(added[0]), { ...config, durability: "sync" });
      if ((await expectWholeOrNamed(turn, whole, `a turn without ${key}`)) !== "whole") return;
      await expectWholeOrNamed(READS.state(keyspace.saver()), whole, `cold state after a turn without ${key}`);
    });
  });

  it("is not made worse by compaction", async () => {
    await forEachLoss(async (_warm, whole, key) => {
      const compacted = keyspace.saver().compact("t");
      await expectWholeOrNamed(
        compacted.then(() => "done"),
        "done",
        `compact without ${key}`,
      );
      await expectWholeOrNamed(READS.history(keyspace.saver()), whole.history, `compacted without ${key}`);
    });
  });
});

it("a thread with a key that another program overwrote is damaged, and can be deleted", async () => {
  for (let at = 0, count = 1; at < count; at++) {
    const saver = keyspace.saver();
    await turns(saver, 0, 2).then(() => saver.compact("t").then(() => turns(saver, 2, 3)));
    const keys = await keyspace.keys();
    count = keys.length;
    await keyspace.redis.client.set(keys[at], "foreign");
    await expect(keyspace.saver().getTuple(config)).rejects.toMatchObject({ code: "DATA_DAMAGED" });
    expect(await collect(saver.listThreads())).toMatchObject([{ threadId: "t", error: { code: "DATA_DAMAGED" } }]);
    await saver.deleteThread("t").then(() => saver.end());
    expect(await keyspace.keys()).toEqual([]);
  }
});
