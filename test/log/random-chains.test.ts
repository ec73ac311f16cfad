// To hunt with other seeds: PROPERTY_SEED=5000 PROPERTY_RUNS=200 npx vitest run test/log/random-chains.test.ts
import { expect, it } from "vitest";
import { putValues, readValues, threadConfig } from "../support/scripted-thread.js";
import { type Random, seededRandom } from "../support/seeded-random.js";
import { useRedis } from "../support/use-redis.js";

const FIRST_SEED = Number(process.env.PROPERTY_SEED ?? 1);
const RUNS = Number(process.env.PROPERTY_RUNS ?? 1);
const STEPS = 300;

const redis = useRedis();

/** Mostly additions, since a value that shrinks ends its chain before a roll-up is due. */
function changed({ notes, files, log }, random: Random) {
  // Some items are too large for a roll-up to copy.
  const text = () => random.text(random.chance(0.04) ? 1500 : random.int(100, 300));
  const at = random.int(0, Math.max(0, notes.length - 1));
  const name = `file ${random.int(0, 500)}`;
  const rarely = [
    () => notes.toSpliced(at, 1),
    () => notes.toSpliced(at, 1, { ...notes[at], text: text() }),
    () => notes.toSpliced(at, 0, { text: text() }),
    () => [...notes, notes[at] ?? null],
    () => [...notes, { text: files[name] ?? log.slice(-200) }],
    () => notes.slice(2),
  ];
  const { [name]: _, ...others } = files;
  return {
    notes: random.chance(0.2) ? random.pick(rarely)() : [...notes, { text: text() }],
    files: random.chance(0.1) ? others : { ...files, [name]: text() },
    log: random.chance(0.05) ? log.slice(20) : log + random.text(150),
  };
}

const snapshotBytesIn = async (prefix: string) => (await redis.saver({ prefix }).stats("t")).snapshotBytes;

const seeds = Array.from({ length: RUNS }, (_, run) => FIRST_SEED + run);

it.each(
  ["as written", "compacted", "pruned"].flatMap((maintenance) => seeds.map((seed) => [maintenance, seed] as const)),
)("chains long enough to get snapshots read as written: %s, seed %i", async (maintenance, seed) => {
  const random = seededRandom(maintenance, seed);
  const prefix = redis.prefix();
  const cold = () => redis.saver({ prefix });
  const savers = [cold(), cold()];
  let saver = savers[0];
  let kept = [];
  let snapshotBytes = 0;
  const check = async (reader, { config, values }) =>
    expect(JSON.stringify(await readValues(reader, config))).toBe(JSON.stringify(values));

  for (let step = 1; step <= STEPS; step++) {
    if (random.chance(0.03)) savers[random.int(0, 1)] = cold();
    const last = saver;
    if (random.chance(0.1)) saver = random.pick(savers);
    const parent = random.chance(0.05) ? random.pick(kept.slice(-5)) : kept.at(-1);
    // A saver that takes over mostly reads first. One that does not builds on an older version.
    if (parent && random.chance(saver === last ? 0.05 : 0.8)) await check(saver, parent);
    const values = changed(parent?.values ?? { notes: [], files: {}, log: "" }, random);
    if (parent && random.chance(0.2)) {
      await saver.putWrites(parent.config, [["notes", values.notes.slice(-1)]], `task ${step}`);
    }
    kept.push({ config: await putValues(saver, parent?.config ?? threadConfig(), values), values });
    if (random.chance(0.05)) await check(random.pick(savers), { config: threadConfig(), values });

    if (maintenance === "as written" || step !== 160) continue;
    snapshotBytes += await snapshotBytesIn(prefix);
    if (maintenance === "compacted") await cold().compact("t");
    else await cold().prune("t", { keepLast: (kept = kept.slice(-random.int(1, 40))).length });
  }

  expect(snapshotBytes + (await snapshotBytesIn(prefix))).toBeGreaterThan(0);
  const reader = cold();
  for (const checkpoint of kept) await check(reader, checkpoint);
  for (let reads = 0; reads < 8; reads++) await check(cold(), random.pick(kept));
  expect(await cold().verify("t")).toMatchObject({ ok: true });
});
