import { isError, quote } from "../errors.js";
import { parseOptions } from "../options.js";
import { type RedisDeltaSaverOptions, urlOptions } from "../saver/options.js";
import { RedisDeltaSaver } from "../saver/redis-delta-saver.js";
import type { Keyspace } from "../log/keyspace.js";
import type { Thread } from "../log/thread.js";
import { usageError } from "./failure.js";
import type { SharedFlags } from "./flags.js";
import { type ResolvedOptions, resolveOptions } from "./resolve-options.js";

/** A subcommand's connection. It lasts until the process exits. */
export interface Session {
  readonly saver: RedisDeltaSaver;
  readonly keyspace: Keyspace;
  readonly options: ResolvedOptions;
  readonly json: boolean;
  /** Another saver on this server, with further options. */
  saverWith(more: RedisDeltaSaverOptions): RedisDeltaSaver;
  /** Works on a thread without renewing its TTL, or migrating it in from another saver. */
  inThread<Result>(operation: string, threadId: string, work: (thread: Thread) => Promise<Result>): Promise<Result>;
}

const isSaverOption = (key: string): boolean => Object.hasOwn(urlOptions.shape, key);

/**
 * One module serves every subcommand, so it may hold the worker's options too. Anything else is a slip, as `serder`.
 */
async function refuseUnknown(options: ResolvedOptions): Promise<void> {
  const others = Object.keys(options).filter((key) => key !== "url" && !isSaverOption(key));
  if (others.length === 0) return;
  const { compactionWorkerOptions } = await import("../worker/options.js");
  const unknown = others.find((key) => !Object.hasOwn(compactionWorkerOptions.shape, key));
  if (unknown !== undefined) throw usageError(`--config: unknown option ${quote(unknown)}.`);
}

/**
 * One node of a Cluster answers a scan as if it had every thread, so a listing or a backup would quietly be partial.
 */
async function refuseWrongServer(keyspace: Keyspace): Promise<void> {
  const { connection } = keyspace;
  if (connection.isCluster) return;
  const operation = keyspace.operation("INFO");
  const [server] = await connection.primaries(operation);
  const info = await connection
    .attempt(operation, async () => String(await server.send("INFO")))
    .catch((error: unknown) => {
      if (isError(error, "ACCESS_DENIED", "REDIS_ERROR")) return "";
      throw error;
    });
  if (/^cluster_enabled:1/m.test(info)) throw usageError("The server is one node of a Redis Cluster. Add --cluster.");
  if (/^\w+_mode:sentinel/m.test(info))
    throw usageError("The server is a Sentinel. Add --sentinel with the name of its primary.");
}

/** `ttl` is the flag of the subcommands that create threads, in ms. */
export async function openSession(flags: SharedFlags & { ttl?: number }): Promise<Session> {
  const options = await resolveOptions(flags);
  await refuseUnknown(options);
  if (flags.ttl !== undefined) options.defaultTTL = flags.ttl / 60_000;
  const own = Object.fromEntries(Object.entries(options).filter(([key]) => isSaverOption(key)));
  parseOptions(urlOptions, own, "the flags and --config");
  const saver = await RedisDeltaSaver.fromUrl(options.url, own);
  const { keyspace } = saver;
  await refuseWrongServer(keyspace);
  return {
    saver,
    keyspace,
    options,
    json: flags.json === true,
    saverWith: (more) => new RedisDeltaSaver(options.url, { ...own, ...more }),
    inThread: (name, threadId, work) => saver.maintain(name, threadId, work),
  };
}
