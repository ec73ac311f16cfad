import { Command } from "@langchain/langgraph";
import { expect, it } from "vitest";
import { collect } from "../support/collect.js";
import { putLine, putValues, readValues, threadConfig } from "../support/scripted-thread.js";
import { textOf } from "../support/seeded-random.js";
import { approvalsGraph, chat, readChat, transcript } from "../support/graphs.js";
import { useKeyspace } from "../support/use-keyspace.js";

const keyspace = useKeyspace();

const IDS = [
  "*",
  "u",
  "u:1",
  "[a]",
  "a",
  "{}",
  "}",
  "u}:meta",
  "%7D",
  "?",
  "\\",
  "__proto__",
  "\ud800",
  "\ud801",
  "\0",
].concat(["NOSCRIPT", "U", "u ", "x".repeat(5000)]);

it("keeps threads with awkward ids apart, and deletes one at a time", async () => {
  const saver = keyspace.saver();
  for (const [at, id] of IDS.entries()) await putValues(saver, threadConfig(id), { items: [textOf(at)] });
  for (const [deleted, id] of IDS.entries()) {
    const listed = await collect(saver.list({}));
    expect(listed.map(({ config }) => config.configurable.thread_id).sort()).toEqual(IDS.slice(deleted).sort());
    expect(await collect(saver.list(threadConfig(id)))).toHaveLength(1);
    await saver.deleteThread(id);
    const read = await Promise.all(IDS.map((other) => readValues(keyspace.saver(), threadConfig(other))));
    expect(read).toEqual(IDS.map((_, at) => (at > deleted ? { items: [textOf(at)] } : undefined)));
  }
  expect(await keyspace.keys()).toEqual([]);
});

it("keeps namespaces with awkward names apart", async () => {
  const namespaces = ["", "a", "a|b", "a:1", "a\0", "a\0b", "\xff", "*", "__proto__", "\ud800", "\ud801"];
  const configs = namespaces.map((checkpoint_ns) => threadConfig("t", { checkpoint_ns }));
  for (const [at, config] of configs.entries()) await putValues(keyspace.saver(), config, { items: [textOf(at)] });
  for (const [at, config] of configs.entries()) {
    expect(await readValues(keyspace.saver(), config)).toEqual({ items: [textOf(at)] });
    expect(await collect(keyspace.saver().list(config))).toMatchObject([{ config }]);
  }
});

it.each([
  ["a", "b"],
  ["a", "a:b"],
  ["a*", "ab"],
  ["[ab]", "a"],
])("keeps the prefixes %s and %s apart for one thread id", async (...names) => {
  const [one, two] = names.map((name) => keyspace.saver({ prefix: keyspace.prefix + name }));
  await chat(one, 0, 1);
  expect(await two.getTuple(threadConfig())).toBeUndefined();
  await chat(two, 0, 2);
  expect(await collect(one.list({}))).toHaveLength(3);
  expect(await collect(two.list({}))).toHaveLength(6);
  await one.deleteThread("t");
  expect(await readChat(two)).toEqual(transcript(2));
});

it("leaves no key of a deleted thread with subgraphs and interrupts", async () => {
  const graph = approvalsGraph(keyspace.saver(), [], { nested: true });
  await graph.invoke({ done: transcript(2) }, threadConfig());
  await graph.invoke(new Command({ resume: "yes" }), threadConfig());
  expect(await keyspace.keys()).not.toEqual([]);
  await keyspace.saver().deleteThread("t");
  expect(await keyspace.keys()).toEqual([]);
  expect((await graph.getState(threadConfig())).values).toEqual({});
});

it("answers a put that comes after the delete with a refusal or a whole state", async () => {
  const late = keyspace.saver();
  const configs = await putLine(late, threadConfig(), 4, (step) => ({ items: transcript(step + 1) }));
  await keyspace.saver().deleteThread("t");
  const outcome = await putValues(late, configs.at(-1), { items: transcript(5) }).catch((error) => error);
  const expected = outcome.name === "RedisDeltaError" ? undefined : { items: transcript(5) };
  expect(await readValues(keyspace.saver(), threadConfig())).toEqual(expected);
});

it("does not serve a deleted thread's cached values to the next thread of that id", async () => {
  const stale = keyspace.saver();
  const write = (saver, label) =>
    putLine(saver, threadConfig(), 3, (step) => ({ items: transcript(step + 1).map((text) => label + text) }));
  await write(stale, "old");
  await keyspace.saver().deleteThread("t");
  const head = (await write(keyspace.saver(), "new")).at(-1);
  const items = transcript(4).map((text) => `old${text}`);
  const child = await putValues(stale, head, { items });
  expect(await readValues(stale, head)).toEqual({ items: transcript(3).map((text) => `new${text}`) });
  expect(await readValues(keyspace.saver(), child)).toEqual({ items });
});

it("deletes a thread that does not exist without writing anything", async () => {
  await keyspace.saver().deleteThread("absent");
  expect(await keyspace.keys()).toEqual([]);
});
