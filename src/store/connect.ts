import type { ConnectionOptions as TlsOptions } from "node:tls";
import { Cluster, Redis, type RedisOptions } from "ioredis";
import { messageOf, RedisDeltaError } from "../errors.js";
import type { Client } from "./connection.js";
import { lastingError, withoutCommand } from "./redis-errors.js";

/** How to reach the servers that a URL names. */
export interface Topology {
  /** The URL names one or more nodes of a Cluster. */
  cluster?: boolean | undefined;
  /** The URL names one or more Sentinels; its user and password are those of the primary. */
  sentinel?: { name: string; username?: string | undefined; password?: string | undefined } | undefined;
  /** Options for `rediss://`, such as a private `ca`. Giving any turns TLS on. */
  tls?: TlsOptions | undefined;
}

interface Target {
  nodes: { host: string; port: number }[];
  options: Pick<RedisOptions, "username" | "password" | "db"> & { tls: TlsOptions | undefined };
}

const SHAPE = /^(rediss?|valkeys?):\/\/(?:([^/?#]*)@)?([^/?#@]+)(?:\/(\d*))?$/i;

function badUrl(problem: string): RedisDeltaError {
  const shape = "redis://[user:password@]host[:port][,host:port...][/db], or rediss:// for TLS";
  return new RedisDeltaError("INVALID_OPTION", `The Redis URL ${problem}. Expected ${shape}.`);
}

/** No error repeats any of the URL: in one that cannot be parsed, any part may be the password. */
function parseTarget(url: unknown, topology: Topology): Target {
  if (typeof url !== "string" || url.trim() === "") throw badUrl("is missing");
  const [, scheme, credentials, hosts, db] = SHAPE.exec(url.trim()) ?? [];
  if (!scheme) throw badUrl("is not valid (special characters in a password must be percent-encoded)");
  try {
    const urls = hosts.split(",").map((host) => new URL(`redis://${credentials ?? ""}@${host}`));
    const defaultPort = topology.sentinel ? 26379 : 6379;
    return {
      nodes: urls.map(({ hostname, port }) => ({
        host: hostname.replace(/^\[|\]$/g, ""),
        port: Number(port || defaultPort),
      })),
      options: {
        username: decodeURIComponent(urls[0].username) || undefined,
        password: decodeURIComponent(urls[0].password) || undefined,
        db: Number(db ?? 0),
        tls: topology.tls ?? (/[sy]s$/i.test(scheme) ? {} : undefined),
      },
    };
  } catch {
    throw badUrl("has a host, port or password that is not valid");
  }
}

const retryStrategy = (attempt: number): number => Math.min(25 * attempt, 500);

/** A client for `url`, not yet connected, that reconnects for as long as it is open. `extra` wins over our choices. */
export function createClient(url: unknown, topology: Topology = {}, extra: RedisOptions = {}): Client {
  const { nodes, options } = parseTarget(url, topology);
  const { cluster, sentinel } = topology;
  if (cluster && sentinel) throw new RedisDeltaError("INVALID_OPTION", "Give either cluster or sentinel, not both.");
  if (cluster && options.db !== 0) throw badUrl("names a database, and a Cluster has only database 0");
  // A demoted primary keeps its connections and answers READONLY.
  const reconnectOnError = (error: Error): boolean => /\bREADONLY\b/.test(error.message);
  const common = { ...options, keepAlive: 10_000, maxRetriesPerRequest: 1, ...extra };
  if (cluster)
    return new Cluster(nodes, { lazyConnect: true, clusterRetryStrategy: retryStrategy, redisOptions: common });
  if (!sentinel && nodes.length > 1) throw badUrl("names several hosts, which needs the cluster or sentinel option");
  const place: RedisOptions = sentinel
    ? {
        sentinels: nodes,
        name: sentinel.name,
        sentinelUsername: sentinel.username,
        sentinelPassword: sentinel.password,
        sentinelRetryStrategy: retryStrategy,
        enableTLSForSentinelMode: options.tls !== undefined,
        sentinelTLS: options.tls,
        failoverDetector: true,
      }
    : nodes[0];
  return new Redis({ lazyConnect: true, retryStrategy, reconnectOnError, ...place, ...common }) as Redis;
}

/** A connected client, or an error that says why not. ioredis gives the reason only in its `error` events. */
export async function connect(url: unknown, topology: Topology | undefined, timeoutMs: number): Promise<Client> {
  const client = createClient(url, topology, { socketTimeout: timeoutMs });
  let reason: unknown;
  const note = (error: unknown): void =>
    void (reason = (error as { lastNodeError?: unknown }).lastNodeError ?? reason ?? error);
  // The listeners stay: later failures reach callers through their calls, and ioredis would print unheard ones.
  client.on("error", note).on("node error", note);
  const signal = AbortSignal.timeout(timeoutMs);
  const timeout = new Promise((_, reject) =>
    signal.addEventListener("abort", () => reject(new Error(`no answer within ${timeoutMs} ms`))),
  );
  try {
    await Promise.race([client.connect(), timeout]);
    // A database that cannot be selected is reported only as an event, and the client carries on in database 0.
    if (reason !== undefined && !client.isCluster && lastingError(reason)) throw reason;
    return client;
  } catch (error) {
    client.disconnect();
    const cause = withoutCommand(reason ?? error);
    const lasting = lastingError(cause);
    if (lasting?.code === "ACCESS_DENIED") throw lasting;
    const where = parseTarget(url, topology ?? {})
      .nodes.map(({ host, port }) => `${host}:${port}`)
      .join(", ");
    const why = messageOf(cause) || String((cause as { code?: unknown }).code);
    throw new RedisDeltaError("CONNECTION_FAILED", `Cannot connect to Redis at ${where}: ${why}`, { cause });
  }
}
