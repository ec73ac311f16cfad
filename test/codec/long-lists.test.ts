import { AIMessage, AIMessageChunk, ChatMessage, HumanMessage, ToolMessage } from "@langchain/core/messages";
import { describe, expect, it } from "vitest";
import { Codec } from "../../src/codec/codec.js";
import { toWire } from "../../src/codec/wire.js";
import { Branch, extend } from "../../src/delta/node.js";
import { comparable } from "../support/comparable.js";
import { putValues, readValues, threadConfig } from "../support/scripted-thread.js";
import { seededRandom } from "../support/seeded-random.js";
import { useKeyspace } from "../support/use-keyspace.js";

const keyspace = useKeyspace();
const codec = new Codec({ maxValueBytes: Infinity, maxDepth: 100 });
const capture = (value, hint?) => codec.capturing().value(value, hint);
const restore = async (node) => (await codec.restore([node]))[0];

const KEYS = ["a", "b", "tokens", "7", "constructor", "__proto__", "length"];
const LEAVES = [0, -0, 1, 0.5, NaN, "", "stop", "0", null, undefined, false, 1n];
const define = (object, key, value) =>
  Object.defineProperty(object, key, { value, enumerable: true, writable: true, configurable: true });

function dataOf(random, depth = 2) {
  if (depth === 0 || random.chance(0.4)) return random.pick(LEAVES);
  if (random.chance(0.05))
    return random.pick([new Date(1), new Map([[1, [2]]]), Array.from({ length: 33 }, () => ({}))]);
  const items = Array.from({ length: random.int(0, 3) }, () => dataOf(random, depth - 1));
  return random.chance(0.4) ? items : Object.fromEntries(items.map((item) => [random.pick(KEYS), item]));
}

function itemOf(random) {
  const fields = { id: random.text(8), content: random.chance(0.8) ? random.text(20) : [{ type: "text", text: "t" }] };
  const usage_metadata = { input_tokens: random.int(0, 2), input_token_details: { cache_read: 0 } };
  const tool_calls = [{ id: "c", name: "f", args: { q: dataOf(random) } }];
  return random.pick([
    () => new HumanMessage(fields),
    () => new AIMessage(fields),
    () => new AIMessage({ ...fields, usage_metadata, response_metadata: { usage: dataOf(random) } }),
    () => new AIMessage({ ...fields, name: "bot", tool_calls }),
    () => new ToolMessage({ ...fields, tool_call_id: "c", artifact: dataOf(random) }),
    () => new ChatMessage({ ...fields, role: "critic", mood: "good" }),
    () => new AIMessageChunk(fields),
    () => ({ role: "user", ...fields, data: dataOf(random) }),
  ])();
}

/** Every object that can be reached from `value`. */
function objectsIn(value, found = new Set<any>()) {
  if (typeof value !== "object" || value === null || found.has(value)) return found;
  found.add(value);
  for (const [key, item] of value instanceof Map ? value : Object.entries(value)) {
    if (key !== "lc_kwargs" && key !== "lc_namespace") objectsIn(item, found);
  }
  return found;
}

/** Makes one small change, at any depth. */
function edit(random, list) {
  const target = random.pick([...objectsIn(random.pick(list))]);
  const value = dataOf(random, 1);
  if (target instanceof Date) return target.setTime(random.int(2, 99));
  if (target instanceof Map) return target.set(1, value);
  if (Array.isArray(target))
    return target.splice(random.int(0, target.length), random.int(0, 1), ...random.pick([[], [value]]));
  const key = random.pick(Object.keys(target).filter((name) => !name.startsWith("lc_"))) ?? "a";
  const added = random.pick(["sources", "3", "name"]);
  const held = target[key];
  return random.pick([
    () => define(target, key, value),
    () => define(target, key, value),
    () => define(target, added, value),
    () => delete target[key],
    () => delete target[key] && define(target, key, held),
    () => delete target[key] && define(target, added, held),
    () => target.lc_kwargs && (target.lc_kwargs.mood = value),
    () => target.lc_kwargs && delete target.lc_kwargs[key],
  ])();
}

it("lays an item out once, however many lists hold it, and not for a single read", async () => {
  const whole = capture(Array.from({ length: 40 }, (_, n) => new HumanMessage(`${n}`)));
  const part = new Branch(whole.kind, whole.items.slice(10));
  const laidOut = () => [whole, part].map((list) => list.memo?.rows.length ?? 0);
  await restore(whole);
  expect(laidOut()).toEqual([0, 0]);
  for (let turn = 0; turn < 3; turn++) await codec.restore([whole, part]);
  expect(laidOut()).toEqual([40, 0]);
  await codec.restore([part, part]);
  expect(laidOut()).toEqual([0, 30]);
});

it("counts what it passes over against the limit on a value's size", async () => {
  const list = Array.from({ length: 40 }, (_, n) => ({ text: "x".repeat(1000), at: n % 10 ? n : new Date(n) }));
  const node = capture(list);
  const within = (maxValueBytes) => new Codec({ maxValueBytes, maxDepth: 9 }).capturing().value(list, node);
  for (let use = 0; use < 3; use++) {
    expect(within(43_000)).toBe(node);
    expect(() => within(39_000)).toThrow("larger than");
  }
});

describe.each([1, 2, 3])("a long list, with seed %i,", (seed) => {
  it("is captured against its last version just as it is by itself, whatever was changed in place", async () => {
    const random = seededRandom("edits", seed);
    const node = capture(Array.from({ length: 20 }, () => itemOf(random)));
    let changed = 0;
    for (let round = 0; round < 1000; round++) {
      const list = await restore(node);
      edit(random, list);
      const next = capture(list, node);
      expect(JSON.stringify(toWire(next))).toBe(JSON.stringify(toWire(capture(list))));
      if (next !== node) changed++;
    }
    expect(changed).toBeGreaterThan(600);
  });

  it("gives each of its versions and forks back as new objects, in any order", async () => {
    const random = seededRandom("forks", seed);
    const versions = [capture(Array.from({ length: 16 }, () => itemOf(random)))];
    for (let round = 0; round < 150; round++) {
      const node = random.chance(0.6) ? versions.at(-1) : random.pick(versions);
      const [list, again] = [await restore(node), await restore(node)];
      const oneByOne = await codec.restore(node.items.slice(0, node.length));
      expect(JSON.stringify(list.map((item) => item.lc_kwargs && Object.keys(item.lc_kwargs)))).toBe(
        JSON.stringify(oneByOne.map((item) => item.lc_kwargs && Object.keys(item.lc_kwargs))),
      );
      expect(toWire(capture(list))).toEqual(toWire(node));
      expect(objectsIn([list, again]).size).toBe(2 * objectsIn(list).size + 1);
      expect(capture(list, node)).toBe(node);
      const added = Array.from({ length: random.pick([1, 1, 2, 18]) }, () => itemOf(random));
      if (random.chance(0.1)) added.push(list.slice(0, 17));
      if (node.length > 80) versions.push(capture(list.slice(50), node));
      else versions.push(random.chance(0.5) ? capture([...list, ...added], node) : extend(node, capture(added).items));
    }
  });

  it("is stored with what was changed in place at each turn", async () => {
    const random = seededRandom("turns", seed);
    const saver = keyspace.saver();
    let config = await putValues(saver, threadConfig(), { x: Array.from({ length: 20 }, () => itemOf(random)) });
    for (let turn = 0; turn < 25; turn++) {
      const { x } = await readValues(saver, threadConfig());
      x.push(itemOf(random));
      config = await putValues(saver, config, { x });
      if (random.chance(0.5)) edit(random, x);
      config = await putValues(saver, config, { x });
      const expected = comparable(await restore(capture(x)));
      for (const reader of [saver, keyspace.saver()]) {
        expect(comparable((await readValues(reader, threadConfig())).x)).toEqual(expected);
      }
    }
  });
});
