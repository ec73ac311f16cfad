// An acknowledged turn is in the thread's head. The write that would leave one out is refused.
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { Annotation, Command, entrypoint, getPreviousState, interrupt, START, StateGraph } from "@langchain/langgraph";
import { describe, expect, it } from "vitest";
import { collect } from "../support/collect.js";
import { approvalsGraph, LISTS, plainList } from "../support/graphs.js";
import { putValues, readValues, threadConfig } from "../support/scripted-thread.js";
import { useKeyspace } from "../support/use-keyspace.js";
import { afterNextRead, begin, DURABILITIES, gate, notesGraph, notesOf, outcomeOf, PLACES } from "./held-runs.js";
import { readTogether, say } from "./held-runs.js";

const keyspace = useKeyspace();
const CONFLICT = { code: "THREAD_CONFLICT", threadId: "t", message: expect.stringContaining("withLock") };
const turn = (label: string) => [label, `re ${label}`];
const update = (saver, label: string, shape?: object, config = threadConfig()) =>
  notesGraph(saver, shape).updateState(config, { notes: [label] }, "step0");
const headOf = async () => (await keyspace.saver().getTuple(threadConfig())).config;

const PAIRS = {
  "one saver": () => Array(2).fill(keyspace.saver()),
  "two savers": () => [keyspace.saver(), keyspace.saver({ cache: false })],
};

/** Each lets `x` and `y` overlap in one way, and resolves to their outcomes. */
const RACES = {
  async "y runs while x is in its node"([one, two], shape) {
    const x = await begin(one, "x", shape);
    const y = await outcomeOf(say(two, "y", shape));
    return { y, x: await x.finish() };
  },
  async "x ends while y is in its node"([one, two], shape) {
    const [x, y] = [await begin(one, "x", shape), await begin(two, "y", shape)];
    return { x: await x.finish(), y: await y.finish() };
  },
  async "both read the same head"([one, two], shape) {
    readTogether([one, two]);
    const [x, y] = await Promise.all([say(one, "x", shape), say(two, "y", shape)].map(outcomeOf));
    return { x, y };
  },
};

/** Expects one call to have been refused, and returns the other's label and value. */
function soleWinner(outcomes: Record<string, any>) {
  const all = Object.entries(outcomes);
  expect(all.flatMap(([, { error }]) => error ?? [])).toMatchObject([CONFLICT]);
  const [label, { value }] = all.find(([, { error }]) => !error);
  return { label, value };
}

async function expectRaceDecided(race, savers, shape, isEmpty: boolean) {
  if (!isEmpty) await say(savers[0], "first", shape);
  const { label, value } = soleWinner(await race(savers, shape));
  expect(value.notes.slice(-2)).toEqual(turn(label));
  for (const reader of [keyspace.saver(), ...savers]) expect(await notesOf(reader, shape)).toEqual(value.notes);
  // The caller who was refused tries again.
  await say(savers[label === "x" ? 1 : 0], "again", shape);
  expect(await notesOf(keyspace.saver(), shape)).toEqual([...value.notes, ...turn("again")]);
}

describe.each(DURABILITIES)("under durability %s", (durability) => {
  describe.each(Object.entries(RACES))("one turn is refused and the other is the head, when %s", (_, race) => {
    it.each([
      ["two savers", "an ordinary channel", "in the root", false],
      ["one saver", "an ordinary channel", "in the root", true],
      ["one saver", "a DeltaChannel", "in the root", false],
      ["one saver", "a DeltaChannel", "in the root", true],
      ["two savers", "a DeltaChannel", "in a subgraph", true],
      ["two savers", "a DeltaChannel", "in the root", false],
      ["two savers", "a DiffChannel", "before a subgraph", false],
      ["one saver", "a DiffChannel", "in a subgraph", false],
    ])("on %s, with %s and the node %s (an empty thread: %s)", (pair, list, place, isEmpty) =>
      expectRaceDecided(race, PAIRS[pair](), { durability, place, list: LISTS[list] }, isEmpty),
    );
  });

  it("tells two runs apart that were given one config, with its metadata and signal", async () => {
    for (const [at, race] of Object.values(RACES).entries()) {
      const config = { ...threadConfig(), durability, metadata: { user: "ada" }, signal: new AbortController().signal };
      await expectRaceDecided(race, PAIRS["one saver"](), { config }, at === 0);
    }
  });

  it.each(Object.entries(LISTS))("keeps an update made during a run, or refuses it, with %s", async (_, list) => {
    const shape = { durability, list };
    await say(keyspace.saver(), "first", shape);
    const running = await begin(keyspace.saver(), "x", shape);
    const edit = await outcomeOf(update(keyspace.saver(), "edit", shape));
    const { label } = soleWinner({ edit, "re x": await running.finish() });
    const notes = await notesOf(keyspace.saver(), shape);
    expect(notes.filter((note) => note !== "x")).toEqual([...turn("first"), label]);
  });

  it.each([false, true])("takes one of two answers to a question (in a subgraph: %s)", async (nested) => {
    const graphOn = (saver) => approvalsGraph(saver, [], { nested });
    const answer = (saver, resume) => graphOn(saver).invoke(new Command({ resume }), { ...threadConfig(), durability });
    await graphOn(keyspace.saver()).invoke({ done: [] }, threadConfig());
    const savers = PAIRS["two savers"]();
    readTogether(savers);
    const [yes, no] = await Promise.all([answer(savers[0], "yes"), answer(savers[1], "no")].map(outcomeOf));
    const { label } = soleWinner({ yes, no });
    await answer(keyspace.saver(), "2");
    const { done } = await answer(keyspace.saver(), "3");
    expect(done.filter((item) => item.includes(":"))).toEqual([`first: ${label}`, "second: 2", "third: 3"]);
  });

  it("refuses an answer that another has overtaken, although a prune came between", async () => {
    const ask = () => ({ notes: [interrupt("first?"), interrupt("second?")] });
    const questions = new StateGraph(Annotation.Root({ notes: plainList() })).addNode("ask", ask).addEdge(START, "ask");
    const run = (checkpointer, input) =>
      questions.compile({ checkpointer }).invoke(input, { ...threadConfig(), durability });
    await say(keyspace.saver(), "old");
    await run(keyspace.saver(), { notes: [] });
    const late = keyspace.saver();
    afterNextRead(late, async () => {
      await run(keyspace.saver(), new Command({ resume: "yes" }));
      expect((await keyspace.saver().prune("t", { keepLast: 1 })).removed).toBeGreaterThan(0);
    });
    await expect(run(late, new Command({ resume: "no" }))).rejects.toMatchObject(CONFLICT);
    const next = keyspace.saver();
    afterNextRead(next, () => keyspace.saver().rewrite("t"));
    expect((await run(next, new Command({ resume: "2" }))).notes).toEqual([...turn("old"), "yes", "2"]);
  });

  it("refuses one of two calls of an entrypoint", async () => {
    const savers = PAIRS["two savers"]();
    const call = (checkpointer, label) =>
      entrypoint({ name: "add", checkpointer }, async (note) => [...(getPreviousState<any>() ?? []), note]).invoke(
        label,
        { ...threadConfig(), durability },
      );
    await call(savers[0], "first");
    readTogether(savers);
    const [x, y] = await Promise.all([call(savers[0], "x"), call(savers[1], "y")].map(outcomeOf));
    expect(await call(keyspace.saver(), "last")).toEqual(["first", soleWinner({ x, y }).label, "last"]);
  });

  it("follows runs that share a writer, whose nodes read their own thread", async () => {
    const saver = keyspace.saver();
    const config = { ...threadConfig(), writer() {} };
    const hold = (own) => saver.getTuple({ ...own, configurable: { ...own.configurable, checkpoint_ns: "" } });
    for (const label of ["x", "y"]) await say(saver, label, { durability, config, hold, place: "before a subgraph" });
    expect(await notesOf(keyspace.saver())).toEqual(["x", "y"].flatMap(turn));
  });

  it("takes both turns under the lock", async () => {
    const locked = (saver, label) => saver.withLock("t", () => say(saver, label, { durability }));
    await Promise.all([locked(keyspace.saver(), "x"), locked(keyspace.saver(), "y")]);
    expect((await notesOf(keyspace.saver())).toSorted()).toEqual(["re x", "re y", "x", "y"]);
  });

  it.each(PLACES)("takes two forks at once from a checkpoint that the caller named, %s", async (place) => {
    const savers = PAIRS["two savers"]();
    await say(savers[0], "first", { place });
    const config = await headOf();
    // The second pair starts from what is by then an old checkpoint.
    for (const race of [RACES["both read the same head"], RACES["y runs while x is in its node"]]) {
      const outcomes = await race(savers, { durability, place, config });
      const [x, y] = ["x", "y"].map((label) => ({ value: { notes: [...turn("first"), ...turn(label)] } }));
      expect(outcomes).toEqual({ x, y });
      expect([x.value.notes, y.value.notes]).toContainEqual(await notesOf(keyspace.saver()));
    }
  });

  it.each(PLACES)("lets a caller speak again at once after aborting a run %s", async (place) => {
    // Redis is slow, so the aborted run's writes are still on their way.
    const { saver } = await keyspace.intercepted(() => sleep(3));
    await say(saver, "first", { place });
    const stop = new AbortController();
    const hold = async ({ signal }) => {
      const aborted = once(signal, "abort");
      stop.abort();
      await aborted;
      signal.throwIfAborted();
    };
    const config = { ...threadConfig(), signal: stop.signal };
    await expect(say(saver, "x", { durability, place, hold, config })).rejects.toThrow(/abort/i);
    const { notes } = await say(saver, "y", { durability, place });
    expect(notes.filter((note) => note !== "x")).toEqual([...turn("first"), ...turn("y")]);
    await saver.end();
    expect(await notesOf(keyspace.saver())).toEqual(notes);
  });

  it("lets a caller retry at once when a node fails beside a subgraph", async () => {
    const { saver } = await keyspace.intercepted(() => sleep(3));
    let failures = 1;
    const State = Annotation.Root({ notes: plainList() });
    const steps = ["a", "b", "c", "d", "e", "f"];
    const reached = gate();
    const step = (name) => async () => (name === "e" && void reached.pass(), { notes: [name] });
    const subgraph = new StateGraph(State)
      .addSequence(steps.map((name) => [name, step(name)]) as never)
      .addNode("last", (_, { signal }) =>
        failures > 0 ? once(signal, "abort").then(() => signal.throwIfAborted()) : {},
      )
      .addEdge(START, "a" as never)
      .addEdge("f" as never, "last");
    const fail = async () => (await reached.reached, failures > 0 ? Promise.reject(new Error("planned")) : {});
    const graph = new StateGraph(State)
      .addNode({ fail, subgraph: subgraph.compile() })
      .addEdge(START, "fail")
      .addEdge(START, "subgraph")
      .compile({ checkpointer: saver });
    await expect(graph.invoke({ notes: [] }, { ...threadConfig(), durability })).rejects.toThrow();
    failures = 0;
    expect(await graph.invoke(null, { ...threadConfig(), durability })).toEqual({ notes: steps });
  });

  it("lets another saver speak after a run was aborted, whose node goes on", async () => {
    await say(keyspace.saver(), "first");
    const [stop, saver] = [new AbortController(), keyspace.saver()];
    const node = gate();
    const x = say(saver, "x", { durability, hold: node.pass, config: { ...threadConfig(), signal: stop.signal } });
    await node.reached;
    stop.abort();
    await expect(x).rejects.toThrow(/abort/i);
    const { notes } = await say(keyspace.saver(), "y", { durability });
    node.open();
    await saver.end();
    expect(notes.slice(-2)).toEqual(turn("y"));
    expect(await notesOf(keyspace.saver())).toEqual(notes);
  });

  it.each([
    ["a read", (saver) => collect(saver.list(threadConfig())).then(() => notesOf(saver))],
    ["a compaction", (saver) => saver.compact("t")],
    ["a prune", (saver) => saver.prune("t", { keepLast: 1 })],
    ["a new TTL", (saver) => saver.setThreadTTL("t", 60)],
    ["a turn on another thread", (saver) => say(saver, "other", { config: threadConfig("u") })],
  ])("sees no conflict in %s during a run", async (_, meanwhile) => {
    const saver = keyspace.saver();
    await say(saver, "first");
    for (const [at, other] of [saver, keyspace.saver()].entries()) {
      const running = await begin(saver, `x${at}`, { durability, place: "in a subgraph" });
      await meanwhile(other);
      expect((await running.finish()).error).toBeUndefined();
    }
    expect(await notesOf(keyspace.saver())).toEqual(["first", "x0", "x1"].flatMap(turn));
  });
});

describe.each(Object.entries(LISTS))("updateState, with %s,", (_, list) => {
  describe.each(Object.entries(PAIRS))("on %s", (_name, pair) => {
    it.each([[["first"]], [[]]])(
      "is refused when a turn ends between its read and its write, after %j",
      async (old) => {
        const [one, two] = pair();
        for (const label of old) await say(one, label, { list });
        afterNextRead(one, () => say(two, "y", { list }).then(() => notesOf(one, { list })));
        await expect(update(one, "edit", { list })).rejects.toMatchObject(CONFLICT);
        expect(await notesOf(keyspace.saver(), { list })).toEqual([...old, "y"].flatMap(turn));
      },
    );

    it.each([[["first"]], [[]]])("takes one of two updates that read the same head, after %j", async (old) => {
      const savers = pair();
      for (const label of old) await say(savers[0], label, { list });
      readTogether(savers);
      const config = { ...threadConfig(), metadata: { user: "ada" }, signal: new AbortController().signal };
      const [x, y] = await Promise.all(
        ["x", "y"].map((label, at) => outcomeOf(update(savers[at], label, { list }, config))),
      );
      expect(await notesOf(keyspace.saver(), { list })).toEqual([...old.flatMap(turn), soleWinner({ x, y }).label]);
    });
  });

  it("is refused when another has stored only its pending writes, although a prune came between", async () => {
    const [one, two] = PAIRS["two savers"]();
    await say(one, "first", { list });
    const checkpoint = gate();
    const put = two.put.bind(two);
    two.put = (...call) => checkpoint.pass().then(() => put(...call));
    let other: Promise<unknown>;
    afterNextRead(one, async () => {
      other = update(two, "y", { list });
      await checkpoint.reached;
      expect((await keyspace.saver().prune("t", { keepLast: 1 })).removed).toBeGreaterThan(0);
    });
    await expect(update(one, "x", { list })).rejects.toMatchObject(CONFLICT);
    checkpoint.open();
    await other;
    expect(await notesOf(keyspace.saver(), { list })).toEqual([...turn("first"), "y"]);
  });

  it("forks from a checkpoint that the caller named, whatever has come since", async () => {
    const saver = keyspace.saver();
    await say(saver, "first", { list });
    const named = await headOf();
    afterNextRead(saver, () => say(keyspace.saver(), "y", { list }));
    await update(saver, "edit", { list }, named);
    expect((await notesOf(keyspace.saver(), { list })).filter((note) => note !== "y")).toEqual([
      ...turn("first"),
      "edit",
    ]);
  });

  it("takes two updates at once of a head that the caller named", async () => {
    const saver = keyspace.saver();
    await say(saver, "first", { list });
    const named = await headOf();
    const forks = await Promise.all(["x", "y"].map((label) => update(saver, label, { list }, named)));
    expect(new Set(forks.map((fork) => fork.configurable.checkpoint_id)).size).toBe(2);
  });

  it("takes several steps in one call", async () => {
    await say(keyspace.saver(), "first", { list });
    const steps = ["a", "b", "c"].map((note) => ({ updates: [{ values: { notes: [note] }, asNode: "step0" }] }));
    await notesGraph(keyspace.saver(), { list }).bulkUpdateState(threadConfig(), steps);
    expect(await notesOf(keyspace.saver(), { list })).toEqual([...turn("first"), "a", "b", "c"]);
  });
});

it("takes direct puts on any parent, also on a head that was read and has been passed", async () => {
  const saver = keyspace.saver();
  await putValues(saver, threadConfig(), { n: 0 });
  const { config } = await saver.getTuple(threadConfig());
  await putValues(keyspace.saver(), config, { n: 1 });
  const children = await Promise.all([2, 3].map((n) => putValues(saver, config, { n })));
  const root = await putValues(saver, threadConfig(), { n: 4 });
  const values = await Promise.all([...children, root].map((child) => readValues(keyspace.saver(), child)));
  expect(values).toEqual([{ n: 2 }, { n: 3 }, { n: 4 }]);
});

it("takes a thread that is written back by direct calls, after it was read and deleted", async () => {
  const saver = keyspace.saver();
  await say(saver, "first");
  const { config, parentConfig, checkpoint, metadata } = await saver.getTuple(threadConfig());
  await saver.deleteThread("t");
  await saver.putWrites(config, [["notes", ["pending"]]], "task");
  await saver.put(parentConfig, checkpoint, metadata, checkpoint.channel_versions);
  expect(await keyspace.saver().getTuple(threadConfig())).toMatchObject({
    checkpoint,
    pendingWrites: [["task", "notes", ["pending"]]],
  });
});
