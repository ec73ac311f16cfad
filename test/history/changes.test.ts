import { AIMessage, HumanMessage } from "@langchain/core/messages";
import { Command, DeltaChannel } from "@langchain/langgraph";
import { describe, expect, it } from "vitest";
import { DiffChannel } from "../../src/index.js";
import { frozen, thaw } from "../fixtures/releases.js";
import { MapStore } from "../offload/objects.js";
import { DURABILITIES, notesGraph, notesOf, say } from "../saver/held-runs.js";
import { collect } from "../support/collect.js";
import { approvalsGraph, chat, deltaList, diffList, transcript } from "../support/graphs.js";
import { putLine, putValues, threadConfig } from "../support/scripted-thread.js";
import { textOf } from "../support/seeded-random.js";
import { useKeyspace } from "../support/use-keyspace.js";
import { watchOperations } from "../support/watch-operations.js";
import { keyed, redact, SECRET } from "./support.js";

const keyspace = useKeyspace();
const config = threadConfig();
const all = (saver = keyspace.saver(), options?, id = "t") => collect<any>(saver.changes(id, options));
const idsOf = (entries) => entries.map(({ checkpointId }) => checkpointId);

it("yields each checkpoint with its place, time and metadata, and what it changed", async () => {
  const saver = keyspace.saver();
  const first = await putValues(saver, config, { window: [1, 2, 3], files: { a: "old", b: "same" }, gone: true });
  const values = { window: [2, 3, 4], files: { a: "new", b: "same" }, "branch:to:next": null };
  const second = await putValues(saver, first, values, { step: 1 });
  const [, entry] = await all();
  expect(entry).toEqual({
    cursor: expect.any(String),
    namespace: "",
    checkpointId: second.configurable.checkpoint_id,
    parentId: first.configurable.checkpoint_id,
    time: new Date((await saver.getTuple(second)).checkpoint.ts),
    metadata: { source: "loop", step: 1, parents: {} },
    changes: [
      { op: "remove", path: ["window", 0], value: 1 },
      { op: "add", path: ["window", 2], value: 4 },
      { op: "remove", path: ["files", "a"], value: "old" },
      { op: "add", path: ["files", "a"], value: "new" },
      { op: "remove", path: ["gone"], value: true },
    ],
  });
});

it("goes by the order stored, through forks and subgraphs, and yields a checkpoint that was stored twice once", async () => {
  const saver = keyspace.saver();
  const put = (parent, id, n, checkpoint_ns = "") =>
    saver.put(
      threadConfig("t", { checkpoint_ns, checkpoint_id: parent }),
      { v: 4, id, ts: "", channel_values: { n }, channel_versions: {}, versions_seen: {} },
      { source: "loop", step: 0, parents: {} },
      {},
    );
  await put(undefined, "1", 1);
  await put("1", "4", 0);
  await put(undefined, "3", 3, "inner");
  await put("1", "2", 2);
  await put("1", "4", 4);
  const entries = await all();
  expect(
    entries.map(({ namespace, checkpointId, changes }) => [namespace, checkpointId, changes.at(-1).value]),
  ).toEqual([
    ["", "1", 1],
    ["", "4", 4],
    ["inner", "3", 3],
    ["", "2", 2],
  ]);
  for (const [at, { cursor }] of entries.entries())
    expect(await all(saver, { after: cursor })).toEqual(entries.slice(at + 1));
});

it.each([
  ["DiffChannel", diffList],
  ["DeltaChannel", deltaList],
])("gives each write to a %s once, and all of them where the parent is gone", async (_, list) => {
  for (const label of ["a", "b", "c"]) await say(keyspace.saver(), label, { list });
  const notes = async () =>
    (await all()).flatMap(({ changes }) =>
      changes.filter(({ path }) => path[0] === "notes").flatMap(({ value }) => value),
    );
  expect(await notes()).toEqual(["a", "re a", "b", "re b", "c", "re c"]);
  await keyspace.saver().prune("t", { keepLast: 2 });
  expect(await notes()).toEqual(["a", "re a", "b", "re b", "c", "re c"]);
});

it.each([
  [
    "DiffChannel",
    () => new DiffChannel((items: string[], more: string[]) => [...items, ...more], { snapshotEvery: 4 }),
  ],
  [
    "DeltaChannel",
    () => new DeltaChannel((items: string[], writes) => items.concat(...writes), { snapshotFrequency: 4 }),
  ],
])("gives what adds up to a %s, through snapshots, updates and copies", async (_, list) => {
  const graph = notesGraph(keyspace.saver(), { list });
  for (const durability of [...DURABILITIES, ...DURABILITIES]) {
    await say(keyspace.saver(), durability, { list, durability });
    await graph.updateState(config, { notes: [`after ${durability}`] });
    if (durability === "async") await graph.updateState(config, undefined, "__copy__");
  }
  const [notes, ops] = [new Map(), new Set()];
  for (const { checkpointId, parentId, changes } of await all()) {
    let made = notes.get(parentId) ?? [];
    for (const { op, value } of changes.filter(({ path }) => path[0] === "notes")) {
      made = op === "write" ? [...made, ...value] : value;
      ops.add(op);
    }
    notes.set(checkpointId, made);
    expect(made).toEqual(await notesOf(keyspace.saver(), { list }, threadConfig("t", { checkpoint_id: checkpointId })));
  }
  expect([...ops].toSorted()).toEqual(["snapshot", "write"]);
});

it("sees no change in an object that an encrypting serde stores anew", async () => {
  const saver = keyspace.saver({ serde: keyed("a") });
  await putLine(saver, config, 2, (step) => ({ pattern: /same/, step }));
  expect((await all(saver))[1].changes.map(({ path }) => path)).toEqual([["step"], ["step"]]);
});

it("names the one channel that changed among hundreds", async () => {
  const wide = (step) =>
    Object.fromEntries(Array.from({ length: 200 }, (_, n) => [`c${n}`, textOf([n, n === step], 20)]));
  await putLine(keyspace.saver(), config, 3, (step) => wide(step < 2 ? -1 : 7));
  expect((await all())[2].changes.map(({ op, path }) => `${op} ${path}`)).toEqual(["remove c7", "add c7"]);
});

it("opens no value with `values: false`", async () => {
  const serde = keyed("a");
  await chat(keyspace.saver({ serde }), 0, 3);
  const loaded = [];
  const loadsTyped = (type, bytes) => serde.loadsTyped(type, bytes).then((value) => (loaded.push(value), value));
  const entries = await all(keyspace.saver({ serde: { ...serde, loadsTyped } }), { values: false });
  expect(entries).toHaveLength(9);
  expect(entries.some((entry) => "changes" in entry)).toBe(false);
  expect(loaded).toEqual(entries.map(({ metadata }) => metadata));
});

it("builds each message of 500 turns once, and fetches the thread once", async () => {
  const [saver, texts] = [keyspace.saver(), transcript(500)];
  const messages = texts.map((content, at) => new (at % 2 ? AIMessage : HumanMessage)({ content, id: `m${at}` }));
  await putLine(saver, config, 1000, (step) => ({ messages: messages.slice(0, step + 1) }));
  await saver.end();
  let entries;
  const { operations } = await watchOperations(async () => (entries = await all()));
  const values = entries.flatMap(({ changes }) => changes.flatMap(({ value }) => value));
  expect(values.map(({ content }) => content)).toEqual(texts);
  expect(values.at(-1)).toBeInstanceOf(AIMessage);
  const { bytesReceived } = operations.find(({ operation }) => operation === "changes");
  expect(bytesReceived).toBeLessThan(1.2 * (await keyspace.bytes()));
});

it("does not go on serving old text to a caller that paused during a rewrite", async () => {
  await putLine(keyspace.saver(), config, 2, (step) => ({ [step]: SECRET }));
  const entries = keyspace.saver().changes("t");
  await entries.next();
  const paused = performance.now();
  await keyspace.saver().rewrite("t", { text: redact });
  await expect.poll(() => performance.now() - paused).toBeGreaterThan(1000);
  expect((await entries.next()).value.changes.map(({ value }) => value)).toEqual(["[removed]", "[removed]"]);
});

describe("a cursor", () => {
  it("outlives compaction, offloading, a rewrite and a prune, and brings no thread back", async () => {
    const saver = keyspace.saver({ offload: { url: new MapStore() } });
    const graph = approvalsGraph(saver, [], { nested: true });
    await graph.invoke({ done: [] }, config);
    for (const resume of ["yes", "no", "yes"]) await graph.invoke(new Command({ resume }), config);
    await graph.invoke({ done: ["again"] }, config);
    const entries = await all(saver);
    const at = entries.findLastIndex(({ metadata, namespace }) => namespace === "" && metadata.source === "input");
    const steps = [
      () => saver.compact("t"),
      () => saver.rewrite("t"),
      () => saver.prune("t", { keepTurns: 1 }),
      () => saver.offload("t"),
    ];
    for (const step of steps) {
      await step();
      expect(await all(saver, { after: entries[at].cursor })).toEqual(entries.slice(at + 1));
    }
    expect(await collect(saver.listThreads())).toMatchObject([{ offloaded: true }]);
  });

  it("outlives the conversion of a thread of an older format", async () => {
    await thaw(keyspace.redis.client, keyspace.prefix, frozen("0.2", "pruned"), { as: "t" });
    const [first, ...rest] = await all();
    await keyspace.saver().compact("t");
    expect(rest).not.toEqual([]);
    expect(idsOf(await all(keyspace.saver(), { after: first.cursor }))).toEqual(idsOf(rest));
  });

  it("is refused by name once history lacks it", async () => {
    const saver = keyspace.saver();
    await chat(saver, 0, 2);
    await saver.copyThread("t", "copy");
    const entries = await all();
    const gone = { code: "CURSOR_NOT_FOUND" };
    await expect(all(saver, { after: entries[0].cursor }, "copy")).rejects.toMatchObject(gone);
    await saver.prune("t", { keepLast: 1 });
    await expect(all(saver, { after: entries[0].cursor })).rejects.toMatchObject({ ...gone, threadId: "t" });
    await saver.deleteThread("t");
    await expect(all(saver, { after: entries.at(-1).cursor })).rejects.toMatchObject(gone);
    expect(await all()).toEqual([]);
  });

  it.each(["", "nonsense", "W10", 7])("of %j is a bad option", async (after) => {
    await expect(all(keyspace.saver(), { after })).rejects.toMatchObject({ code: "INVALID_OPTION" });
  });
});
