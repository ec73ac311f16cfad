import type { Cluster, Redis, RedisOptions } from "ioredis";
import { RedisDeltaError } from "../errors.js";
import { createClient } from "../store/connect.js";
import type { Client } from "../store/connection.js";
import { lastingError, outageOf, reasonOf } from "../store/redis-errors.js";
import type { Server } from "./options.js";
import { within } from "./within.js";

/** What BullMQ needs, whatever a borrowed client was given: its calls block, and wait out a reconnection. */
const FOR_BULLMQ = {
  lazyConnect: true,
  keyPrefix: "",
  maxRetriesPerRequest: null,
  commandTimeout: undefined,
  socketTimeout: undefined,
  enableAutoPipelining: false,
  // The check needs INFO, and prints a warning where an ACL denies it.
  enableReadyCheck: false,
  // ioredis holds the process for this long after disconnecting from a server that is gone.
  disconnectTimeout: 100,
} satisfies RedisOptions;

const retryStrategy = (attempt: number): number => Math.min(100 * attempt, 1000);

/** A client of our own, not yet connected. Even a borrowed one is only copied, since BullMQ changes what it is given. */
export function createQueueClient({ url, connection, client }: Server): Client {
  if (!client) return createClient(url, connection, FOR_BULLMQ);
  const shared = { ...FOR_BULLMQ, enableOfflineQueue: true };
  if (!client.isCluster) return (client as Redis).duplicate({ ...shared, retryStrategy });
  return (client as Cluster).duplicate([], {
    ...shared,
    clusterRetryStrategy: retryStrategy,
    redisOptions: FOR_BULLMQ,
  });
}

/** BullMQ refuses a client's `keyPrefix`, so it becomes part of ours, and the keys are where they would have been. */
export function fullPrefix({ client }: Server, prefix: string): string {
  return (client?.options.keyPrefix ?? "") + prefix;
}

/** Any failure of the queue's Redis as one of our errors, without the command, which may hold a password. */
export function queueError(error: unknown): RedisDeltaError {
  const problem = `Cannot reach the queue: ${reasonOf(error)}`;
  return lastingError(error, true) ?? new RedisDeltaError("CONNECTION_FAILED", problem, { cause: error });
}

/** Connects, or disconnects for good and says why. */
export async function connectQueueClient(client: Client, timeoutMs: number): Promise<void> {
  outageOf(client);
  // After a failed SELECT the client would carry on in database 0. The listener stays: ioredis prints unheard errors.
  const connected = new Promise((resolve, reject) => void client.on("error", reject).connect().then(resolve, reject));
  try {
    await within(timeoutMs, connected);
  } catch (error) {
    const reason = queueError(outageOf(client) ?? error);
    client.disconnect();
    throw reason;
  }
}
