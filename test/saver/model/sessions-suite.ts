// To hunt with other seeds: PROPERTY_SEED=5000 PROPERTY_RUNS=200 PROPERTY_ACTIONS=30 npx vitest run test/saver/model
import { describe, expect, it } from "vitest";
import { RedisDeltaSaver } from "../../../src/index.js";
import { intercept } from "../../support/intercept.js";
import { useRedis } from "../../support/use-redis.js";
import { maintain } from "./random-maintenance.js";
import { RandomOffloads } from "./random-offloads.js";
import { RandomSession } from "./random-session.js";

const FIRST_SEED = Number(process.env.PROPERTY_SEED ?? 1);
const RUNS = Number(process.env.PROPERTY_RUNS ?? 4);
const ACTIONS = Number(process.env.PROPERTY_ACTIONS ?? 12);

export const SEEDS = Array.from({ length: RUNS }, (_, run) => FIRST_SEED + run);

export function sessionsSuite(seeds: number[]) {
  const redis = useRedis();

  describe.each([
    { name: "ordinary channels" },
    { name: "ordinary channels, compacted", compacts: true },
    { name: "ordinary channels, compacted and pruned", compacts: true, prunes: true },
    { name: "declared channels", declares: true },
    { name: "declared channels, compacted", declares: true, compacts: true },
    { name: "declared channels, compacted and pruned", declares: true, compacts: true, prunes: true },
    { name: "ordinary channels, offloaded", offloads: true },
    { name: "declared channels, offloaded too", declares: true, compacts: true, prunes: true, offloads: true },
  ])("$name", ({ name, declares = false, compacts = false, prunes = false, offloads = false }) => {
    it.each(seeds)("every checkpoint equals MemorySaver's, seed %i", async (seed) => {
      const prefix = redis.prefix();
      const open = (options) => redis.saver({ prefix, ...options });
      const tier = offloads ? new RandomOffloads(`${name} ${seed}`, open) : undefined;
      const proxy = tier && (await intercept(redis.server, tier.beforeRequest));
      const raced = (options) =>
        new RedisDeltaSaver(proxy.client, { prefix, offload: { url: tier.store }, ...options });
      const session = new RandomSession(`${name} ${seed}`, declares, tier ? raced : open);
      try {
        for (let action = 0; action < ACTIONS; action++) {
          await tier?.beforeAction(session.threadId);
          await session.act();
          if (compacts && session.random.chance(0.35)) await maintain(session, prunes);
          await session.checkSome();
        }
        await session.checkAll();
        if (!tier) return;
        await tier.settle();
        expect(tier.midway).toBeGreaterThan(0);
        await session.connect().deleteThread(session.threadId);
        expect(tier.store.objects.size).toBe(0);
      } catch (error) {
        throw new Error(`After: ${session.trace.join("; ")}`, { cause: error });
      }
    });
  });
}
