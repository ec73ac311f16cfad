import { describe, expect, it } from "vitest";
import { collect } from "../support/collect.js";
import { serverCost } from "../support/inspect-redis.js";
import { putLine, putValues, threadConfig } from "../support/scripted-thread.js";
import { textOf } from "../support/seeded-random.js";
import { chat } from "../support/graphs.js";
import { useKeyspace } from "../support/use-keyspace.js";

const keyspace = useKeyspace();
const idsOf = (configs) => configs.map(({ configurable }) => configurable.checkpoint_id);
const listed = async (config, options?) =>
  idsOf((await collect(keyspace.saver().list(config, options))).map((tuple) => tuple.config));
const longLine = (saver = keyspace.saver()) =>
  putLine(saver, threadConfig(), 350, (step) => ({ note: textOf(step, 1000) })).finally(() => saver.end());

describe.each([
  ["as written", async () => {}],
  ["after compaction", () => keyspace.saver().compact("t")],
])("list, %s", (_name, maintain) => {
  it("pages through a long thread, newest first, with limit, before and filter", async () => {
    const configs = await longLine();
    await maintain();
    const ids = idsOf(configs).toReversed();
    const all = await collect(keyspace.saver().list(threadConfig()));
    expect(all.map(({ checkpoint }) => checkpoint.channel_values.note)).toEqual(
      ids.map((_, at) => textOf(349 - at, 1000)),
    );
    expect(await listed(threadConfig(), { limit: 130 })).toEqual(ids.slice(0, 130));
    expect(await listed(threadConfig(), { limit: 0 })).toEqual([]);
    expect(await listed(threadConfig(), { before: configs[200], limit: 150 })).toEqual(ids.slice(150, 300));
    expect(await listed(threadConfig(), { before: configs[0] })).toEqual([]);
    expect(await listed(threadConfig(), { filter: { step: 3 }, limit: 1 })).toEqual(idsOf([configs[3]]));
    expect(await listed(configs[7])).toEqual(idsOf([configs[7]]));
  });

  it("merges namespaces newest first, and takes `before` from another namespace", async () => {
    const [saver, heads, configs] = [keyspace.saver(), {}, []];
    for (let step = 0; step < 150; step++) {
      const checkpoint_ns = ["", "sub:1", "", "sub:1|deep:2", `once:${step}`][step % 5];
      const parent = heads[checkpoint_ns] ?? threadConfig("t", { checkpoint_ns });
      configs.push((heads[checkpoint_ns] = await putValues(saver, parent, { note: textOf(step) })));
    }
    await maintain();
    const sub = threadConfig("t", { checkpoint_ns: "sub:1" });
    expect(await listed(threadConfig())).toEqual(idsOf(configs).toReversed());
    expect(await listed(threadConfig(), { before: configs[70], limit: 3 })).toEqual(
      idsOf(configs.slice(67, 70)).toReversed(),
    );
    expect(await listed(sub)).toEqual(idsOf(configs.filter((_, step) => step % 5 === 1)).toReversed());
    expect(await listed(sub, { before: configs[70], limit: 1 })).toEqual(idsOf([configs[66]]));
  });

  it("matches filter keys and values literally, within the named thread", async () => {
    const texts = ['say "hi"', "a|b", "{a}", "*", "a*", "a", "", "a.b", "\\", "1", 1, true, null];
    const configs = [];
    for (const text of texts) {
      const metadata = { tag: text, [`key ${typeof text} ${text}`]: "set" };
      configs.push(await putValues(keyspace.saver(), configs.at(-1) ?? threadConfig(), {}, metadata));
      await putValues(keyspace.saver(), threadConfig("t2"), {}, metadata);
    }
    await maintain();
    for (const [at, text] of texts.entries()) {
      for (const filter of [{ tag: text }, { [`key ${typeof text} ${text}`]: "set", source: "loop" }]) {
        expect(await listed(threadConfig(), { filter })).toEqual(idsOf([configs[at]]));
      }
    }
    expect(await listed(threadConfig(), { filter: { tag: "a", source: "input" } })).toEqual([]);
  });
});

describe("list", () => {
  it("reads nothing until asked, and a small part of a long thread for its first item", async () => {
    await longLine();
    const { client } = keyspace.redis;
    const unread = await serverCost(client, async () => void keyspace.saver().list(threadConfig()));
    const first = await serverCost(client, () => keyspace.saver().list(threadConfig()).next());
    const all = await serverCost(client, () => listed(threadConfig()));
    expect(unread.scripts).toBe(0);
    expect(first.output).toBeLessThan(all.output / 4);
    // Each of these checkpoints has a value of its own to fetch.
    expect(all.scripts).toBeLessThan(350 * 1.1);
  });

  it("reads a chat's history in pages, not a call for each checkpoint", async () => {
    await chat(keyspace.saver(), 0, 30);
    const { scripts } = await serverCost(keyspace.redis.client, () => listed(threadConfig()));
    expect(scripts).toBeLessThan(90 / 2);
  });

  it("yields each checkpoint once while the thread grows and is compacted", async () => {
    const configs = await longLine();
    const seen = [];
    for await (const { config } of keyspace.saver().list(threadConfig())) {
      if (seen.push(config) % 100 !== 1) continue;
      await putValues(keyspace.saver(), configs.at(-1), { note: textOf("late") });
      await keyspace.saver().compact("t");
    }
    expect(idsOf(seen)).toEqual(idsOf(configs).toReversed());
  });

  it("covers all threads when none is named, with one limit for all", async () => {
    const threads = Array.from({ length: 120 }, (_, at) => threadConfig(`thread-${at}`));
    const lines = await Promise.all(
      threads.map((thread) => putLine(keyspace.saver(), thread, 2, (step) => ({ step }))),
    );
    expect((await listed({})).sort()).toEqual(idsOf(lines.flat()).sort());
    expect((await listed({}, { filter: { step: 1 } })).sort()).toEqual(idsOf(lines.map((line) => line[1])).sort());
    expect(await listed({}, { limit: 7 })).toHaveLength(7);
  });

  it("matches a nested filter value by content", async () => {
    const config = await putValues(keyspace.saver(), threadConfig(), {}, { user: { id: 1, roles: ["a"] } });
    await putValues(keyspace.saver(), config, {}, { user: { id: 2, roles: ["a"] } });
    expect(await listed(threadConfig(), { filter: { user: { id: 1, roles: ["a"] } } })).toEqual(idsOf([config]));
  });
});
