import { buffer } from "node:stream/consumers";
import { isDeepStrictEqual } from "node:util";
import { constants, crc32, createBrotliCompress } from "node:zlib";
import { beforeEach, describe, expect, it } from "vitest";
import { RedisDeltaSaver } from "../../src/index.js";
import { u32 } from "../../src/format/bytes.js";
import { directoryField, segmentField } from "../../src/format/archive.js";
import { segmentId } from "../../src/format/segment.js";
import { frozen, thaw } from "../fixtures/releases.js";
import { collect } from "../support/collect.js";
import { comparable, comparableTuple } from "../support/comparable.js";
import { startNode } from "../support/servers/redis-node.js";
import { putLine, readValues, threadConfig } from "../support/scripted-thread.js";
import { type Random, seededRandom, textOf } from "../support/seeded-random.js";
import { failureOf, forSuite, names } from "./support/fixtures.js";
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

describe.each([
  ["as written", async () => {}],
  ["compacted", (saver) => saver.compact("t")],
  ["compacted and continued", (saver) => saver.compact("t").then(() => takeTurn(saver, "t", "later"))],
  ["pruned", (saver) => saver.prune("t", { keepLast: 2 })],
])("in a thread %s", (stage, maintain) => {
  it.each(Object.entries(HARMS))(
    "%s anywhere gives a named error or the right value",
    async (harmName, harm) => {
      const writer = cold();
      for (const label of names(3)) await takeTurn(writer, "t", label);
      await maintain(writer);
      const whole = { state: await READS.state(cold()), history: await READS.history(cold()) };
      const { cells, restore } = await storedCells(server.admin);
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
      expect(faults).toEqual([]);
      expect(noticed).toBeGreaterThan(0);
    },
    120_000 * ROUNDS,
  );
});

describe("forged with the right checksums,", () => {
  const notes = (step: number) => ({ notes: names(step + 1).map((name) => textOf(name)) });

  /** Gives an entry's first link another target. The entry keeps its digest, so the links to it stay right. */
  function relink(entry: Buffer, target: Buffer): Buffer {
    const forged = Buffer.concat([entry, Buffer.alloc(4)]);
    target.copy(forged, 11, 0, 8);
    // The last four bytes of a message can give it any CRC: run the register back from the one that is wanted.
    let register = ~entry.readInt32BE(4);
    for (let bit = 0; bit < 32; bit++) register = register < 0 ? ((register ^ 0xedb88320) << 1) | 1 : register << 1;
    forged.writeInt32LE(register ^ ~crc32(forged.subarray(8, -4)), entry.length);
    expect(crc32(forged.subarray(8))).toBe(entry.readUInt32BE(4));
    return forged;
  }

  it.each([
    ["itself", 1],
    ["the entry that builds on it", 2],
  ])("an entry that links to %s is damage", async (_name, target) => {
    await putLine(cold(), config, 3, notes);
    const entries = (await storedCells(server.admin)).cells.filter(({ name }) => name.startsWith("stream:0"));
    await entries[1].replace(relink(entries[1].bytes, entries[target].bytes));
    const damage = {
      code: "DATA_DAMAGED",
      message: expect.stringContaining("a link does not lead to an earlier entry"),
    };
    expect(await failureOf(readValues(cold(), config))).toMatchObject(damage);
    expect(await failureOf(cold().compact("t"))).toMatchObject(damage);
    expect(await cold().verify("t")).toMatchObject({ ok: false });
  });

  const MIB = 1024 * 1024;
  let bomb: Buffer;

  it.each([1000, 2 ** 32 - 1])("a segment that claims %i bytes is not inflated to its gigabyte", async (claimed) => {
    if (!bomb) {
      const zeros = Buffer.alloc(MIB);
      const compressor = createBrotliCompress({ params: { [constants.BROTLI_PARAM_QUALITY]: 2 } });
      for (let written = 0; written < 1024; written++) compressor.write(zeros);
      bomb = await buffer(compressor.end());
    }
    await thaw(server.admin, "langgraph", frozen("0.1", "short, compacted"), { as: "t" });
    const archive = "langgraph:{t}:archive";
    const segment = Buffer.concat([u32(claimed), u32(bomb.length), Buffer.of(0), bomb]);
    const [id, real] = [segmentId(segment), (await server.admin.hgetBuffer(archive, "snapshot")).toString("hex")];
    await server.admin.hset(archive, segmentField(id), segment, "snapshot", Buffer.from(id, "hex"));
    await server.admin.hset(archive, directoryField(id), await server.admin.hgetBuffer(archive, directoryField(real)));

    const peakKib = process.resourceUsage().maxRSS;
    const error = await failureOf(readValues(cold(), config));
    expect(error).toMatchObject({ code: "DATA_DAMAGED", message: expect.stringContaining("size") });
    expect(process.resourceUsage().maxRSS - peakKib).toBeLessThan(512 * 1024);
  });
});
