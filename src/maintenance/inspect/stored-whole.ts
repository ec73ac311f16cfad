import type { Codec } from "../../codec/codec.js";
import { sizeOf } from "../../delta/node.js";
import { isError } from "../../errors.js";
import { newestFirst } from "../../format/address.js";
import type { Entry } from "../../format/entry.js";
import { WHOLE_LINK } from "../../format/records.js";
import { ValueReader } from "../../log/read/values.js";
import type { Contents } from "../contents.js";

/** A channel is named when this many of its last versions each took this many bytes, and saved less than half. */
const [OFTEN, LAST, COSTLY_BYTES] = [8, 16, 4096];
/** A run's input and its `Send`s are new each time by their nature. */
const PASSING = new Set(["__start__", "__pregel_tasks"]);

interface Step {
  readonly before: Entry;
  readonly after: Entry;
  /** The bytes that were stored for `after` since `before`, its pending write included. */
  readonly bytes: number;
  readonly reusesNothing: boolean;
}

function stepBetween(before: Entry, after: Entry, entries: Contents["entries"]): Step {
  const added = new Set([after]);
  let [bytes, reusesNothing] = [0, true];
  for (const entry of added) {
    bytes += entry.bytes.length;
    for (const { seq } of entry.links) {
      if (seq <= before.seq) reusesNothing = false;
      else if (entries.has(seq)) added.add(entries.get(seq)!);
    }
  }
  return { before, after, bytes, reusesNothing };
}

/** Whether a step stored most of its value, apart from what the value grew by. */
async function isWhole({ before, after, bytes, reusesNothing }: Step, reader: ValueReader): Promise<boolean> {
  if (reusesNothing) return true;
  const resolved = await reader.resolve([before, after]).catch((error: unknown) => {
    if (!isError(error, "SERDE_REQUIRED", "SERDE_FAILED")) throw error;
  });
  if (!resolved) return false;
  const [was, is] = [before, after].map(({ seq }) => sizeOf(resolved.get(seq)!.value));
  return bytes - Math.max(is - was, 0) >= is / 2;
}

/** The channels that patches do not help: their values are stored whole, or mostly so, again and again. */
export async function channelsStoredWhole({ entries, recordSets }: Contents, codec: Codec): Promise<Set<string>> {
  const versions = new Map<string, Set<Entry>>();
  for (const { checkpoint } of recordSets.toSorted(newestFirst)) {
    for (const { channel, links, piece } of checkpoint?.cells ?? []) {
      const entry = piece === WHOLE_LINK && !PASSING.has(channel) ? entries.get(links[0].seq) : undefined;
      const known = versions.get(channel) ?? new Set();
      if (entry && known.size <= LAST) versions.set(channel, known.add(entry));
    }
  }
  const channels = new Set<string>();
  for (const [channel, known] of versions) {
    const last = [...known].toSorted((a, b) => a.seq - b.seq);
    const steps = last.slice(1).map((after, i) => stepBetween(last[i], after, entries));
    const costly = steps.filter(({ bytes }) => bytes >= COSTLY_BYTES);
    const reader = new ValueReader(entries, codec);
    let whole = 0;
    for (const step of costly.length >= OFTEN ? costly : [])
      if (whole < OFTEN && (await isWhole(step, reader))) whole++;
    if (whole >= OFTEN) channels.add(channel);
  }
  return channels;
}
