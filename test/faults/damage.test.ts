import { isDeepStrictEqual } from "node:util";
import { HumanMessage } from "@langchain/core/messages";
import { Command } from "@langchain/langgraph";
import { beforeEach, describe, expect, it } from "vitest";
import { RedisDeltaSaver } from "../../src/index.js";
import { collect } from "../support/collect.js";
import { comparable, comparableTuple } from "../support/comparable.js";
import { approvalsGraph, deltaList } from "../support/graphs.js";
import { startNode } from "../support/servers/redis-node.js";
import { threadConfig } from "../support/scripted-thread.js";
import { type Random, seededRandom, textOf } from "../support/seeded-random.js";
import { forSuite, names } from "./support/fixtures.js";
import { storedCells } from "./support/stored-cells.js";
import { graphOn, takeTurn } from "./support/workload.js";

const SEED = process.env.SEED ?? "damage";
const ROUNDS = Number(process.env.ROUNDS ?? 1);
const NAMED = ["DATA_DAMAGED", "THREAD_TORN", "ANCESTOR_MISSING", "FORMAT_TOO_NEW"];

// A script that loops would leave the server BUSY, and every call here would then end in TIMEOUT.
const server = forSuite(() => startNode());
const cold = () => new RedisDeltaSaver(server.admin);
const config = threadConfig();
beforeEach(async () => void (await server.admin.flushall()));

const READS = {
  state: async (saver) => comparable((await graphOn(saver).getState(config)).values),
  async history(saver) {
    return (await collect<any>(saver.list(config))).map((tuple) => {
      const values = tuple.checkpoint.channel_values;
      // A DiffChannel's chain refuses to be read as data.
      values.diff &&= [values.diff.base, values.diff.deltas];
      return comparableTuple(tuple);
    });
  },
};

function flip(bytes: Buffer, at: number, random: Random): Buffer {
  const flipped = Buffer.from(bytes);
  flipped[at] ^= 1 << random.int(0, 7);
  return flipped;
}

const HARMS = {
  "a flipped bit": (bytes, random) => flip(bytes, random.int(0, bytes.length - 1), random),
  // Lua reads the first bytes of each thing, and checks no checksum first.
  "a flipped bit in the head": (bytes, random) => flip(bytes, random.int(0, Math.min(bytes.length - 1, 28)), random),
  "a cut": (bytes, random) =>
    bytes.subarray(0, random.int(0, random.pick([bytes.length, Math.min(bytes.length, 20)]) - 1)),
  "a removal": () => undefined,
};

/** "whole", the code of an error that names the thread, or what else happened. */
const outcomeOf = (read: Promise<unknown>, isWhole: (value: any) => boolean) =>
  read.then(
    (value) => (isWhole(value) ? "whole" : "a wrong value"),
    (error) => (NAMED.includes(error.code) && error.threadId === "t" ? error.code : `${error.code}: ${error.message}`),
  );

async function fillBlocks(saver) {
  const messages = (turn: number) =>
    names(4, `${turn}`).map((id) => new HumanMessage({ id, content: textOf(id, 900) }));
  for (let turn = 0; (await saver.stats("t")).snapshotBytes === 0; turn++) {
    await graphOn(saver).invoke({ messages: messages(turn) }, { ...config, durability: "exit" });
  }
  await saver.end();
}

describe.each([
  ["as written", async () => {}],
  ["sealed, with a snapshot", fillBlocks],
  ["compacted and continued", (saver) => saver.compact("t").then(() => takeTurn(saver, "t", "later"))],
  ["pruned", (saver) => saver.prune("t", { keepLast: 2 })],
])("in a thread %s", (stage, maintain) => {
  it.each(Object.entries(HARMS))(
    "%s anywhere gives a named error or the right value",
    async (harmName, harm) => {
      const writer = cold();
      for (const label of names(2)) await takeTurn(writer, "t", label);
      await maintain(writer);
      const { cells, restore } = await storedCells(server.admin, writer);
      const whole = { state: await READS.state(cold()), history: await READS.history(cold()) };
      const random = seededRandom(SEED, stage, harmName);
      const faults = [];
      let noticed = 0;
      for (const cell of names(ROUNDS).flatMap(() => cells.filter(({ bytes }) => bytes.length > 0))) {
        const warm = cold();
        await READS.state(warm);
        const bytes = harm(cell.bytes, random);
        await cell.replace(bytes);
        const reads = (when: string, saver) =>
          Object.entries(READS).map(([name, read]) => [
            `${when} ${name}`,
            () => outcomeOf(read(saver), (value) => isDeepStrictEqual(value, whole[name])),
          ]);
        let unreadable = false;
        for (const [step, run] of [
          ...reads("cold", cold()),
          ["verify", () => outcomeOf(cold().verify("t"), ({ ok }) => !(ok && unreadable))],
          ...reads("warm", warm),
          ["compact", () => outcomeOf(cold().compact("t"), () => true)],
          ...reads("compacted", cold()),
          ["prune", () => outcomeOf(cold().prune("t", { keepLast: 1 }), () => true)],
          reads("pruned", cold())[0],
          [
            "delete",
            () =>
              outcomeOf(
                cold()
                  .deleteThread("t")
                  .then(() => server.admin.dbsize()),
                (keys) => keys === 0,
              ),
          ],
        ]) {
          const outcome = await run();
          unreadable ||= outcome !== "whole";
          if (outcome === "whole" || (NAMED.includes(outcome) && (step !== "delete" || outcome === "FORMAT_TOO_NEW")))
            continue;
          const at = bytes && cell.bytes.findIndex((byte, index) => byte !== bytes[index]);
          faults.push(`${cell.name} at byte ${at} of ${cell.bytes.length}, ${step}: ${outcome}`);
        }
        if (unreadable) noticed++;
        await restore();
      }
      expect(faults, faults.join("; ")).toEqual([]);
      expect(noticed).toBeGreaterThan(0);
    },
    120_000 * ROUNDS,
  );
});

it.each([
  ["as written", async () => {}],
  ["at rest", (saver) => saver.end()],
  ["compacted", (saver) => saver.compact("t")],
])("an altered namespace or checkpoint id passes no read of any one checkpoint, in a thread %s", async (_, settle) => {
  const writer = cold();
  const graph = approvalsGraph(writer, [], { nested: true, list: deltaList });
  for (const input of [{ done: ["start"] }, new Command({ resume: "yes" })]) await graph.invoke(input, config);
  const stored = (await collect<any>(writer.list(config))).map((tuple) => tuple.config.configurable);
  await settle(writer);
  const { cells, restore } = await storedCells(server.admin, writer);

  const namespaces = [...new Set(stored.map(({ checkpoint_ns }) => checkpoint_ns))];
  const places = [...stored, ...namespaces.map((checkpoint_ns) => ({ thread_id: "t", checkpoint_ns }))];
  const read = async (configurable) => comparableTuple(await cold().getTuple({ configurable }));
  const whole = await Promise.all(places.map(read));
  const ids = stored.map(({ checkpoint_id }) => checkpoint_id);
  const spellings = [...ids, ...namespaces.filter(Boolean)].map((name) => Buffer.from(name));
  const random = seededRandom(SEED);
  let noticed = 0;
  for (const cell of cells) {
    const spelled = spellings.map((name) => cell.bytes.indexOf(name)).filter((at) => at >= 0);
    // Where they are compressed, any byte may be part of one.
    const anywhere = names(Math.ceil(cell.bytes.length / 100)).map(() => random.int(0, cell.bytes.length - 1));
    for (const at of [...spelled, ...anywhere]) {
      await cell.replace(flip(cell.bytes, at, random));
      const outcomes = await Promise.all(
        places.map((place, n) => outcomeOf(read(place), (tuple) => isDeepStrictEqual(tuple, whole[n]))),
      );
      expect(["whole", ...NAMED], `${cell.name} at byte ${at}`).toEqual(expect.arrayContaining(outcomes));
      if (outcomes.includes("DATA_DAMAGED")) noticed++;
      await restore();
    }
  }
  expect(noticed).toBeGreaterThan(stored.length);
});

it("a turn ends, and the thread can be deleted, when any short field is no longer text", async () => {
  const writer = cold();
  await takeTurn(writer, "t", "first");
  await writer.setThreadInfo("t", { owner: "ada", title: "A title" });
  await writer.setThreadTTL("t", 60);
  await writer.compact("t");
  const { cells, restore } = await storedCells(server.admin, writer);
  const fields = cells.filter(({ key, bytes }) => key.includes("{t}") && bytes.length < 100);
  expect(fields.map(({ bytes }) => String(bytes))).toContain("ada");
  for (const cell of fields) {
    await cell.replace(Buffer.concat([Buffer.of(0xff), cell.bytes]));
    const saver = cold();
    const outcome = await outcomeOf(takeTurn(saver, "t", "second"), ({ messages }) => messages.length === 4);
    expect(["whole", ...NAMED], cell.name).toContain(outcome);
    await saver.deleteThread("t");
    expect(await server.admin.keys("*{t}*"), cell.name).toEqual([]);
    await saver.end();
    await restore();
  }
});
