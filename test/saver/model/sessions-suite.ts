// To hunt with other seeds: PROPERTY_SEED=5000 PROPERTY_RUNS=200 PROPERTY_ACTIONS=30 npx vitest run test/saver/model
import { expect, it } from "vitest";
import { RedisDeltaSaver } from "../../../src/index.js";
import { keysOf } from "../../support/inspect-redis.js";
import { intercept } from "../../support/intercept.js";
import { useRedis } from "../../support/use-redis.js";
import { watchWithSeals } from "../../support/watch-operations.js";
import { maintain } from "./random-maintenance.js";
import { RandomOffloads } from "./random-offloads.js";
import { RandomSession } from "./random-session.js";

const FIRST_SEED = Number(process.env.PROPERTY_SEED ?? 1);
const RUNS = Number(process.env.PROPERTY_RUNS ?? 3);
const ACTIONS = Number(process.env.PROPERTY_ACTIONS ?? 12);

const SEEDS = Array.from({ length: RUNS }, (_, run) => FIRST_SEED + run);

const KINDS = [
  { name: "ordinary channels" },
  { name: "ordinary channels, compacted and offloaded", compacts: true, offloads: true },
  { name: "declared channels, compacted", declares: true, compacts: true },
  { name: "ordinary channels, compacted and pruned", compacts: true, prunes: true },
  { name: "declared channels, with all three", declares: true, compacts: true, prunes: true, offloads: true },
];

export const ALL_CASES = SEEDS.flatMap((seed) => KINDS.map((kind) => ({ ...kind, seed })));
export const QUICK_CASES = ALL_CASES.filter(({ seed, prunes }) => seed === FIRST_SEED && prunes);

/** Acts until the thread has been through all that its kind is about, and for `ACTIONS` at least. */
async function live(session: RandomSession, tier: RandomOffloads | undefined, { compacts = false, prunes = false }) {
  // Ciphertext gets no snapshot.
  const lacking = new Set(["several blocks", ...(session.isEncrypted ? [] : ["a snapshot"])]);
  if (prunes) lacking.add("a prune");
  if (tier) lacking.add("an offload in the middle of a call");
  for (let action = 0; action < ACTIONS || (lacking.size > 0 && action < ACTIONS + 50); action++) {
    await tier?.beforeAction(session.threadId);
    await session.act();
    const isLong = !lacking.has("several blocks") && !lacking.has("a snapshot");
    if (!isLong) {
      const { segments, snapshotBytes } = await session.connect().stats(session.threadId);
      if (segments > 2) lacking.delete("several blocks");
      if (snapshotBytes > 0) lacking.delete("a snapshot");
    }
    if (compacts && session.random.chance(0.35)) await maintain(session, prunes && isLong);
    await session.checkSome();
    if (session.ledger.prunedCount > 0) lacking.delete("a prune");
    if (tier?.midway > 0) lacking.delete("an offload in the middle of a call");
  }
  expect([...lacking]).toEqual([]);
}

export function sessionsSuite(cases: typeof ALL_CASES) {
  const redis = useRedis();

  it.each(cases)("every checkpoint equals MemorySaver's: $name, seed $seed", async (kind) => {
    const [prefix, seed, savers] = [redis.prefix(), `${kind.name} ${kind.seed}`, []];
    const tier = kind.offloads ? new RandomOffloads(seed, (options) => redis.saver({ prefix, ...options })) : undefined;
    const client = tier ? (await intercept(redis.server, tier.beforeRequest)).client : redis.client;
    const session = new RandomSession(seed, kind.declares ?? false, (options) => {
      savers.push(new RedisDeltaSaver(client, { prefix, ...(tier && { offload: { url: tier.store } }), ...options }));
      return savers.at(-1);
    });
    try {
      const { operations } = await watchWithSeals(async () => {
        await live(session, tier, kind);
        await session.checkAll();
        await tier?.settle();
        await Promise.all(savers.map((saver) => saver.end()));
      });
      const seals = operations.filter(
        ({ operation, threadId }) => operation === "seal" && threadId === session.threadId,
      );
      expect(seals.filter(({ bytesSent }) => bytesSent > 1000)).not.toEqual([]);
      expect(seals.filter(({ error }) => error)).toEqual([]);
      expect(await session.coldSaver().verify(session.threadId)).toMatchObject({ ok: true });
      await session.connect().deleteThread(session.threadId);
      expect([await keysOf(redis.client, prefix), tier?.store.objects.size ?? 0]).toEqual([[], 0]);
    } catch (error) {
      throw new Error(`${error.message}\nAfter: ${session.trace.join("; ")}`, { cause: error });
    }
  });
}
