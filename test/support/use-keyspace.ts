import { beforeEach, expect } from "vitest";
import { RedisDeltaSaver } from "../../src/index.js";
import { keysOf, readableText, storedBytes } from "./inspect-redis.js";
import { intercept, type Visit } from "./intercept.js";
import type { RedisOptions } from "./servers/redis-server.js";
import { useRedis } from "./use-redis.js";

/** A server for the file and a prefix for each test. Each `saver()` is a new, cold instance on that prefix. */
export function useKeyspace(options?: RedisOptions) {
  const redis = useRedis(options);
  let prefix: string;
  beforeEach(() => void (prefix = redis.prefix()));
  return {
    redis,
    get prefix() {
      return prefix;
    },
    saver: (saverOptions?: object) => redis.saver({ prefix, ...saverOptions }),
    /** A saver on a connection of its own, whose requests `visit` sees first. */
    async intercepted(visit?: Visit, saverOptions?: object) {
      const proxy = await intercept(redis.server, visit);
      return { proxy, saver: new RedisDeltaSaver(proxy.client, { prefix, ...saverOptions }) };
    },
    keys: () => keysOf(redis.client, prefix),
    bytes: () => storedBytes(redis.client, prefix),
    text: () => readableText(redis.client, prefix),
    /** The remaining TTL of each key in milliseconds, or -1. It fails if there is no key, so that no loop over it is empty. */
    async ttls() {
      const keys = await keysOf(redis.client, prefix);
      expect(keys).not.toEqual([]);
      return Promise.all(keys.map((key) => redis.client.pttl(key)));
    },
  };
}
