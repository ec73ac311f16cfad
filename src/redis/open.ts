import type { RedisOptions } from "ioredis";
import { RedisDeltaError } from "../errors.js";
import { Connection } from "./connection.js";
import type { Driver } from "./driver.js";
import type { Client } from "./ioredis/client.js";
import { IoredisDriver } from "./ioredis/driver.js";
import { OwnedDriver } from "./ioredis/owned-driver.js";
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

/** Savers and stores that borrow one client share what it has sent. */
const ioredisDrivers = new WeakMap<Client, Driver>();

function ioredisDriver(client: Client): Driver {
  const { sentinels, failoverDetector } = client.options as RedisOptions;
  if (sentinels && !failoverDetector) {
    const problem = "Without it, the client goes on writing to a replaced primary, and those writes are lost";
    throw new RedisDeltaError("INVALID_OPTION", `Give the Sentinel client failoverDetector: true. ${problem}.`);
  }
  if (!ioredisDrivers.has(client)) ioredisDrivers.set(client, new IoredisDriver(client));
  return ioredisDrivers.get(client)!;
}

function driverFor(source: unknown, { connection, timeoutMs }: ConnectionSettings): Driver {
  if (typeof source === "string") return new OwnedDriver(parseTarget(source, connection), timeoutMs);
  const client = source as Partial<Client & PromiseLike<unknown>> | undefined;
  const driver = typeof client?.callBuffer === "function" ? ioredisDriver(source as Client) : nodeRedisDriver(source);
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
