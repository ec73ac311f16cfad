import { describe, expect, it } from "vitest";
import { encryptingSerde } from "../support/encrypting-serde.js";
import { threadConfig } from "../support/scripted-thread.js";
import { useRedis } from "../support/use-redis.js";
import { PLAIN_SHAPES, SHAPES } from "./shapes.js";

const redis = useRedis();
/** `GROWTH_TURNS=50` compares 50 turns with 100. */
const TURNS = Number(process.env.GROWTH_TURNS ?? 14);

/** Runs twice `TURNS` turns on `workers` savers in rotation, or on a new one each turn. */
async function grow(graph, workers: number, serde?) {
  const options = { prefix: redis.prefix(), serde };
  const savers = [];
  const sizes = [];
  let returned;
  for (let turn = 0; turn < 2 * TURNS; turn++) {
    const checkpointer = (savers[turn % workers] ??= redis.saver(options));
    returned = await graph.compile({ checkpointer }).invoke({ turn }, threadConfig());
    if ((turn + 1) % TURNS === 0) sizes.push((await checkpointer.stats("t")).bytes);
  }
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
  it.each(Object.entries({ ...SHAPES, ...PLAIN_SHAPES }))("warm, cold and on two workers: %s", async (_, shape) => {
    const runs = [await grow(shape.graph, 1), await grow(shape.graph, Infinity), await grow(shape.graph, 2)];
    for (const run of runs) expectLinear(run, shape);
    expect(Math.max(runs[1].total, runs[2].total)).toBeLessThan(1.3 * runs[0].total);
  });

  it.each(Object.entries(SHAPES))("cold and behind an encrypting serde: %s", async (_, shape) => {
    const run = await grow(shape.graph, Infinity, encryptingSerde());
    // Each record and entry also takes a nonce, a tag and JSON's punctuation.
    expectLinear({ ...run, perTurn: run.perTurn - 1000 }, shape);
  });
});
