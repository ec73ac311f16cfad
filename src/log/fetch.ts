import { PAGE_BYTES, pageNames } from "../format/directory.js";
import { checkBlock } from "../format/image.js";
import type { Block } from "./block.js";
import { outcomeOf } from "./refusals.js";
import type { Thread } from "./thread.js";

/** No request or reply is larger, unless it is one delta on its way in or out of the tail. */
export const MAX_REQUEST_BYTES = 480 * 1024;
const MAX_PAGES = 1000;

/** Cuts `items` into runs that fit in one request. */
export function inRequests<Item>(items: readonly Item[], sizeOf: (item: Item) => number): Item[][] {
  const runs: Item[][] = [];
  let room = 0;
  for (const item of items) {
    if (sizeOf(item) > room || runs.at(-1)!.length === MAX_PAGES) {
      runs.push([]);
      room = MAX_REQUEST_BYTES;
    }
    runs.at(-1)!.push(item);
    room -= sizeOf(item);
  }
  return runs;
}

const fetching = new WeakMap<Block, Promise<unknown>>();

async function fetchNow(thread: Thread, sealed: string, blocks: readonly Block[]): Promise<void> {
  const pages = blocks.flatMap(({ row }) =>
    pageNames(row).map((name, i) => ({ name, size: Math.min(PAGE_BYTES, row.size - i * PAGE_BYTES) })),
  );
  const fetched: Buffer[] = [];
  for (const request of inRequests(pages, (page) => page.size)) {
    const reply = await thread.send("read-pages", [sealed, ...request.map((page) => page.name)]);
    outcomeOf(reply);
    fetched.push(...(reply[1] as Buffer[]));
  }
  let next = 0;
  for (const block of blocks) {
    const own = fetched.slice(next, (next += Math.ceil(block.row.size / PAGE_BYTES)));
    block.bytes = checkBlock({ row: block.row, bytes: Buffer.concat(own) });
  }
}

/**
 * Gets the bytes of blocks of the directory that `sealed` names. Calls that want the same block share its fetch. Throws
 * `ThreadChanged` if one of them has been replaced.
 */
export async function fetchBlocks(thread: Thread, sealed: string, blocks: readonly Block[]): Promise<void> {
  const underWay = blocks.flatMap((block) => fetching.get(block) ?? []);
  if (underWay.length > 0) await Promise.allSettled(underWay);
  const lacking = blocks.filter((block) => !block.bytes);
  if (lacking.length === 0) return;
  const fetched = fetchNow(thread, sealed, lacking);
  for (const block of lacking) fetching.set(block, fetched);
  await fetched.finally(() => lacking.forEach((block) => fetching.delete(block)));
}
