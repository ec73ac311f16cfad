import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Redis } from "ioredis";
import { findPostgres, startPostgres } from "../test/support/servers/postgres-server.js";
import { type Flavor, startRedis } from "../test/support/servers/redis-server.js";
import { hasDocker, runContainer } from "../test/support/servers/server-container.js";
import { freePort } from "../test/support/servers/server-process.js";
import type { BackendName } from "./savers/contenders.js";

export interface Server {
  url?: string;
  stop?(): Promise<void>;
}

export const WHY_MISSING: Partial<Record<BackendName, string>> = {
  postgres: "PostgresSaver was not measured: PostgreSQL is not installed.",
  official: "The official Redis saver was not measured: it needs the JSON and search modules, so Docker.",
};

/** Redis's own image loads the modules; the builds in package managers have none. */
async function startRedisWithModules(): Promise<Server | undefined> {
  if (!(await hasDocker())) return undefined;
  const [port, dir] = [await freePort(), await mkdtemp(join(tmpdir(), "redis-modules-"))];
  const container = await runContainer("redis-8", port, dir, ["--port", String(port), "--save", ""]);
  const stop = () => container.end("SIGKILL").finally(() => rm(dir, { recursive: true }));
  return { url: `redis://127.0.0.1:${port}`, stop };
}

/** A new private server for a backend, or undefined when this machine cannot have one. */
export async function startServer(backend: BackendName, flavor?: Flavor): Promise<Server | undefined> {
  if (["ours", "append"].includes(backend)) return startRedis({ flavor });
  if (backend === "official") return startRedisWithModules();
  if (backend === "postgres") return findPostgres() ? startPostgres() : undefined;
  return {};
}

export async function redisVersion(flavor?: Flavor): Promise<string> {
  const server = await startRedis({ flavor });
  const client = new Redis(server.url);
  const info = await client.info("server");
  client.disconnect();
  await server.stop();
  const valkey = /^valkey_version:(\S+)/m.exec(info)?.[1];
  return valkey ? `Valkey ${valkey}` : `Redis ${/^redis_version:(\S+)/m.exec(info)![1]}`;
}
