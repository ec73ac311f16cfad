import type { StoredRecord } from "../format/records.js";
import { isSameEdition } from "../format/version.js";
import { Reader } from "../log/reader.js";
import { ThreadChanged } from "../log/refusals.js";
import { sync } from "../log/sync.js";

/** Every record of a log, in the order stored. It fetches all the blocks, so that no seal can take one away later. */
export async function allRecords(reader: Reader): Promise<StoredRecord[]> {
  await reader.fetch(reader.blocks);
  return [...reader.blocks.flatMap((block) => block.records()), ...reader.tail.flatMap((event) => event.records)];
}

/** The log as it is now, and the records that it has gained since `before`. */
export async function appendedSince(before: Reader): Promise<{ reader: Reader; records: StoredRecord[] }> {
  const { thread, version } = before;
  const reader = new Reader(thread, await sync(thread));
  if (reader.view !== before.view || !isSameEdition(reader.version, version)) throw new ThreadChanged();
  return { reader, records: await reader.recordsAfter(version.events) };
}
