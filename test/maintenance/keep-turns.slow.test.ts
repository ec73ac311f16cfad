import { Command, entrypoint, getPreviousState, task } from "@langchain/langgraph";
import { describe, expect, it, vi } from "vitest";
import { RedisDeltaSaver } from "../../src/index.js";
import { collect } from "../support/collect.js";
import { encryptingSerde } from "../support/encrypting-serde.js";
import { approvalsGraph, ask, chat, chatGraph, LISTS, readChat, transcript } from "../support/graphs.js";
import { threadConfig } from "../support/scripted-thread.js";
import { textOf } from "../support/seeded-random.js";
import { useKeyspace } from "../support/use-keyspace.js";
import { watchOperations } from "../support/watch-operations.js";

const keyspace = useKeyspace();
const config = threadConfig();
const serde = encryptingSerde();

async function rootIds(id = "t") {
  const tuples = await collect<any>(keyspace.saver({ serde }).list(threadConfig(id, { checkpoint_ns: "" })));
  return tuples.map(({ checkpoint }) => checkpoint.id);
}

/** Takes the turns, then prunes copies to fewer and fewer without the serde. Each time, just those turns' checkpoints stay. */
async function expectTurns(...turns: (() => Promise<unknown>)[]) {
  const before: string[][] = [];
  for (const turn of turns) {
    before.unshift(await rootIds());
    await turn();
  }
  const all = await rootIds();
  for (let keepTurns = turns.length + 1; keepTurns > 0; keepTurns--) {
    await keyspace.saver().copyThread("t", "copy", { overwrite: true });
    await keyspace.saver().prune("copy", { keepTurns });
    const expected = all.filter((id) => !before[keepTurns - 1]?.includes(id));
    expect(await rootIds("copy"), `keepTurns ${keepTurns}`).toEqual(expected);
    expect(await keyspace.saver().prune("copy", { keepTurns })).toMatchObject({ removed: 0 });
  }
  await keyspace.saver().prune("t", { keepTurns: 1 });
}

describe.each(["sync", "exit"] as const)("a turn, under durability %s and an unknown serde,", (durability) => {
  const run =
    (graph, input, from = config) =>
    () =>
      graph.invoke(input, { ...from, durability });

  it("is a run with input, and takes in the updates that follow it", async () => {
    const graph = chatGraph(keyspace.saver({ serde }));
    const updated = async () => {
      await run(graph, ask(1))();
      for (const turn of [8, 9]) await graph.updateState(config, ask(turn));
    };
    await expectTurns(run(graph, ask(0)), updated, run(graph, ask(2)), run(graph, ask(3)));
  });

  it("is a run that resumes, so a graph that only ever pauses is pruned too", async () => {
    const ran = [];
    const graph = approvalsGraph(keyspace.saver({ serde }), ran);
    const resume = run(graph, new Command({ resume: "yes" }));
    await expectTurns(run(graph, { done: [] }), resume, resume, resume);
    expect(ran).toEqual(["first", "second", "third"]);
  });

  it("is a run from an earlier checkpoint", async () => {
    const graph = chatGraph(keyspace.saver({ serde }));
    const fork = async () => {
      const checkpoint_id = (await rootIds()).at(durability === "exit" ? -1 : -3);
      await run(graph, ask(1), threadConfig("t", { checkpoint_id }))();
    };
    await expectTurns(run(graph, ask(0)), run(graph, ask(7)), fork, fork, run(graph, ask(2)));
    expect(await readChat(keyspace.saver({ serde }))).toEqual(transcript(3));
  });

  it("is a call of an entrypoint", async () => {
    const double = task("double", (count: number) => 2 * count);
    const workflow = entrypoint({ name: "sum", checkpointer: keyspace.saver({ serde }) }, async (count: number) => {
      return (getPreviousState<number>() ?? 0) + (await double(count));
    });
    await expectTurns(...[1, 2, 3].map((count) => run(workflow, count)));
    expect(await run(workflow, 4)()).toBe(20);
  });
});

describe("prune with keepTurns", () => {
  it("counts a replay as a turn", async () => {
    const graph = chatGraph(keyspace.saver({ serde }));
    const replay = async () => graph.invoke(null, threadConfig("t", { checkpoint_id: (await rootIds()).at(-2) }));
    await expectTurns(() => graph.invoke(ask(0), config), replay, replay);
  });

  it.each(Object.entries(LISTS))("lets a paused subgraph with %s resume", async (_name, list) => {
    const ran = [];
    const graph = () => approvalsGraph(keyspace.saver(), ran, { nested: true, list });
    await graph().invoke({ done: [] }, config);
    for (const resume of ["a", "b", "c"]) await graph().invoke(new Command({ resume }), config);
    let state = await graph().invoke({ done: [] }, config);
    for (const resume of ["d", "e", "f"]) {
      await keyspace.saver().prune("t", { keepTurns: 1 });
      state = await graph().invoke(new Command({ resume }), config);
    }
    expect(ran).toEqual(["first", "second", "third", "first", "second", "third"]);
    expect(state.done).toEqual(expect.arrayContaining(["first: a", "third: c", "first: d", "third: f"]));
  });

  it("keeps what any of the rules keeps", async () => {
    await chat(keyspace.saver(), 0, 4);
    const kept = async (rules) => (await keyspace.saver().prune("t", { ...rules, dryRun: true })).kept;
    expect(await kept({ keepTurns: 1, keepLast: 5 })).toBe(5);
    expect(await kept({ keepTurns: 2, keepLast: 5 })).toBe(6);
    expect(await kept({ keepTurns: 1, olderThan: 60 })).toBe(12);
  });

  it.each([0, -1, 1.5, "2"])("refuses %j", async (keepTurns: any) => {
    await expect(keyspace.saver().prune("t", { keepTurns })).rejects.toMatchObject({ code: "INVALID_OPTION" });
    expect(() => keyspace.saver({ retention: { keepTurns } })).toThrow(/retention\.keepTurns/);
  });
});

describe("the saver's retention", () => {
  const retention = { keepTurns: 2 };
  const prunes = ({ operations }) => operations.filter(({ operation }) => operation === "retention");
  const checkpoints = async () => (await keyspace.saver().stats("t")).checkpoints;

  it("prunes once in many turns, also when each is on a new saver, and end() waits for it", async () => {
    const counts = [];
    const watched = await watchOperations(async () => {
      for (let turn = 0; turn < 46; turn++) {
        const saver = keyspace.saver({ retention });
        await chat(saver, turn, turn + 1);
        await saver.end();
        counts.push(await checkpoints());
      }
    });
    expect(prunes(watched).map(({ error }) => error)).toEqual([undefined, undefined]);
    expect(Math.max(...counts)).toBeLessThan(72);
    expect(Math.min(...counts.slice(2))).toBeGreaterThanOrEqual(6);
    expect(await readChat(keyspace.saver())).toEqual(transcript(46));
  });

  it("prunes sooner where checkpoints are heavy", async () => {
    const saver = keyspace.saver({ retention });
    for (let turn = 0; turn < 6; turn++) await chatGraph(saver).invoke({ messages: [textOf(turn, 400_000)] }, config);
    await saver.end();
    expect(await checkpoints()).toBeLessThan(18);
  });

  it("reports a failure as an event, fails no turn, and tries again later", async () => {
    const { client } = keyspace.redis;
    const user = `no-scanning-${keyspace.prefix}`;
    await client.acl("SETUSER", user, "on", "nopass", "~*", "+@all", "-xrange");
    const saver = await RedisDeltaSaver.fromUrl(keyspace.redis.url.replace("//", `//${user}:x@`), {
      prefix: keyspace.prefix,
      retention,
    });
    const watched = await watchOperations(async () => {
      await chat(saver, 0, 23);
      await saver.end();
    });
    expect(prunes(watched)).toMatchObject([{ threadId: "t", error: expect.any(String) }]);
    expect(await checkpoints()).toBe(69);
    const next = keyspace.saver({ retention });
    await chat(next, 23, 44);
    await next.end();
    expect(await checkpoints()).toBeLessThan(16);
    expect(await readChat(keyspace.saver())).toEqual(transcript(44));
  });

  it("still tells the compaction queue", async () => {
    const queue = { enqueue: vi.fn(async () => {}) };
    await chat(keyspace.saver({ retention, compaction: { queue, after: 3 } }), 0, 1);
    await expect.poll(() => queue.enqueue.mock.calls).toEqual([["t"]]);
  });
});
