import { type ErrorCode, isError, quote, RedisDeltaError } from "../errors.js";
import { groupBy } from "../group-by.js";
import type { Argument, Connection, ScriptName } from "../redis/connection.js";
import type { Operation } from "../redis/operation.js";
import { type Address, type Line, newLine, parseLine, type Range, STORE_FORMAT, StoreKeys } from "./layout.js";

/** These bound a call, so that it holds up Redis for a few milliseconds at most. */
const READ_CALL = { items: 100, bytes: 256 * 1024 };
/** An item takes Redis about twice as long to write as to read. */
export const WRITE_CALL = { items: 50, bytes: 128 * 1024 };

/** An item with its value and vectors as bytes. Each of those is empty unless it was asked for. */
export interface StoredItem {
  readonly line: Line;
  readonly updatedMs: number;
  /** 0 for an item that does not expire. */
  readonly ttlMs: number;
  readonly leftMs: number;
  readonly value: Buffer;
  readonly vectors: Buffer;
}

export interface Put extends Omit<StoredItem, "line"> {
  /** If the item exists, "put" keeps its time of creation, "replace" does not, and "add" leaves it as it is. */
  readonly kind: "put" | "replace" | "add";
  readonly address: Address;
  readonly createdUs: number;
}

export type Change = Put | { readonly kind: "delete"; readonly address: Address | Line };

/** "ranked" is the value, with the vectors if the item has changed. */
export type Wanted = "value" | "vectors" | "both" | "ranked" | "nothing";

export interface PageRequest {
  readonly range: Range;
  readonly limit: number;
  /** The stamp at which the caller has read this page, and the SHA-1 of its text. */
  readonly stamp?: string | undefined;
  readonly digest?: string | undefined;
}

interface Swept {
  /** While Redis refuses writes, expired lines stay. This is then where the range of their deadlines ends. */
  readonly expiredTo: string | undefined;
}

export interface Page extends Swept {
  readonly stamp: string;
  /** How many lines the range has. */
  readonly total: number;
  /** Each line, with a line feed after it. Nothing if the caller has the page. */
  readonly text: string | undefined;
  /** Where the next page starts, if there is one and the stamp is not the caller's. */
  readonly next: string | undefined;
}

export interface NamespacePage extends Swept {
  readonly paths: string[];
  readonly next: string | undefined;
}

export interface Count extends Swept {
  readonly count: number;
  readonly line: string | undefined;
}

/** What reading a listing gives when Redis has evicted it. */
export const LOST = Symbol("lost");
export type OrLost<Result> = Promise<Result | typeof LOST>;

/** The numbers that a script gives in place of its reply. One above 0 is a format. */
const REFUSALS = { again: 0, damaged: -1, lost: -2, readOnly: -3 };

export const textsOf = (text = ""): string[] => text.split("\n").slice(0, -1);

const textOf = (reply: Buffer): string | undefined => reply.toString("latin1") || undefined;

const lineOf = (address: Address | Line): string => ("text" in address ? address.text : "");

/** A call names an item in its key and in its line. */
export const nameBytesOf = ({ id }: Address): number => 2 * id.length;

function argumentsOf(change: Change): Argument[] {
  if (change.kind === "delete") return [change.kind, lineOf(change.address), "", "", "", "", "", "", ""];
  const { kind, address, createdUs, updatedMs, ttlMs, leftMs, value, vectors } = change;
  return [
    kind,
    ...newLine(address, createdUs, ttlMs > 0),
    updatedMs,
    ttlMs,
    leftMs,
    value,
    vectors.length > 0 ? vectors : "",
  ];
}

function storedItemOf(head: Buffer, value: Buffer, vectors: Buffer, partition: number): StoredItem | undefined {
  if (head.length === 0) return undefined;
  const [line, updated, ttl, left] = head.toString("latin1").split(" ");
  return { line: parseLine(line, partition), updatedMs: +updated, ttlMs: +ttl, leftMs: +left, value, vectors };
}

/** Splits `items` into runs that each fit one call. An item that is too large for any goes alone. */
export function* callsOf<Item>(
  items: readonly Item[],
  bytesOf: (item: Item) => number,
  most = READ_CALL,
): Generator<Item[]> {
  let [run, bytes]: [Item[], number] = [[], 0];
  for (const item of items) {
    const size = bytesOf(item);
    if (run.length === most.items || (run.length > 0 && bytes + size > most.bytes)) {
      yield run;
      [run, bytes] = [[], 0];
    }
    run.push(item);
    bytes += size;
  }
  if (run.length > 0) yield run;
}

/** The store's scripts, a typed function each. */
export class Partitions {
  readonly keys: StoreKeys;

  constructor(
    readonly connection: Connection,
    prefix: string,
  ) {
    this.keys = new StoreKeys(prefix);
  }

  /** Applies changes to distinct items of one partition, atomically. Resolves to whether each took effect. */
  async write(operation: Operation, writer: string, number: number, changes: readonly Change[]): Promise<boolean[]> {
    const frees = changes.every(({ kind }) => kind === "delete");
    const args: Argument[] = [writer, number, Number(frees)];
    for (const change of changes) args.push(...argumentsOf(change));
    const items = changes.map(({ address }) => address);
    const reply = await this.run(operation, "store-write", items[0].partition, args, items);
    return (reply as number[]).map(Boolean);
  }

  /** The items at `addresses`, in that order. Partitions are asked side by side. */
  async read(
    operation: Operation,
    addresses: readonly (Address | Line)[],
    wanted: Wanted,
    renew = false,
  ): Promise<(StoredItem | undefined)[]> {
    const items = addresses.map((): StoredItem | undefined => undefined);
    const groups = groupBy(addresses.keys(), (at) => addresses[at].partition);
    const readPartition = async ([partition, places]: [number, number[]]): Promise<void> => {
      for (let left of callsOf(places, (at) => nameBytesOf(addresses[at]))) {
        while (left.length > 0) {
          const asked = left.map((at) => addresses[at]);
          const args = [wanted, Number(renew), ...asked.map(lineOf)];
          const reply = (await this.run(operation, "store-read", partition, args, asked)) as Buffer[];
          for (let i = 0; i < reply.length; i += 3) {
            items[left[i / 3]] = storedItemOf(reply[i], reply[i + 1], reply[i + 2], partition);
          }
          left = left.slice(reply.length / 3);
        }
      }
    };
    await Promise.all([...groups].map(readPartition));
    return items;
  }

  async list(operation: Operation, partition: number, request: PageRequest): OrLost<Page> {
    const args = [...request.range, request.limit, request.stamp ?? "", request.digest ?? ""];
    const reply = await this.run(operation, "store-list", partition, args);
    if (reply === LOST) return reply;
    const [stamp, expiredTo, total, page, next] = reply as [Buffer, Buffer, number, Buffer | 0, Buffer];
    const text = page === 0 ? undefined : page.toString("latin1");
    return { stamp: stamp.toString(), expiredTo: textOf(expiredTo), total, text, next: textOf(next) };
  }

  /** A page of the namespaces in a range of lines, each cut to `depth` labels. */
  async namespaces(operation: Operation, partition: number, range: Range, depth: number): OrLost<NamespacePage> {
    const reply = await this.run(operation, "store-namespaces", partition, [...range, depth]);
    if (reply === LOST) return reply;
    const [expiredTo, page, next] = (reply as Buffer[]).map(textOf);
    return { expiredTo, paths: textsOf(page), next };
  }

  /** How many lines a range has, and the one at `position` among them. */
  async count(operation: Operation, partition: number, range: Range, position = -1): OrLost<Count> {
    const reply = await this.run(operation, "store-count", partition, [...range, position]);
    if (reply === LOST) return reply;
    const [expiredTo, count, line] = reply as [Buffer, number, Buffer];
    return { expiredTo: textOf(expiredTo), count, line: textOf(line) };
  }

  /** The name of the listing's loss, if it is lost. Given that name after a repair, it takes the listing to be whole. */
  async loss(operation: Operation, partition: number, repaired = ""): Promise<string | undefined> {
    return textOf((await this.run(operation, "store-loss", partition, [repaired])) as Buffer);
  }

  /** Gives items their lines back. */
  async relist(operation: Operation, addresses: readonly Address[]): Promise<void> {
    const relisting = [...groupBy(addresses, ({ partition }) => partition)].map(async ([partition, own]) => {
      for (const items of callsOf(own, nameBytesOf)) await this.run(operation, "store-relist", partition, [], items);
    });
    await Promise.all(relisting);
  }

  private async run(
    operation: Operation,
    script: ScriptName,
    partition: number,
    args: Argument[],
    items: readonly Address[] = [],
  ): Promise<unknown> {
    const keys = [...this.keys.listing(partition), ...items.map((item) => this.keys.item(item))];
    const call = { script, keys, args, replicate: script === "store-write" };
    for (;;) {
      const reply = await this.connection.run(operation, call).catch(inStoreWords);
      if (typeof reply !== "number") return reply;
      if (reply === REFUSALS.lost) return LOST;
      if (reply !== REFUSALS.again) throw refusalOf(reply, keys[0]);
    }
  }
}

function refusalOf(reply: number, listing: string): RedisDeltaError {
  if (reply === REFUSALS.damaged) {
    const problem = `Stored data is damaged: ${quote(listing)} has a bad header`;
    return new RedisDeltaError("DATA_DAMAGED", `${problem}. Delete that key, and call repair().`);
  }
  if (reply === REFUSALS.readOnly) {
    const problem = `The listing ${quote(listing)} may lack items, and Redis refuses the writes that would repair it`;
    return new RedisDeltaError("DATA_DAMAGED", `${problem}. Try again when it allows them.`);
  }
  const problem = `The store is of format ${reply}, and this release reads up to format ${STORE_FORMAT}`;
  return new RedisDeltaError("FORMAT_TOO_NEW", `${problem}. Upgrade langgraph-redis-delta.`);
}

/** For these codes, the connection's own advice is about threads. */
const STORE_MESSAGES: Partial<Record<ErrorCode, string>> = {
  SAVER_CLOSED: "The store was used after end().",
  OUT_OF_MEMORY: "Redis is at maxmemory. Raise it, or free space with delete() or deleteNamespace().",
  DATA_DAMAGED: "Stored data is damaged: another program has put a value of its own at one of the store's keys.",
};

function inStoreWords(error: unknown): never {
  const message = isError(error) && STORE_MESSAGES[error.code];
  throw message ? new RedisDeltaError(error.code, message, { cause: error.cause }) : error;
}
