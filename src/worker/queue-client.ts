import type { Cluster, Redis, RedisOptions } from "ioredis";
import { isError, messageOf, RedisDeltaError } from "../errors.js";
import { createClient } from "../store/connect.js";
import type { Client } from "../store/connection.js";
import { lastingError, withoutCommand } from "../store/redis-errors.js";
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
  if (isError(error)) return error;
  const why = messageOf(error) || String((error as { code?: unknown }).code);
  const details = { cause: withoutCommand(error) };
  return lastingError(error) ?? new RedisDeltaError("CONNECTION_FAILED", `Cannot reach the queue: ${why}`, details);
}

/** Connects, or disconnects for good and says why. ioredis gives the reason only in its `error` events. */
export async function connectQueueClient(client: Client, timeoutMs: number): Promise<void> {
  let reason: unknown;
  const note = (error: unknown): void =>
    void (reason = (error as { lastNodeError?: unknown }).lastNodeError ?? reason ?? error);
  // The listeners stay, since ioredis would print unheard errors.
  client.on("error", note).on("node error", note);
  try {
    await within(timeoutMs, client.connect());
    // After a failed SELECT or AUTH the client carries on, in another database or as another user.
    if (reason !== undefined && !client.isCluster && lastingError(reason)) throw reason;
  } catch (error) {
    client.disconnect();
    throw queueError(reason ?? error);
  }
}
