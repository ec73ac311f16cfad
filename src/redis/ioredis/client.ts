import { Cluster, Redis, type RedisOptions } from "ioredis";
import type { Topology } from "../options.js";
import { isFromReplica } from "../redis-errors.js";
import { parseTarget } from "../url.js";
import { Dialer, tlsFor } from "./dialer.js";

export type Client = Redis | Cluster;

const backOff = (attempt: number): number => Math.min(25 * attempt, 500);
/** How long one Sentinel or Cluster node may take to say where the primaries are, before the next is asked. */
const DISCOVERY_MS = 2000;

/** Keeps a client's socket, and its wait to reconnect, from holding the process. */
export function letProcessEnd(redis: Redis): void {
  redis.on("connect", () => redis.stream?.unref());
  redis.on("reconnecting", () => (redis as unknown as { reconnectTimeout?: NodeJS.Timeout }).reconnectTimeout?.unref());
}

function clusterClient(dialer: Dialer, reconnects: boolean, redisOptions: RedisOptions): Cluster {
  const cluster = new Cluster(dialer.target.nodes, {
    lazyConnect: true,
    clusterRetryStrategy: reconnects ? backOff : null,
    slotsRefreshTimeout: DISCOVERY_MS,
    // Calls wait out a Cluster that is down, and say so; the check would only keep the client silently unready.
    enableReadyCheck: false,
    // ioredis would replace names with addresses, which certificates do not list.
    dnsLookup: (name, found) => found(null, name),
    redisOptions: { Connector: dialer.serverConnector(), ...redisOptions },
  });
  return cluster.on("+node", (node: Redis) => dialer.onClient?.(node));
}

function sentinelPlace(dialer: Dialer, sentinel: NonNullable<Topology["sentinel"]>): RedisOptions {
  const { target } = dialer;
  return {
    Connector: dialer.sentinelConnector(),
    sentinels: dialer.sentinels,
    name: sentinel.name,
    sentinelUsername: sentinel.username,
    sentinelPassword: sentinel.password,
    sentinelRetryStrategy: backOff,
    sentinelReconnectStrategy: backOff,
    sentinelCommandTimeout: DISCOVERY_MS,
    enableTLSForSentinelMode: target.tls !== undefined,
    failoverDetector: true,
    // What this returns for the primary is passed on to its socket.
    natMap: (address) => {
      const at = address.lastIndexOf(":");
      const host = address.slice(0, at);
      return { host, port: Number(address.slice(at + 1)), ...tlsFor(target, host) } as { host: string; port: number };
    },
  };
}

function serverPlace(dialer: Dialer): RedisOptions {
  const { target } = dialer;
  const [{ host, port }] = target.nodes;
  // With a connector of ours, ioredis would not follow a host's notice that the database is moving.
  const Connector = target.topology.credentials && dialer.serverConnector();
  return { host, port, tls: tlsFor(target, host), Connector };
}

/** A client that is not yet connected. `extra` wins over our choices. */
export function clientFor(dialer: Dialer, { reconnects }: { reconnects: boolean }, extra: RedisOptions = {}): Client {
  const { db, tls, tuning, topology } = dialer.target;
  // ioredis holds the process for `disconnectTimeout` after disconnecting from a server that is gone.
  const ours = { keepAlive: 10_000, maxRetriesPerRequest: 1, disconnectTimeout: 500 };
  // The check is a round trip, and needs INFO, which some proxies lack. Calls wait out a server that is still loading.
  const handshake = { enableReadyCheck: false, disableClientInfo: true };
  const common = { ...ours, ...handshake, ...dialer.credentials, db, tls, ...tuning };
  if (topology.cluster) return clusterClient(dialer, reconnects, { ...common, ...extra });
  const place = topology.sentinel ? sentinelPlace(dialer, topology.sentinel) : serverPlace(dialer);
  // A demoted primary keeps its connections and answers READONLY.
  const recovery = reconnects ? { retryStrategy: backOff, reconnectOnError: isFromReplica } : { retryStrategy: null };
  const redis = new Redis({ lazyConnect: true, ...recovery, ...common, ...place, ...extra }) as Redis;
  dialer.onClient?.(redis);
  return redis;
}

/** A client for `url`, not yet connected, that reconnects for as long as it is open. */
export function createClient(url: unknown, topology?: Topology, extra?: RedisOptions): Client {
  return clientFor(new Dialer(parseTarget(url, topology)), { reconnects: true }, extra);
}
