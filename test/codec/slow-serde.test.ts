import { setImmediate } from "node:timers/promises";
import { JsonPlusSerializer } from "@langchain/langgraph-checkpoint";
import { expect, it } from "vitest";
import { Codec, SERDE_CALLS } from "../../src/codec/codec.js";

class Row {
  constructor(readonly n) {}
}

/** 200 objects that only the serde can load, and a count of its calls. */
async function setUp(failsAt?) {
  const inner = new JsonPlusSerializer();
  const calls = { made: 0, open: 0, most: 0 };
  const codec = new Codec(
    { maxValueBytes: Infinity, maxDepth: 10 },
    {
      dumpsTyped: (value) => inner.dumpsTyped(value),
      async loadsTyped(type, bytes) {
        const call = ++calls.made;
        calls.most = Math.max(calls.most, ++calls.open);
        for (let wait = call % 3; wait >= 0; wait--) await setImmediate();
        calls.open--;
        if (call === failsAt) throw new Error("The key service is down");
        return inner.loadsTyped(type, bytes);
      },
    },
  );
  const captures = codec.capturing();
  const node = captures.value(Array.from({ length: 200 }, (_, n) => new Row(n)));
  await captures.settled();
  return { codec, node, calls };
}

it("asks a slow serde for a bounded number of objects at once, and puts each in its place", async () => {
  const { codec, node, calls } = await setUp();
  expect(await codec.restore([node])).toEqual([Array.from({ length: 200 }, (_, n) => ({ n }))]);
  expect(calls).toMatchObject({ made: 200, most: SERDE_CALLS });
});

it("stops asking a serde that has failed", async () => {
  const { codec, node, calls } = await setUp(3);
  await expect(codec.restore([node])).rejects.toMatchObject({ code: "SERDE_FAILED" });
  await expect.poll(() => calls.open).toBe(0);
  expect(calls.made).toBeLessThan(2 * SERDE_CALLS);
});
