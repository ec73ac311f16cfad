import { RedisDeltaError } from "../errors.js";
import type { Connection } from "../redis/connection.js";
import type { Operation } from "../redis/operation.js";
import { type Address, ALL_PARTITIONS } from "./layout.js";
import { LOST, type OrLost, type Partitions } from "./partitions.js";

const MOST_REPAIRS = 3;

/** Whether a server has evicted keys, may evict those without a TTL, or will not say. */
export async function mayHaveEvicted(connection: Connection, operation: Operation): Promise<boolean> {
  const servers = await connection.primaries(operation);
  const infos = await connection.attempt(operation, () =>
    Promise.all(servers.map((server) => server.send("INFO").then(String, () => ""))),
  );
  return infos.some((info) => !/^evicted_keys:0\b/m.test(info) || /^maxmemory_policy:allkeys/m.test(info));
}

/** Builds listings again from their items, which only a scan of the whole database can find. */
export class Repairs {
  private running: Promise<void> | undefined;

  constructor(private readonly partitions: Partitions) {}

  /** What `read` gives on a whole listing. The calls that find one lost share a repair. */
  async onWhole<Result>(operation: Operation, read: () => OrLost<Result>): Promise<Result> {
    for (let repairs = 0; ; repairs++) {
      const result = await read();
      if (result !== LOST) return result;
      if (repairs === MOST_REPAIRS) {
        const problem = "Redis evicts the store's listings as fast as they are repaired, so items would be missed";
        throw new RedisDeltaError("OUT_OF_MEMORY", `${problem}. Raise maxmemory, or set maxmemory-policy noeviction.`);
      }
      await (this.running ??= this.relist(operation, []).finally(() => (this.running = undefined)));
    }
  }

  /** Repairs every listing, whether or not it is known to be lost. */
  all(operation: Operation): Promise<void> {
    return this.relist(operation, ALL_PARTITIONS);
  }

  /** Every item that has a key. An item may come in more than one run. */
  async *scan(operation: Operation): AsyncGenerator<Address[]> {
    const { connection, keys } = this.partitions;
    for await (const found of connection.scan(operation, keys.stem)) {
      yield [...new Set(found)].flatMap((key) => keys.addressAt(key) ?? []);
    }
  }

  /** Repairs the listings that are lost, and those of `others`. */
  private async relist(operation: Operation, others: readonly number[]): Promise<void> {
    const { partitions } = this;
    const losses = await Promise.all(ALL_PARTITIONS.map((partition) => partitions.loss(operation, partition)));
    const lost = ALL_PARTITIONS.filter((partition) => losses[partition]);
    const wanted = new Set([...lost, ...others]);
    if (wanted.size === 0) return;
    for await (const found of this.scan(operation)) {
      const suspects = found.filter(({ partition }) => wanted.has(partition));
      await partitions.relist(operation, suspects);
    }
    await Promise.all(lost.map((partition) => partitions.loss(operation, partition, losses[partition])));
  }
}
