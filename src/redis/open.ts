import { RedisDeltaError } from "../errors.js";
import { Connection } from "./connection.js";
import type { Driver } from "./driver.js";
import type { Client } from "./ioredis/client.js";
import { borrowingDriver, owningDriver } from "./ioredis/load.js";
import { nodeRedisDriver } from "./node-redis/driver.js";
import type { Topology } from "./options.js";
import { parseTarget } from "./url.js";

// Clients are typed by their shape, so that the application's version of either library will do.

/** A `Redis` or `Cluster` of ioredis 5 or 6. */
export interface IoredisClient {
  readonly status: string;
  readonly isCluster: boolean;
  sendCommand(...args: never[]): unknown;
}

/** What `createClient` or `createCluster` returns in node-redis 4.6 or later. */
export interface NodeRedisClient {
  readonly isOpen: boolean;
  sendCommand(...args: never[]): unknown;
  duplicate(...args: never[]): unknown;
}

/** A client that the application lends. */
export type RedisClient = IoredisClient | NodeRedisClient;

export interface ConnectionSettings {
  /** How to reach the servers that a URL names. */
  readonly connection?: Topology | undefined;
  readonly timeoutMs: number;
  readonly minReplicas?: number | undefined;
}

function driverFor(source: unknown, { connection, timeoutMs }: ConnectionSettings): Driver {
  if (typeof source === "string") return owningDriver(parseTarget(source, connection), timeoutMs);
  const client = source as Partial<Client & PromiseLike<unknown>> | undefined;
  const driver = typeof client?.callBuffer === "function" ? borrowingDriver(source as Client) : nodeRedisDriver(source);
  if (driver && connection) {
    throw new RedisDeltaError("INVALID_OPTION", 'The option "connection" goes with a URL. A client has its own.');
  }
  if (driver) return driver;
  const expected = "a Redis URL, an ioredis Redis or Cluster, or a node-redis client or cluster";
  const hint = typeof client?.then === "function" ? " It is a promise: await it first." : "";
  throw new RedisDeltaError("INVALID_ARGUMENT", `The first argument must be ${expected}.${hint}`);
}

/**
 * A connection that borrows a client, or owns one for a URL. Its own connects at first use, and lets an idle process
 * end; `connect()` makes it connect now.
 */
export function openConnection(source: string | RedisClient, settings: ConnectionSettings): Connection {
  return new Connection(driverFor(source, settings), settings.minReplicas ?? 0, settings.timeoutMs);
}
