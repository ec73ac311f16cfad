import { isDeepStrictEqual } from "node:util";
import { brotliDecompressSync, inflateRawSync } from "node:zlib";
import type { Redis } from "ioredis";
import { openBlock } from "../../src/format/block.js";
import { ledgerKey } from "../../src/format/keys.js";

/** Leaves out the ledger of offloaded objects, which is no thread's and no owner's. */
export async function keysOf(client: Redis, prefix: string): Promise<string[]> {
  return (await client.keys(`${prefix}:*`)).filter((key) => key !== ledgerKey(prefix)).sort();
}

async function contentOf(client: Redis, key: string): Promise<Buffer[]> {
  const type = await client.type(key);
  if (type === "string") return [await client.getBuffer(key)];
  if (type === "hash") {
    // Sorted, because a read can advance a rehash and so change the order.
    return [...(await client.hkeysBuffer(key)), ...(await client.hvalsBuffer(key))].sort((a, b) => a.compare(b));
  }
  if (type === "zset") return client.zrangeBuffer(key, 0, -1);
  if (type === "stream") return (await client.xrangeBuffer(key, "-", "+")).flat(2);
  if (type === "list") return client.lrangeBuffer(key, 0, -1);
  if (type === "set") return client.smembersBuffer(key);
  if (type === "none") return [];
  throw new Error(`Unexpected ${type} at ${key}`);
}

/** Every field, member and entry under a prefix. */
export async function storedParts(client: Redis, prefix: string): Promise<Buffer[]> {
  return (await Promise.all((await keysOf(client, prefix)).map((key) => contentOf(client, key)))).flat();
}

/** Payload only: unlike the server's memory, it does not depend on an allocator. */
export async function storedBytes(client: Redis, prefix: string): Promise<number> {
  const weigh = async () => (await storedParts(client, prefix)).reduce((total, part) => total + part.length, 0);
  // A seal may move bytes from one key to another, so this weighs until two readings agree.
  for (let last = await weigh(); ;) {
    const bytes = await weigh();
    if (bytes === last) return bytes;
    last = bytes;
  }
}

/** The part, and whatever compressed stream starts within its header. */
function readings(part: Buffer): Buffer[] {
  const starts = Array.from({ length: Math.min(part.length, 64) }, (_, start) => start);
  const inflated = starts.flatMap((start) =>
    [brotliDecompressSync, inflateRawSync].flatMap((inflate) => {
      try {
        return [inflate(part.subarray(start))];
      } catch {
        return [];
      }
    }),
  );
  return [part, ...inflated];
}

/** What the blocks in a hash hold. The field of a page is its block's name, a dot and its number. */
async function inflatedBlocks(client: Redis, key: string): Promise<Buffer[]> {
  const fields = (await client.type(key)) === "hash" ? await client.hgetallBuffer(key) : {};
  const names = Object.keys(fields).flatMap((field) => /^(\d+\.\d+\.)0$/.exec(field)?.[1] ?? []);
  return names.flatMap((name) => {
    const pages = [];
    while (fields[name + pages.length]) pages.push(fields[name + pages.length]);
    return Object.values(openBlock(Buffer.concat(pages)));
  });
}

/** All that someone with access to the server could read under a prefix, compressed data included. */
export async function readableText(client: Redis, prefix: string): Promise<string> {
  // A seal may move text from one key to another, so this looks until nothing has changed meanwhile.
  for (;;) {
    const [keys, before] = [await keysOf(client, prefix), await storedParts(client, prefix)];
    const inflated = await Promise.all(
      // Threads of formats 1 and 2 keep their compressed data in a key of this name.
      keys.map(async (key) =>
        key.endsWith(":archive") ? (await contentOf(client, key)).flatMap(readings) : inflatedBlocks(client, key),
      ),
    );
    if (!isDeepStrictEqual([keys, before], [await keysOf(client, prefix), await storedParts(client, prefix)])) continue;
    return [...keys, ...[...before, ...inflated.flat()].map((part) => part.toString("latin1"))].join("\n");
  }
}

/** How much `work` moves the server's own counters. Reading them adds about 2 KB to `output`. */
export async function serverCost(client: Redis, work: () => Promise<unknown>) {
  const read = async () => {
    const info = (await client.info("stats")) + (await client.info("commandstats"));
    const total = (pattern: RegExp) => [...info.matchAll(pattern)].reduce((sum, match) => sum + Number(match[1]), 0);
    return {
      input: total(/total_net_input_bytes:(\d+)/g),
      output: total(/total_net_output_bytes:(\d+)/g),
      scripts: total(/cmdstat_eval\w*:calls=(\d+)/g),
      scans: total(/cmdstat_(?:scan|keys):calls=(\d+)/g),
      commands: total(/total_commands_processed:(\d+)/g),
    };
  };
  const before = await read();
  await work();
  const after = await read();
  return Object.fromEntries(Object.keys(after).map((name) => [name, after[name] - before[name]])) as typeof after;
}

/** The key that holds a thread's lock: the one that is there while `saver` holds it, and not before. */
export async function lockKeyOf(client: Redis, saver, threadId: string): Promise<string> {
  const keys = () => client.keys(`*${threadId}*`);
  const before = new Set(await keys());
  const added = await saver.withLock(threadId, async () => (await keys()).filter((key) => !before.has(key)));
  if (added.length !== 1) throw new Error(`The lock added these keys: ${added.join(", ")}`);
  return added[0];
}

/** The key of a thread that holds most of its log. */
async function largestKeyOf(client: Redis, prefix: string, threadId: string): Promise<string> {
  const keys = await client.keys(`${prefix}:{${threadId}}:*`);
  const sizes = await Promise.all(keys.map(async (key) => Buffer.concat(await contentOf(client, key)).length));
  return keys[sizes.indexOf(Math.max(...sizes))];
}

/** Takes one key from a thread, as an eviction does. */
export async function tear(client: Redis, prefix: string, threadId: string): Promise<void> {
  // A seal may have removed that key meanwhile.
  while ((await client.del(await largestKeyOf(client, prefix, threadId))) === 0);
}

/** Changes one bit in the middle of the largest thing that a thread has stored. Its writer must have ended. */
export async function scribble(client: Redis, prefix: string, threadId: string): Promise<void> {
  const key = await largestKeyOf(client, prefix, threadId);
  const [[field, bytes]] = Object.entries(await client.hgetallBuffer(key)).toSorted(
    (a, b) => b[1].length - a[1].length,
  );
  bytes[bytes.length >> 1] ^= 1;
  await client.hset(key, field, bytes);
}
