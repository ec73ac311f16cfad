import { randomUUID } from "node:crypto";
import { Redis } from "ioredis";
import { afterAll, beforeAll } from "vitest";
import { RedisDeltaSaver } from "../../src/index.js";
import { type RedisOptions, type RedisServer, startRedis } from "./servers/redis-server.js";

type SaverOptions = ConstructorParameters<typeof RedisDeltaSaver>[1];

/**
 * One server for the enclosing file or `describe`. It starts in `beforeAll`, so read `url`, `client` and `server` inside
 * tests and hooks, and do not destructure them earlier.
 */
export function useRedis(options?: RedisOptions) {
  let server: RedisServer;
  let client: Redis;

  beforeAll(async () => {
    server = await startRedis(options);
    client = new Redis(server.url);
  });
  afterAll(async () => {
    client?.disconnect();
    await server?.stop();
  });

  const prefix = () => `test-${randomUUID().slice(0, 8)}`;
  return {
    get server() {
      return server;
    },
    get url() {
      return server.url;
    },
    get client() {
      return client;
    },
    /** A prefix that nothing has used. */
    prefix,
    /** A saver on the shared client, with a fresh prefix unless one is given. */
    saver: (saverOptions?: SaverOptions) => new RedisDeltaSaver(client, { prefix: prefix(), ...saverOptions }),
  };
}
