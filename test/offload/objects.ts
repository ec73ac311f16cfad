import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { Redis } from "ioredis";
import { afterEach, beforeEach, onTestFinished, vi } from "vitest";
import { RedisDeltaSaver } from "../../src/index.js";
import { startRedis } from "../support/servers/redis-server.js";

export const isHeartbeat = (name: string) => name.includes("heartbeats");

/** A directory of objects for each test. */
export function useDirectory() {
  let path: string;
  beforeEach(() => void (path = mkdtempSync(join(tmpdir(), "offloaded threads-"))));
  afterEach(() => rmSync(path, { recursive: true, force: true }));
  return {
    get path() {
      return path;
    },
    get url() {
      return pathToFileURL(path).href;
    },
    /** The whole path of each object. */
    files: () =>
      readdirSync(path, { recursive: true, withFileTypes: true })
        .filter((entry) => entry.isFile() && !isHeartbeat(entry.parentPath))
        .map((entry) => join(entry.parentPath, entry.name)),
  };
}

type Verb = "put" | "get" | "delete";

/**
 * An object store as a user might write one. `before` runs ahead of the next call of a kind, and may fail it. Heartbeats
 * are kept apart, so that `objects`, `calls` and `before` are only about threads.
 */
export class MapStore {
  readonly objects = new Map<string, Uint8Array>();
  readonly heartbeats = new Set<string>();
  readonly calls: Verb[] = [];
  readonly #hooks = new Map<Verb, () => unknown>();

  before(verb: Verb, hook: () => unknown) {
    this.#hooks.set(verb, hook);
  }

  async put(name: string, bytes: Uint8Array) {
    if (isHeartbeat(name)) return void this.heartbeats.add(name);
    await this.#call("put");
    this.objects.set(name, Uint8Array.from(bytes));
  }

  async get(name: string) {
    await this.#call("get");
    return this.objects.get(name);
  }

  async delete(name: string) {
    await this.#call("delete");
    this.objects.delete(name);
  }

  async *list(prefix: string) {
    yield* [...this.objects.keys(), ...this.heartbeats].filter((name) => name.startsWith(prefix));
  }

  async #call(verb: Verb) {
    this.calls.push(verb);
    const hook = this.#hooks.get(verb);
    this.#hooks.delete(verb);
    await hook?.();
  }
}

/** A store that can only `get`. */
export const onlyGetting = (get: (name: string) => unknown) => ({ get, put: outage, delete: outage, list: outage });

export const outage = () => Promise.reject(new Error("the store is down"));

/** A Redis for one test, whose savers offload to `url`. */
export async function deployment(url: unknown) {
  const server = await startRedis();
  const client = new Redis(server.url, { retryStrategy: () => 10 }).on("error", () => {});
  onTestFinished(async () => (client.disconnect(), await server.stop()));
  const dump = join(server.dir, "dump.rdb");
  return {
    server,
    client,
    saver: ({ graceMs, ...options }: any = {}) =>
      new RedisDeltaSaver(client, { offload: { url, graceMs }, ...options }),
    backUp: async () => (await client.save(), readFileSync(dump)),
    async restore(backup: Buffer) {
      await server.kill();
      writeFileSync(dump, backup);
      await server.restart();
      await vi.waitFor(() => client.dbsize(), 10_000);
    },
  };
}

/** Runs `work` with this process's clock ahead. */
export async function daysLater<Result>(days: number, work: () => Promise<Result>): Promise<Result> {
  const now = Date.now;
  const clock = vi.spyOn(Date, "now").mockImplementation(() => now() + days * 86_400_000);
  return work().finally(() => clock.mockRestore());
}
