import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { Annotation, END, Send, START, StateGraph } from "@langchain/langgraph";
import { describe, expect, it } from "vitest";
import { encryptingSerde } from "../support/encrypting-serde.js";
import { putValues, readValues, threadConfig } from "../support/scripted-thread.js";
import { textOf } from "../support/seeded-random.js";
import { useKeyspace } from "../support/use-keyspace.js";
import { writeTraffic } from "../support/watch-operations.js";

const keyspace = useKeyspace();
const config = threadConfig();
const list = (length, item) => Array.from({ length }, (_, n) => item(n));
const rows = (length) => list(length, (n) => ({ id: n, name: `row ${n}`, score: n / 7 }));

describe.each([
  ["the built-in codec", {}],
  ["a custom serde", { serde: encryptingSerde() }],
])("with %s, a value that is larger than the cache", (_name, serde) => {
  const options = { ...serde, cache: { maxBytes: 200_000 } };

  it.each([
    ["unchanged", rows(5000), (x) => x, false],
    ["appended to", rows(5000), (x) => [...x, ...rows(2)], false],
    ["also sent to a task", rows(5000), (x) => x, true],
    ["a string that is appended to", textOf(1, 300_000), (x) => `${x}more`, false],
  ])("is neither read nor stored again by a run's steps when it is %s", async (_, x, next, isSent) => {
    const graph = new StateGraph(Annotation.Root({ x: Annotation(), left: Annotation() }))
      .addNode("step", (state) => ({ x: next(structuredClone(state.x)), left: state.left - 1 }))
      .addEdge(START, "step")
      .addConditionalEdges("step", (state) => (state.left === 0 ? END : isSent ? new Send("step", state) : "step"))
      .compile({ checkpointer: keyspace.saver(options) });
    await graph.invoke({ x, left: 1 }, config);
    let result;
    const { sent, received } = await writeTraffic(async () => (result = await graph.invoke({ left: 3 }, config)));
    expect(received).toBeLessThan(10_000);
    expect(sent).toBeLessThan(30_000);
    expect(await readValues(keyspace.saver(options), config)).toMatchObject(result);
  });

  it("is patched when it is changed in place, however slightly", async () => {
    const [saver, x] = [keyspace.saver(options), rows(5000)];
    const first = await putValues(saver, config, { x });
    x[2500].name = "row 25oo";
    const { sent } = await writeTraffic(() => putValues(saver, first, { x }));
    expect(sent).toBeLessThan(30_000);
    for (const reader of [saver, keyspace.saver(options)]) expect(await readValues(reader, config)).toEqual({ x });
  });

  it("is stored again when its thread has been deleted meanwhile", async () => {
    const [saver, x] = [keyspace.saver(options), rows(5000)];
    await putValues(saver, config, { x });
    await keyspace.saver().deleteThread("t");
    await putValues(saver, config, { x });
    expect(await readValues(keyspace.saver(options), config)).toEqual({ x });
  });
});

setFlagsFromString("--expose-gc");
const collectGarbage = runInNewContext("gc");

function liveBytes() {
  collectGarbage();
  collectGarbage();
  return process.memoryUsage().heapUsed + process.memoryUsage().arrayBuffers;
}

it.each([
  ["floats", (seed) => list(10_000, (n) => seed + n / 7)],
  ["rows", (seed) => rows(1000 + seed)],
  ["pairs", (seed) => list(2000, (n) => [seed, n])],
  ["Chinese text", (seed) => list(100, (n) => `${seed} ${n} `.padEnd(1000, "漢"))],
  ["distinct keys", (seed) => Object.fromEntries(list(4000, (n) => [`key ${seed} ${n}`, true]))],
  ["deep wrappers", (seed) => list(100, (n) => list(8, String).reduce((inner) => [inner], textOf([seed, n], 100)))],
  ["small binaries", (seed) => list(700, (n) => Uint8Array.of(seed, n))],
  ["big integers", (seed) => list(5000, (n) => 2n ** 90n + BigInt(seed * n))],
])("the cache stays within 1.25 times its bound when it holds %s", async (_, valueOf) => {
  const maxBytes = 6_000_000;
  const saver = keyspace.saver({ cache: { maxBytes } });
  for (let n = 1; n <= 40; n++) await putValues(saver, threadConfig(`t${n}`), { x: valueOf(n) });
  const full = liveBytes();
  await saver.end();
  const held = full - liveBytes();
  expect(held).toBeLessThan(1.25 * maxBytes);
  expect(held).toBeGreaterThan(0.2 * maxBytes);
});

it("and when a process only reads values whose patches have many parts", async () => {
  const writer = keyspace.saver();
  for (let n = 1; n <= 30; n++) {
    const links = list(1009, (i) => textOf([n, i], 60));
    const rankings = list(6, (r) => [`ranking ${r}`, list(1009, (i) => links[(i * (1 + 7 * r)) % 1009])]);
    await putValues(writer, threadConfig(`t${n}`), Object.fromEntries(rankings));
  }
  await writer.end();
  const maxBytes = 6_000_000;
  const saver = keyspace.saver({ cache: { maxBytes } });
  for (let n = 1; n <= 30; n++) await readValues(saver, threadConfig(`t${n}`));
  const full = liveBytes();
  await saver.end();
  expect(full - liveBytes()).toBeLessThan(1.25 * maxBytes);
});
