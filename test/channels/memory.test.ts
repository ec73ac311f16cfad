import { MemorySaver } from "@langchain/langgraph";
import { deltaChannelHistoryTests } from "@langchain/langgraph-checkpoint-validation";
import { expect, test } from "vitest";
import { withDiffChains } from "../../src/index.js";
import { diff, echo, range, thread, valuesOf } from "./graphs.js";
import { wrapperSuite } from "./wrapper-suite.js";

const sizeOf = (data) => (typeof data === "string" || data instanceof Uint8Array ? data.length : sumOf(data));
const sumOf = (record) => Object.values(record ?? {}).reduce((sum, item) => sum + sizeOf(item), 0);

wrapperSuite({
  create: () => new MemorySaver(),
  bytes: (saver) => sumOf([saver.storage, saver.writes]),
  drop: (saver, id) => delete saver.storage.t[""][id],
});

deltaChannelHistoryTests({
  checkpointerName: "withDiffChains(MemorySaver)",
  createCheckpointer: () => withDiffChains(new MemorySaver()),
});

test("the saver's own members stay reachable, and its versions are its own", () => {
  class Custom extends MemorySaver {
    #step = 10;
    getNextVersion = (current = 0) => current + this.#step;
    setStep(step) {
      this.#step = step;
    }
  }
  const inner = new Custom();
  const saver = withDiffChains(inner);
  saver.setStep(7);
  expect(saver.getNextVersion(1)).toBe(8);
  expect(saver).toBeInstanceOf(Custom);
  expect(saver.serde).toBe(inner.serde);
  expect([saver.storesDiffChains, inner.storesDiffChains]).toEqual([true, undefined]);
  expect(withDiffChains(saver)).toBe(saver);
});

test("what is not a saver is refused", () => {
  expect(() => withDiffChains(Promise.resolve(new MemorySaver()))).toThrow("await");
});

test("a chain is followed to a parent whose id came from a clock that ran ahead", async () => {
  const inner = new MemorySaver();
  const saver = withDiffChains(inner);
  const channel = diff();
  let config = { configurable: { thread_id: "t", checkpoint_ns: "" } };
  for (const [i, id] of ["5", "9", "6", "7"].entries()) {
    channel.update([[i]]);
    const checkpoint = { v: 4, id, ts: "", channel_values: { log: channel.checkpoint() }, versions_seen: {} };
    const versions = { log: i + 1 };
    config = await saver.put(
      config,
      { ...checkpoint, channel_versions: versions },
      { source: "loop", step: i },
      versions,
    );
  }
  expect(
    diff()
      .fromCheckpoint((await saver.get(config)).channel_values.log)
      .get(),
  ).toEqual(range(4));
});

test("a newer format is refused by name", async () => {
  const inner = new MemorySaver();
  await echo(diff(), withDiffChains(inner)).invoke({ log: ["q"] }, thread());
  const { checkpoint, metadata, parentConfig } = await inner.getTuple(thread());
  checkpoint.channel_values.log["langgraph-redis-delta:diff"] = 2;
  await inner.put(parentConfig, checkpoint, metadata);
  await expect(valuesOf(echo(diff(), withDiffChains(inner)))).rejects.toMatchObject({ code: "FORMAT_TOO_NEW" });
});
