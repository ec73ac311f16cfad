import { type BaseCheckpointSaver, MemorySaver } from "@langchain/langgraph-checkpoint";
import { Redis } from "ioredis";
import { RedisDeltaSaver } from "langgraph-redis-delta";
import { AppendSaver } from "./append-saver.js";
import type { BackendName } from "./contenders.js";
import { storedBytes } from "./memory-meter.js";
import { drainRedis, redisCpuMs } from "./redis-meter.js";
import { LimitSaver } from "./reference-savers.js";

/** A saver on its server, and the means to weigh it. Connections end with the process, which runs one job. */
export interface Backend {
  readonly saver: BaseCheckpointSaver;
  /** Another saver on the same open connection, with an empty cache. Absent where there is no cache. */
  newSaver?(options?: ConstructorParameters<typeof RedisDeltaSaver>[1]): RedisDeltaSaver;
  /** Housekeeping that a long-running server would have done by itself. */
  settle?(): Promise<unknown>;
  cpuMs?(): Promise<number>;
  /** Removes everything, and returns the bytes that it took. */
  drain(): Promise<number | undefined>;
}

async function connect(url: string): Promise<Redis> {
  const client = new Redis(url, { lazyConnect: true });
  await client.connect();
  return client;
}

async function openOurs(url: string): Promise<Backend> {
  const [client, admin] = [await connect(url), await connect(url)];
  const backend = {
    saver: new RedisDeltaSaver(client),
    newSaver: (options?: ConstructorParameters<typeof RedisDeltaSaver>[1]) => new RedisDeltaSaver(client, options),
    cpuMs: () => redisCpuMs(admin),
    async drain() {
      // That seals what it would have sealed a second later.
      await backend.saver.end();
      backend.saver = backend.newSaver();
      return drainRedis(admin);
    },
  };
  return backend;
}

async function openAppend(url: string): Promise<Backend> {
  const [client, admin] = [await connect(url), await connect(url)];
  const backend = {
    saver: new AppendSaver(client),
    cpuMs: () => redisCpuMs(admin),
    async drain() {
      await drainRedis(admin);
      backend.saver = new AppendSaver(client);
      return undefined;
    },
  };
  return backend;
}

async function openOfficial(url: string): Promise<Backend> {
  const { RedisSaver } = await import("@langchain/langgraph-checkpoint-redis");
  const admin = await connect(url);
  const backend = {
    saver: await RedisSaver.fromUrl(url),
    cpuMs: () => redisCpuMs(admin),
    async drain() {
      const bytes = await drainRedis(admin);
      // A flush drops its search indexes too, and it makes them when it connects.
      await backend.saver.end();
      backend.saver = await RedisSaver.fromUrl(url);
      return bytes;
    },
  };
  return backend;
}

async function openPostgres(url: string): Promise<Backend> {
  const { PostgresSaver } = await import("@langchain/langgraph-checkpoint-postgres");
  const saver = PostgresSaver.fromConnString(url);
  await saver.setup();
  const { pool } = saver as unknown as { pool: { query(sql: string): Promise<{ rows: { bytes: string }[] }> } };
  const tables = ["checkpoints", "checkpoint_blobs", "checkpoint_writes"];
  return {
    saver,
    settle: () => pool.query(`ANALYZE ${tables.join(", ")}`),
    async drain() {
      const sizes = tables.map((table) => `pg_total_relation_size('${table}')`);
      const { rows } = await pool.query(`SELECT ${sizes.join(" + ")} AS bytes`);
      await pool.query(`TRUNCATE ${tables.join(", ")}`);
      return Number(rows[0]!.bytes);
    },
  };
}

function inProcess<Saver extends BaseCheckpointSaver>(make: () => Saver, weigh?: (saver: Saver) => number): Backend {
  const backend = {
    saver: make(),
    async drain() {
      const bytes = weigh?.(backend.saver);
      backend.saver = make();
      return bytes;
    },
  };
  return backend;
}

export async function openBackend(name: BackendName, url: string): Promise<Backend> {
  switch (name) {
    case "ours":
      return openOurs(url);
    case "official":
      return openOfficial(url);
    case "postgres":
      return openPostgres(url);
    case "memory":
      return inProcess(() => new MemorySaver(), storedBytes);
    case "limit":
      return inProcess(() => new LimitSaver());
    case "append":
      return openAppend(url);
  }
}
