import { randomUUID } from "node:crypto";
import { Redis } from "ioredis";
import { afterAll, afterEach, beforeAll, beforeEach } from "vitest";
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

  // A seal that one test leaves waiting would otherwise count among the next one's requests.
  let savers: RedisDeltaSaver[] = [];
  beforeEach(() => void (savers = []));
  afterEach(() => Promise.all(savers.map((saver) => saver.end())));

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
    /** A saver on the shared client, with a fresh prefix unless one is given. One made in a test ends with it. */
    saver(saverOptions?: SaverOptions) {
      savers.push(new RedisDeltaSaver(client, { prefix: prefix(), ...saverOptions }));
      return savers.at(-1)!;
    },
  };
}
