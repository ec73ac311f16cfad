import { Document } from "@langchain/core/documents";
import { AIMessage, HumanMessage, ToolMessage } from "@langchain/core/messages";
import { PromptTemplate } from "@langchain/core/prompts";
import { Annotation, Command, interrupt, Send, START, StateGraph } from "@langchain/langgraph";
import { JsonPlusSerializer } from "@langchain/langgraph-checkpoint";
import { describe, expect, it } from "vitest";
import { afterNextRead, begin, DURABILITIES, notesGraph, notesOf, PLACES, say } from "../saver/held-runs.js";
import { collect } from "../support/collect.js";
import { chat, chatGraph, LISTS, plainList, readChat, transcript, wholeHistory } from "../support/graphs.js";
import { putLine, putValues, readValues, threadConfig } from "../support/scripted-thread.js";
import { textOf } from "../support/seeded-random.js";
import { useKeyspace } from "../support/use-keyspace.js";
import { redact, SECRET } from "./support.js";

const keyspace = useKeyspace();
const config = threadConfig();

/** Rewrites the thread, and searches every stored byte, inflated, before and after. */
async function removeSecret(saver = keyspace.saver()) {
  expect(await keyspace.text()).toContain(SECRET);
  expect(await saver.rewrite("t", { text: redact })).toMatchObject({ changed: true });
  expect(await keyspace.text()).not.toContain(SECRET);
}

describe.each([
  ["no serde", {}],
  ["a serde", { serde: new JsonPlusSerializer() }],
])("with %s", (_, options) => {
  it("removes a secret from all of a compacted chat, its forks, writes, metadata and info", async () => {
    const warm = keyspace.saver(options);
    await chatGraph(warm).invoke(
      { messages: [new HumanMessage({ id: "leak", content: `${textOf(1)} ${SECRET}` })] },
      config,
    );
    await chat(warm, 1, 12);
    await warm.compact("t");
    const head = await chatGraph(warm).updateState(config, {
      messages: [new HumanMessage({ id: "leak", content: "" })],
    });
    await putValues(warm, head, { note: SECRET }, { origin: { key: SECRET } });
    await warm.putWrites(head, [["__error__", { message: SECRET }]], "task");
    await warm.setThreadInfo("t", { title: `About ${SECRET}` });
    const history = JSON.stringify(await wholeHistory(warm));

    await removeSecret(keyspace.saver(options));
    expect(JSON.stringify(await wholeHistory(warm))).toBe(redact(history));
    expect(await warm.getThreadInfo("t")).toMatchObject({ info: { title: "About [removed]" } });
    await chat(warm, 12, 13, (await collect<any>(warm.list(config))).at(-3).config);
    expect(await keyspace.text()).not.toContain(SECRET);
    expect(await warm.rewrite("t", { text: redact })).toMatchObject({ changed: false });
  });

  it("reaches every kind of value, and a wide checkpoint's", async () => {
    const kinds = (text: string) => ({
      call: new AIMessage({ content: [{ type: "text", text }], tool_calls: [{ id: "1", name: "f", args: { text } }] }),
      result: new ToolMessage({ content: text, tool_call_id: "1", artifact: [text] }),
      containers: [new Map([["key", text]]), new Set([text]), new Error(text)],
      prompt: PromptTemplate.fromTemplate(`${text} {name}`),
      document: new Document({ pageContent: text, metadata: { text } }),
      ...Object.fromEntries(Array.from({ length: 200 }, (_, n) => [`c${n}`, `${n} ${text}`])),
    });
    const saver = keyspace.saver(options);
    await putLine(saver, config, 3, () => kinds(SECRET));
    await putLine(saver, threadConfig("twin"), 1, () => kinds("[removed]"));
    const expected = await readValues(saver, threadConfig("twin"));
    await saver.deleteThread("twin");
    const { checkpoint } = await saver.getTuple(config);
    await removeSecret(saver);
    const after = (await saver.getTuple(config)).checkpoint;
    expect(after).toEqual({ ...checkpoint, channel_values: expected });
    expect(await (after.channel_values.prompt as PromptTemplate).format({ name: "Ada" })).toBe("[removed] Ada");
  });

  it.each(Object.entries(LISTS))("reaches what a prune has kept of %s", async (_name, list) => {
    const saver = keyspace.saver(options);
    for (const label of [SECRET, "b"]) await say(saver, label, { list });
    await saver.prune("t", { keepLast: 1 });
    await removeSecret(saver);
    expect(await notesOf(saver, { list })).toEqual(["[removed]", "re [removed]", "b", "re b"]);
  });
});

it("finds a secret that no one delta holds whole", async () => {
  const start = `${textOf("log", 2000)} ${SECRET.slice(0, 8)}`;
  await putLine(keyspace.saver(), config, 2, (step) => ({ log: start + SECRET.slice(8).repeat(step) }));
  await keyspace.saver().rewrite("t", { text: redact });
  expect((await readValues(keyspace.saver(), config)).log).toBe(`${textOf("log", 2000)} [removed]`);
});

it("leaves keys, ids and the names of nodes, so that a paused graph goes on", async () => {
  const graph = new StateGraph(Annotation.Root({ done: plainList() }))
    .addNode("first", () => ({ done: [{ key: "first" }] }))
    .addNode("ask", ({ item }: any) => ({ done: [`${item} ${interrupt(`take ${item}?`)}`] }))
    .addNode("last", () => ({ done: ["last"] }))
    .addEdge(START, "first")
    .addConditionalEdges(START, () => [new Send("ask", { item: "tea" })])
    .addEdge(["first", "ask"], "last")
    .compile({ checkpointer: keyspace.saver() });
  const [{ id }] = ((await graph.invoke({ done: [] }, config)) as any).__interrupt__;
  await keyspace.saver().rewrite("t", { text: (text) => text.toUpperCase() });
  const { tasks, metadata } = await graph.getState(config);
  expect(tasks.flatMap(({ interrupts }) => interrupts)).toEqual([{ id, value: "TAKE TEA?" }]);
  expect(metadata.source).toBe("loop");
  const { done } = await graph.invoke(new Command({ resume: { [id]: "yes" } }), config);
  expect(done).toEqual([{ key: "FIRST" }, "TEA yes", "last"]);
});

it("maps each distinct string once, and stays as small", async () => {
  const saver = keyspace.saver();
  await chat(saver, 0, 40);
  await saver.end();
  const calls = [];
  const text = (string) => (calls.push(string), string.length < 400 ? string : `${string}!`);
  const { bytesBefore, bytesAfter } = await keyspace.saver().rewrite("t", { text });
  expect(calls.filter(({ length }) => length >= 400).toSorted()).toEqual(transcript(40).toSorted());
  expect(bytesAfter).toBeLessThan(1.2 * bytesBefore);
  expect(await readChat(keyspace.saver())).toEqual(transcript(40).map((string) => `${string}!`));
});

describe("a class that only the serde knows", () => {
  const serdeFor = (Class) => ({
    dumpsTyped: async (value) =>
      [
        "json",
        Buffer.from(JSON.stringify(value, (_, item) => (item instanceof Class ? { $: item.text } : item))),
      ] as const,
    loadsTyped: async (_, bytes) =>
      JSON.parse(Buffer.from(bytes).toString(), (_key, item) => (item?.$ ? new Class(item.$) : item)),
  });
  class Open {
    constructor(public text) {}
  }
  class Frozen {
    constructor(public text) {
      Object.freeze(this);
    }
  }
  class Private {
    #text;
    constructor(text) {
      this.#text = text;
    }
    get text() {
      return this.#text;
    }
  }

  it("has its fields mapped", async () => {
    const saver = keyspace.saver({ serde: serdeFor(Open) });
    await putLine(saver, config, 2, (step) => ({ items: [new Open([SECRET, textOf(0)]), step] }));
    await removeSecret(saver);
    expect(await readValues(saver, config)).toStrictEqual({ items: [new Open(["[removed]", textOf(0)]), 1] });
  });

  it.each([Frozen, Private])("is refused by name when it is %o", async (Class) => {
    const saver = keyspace.saver({ serde: serdeFor(Class) });
    await putValues(saver, config, { item: new Class(SECRET) });
    const refusal = { code: "UNSUPPORTED_VALUE", channel: "item", message: expect.stringContaining(Class.name) };
    await expect(saver.rewrite("t", { text: redact })).rejects.toMatchObject(refusal);
    await saver.rewrite("t");
    expect((await readValues(saver, config)).item.text).toBe(SECRET);
  });
});

it("changes nothing when `text` throws or gives no string", async () => {
  await say(keyspace.saver(), "a");
  const rewrite = (text) => keyspace.saver().rewrite("t", { text });
  await expect(rewrite(() => undefined)).rejects.toMatchObject({ code: "INVALID_OPTION" });
  await expect(rewrite("text")).rejects.toMatchObject({ code: "INVALID_OPTION" });
  await expect(rewrite((text) => text.missing())).rejects.toThrow(TypeError);
  expect(await notesOf(keyspace.saver())).toEqual(["a", "re a"]);
});

describe("a run that holds the old text", () => {
  it.each(DURABILITIES.map((durability, at) => [durability, PLACES[at]]))(
    "cannot write it back, even after a prune (%s, %s)",
    async (durability, place) => {
      const saver = keyspace.saver();
      await say(saver, SECRET, { place });
      const run = await begin(saver, "b", { durability, place });
      await removeSecret(saver);
      expect((await saver.prune("t", { keepLast: 2 })).removed).toBeGreaterThan(0);
      expect(await run.finish()).toMatchObject({ error: { code: "THREAD_CONFLICT" } });
      expect((await say(saver, "c", { place })).notes.slice(0, 2)).toEqual(["[removed]", "re [removed]"]);
      expect(await keyspace.text()).not.toContain(SECRET);
    },
  );

  it("cannot as an update of a named checkpoint either", async () => {
    const saver = keyspace.saver();
    await say(saver, SECRET);
    const named = (await saver.getTuple(config)).parentConfig;
    afterNextRead(saver, removeSecret);
    await expect(notesGraph(saver).updateState(named, { notes: ["b"] })).rejects.toMatchObject({
      code: "THREAD_CONFLICT",
    });
    expect(await keyspace.text()).not.toContain(SECRET);
  });

  it("goes on if no text was changed", async () => {
    await say(keyspace.saver(), "a");
    const run = await begin(keyspace.saver(), "b");
    await keyspace.saver().rewrite("t", { text: redact });
    expect(await run.finish()).toMatchObject({ value: { notes: ["a", "re a", "b", "re b"] } });
  });
});
