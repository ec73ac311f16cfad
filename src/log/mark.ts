// While a run is under way, the field `mark` of meta says where the log was when the run began. The next attempt learns
// from it how far the last one got, and a rollback returns to it. Whatever makes a new edition must carry it over.
import type { StoredRecord } from "../format/records.js";
import type { Version } from "../format/version.js";
import { describeRaw } from "./describe.js";
import type { Reader } from "./reader.js";
import { ThreadChanged } from "./refusals.js";
import type { Thread } from "./thread.js";

export function markOf({ life, edition, events }: Version): string {
  return `${life} ${edition} ${events}`;
}

/** "" when no run is under way. */
export async function readMark(thread: Thread): Promise<string> {
  return (await describeRaw(thread))?.meta.mark ?? "";
}

/** The records that follow a mark. Throws `ThreadChanged` if the reader's log does not have that place. */
export async function recordsSince(reader: Reader, mark: string): Promise<StoredRecord[]> {
  const events = Number(mark.split(" ")[2]);
  if (markOf({ ...reader.version, events }) !== mark || events > reader.version.events) throw new ThreadChanged();
  return reader.recordsAfter(events);
}
