import { Codec } from "../codec/codec.js";
import type { Growth } from "../log/growth.js";
import { toMs } from "../options.js";
import { openConnection, type RedisClient } from "../redis/open.js";
import { Keyspace } from "../log/keyspace.js";
import type { DeferredTier, Tier } from "../transfer/offload/tier.js";
import { locationOf, type OffloadSettings } from "./offload-options.js";
import type { Settings } from "./options.js";

function deferredTier(keyspace: Keyspace, settings: OffloadSettings): DeferredTier {
  const { url, timeoutMs = keyspace.settings.timeoutMs, graceMs } = settings;
  const place = typeof url === "string" || url instanceof URL ? { location: locationOf(String(url)) } : { store: url };
  let tier: Tier | undefined;
  async function loaded(): Promise<Tier> {
    if (tier) return tier;
    const { Tier } = await import("../transfer/offload/tier.js");
    return (tier ??= new Tier(keyspace, { place, timeoutMs, graceMs }));
  }
  return {
    loaded,
    load: async (...args) => (await loaded()).load(...args),
    removeAll: async (...args) => (await loaded()).removeAll(...args),
    removeSpares: async (thread) => (await loaded()).removeSpares(thread),
    removeExpired: async (thread) => (await loaded()).removeExpired(thread),
    disown: async (...args) => (await loaded()).disown(...args),
    expectExpiry: async (thread) => (await loaded()).expectExpiry(thread),
    close: () => tier?.close(),
  };
}

export function openKeyspace(client: string | RedisClient, settings: Settings): Keyspace {
  const { prefix, timeoutMs, refreshOnRead } = settings;
  const keyspace = new Keyspace(
    openConnection(client, settings),
    new Codec(settings.limits, settings.serde),
    {
      prefix,
      timeoutMs,
      refreshOnRead,
      ttlMs: toMs(settings.defaultTTL),
      cacheBytes: settings.cache.maxBytes,
    },
    async () => (await import("../legacy/index.js")).legacy,
  );
  if (settings.offload) keyspace.coldTier = deferredTier(keyspace, settings.offload);
  return keyspace;
}

/**
 * Queues a thread each time its uncompacted checkpoints pass a multiple of `after`. Redis keeps the count, so of any
 * number of processes exactly one sees each crossing; if queueing fails then, the next crossing or a sweep makes up for it.
 */
export function queueWhenDue(keyspace: Keyspace, { queue, after }: NonNullable<Settings["compaction"]>) {
  return (threadId: string, { uncompacted }: Growth, written: number): void => {
    if (Math.floor(uncompacted / after) <= Math.floor(Math.max(0, uncompacted - written) / after)) return;
    setImmediate(() => {
      // A failure is reported on the diagnostics channel, and nowhere that could fail a checkpoint.
      keyspace
        .operation("enqueue", threadId)
        .run(() => queue.enqueue(threadId))
        .catch(() => {});
    });
  };
}
