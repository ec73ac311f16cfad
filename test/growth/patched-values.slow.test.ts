import { PromptTemplate } from "@langchain/core/prompts";
import { Annotation, DeltaChannel, MemorySaver, START, StateGraph } from "@langchain/langgraph";
import { JsonPlusSerializer } from "@langchain/langgraph-checkpoint";
import { describe, expect, it } from "vitest";
import { encryptingSerde } from "../support/encrypting-serde.js";
import { wholeHistory } from "../support/graphs.js";
import { putLine, putValues, readValues, threadConfig } from "../support/scripted-thread.js";
import { textOf } from "../support/seeded-random.js";
import { useKeyspace } from "../support/use-keyspace.js";
import { edited } from "./shapes.js";

const keyspace = useKeyspace();
const config = threadConfig();
const range = (length) => Array.from({ length }, (_, n) => n);
const bytes = (label, length) => new Uint8Array(Buffer.from(textOf(label, length)));
const encrypted = { serde: encryptingSerde() };

const VALUES = {
  "edited bytes": [(step) => ({ x: bytes(0, 20_000).with(step, 0) })],
  "edited bytes behind a serde": [(step) => ({ x: bytes(0, 20_000).with(step, 0) }), encrypted],
  "an edited LangChain object": [(step) => ({ x: PromptTemplate.fromTemplate(edited(textOf(0, 20_000), step)) })],
  "a Map behind a serde": [(step) => ({ x: new Map(range(50 + step).map((n) => [n, textOf(n)])) }), encrypted],
  "many channels": [(step) => Object.fromEntries(range(200).map((n) => [`c${n}`, textOf([n, n < step], 100)]))],
  "many channels behind a serde": [
    (step) => ({ ...Object.fromEntries(range(200).map((n) => [`c${n}`, [textOf([n, n < step], 100)]])), u: undefined }),
    encrypted,
  ],
  "different pictures": [(step) => ({ x: bytes(step, 20_000) })],
  "small edited bytes": [(step) => ({ x: bytes(0, 1500).with(step, 0) })],
  "an edited document": [(step) => ({ x: { text: edited(textOf(0, 20_000), step) } })],
  "a re-scored list": [(step) => ({ x: range(99).map((n) => ({ text: textOf((n + step) % 99), score: step / 7 })) })],
  "a small Map, a Set and bytes behind a serde": [
    (step) => ({
      map: new Map(range(3).map((n) => [n, textOf([n, n === step])])),
      set: new Set([textOf("member")]),
      member: [textOf("member"), step],
      bytes: [bytes(0, 500).with(step, 0)],
    }),
    encrypted,
  ],
};

describe.each(Object.entries(VALUES))("a thread with %s", (_name, [valuesAt, options = {}]: any) => {
  it("stays small and whole through maintenance and a copy", async () => {
    const saver = keyspace.saver(options);
    const configs = await putLine(saver, config, 12, valuesAt);
    expect(JSON.stringify(await readValues(keyspace.saver(options), configs[5]))).toBe(JSON.stringify(valuesAt(5)));
    const history = await wholeHistory(keyspace.saver(options));
    const { bytes: before } = await saver.stats("t");

    await saver.copyThread("t", "copy");
    expect(await readValues(keyspace.saver(options), threadConfig("copy"))).toEqual(await readValues(saver, config));
    await saver.compact("t");
    expect(await wholeHistory(keyspace.saver(options))).toEqual(history);
    const { bytesAfter } = await saver.prune("t", { keepLast: 10 });
    expect(await wholeHistory(keyspace.saver(options))).toEqual(history.slice(0, 10));
    expect(bytesAfter).toBeLessThan(before);
    expect(await saver.verify("t")).toMatchObject({ ok: true });
  });
});

describe("a wide checkpoint", () => {
  const names = range(150).map((n) => `c${n}`);
  const concat = (items, more) => [...items, ...more];
  const graph = (checkpointer, log) =>
    new StateGraph(Annotation.Root({ ...Object.fromEntries(names.map((name) => [name, Annotation()])), log }))
      .addNode("node", ({ c0 }) => ({ log: [c0], [`c${1 + (c0 % 149)}`]: textOf(c0, 50 * c0) }))
      .addEdge(START, "node")
      .compile({ checkpointer });
  const delta = () => new DeltaChannel((items, writes) => writes.reduce(concat, items), { snapshotFrequency: 4 });

  it("gives back its versions and values in order", async () => {
    const values = Object.fromEntries(
      ["z", "__proto__", ...names, "7"].map((name, n) => [name, n % 3 ? n : textOf(n)]),
    );
    const parent = await putValues(keyspace.saver(), config, values);
    const { checkpoint, metadata } = await keyspace.saver().getTuple(parent);
    const next = { ...checkpoint, id: `${checkpoint.id}0`, versions_seen: { a: { z: "01.5" }, b: {} } };
    await keyspace.saver().put(parent, next, metadata, {});
    expect(JSON.stringify((await keyspace.saver().getTuple(config)).checkpoint)).toBe(JSON.stringify(next));
  });

  it("seeds a channel that becomes a DeltaChannel, across a prune", async () => {
    const memory = new MemorySaver();
    for (let c0 = 0; c0 < 12; c0++) {
      const input = c0 === 0 ? Object.fromEntries(names.map((name) => [name, 0])) : { c0 };
      const log = () => (c0 < 3 ? Annotation({ reducer: concat, default: () => [] }) : delta());
      const expected = await graph(memory, log()).invoke(input, config);
      expect(await graph(keyspace.saver(), log()).invoke(input, config)).toEqual(expected);
      if (c0 % 4 === 0) await keyspace.saver().prune("t", { keepLast: 1 });
    }
  });

  it("is stored channel by channel for a serde that alters a bundle", async () => {
    const inner = new JsonPlusSerializer();
    const serde = {
      dumpsTyped: (value) =>
        inner.dumpsTyped(JSON.parse(JSON.stringify(value, (key, it) => (key === "c9" ? undefined : it)))),
      loadsTyped: (type, data) => inner.loadsTyped(type, data),
    };
    const [valuesAt] = VALUES["many channels"] as any;
    await putLine(keyspace.saver({ serde }), config, 3, valuesAt);
    expect(await readValues(keyspace.saver({ serde }), config)).toEqual(valuesAt(2));
  });
});
