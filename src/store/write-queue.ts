import { randomBytes } from "node:crypto";
import { isError } from "../errors.js";
import { groupBy } from "../group-by.js";
import type { Operation } from "../redis/operation.js";
import type { Address } from "./layout.js";
import { callsOf, type Change, nameBytesOf, type Partitions, WRITE_CALL } from "./partitions.js";

/** Changes of one operation that fit one call. */
interface Waiting {
  readonly operation: Operation;
  readonly changes: readonly Change[];
  readonly bytes: number;
  /** Whether it only deletes, which a full server allows. */
  readonly frees: boolean;
  resolve(applied: boolean[]): void;
  reject(error: unknown): void;
}

interface Pending {
  readonly path: string;
  readonly over: Promise<unknown>;
}

function bytesOf(change: Change): number {
  const name = nameBytesOf(change.address);
  return change.kind === "delete" ? name : name + change.value.length + change.vectors.length;
}

/** Removes from the front of `queue` what can share a call. */
function takeCall(queue: Waiting[]): Waiting[] {
  let [count, items, bytes] = [0, 0, 0];
  for (const waiting of queue) {
    items += waiting.changes.length;
    bytes += waiting.bytes;
    const isFull = items > WRITE_CALL.items || bytes > WRITE_CALL.bytes;
    if (count > 0 && (isFull || waiting.frees !== queue[0].frees)) break;
    count++;
  }
  return queue.splice(0, count);
}

/** Waits for all of `works`, so that none is still under way when the first failure is thrown. */
export function allOver<Result>(works: readonly Promise<Result>[]): Promise<Result[]> {
  return works.length > 1 ? Promise.allSettled(works).then(() => Promise.all(works)) : Promise.all(works);
}

/**
 * Sends a process's writes, one call to a partition at a time, numbered in order. A partition remembers the last number
 * of each writer, so a call that runs twice, or after a later one, changes nothing. Writes that wait leave together.
 */
export class WriteQueue {
  private readonly writer = randomBytes(8).toString("hex");
  private calls = 0;
  private readonly queues = new Map<number, Waiting[]>();
  /** The last write that was asked for on each item, until it is over. */
  private readonly pending = new Map<string, Pending>();

  constructor(private readonly partitions: Partitions) {}

  /**
   * Writes the changes that `prepare` gives for `addresses`, which are distinct. Writes of one item land in the order of
   * these calls, however long each takes to prepare. Resolves to how many changes took effect.
   */
  write(operation: Operation, addresses: readonly Address[], prepare: () => Promise<Change[]>): Promise<number> {
    const earlier = this.writesOf(addresses);
    const send = (changes: Change[]): Promise<number> => this.send(operation, changes);
    const written = prepare().then((changes) => (earlier ? earlier.then(() => send(changes)) : send(changes)));
    const release = (): void => {
      for (const { id } of addresses) if (this.pending.get(id)?.over === over) this.pending.delete(id);
    };
    // A write that fails early is not over before those ahead of it, or the next could overtake them.
    const over: Promise<void> = written.then(release, () => (earlier ? earlier.then(release) : release()));
    for (const { id, path } of addresses) this.pending.set(id, { path, over });
    return written;
  }

  /** Resolves when the writes of these items that are under way are over, if there are any. */
  writesOf(addresses: readonly Address[]): Promise<unknown> | undefined {
    if (this.pending.size === 0) return undefined;
    const writes = addresses.flatMap(({ id }) => this.pending.get(id)?.over ?? []);
    return writes.length > 0 ? Promise.all(writes) : undefined;
  }

  /** As `writesOf`, for every item under a path. */
  writesUnder(start: string): Promise<unknown> | undefined {
    const writes = [...this.pending.values()].flatMap(({ path, over }) => (path.startsWith(start) ? over : []));
    return writes.length > 0 ? Promise.all(writes) : undefined;
  }

  private async send(operation: Operation, changes: readonly Change[]): Promise<number> {
    if (changes.length === 1) return Number((await this.enqueue(operation, changes[0].address.partition, changes))[0]);
    const sendPartition = async ([partition, own]: [number, Change[]]): Promise<number> => {
      let applied = 0;
      for (const run of callsOf(own, bytesOf, WRITE_CALL)) {
        applied += (await this.enqueue(operation, partition, run)).filter(Boolean).length;
      }
      return applied;
    };
    const counts = await allOver([...groupBy(changes, ({ address }) => address.partition)].map(sendPartition));
    return counts.reduce((sum, count) => sum + count, 0);
  }

  private enqueue(operation: Operation, partition: number, changes: readonly Change[]): Promise<boolean[]> {
    const bytes = changes.reduce((sum, change) => sum + bytesOf(change), 0);
    const frees = changes.every(({ kind }) => kind === "delete");
    return new Promise((resolve, reject) => {
      const waiting = { operation, changes, bytes, frees, resolve, reject };
      if (!this.queues.get(partition)?.push(waiting)) void this.drain(partition, [waiting]);
    });
  }

  private async drain(partition: number, queue: Waiting[]): Promise<void> {
    this.queues.set(partition, queue);
    while (queue.length > 0) {
      const call = takeCall(queue);
      const behind = queue.length;
      try {
        const changes = call.length === 1 ? call[0].changes : call.flatMap((waiting) => waiting.changes);
        const applied = await this.partitions.write(call[0].operation, this.writer, ++this.calls, changes);
        for (const waiting of call) waiting.resolve(applied.splice(0, waiting.changes.length));
      } catch (error) {
        // Those that stood behind a call from its start to its time limit have used up their own.
        const overdue = isError(error, "TIMEOUT") ? queue.splice(0, behind) : [];
        for (const waiting of [...call, ...overdue]) waiting.reject(error);
      }
    }
    this.queues.delete(partition);
  }
}
