import { sizeOf } from "../../delta/node.js";
import { isError } from "../../errors.js";
import { type CheckpointRecord, WHOLE_LINK } from "../../format/records.js";
import type { Reader } from "../../log/reader.js";
import type { Outline } from "./deltas.js";

/** A channel is named when this many of its last versions each took this many bytes, and saved less than half. */
const [OFTEN, LAST, COSTLY_BYTES] = [8, 16, 4096];
/** A run's input and its `Send`s are new each time by their nature. */
const PASSING = new Set(["__start__", "__pregel_tasks"]);

interface Step {
  readonly before: Outline;
  readonly after: Outline;
  /** The bytes that were stored for `after` since `before`, its pending write included. */
  readonly bytes: number;
  readonly reusesNothing: boolean;
}

function stepBetween(before: Outline, after: Outline, deltas: ReadonlyMap<number, Outline>): Step {
  const added = new Set([after]);
  let [bytes, reusesNothing] = [0, true];
  for (const delta of added) {
    bytes += delta.bytes;
    for (const link of delta.links) {
      if (link <= before.number) reusesNothing = false;
      else added.add(deltas.get(link)!);
    }
  }
  return { before, after, bytes, reusesNothing };
}

/** Whether a step stored most of its value, apart from what the value grew by. */
async function isWhole({ before, after, bytes, reusesNothing }: Step, reader: Reader): Promise<boolean> {
  if (reusesNothing) return true;
  const resolved = await reader.stored([before.number, after.number]).catch((error: unknown) => {
    if (!isError(error, "SERDE_REQUIRED", "SERDE_FAILED")) throw error;
  });
  if (!resolved) return false;
  const [was, is] = resolved.map(({ value }) => sizeOf(value));
  return bytes - Math.max(is - was, 0) >= is / 2;
}

/** The channels that patches do not help: their values are stored whole, or mostly so, again and again. */
export async function channelsStoredWhole(
  reader: Reader,
  deltas: ReadonlyMap<number, Outline>,
  checkpoints: readonly CheckpointRecord[],
): Promise<Set<string>> {
  const versions = new Map<string, Set<Outline>>();
  for (const { cells } of checkpoints.toReversed()) {
    for (const { channel, links, piece } of cells) {
      const delta = piece === WHOLE_LINK && !PASSING.has(channel) ? deltas.get(links[0]) : undefined;
      const known = versions.get(channel) ?? new Set();
      if (delta && known.size <= LAST) versions.set(channel, known.add(delta));
    }
  }
  const channels = new Set<string>();
  for (const [channel, known] of versions) {
    const last = [...known].toSorted((a, b) => a.number - b.number);
    const steps = last.slice(1).map((after, i) => stepBetween(last[i], after, deltas));
    const costly = steps.filter(({ bytes }) => bytes >= COSTLY_BYTES);
    let whole = 0;
    for (const step of costly.length >= OFTEN ? costly : [])
      if (whole < OFTEN && (await isWhole(step, reader))) whole++;
    if (whole >= OFTEN) channels.add(channel);
  }
  return channels;
}
