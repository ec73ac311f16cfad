import { MemorySaver, START } from "@langchain/langgraph";
import { describe, expect, test, vi } from "vitest";
import { flattenDiffChannels, withDiffChains } from "../../src/index.js";
import { handleFor, isDiffChain } from "../../src/delta/write-log.js";
import { collect } from "../support/collect.js";
import { deltaChannelSuite } from "./delta-channel-suite.js";
import { diffChannelSuite } from "./diff-channel-suite.js";
import { delta, diff, echo, historyOf, historyValues, range, stateGraph, thread, valuesOf } from "./graphs.js";
import { replaySuite } from "./replay-suite.js";
import { switchingSuite } from "./switching-suite.js";

const text = (i) => `${i} `.padEnd(2000, "x");

function countReads(saver) {
  const spies = [vi.spyOn(saver, "getTuple"), vi.spyOn(saver, "list")];
  return () => spies.reduce((sum, spy) => sum + spy.mock.calls.length, 0);
}

/** A graph whose node runs `during` after the thread has been loaded and before it writes. */
function interrupted(saver, during) {
  return stateGraph({ log: diff() })
    .addNode("reply", async () => (await during(), { log: ["late"] }))
    .addEdge(START, "reply")
    .compile({ checkpointer: saver });
}

/**
 * `create()` makes an empty saver, `bytes(saver)` measures what it holds, and `drop(saver, id)` removes one checkpoint
 * of thread "t" as an outside cleanup job would.
 */
export function wrapperSuite({ create, bytes, drop }) {
  const newStore = async () => {
    const saver = await create();
    return () => withDiffChains(saver);
  };
  diffChannelSuite(newStore);
  deltaChannelSuite(newStore);
  replaySuite(newStore);
  switchingSuite(newStore);

  describe("withDiffChains", () => {
    test.each([
      ["DiffChannel", () => diff({ snapshotEvery: Infinity })],
      ["DeltaChannel", () => delta({ snapshotFrequency: 1000 })],
    ])("reads the 120 ancestors of a %s in a few calls", async (_, channel) => {
      const saver = await create();
      const graph = echo(channel(), withDiffChains(saver));
      for (const i of range(40)) await graph.invoke({ log: [i] }, thread());
      const reads = countReads(saver);
      expect((await valuesOf(echo(channel(), withDiffChains(saver)))).log).toHaveLength(80);
      expect(reads()).toBeLessThanOrEqual(4);
    });

    test("lists a whole history in a few calls", async () => {
      const saver = await create();
      const graph = echo(diff({ snapshotEvery: Infinity }), withDiffChains(saver));
      for (const i of range(20)) await graph.invoke({ log: [i] }, thread());
      const reads = countReads(saver);
      expect(await historyOf(graph)).toHaveLength(60);
      expect(reads()).toBeLessThanOrEqual(4);
    });

    test.each(["async", "exit"])(
      "stays linear with frequent snapshots, and still takes some (%s)",
      async (durability) => {
        const saver = await create();
        const sizes = [];
        for (const i of range(60)) {
          await echo(diff({ snapshotEvery: 2 }), withDiffChains(saver)).invoke(
            { log: [text(i)] },
            { ...thread(), durability },
          );
          if (i === 19 || i === 59) sizes.push(await bytes(saver));
        }
        expect(sizes[1] / sizes[0]).toBeLessThan(4);
        expect(sizes[1]).toBeLessThan(7 * 60 * 2000);
        const { base } = (await withDiffChains(saver).get(thread())).channel_values.log;
        expect(base.length).toBeGreaterThanOrEqual(40);
      },
    );

    test.each([false, true])("stores another saver's chains once each (same thread id: %s)", async (same) => {
      const [source, inner] = [withDiffChains(new MemorySaver()), await create()];
      const from = thread(same ? "t" : "source");
      for (const i of range(20)) await echo(diff(), source).invoke({ log: [text(i)] }, from);
      const target = withDiffChains(inner);
      let versions = {};
      for (const { checkpoint, metadata, parentConfig } of (await collect(source.list(from))).reverse()) {
        const { log } = checkpoint.channel_values;
        if (isDiffChain(log)) checkpoint.channel_values.log = handleFor(log);
        const changed = Object.entries(checkpoint.channel_versions).filter(([name, at]) => versions[name] !== at);
        const parent = { configurable: { ...parentConfig?.configurable, thread_id: "t", checkpoint_ns: "" } };
        await target.put(parent, checkpoint, metadata, Object.fromEntries(changed));
        versions = checkpoint.channel_versions;
      }
      const expected = (await historyOf(echo(diff(), source), from)).map((state) => state.values);
      expect(await historyValues(echo(diff(), withDiffChains(inner)))).toEqual(expected);
      expect(await bytes(inner)).toBeLessThan(4 * 20 * 2000);
    });

    test("a checkpoint that is put twice does not build on itself", async () => {
      const saver = withDiffChains(await create());
      const put = vi.spyOn(saver, "put");
      await echo(diff(), saver).invoke({ log: ["q"] }, thread());
      await saver.put(...put.mock.calls.at(-1));
      expect(await valuesOf(echo(diff(), saver))).toEqual({ log: ["q", "r1"] });
    });

    test("the unwrapped saver stores whole values, which the wrapper then continues", async () => {
      const saver = await create();
      for (const i of range(2)) await echo(diff(), saver).invoke({ log: [i] }, thread());
      expect((await saver.get(thread())).channel_values.log).toEqual([0, "r1", 1, "r3"]);
      await echo(diff(), withDiffChains(saver)).invoke({ log: [2] }, thread());
      expect(await valuesOf(echo(diff(), withDiffChains(saver)))).toEqual({ log: [0, "r1", 1, "r3", 2, "r5"] });
    });

    test("a delta read through the unwrapped saver is a clear error, until the thread is flattened", async () => {
      const saver = await create();
      await echo(diff(), withDiffChains(saver)).invoke({ log: ["q"] }, thread());
      const error = { code: "CHAIN_NOT_ASSEMBLED", message: expect.stringContaining("withDiffChains") };
      await expect(valuesOf(echo(diff(), saver))).rejects.toMatchObject(error);
      await expect(echo(diff(), saver).invoke({ log: ["q"] }, thread())).rejects.toMatchObject(error);
      await flattenDiffChannels(echo(diff(), withDiffChains(saver)), thread());
      expect(await valuesOf(echo(diff(), saver))).toEqual({ log: ["q", "r1"] });
    });

    test("a chain handed to the unwrapped saver is refused", async () => {
      const source = withDiffChains(new MemorySaver());
      await echo(diff(), source).invoke({ log: ["q"] }, thread());
      const { checkpoint, metadata } = await source.getTuple(thread());
      const put = (await create()).put(thread(), checkpoint, metadata, checkpoint.channel_versions);
      await expect(put).rejects.toMatchObject({ code: "CHAIN_AS_DATA" });
    });

    test("a missing ancestor is an error, not a shorter list", async () => {
      const saver = await create();
      const graph = echo(diff(), withDiffChains(saver));
      for (const i of range(3)) await graph.invoke({ log: [i] }, thread());
      await drop(saver, (await historyOf(graph))[3].config.configurable.checkpoint_id);
      await expect(valuesOf(graph)).rejects.toMatchObject({ code: "ANCESTOR_MISSING", threadId: "t", channel: "log" });
    });

    test("a run that outlives its thread stores a whole state", async () => {
      const saver = withDiffChains(await create());
      await echo(diff(), saver).invoke({ log: ["q"] }, thread());
      await interrupted(saver, () => saver.deleteThread("t")).invoke({}, { ...thread(), durability: "sync" });
      expect(await valuesOf(echo(diff(), saver))).toEqual({ log: ["q", "r1", "late"] });
    });

    test("a run survives its head being flattened", async () => {
      const saver = withDiffChains(await create());
      await echo(diff(), saver).invoke({ log: ["q"] }, thread());
      const flatten = () => flattenDiffChannels(echo(diff(), saver), thread());
      await interrupted(saver, flatten).invoke({ log: ["next"] }, { ...thread(), durability: "sync" });
      expect(await valuesOf(echo(diff(), saver))).toEqual({ log: ["q", "r1", "next", "late"] });
    });

    test("plain data shaped like a stored delta comes back as it was", async () => {
      const inner = await create();
      await echo(diff(), withDiffChains(inner)).invoke({ log: ["q"] }, thread());
      const { checkpoint, metadata } = await inner.getTuple(thread());
      await withDiffChains(inner).put(thread("other"), checkpoint, metadata, checkpoint.channel_versions);
      expect((await withDiffChains(inner).get(thread("other"))).channel_values).toEqual(checkpoint.channel_values);
    });
  });
}
