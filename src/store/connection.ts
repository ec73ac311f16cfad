import { setTimeout as sleep } from "node:timers/promises";
import type { Cluster, Redis } from "ioredis";
import { messageOf, RedisDeltaError } from "../errors.js";
import { sha1 } from "./bytes.js";
import type { Operation } from "./operation.js";
import { lastingError, withoutCommand } from "./redis-errors.js";
import { SCRIPTS } from "./scripts.generated.js";

export type Client = Redis | Cluster;
export type ScriptName = keyof typeof SCRIPTS;
export type Argument = string | number | Buffer;

export interface ScriptCall {
  readonly script: ScriptName;
  readonly keys: readonly string[];
  readonly args: readonly Argument[];
  /** Whether the call counts as done only once `minReplicas` hold it. */
  readonly replicate?: boolean | undefined;
}

const FIRST_PAUSE_MS = 10;
const MAX_PAUSE_MS = 250;
/** `WAIT` blocks every other call on the connection, so it waits in short turns. */
const WAIT_MS = 100;
const SCAN_COUNT = 1000;
const EXPIRED = Symbol("expired");

const shas = new Map<ScriptName, string>();

function shaOf(script: ScriptName): string {
  if (!shas.has(script)) shas.set(script, sha1(SCRIPTS[script]).toString("hex"));
  return shas.get(script)!;
}

function until<Result>(deadline: number, pending: Promise<Result>): Promise<Result | typeof EXPIRED> {
  return new Promise((resolve, reject) => {
    // A reply may be waiting behind the work that made the timer late.
    const timer = setTimeout(() => setImmediate(resolve, EXPIRED), deadline - performance.now());
    pending
      .then(resolve, reject)
      .finally(() => clearTimeout(timer))
      .catch(reject);
  });
}

class TooFewReplicas extends Error {}

/** Calls Redis within a time limit, trying again while that may help. Every script is harmless when run twice or late. */
export class Connection {
  private closed = false;

  constructor(
    readonly client: Client,
    private readonly minReplicas: number,
  ) {}

  run(operation: Operation, call: ScriptCall): Promise<unknown> {
    return this.attempt(operation, async () => {
      const reply = await this.evaluate(call, false).catch((error: unknown) => {
        if (!messageOf(error).startsWith("NOSCRIPT")) throw error;
        return this.evaluate(call, true);
      });
      operation.count([call.keys, call.args], reply);
      return reply;
    });
  }

  /** The keys that begin with `start`, on every shard, without the client's own `keyPrefix`. A key may come more than once. */
  async *scan(operation: Operation, start: string): AsyncGenerator<string[]> {
    const { client } = this;
    const keyPrefix = client.options.keyPrefix ?? "";
    const pattern = `${(keyPrefix + start).replace(/[\\*?[\]]/g, "\\$&")}*`;
    // A Cluster knows its shards only once it has answered.
    if (client.isCluster) await this.attempt(operation, () => client.ping());
    for (const node of client.isCluster ? (client as Cluster).nodes("master") : [client]) {
      let cursor = "0";
      do {
        const page = await this.attempt(operation, () => node.scan(cursor, "MATCH", pattern, "COUNT", SCAN_COUNT));
        operation.count(pattern, page);
        cursor = page[0];
        yield page[1].map((key) => key.slice(keyPrefix.length));
      } while (cursor !== "0");
    }
  }

  async attempt<Result>(operation: Operation, call: () => Promise<Result>): Promise<Result> {
    const deadline = operation.deadline();
    let last: unknown;
    for (let pause = FIRST_PAUSE_MS; performance.now() < deadline; pause = Math.min(2 * pause, MAX_PAUSE_MS)) {
      this.assertOpen(last);
      try {
        const result = await until(deadline, call());
        if (result === EXPIRED) break;
        return result;
      } catch (error) {
        const lasting = lastingError(error);
        if (lasting) throw lasting;
        last = error;
      }
      await sleep(Math.max(0, Math.min(pause, deadline - performance.now())));
    }
    throw this.timedOut(operation, last);
  }

  close(): void {
    this.closed = true;
  }

  private async evaluate({ script, keys, args, replicate }: ScriptCall, withSource: boolean): Promise<unknown> {
    const command = withSource ? "eval" : "evalsha";
    const all = [withSource ? SCRIPTS[script] : shaOf(script), keys.length, ...keys, ...args];
    if (!replicate || this.minReplicas === 0) return this.client.callBuffer(command, all);
    // Only a pipeline puts WAIT on the connection, and in a Cluster the node, that took the write.
    const results = await this.client.pipeline().callBuffer(command, all).wait(this.minReplicas, WAIT_MS).exec();
    const [[failed, reply], [waitFailed, replicas]] = results!;
    if (failed ?? waitFailed) throw failed ?? waitFailed;
    if ((replicas as number) < this.minReplicas) throw new TooFewReplicas(String(replicas));
    return reply;
  }

  private assertOpen(cause: unknown): void {
    if (this.closed) throw new RedisDeltaError("SAVER_CLOSED", "The saver was used after end().");
    if (this.client.status !== "end") return;
    const problem = "The Redis client is closed and will not reconnect. Connect it again, or give it a retryStrategy.";
    throw new RedisDeltaError("CONNECTION_FAILED", problem, { cause: withoutCommand(cause) });
  }

  private timedOut({ name, timeoutMs }: Operation, last: unknown): RedisDeltaError {
    if (last instanceof TooFewReplicas) {
      const problem = `Only ${last.message} of ${this.minReplicas} replicas confirmed the write within ${timeoutMs} ms`;
      return new RedisDeltaError("NOT_REPLICATED", `${problem}. The primary holds it, and a failover may lose it.`);
    }
    const seen = last === undefined ? `the connection is ${this.client.status}` : `last error: ${messageOf(last)}`;
    const next = "A write may still land, whole. Check that Redis is up, or raise timeoutMs.";
    const problem = `Redis did not complete ${name} within ${timeoutMs} ms (${seen}). ${next}`;
    return new RedisDeltaError("TIMEOUT", problem, { cause: withoutCommand(last) });
  }
}
