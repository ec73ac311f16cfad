import { describe, expect, it } from "vitest";
import { encryptingSerde } from "../support/encrypting-serde.js";
import { threadConfig } from "../support/scripted-thread.js";
import { useRedis } from "../support/use-redis.js";
import { PLAIN_SHAPES, SHAPES } from "./shapes.js";

const redis = useRedis();
/** `GROWTH_TURNS=50` compares 50 turns with 100. */
const TURNS = Number(process.env.GROWTH_TURNS ?? 14);
const RECORDS_PER_TURN = 2500;

/** The saver for each turn. In a rotation, two are always some turns behind and the third is new each time. */
const WARM = () => 0;
const COLD = (turn: number) => turn;
const ROTATION = (turn: number) => (turn % 3 < 2 ? turn % 3 : turn);

/** Runs twice `TURNS` turns. Sizes are those of the deltas before compression, which would hide a repeat. */
async function grow(graph, saverAt: (turn: number) => number, serde?) {
  const options = { prefix: redis.prefix(), serde };
  const savers = [];
  const sizes = [];
  let returned;
  for (let turn = 0; turn < 2 * TURNS; turn++) {
    const checkpointer = (savers[saverAt(turn)] ??= redis.saver(options));
    returned = await graph.compile({ checkpointer }).invoke({ turn }, threadConfig());
    if ((turn + 1) % TURNS > 0) continue;
    sizes.push((await checkpointer.stats("t")).channels.reduce((sum, { bytes }) => sum + bytes, 0));
  }
  for (const saver of savers) await saver?.end();
  expect((await redis.saver(options).stats("t")).bytes).toBeLessThan(sizes[1] + 2 * TURNS * RECORDS_PER_TURN);
  const { values } = await graph.compile({ checkpointer: redis.saver(options) }).getState(threadConfig());
  // LangGraph's serializer gives a Buffer back as a Uint8Array.
  if (serde && Buffer.isBuffer(returned.x)) returned.x = new Uint8Array(returned.x);
  expect(values).toEqual(returned);
  return { total: sizes[1], ratio: sizes[1] / sizes[0], perTurn: (sizes[1] - sizes[0]) / TURNS };
}

function expectLinear({ ratio, perTurn }, { size = Infinity, perTurn: most = Infinity }) {
  expect(ratio).toBeLessThan(2.5);
  expect(perTurn).toBeLessThan(Math.min(size / 10, most));
}

describe("storage stays linear", () => {
  it.each(Object.entries({ ...SHAPES, ...PLAIN_SHAPES }))(
    "on one worker, and on several that are behind or cold: %s",
    async (_, shape) => {
      const runs = [await grow(shape.graph, WARM), await grow(shape.graph, ROTATION)];
      for (const run of runs) expectLinear(run, shape);
      expect(runs[1].total).toBeLessThan(1.3 * runs[0].total);
    },
  );

  it.each(Object.entries(SHAPES))("cold and behind an encrypting serde: %s", async (_, shape) => {
    const run = await grow(shape.graph, COLD, encryptingSerde());
    // Each delta also takes a nonce, a tag and JSON's punctuation.
    expectLinear({ ...run, perTurn: run.perTurn - 1000 }, shape);
  });
});
