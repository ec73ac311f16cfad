import type { Codec } from "../codec/codec.js";
import { damaged, isError, messageOf } from "../errors.js";
import { groupBy } from "../group-by.js";
import { parseDirectory } from "../store/archive.js";
import type { Entry, Link } from "../store/entry.js";
import { newestFirst } from "../store/list-slots.js";
import { cellsOf } from "../store/read-checkpoint.js";
import { isResolved, linksOf, resolve, valuesOf } from "../store/resolve.js";
import { openSegment, parseMarker, type Segment } from "../store/segment.js";
import { addressName } from "../store/slot-key.js";
import type { Slot } from "../store/slot.js";
import { ThreadCache } from "../store/thread-cache.js";
import { type Contents, contentsOf } from "./contents.js";
import type { Scan } from "./scan.js";

export interface Findings {
  /** What is wrong with the stored bytes, each thing once. */
  readonly errors: unknown[];
  /** Newest first. */
  readonly good: Slot[];
  readonly bad: Slot[];
  readonly notes: string[];
}

const CACHE_BYTES = 64 * 1024 * 1024;

/** A test of whether a link's whole chain is there. `entries` are in order of seq. */
function soundEntries(entries: Iterable<Entry>): (link: Link) => boolean {
  const digests = new Map<number, number>();
  const isSound = (link: Link): boolean => digests.get(link.seq) === link.digest;
  for (const entry of entries) if (entry.links.every(isSound)) digests.set(entry.seq, entry.digest);
  return isSound;
}

function checkDirectory(
  segment: Segment,
  directory: Buffer,
  after: number,
  lastSeq: number,
  reaches?: Map<number, number>,
): void {
  const rows = parseDirectory(directory);
  const matches = [...segment.entries.values()].every(({ seq, digest, links }, i) => {
    const reach = links.reduce((lowest, link) => Math.min(lowest, reaches?.get(link.seq) ?? seq), seq);
    reaches?.set(seq, reach);
    return (
      rows[i]?.seq === seq && rows[i].digest === digest && rows[i].reach === reach && seq > after && seq <= lastSeq
    );
  });
  if (!matches || rows.length !== segment.entries.size) throw damaged("a segment does not match its directory");
}

async function checkArchive(
  { archive, state }: Scan,
  { segments, markers }: Contents,
  report: (error: unknown) => void,
): Promise<void> {
  const opened = new Map(segments.map((segment) => [segment.id, segment]));
  const reaches = new Map<number, number>();
  const check = async (work: () => unknown): Promise<unknown> => Promise.resolve().then(work).catch(report);
  for (const [i, { id, directory, lastSeq }] of archive.segments.entries()) {
    if (!opened.has(id)) break;
    await check(() =>
      checkDirectory(opened.get(id)!, directory, archive.segments[i - 1]?.lastSeq ?? 0, lastSeq, reaches),
    );
  }
  const { snapshot } = archive;
  await check(
    async () =>
      snapshot && checkDirectory(await openSegment(snapshot.id, snapshot.bytes), snapshot.directory, 0, state.seq),
  );
  await check(() => {
    const listed = new Set(archive.segments.map((segment) => segment.id));
    const marked = new Set(markers.map(parseMarker).map(({ segment, namespace }) => segment + namespace));
    const unmarked = segments.some(({ id, members }) => members.some((member) => !marked.has(id + member.namespace)));
    if (unmarked || [...marked].some((name) => !listed.has(name.slice(0, 16)))) {
      throw damaged("the index and the list of compressed segments disagree");
    }
  });
}

/** A checkpoint with `DeltaChannel`s is only as good as the ancestors that they are rebuilt from. */
function breakDependants(slots: readonly Slot[], broken: Set<Slot>, report: (error: unknown) => void): void {
  const parentOf = ({ namespace, checkpoint }: Slot): string | undefined =>
    checkpoint?.replayed.length && checkpoint.parentId !== undefined
      ? addressName({ namespace, id: checkpoint.parentId })
      : undefined;
  const dependants = groupBy(slots, parentOf);
  const stored = new Set(slots.filter((slot) => slot.checkpoint ?? slot.history).map(addressName));
  for (const [parent, children] of dependants) {
    if (parent === undefined || stored.has(parent)) continue;
    report(damaged("a checkpoint that a DeltaChannel is rebuilt from is missing"));
    for (const child of children) broken.add(child);
  }
  for (const slot of broken) for (const child of dependants.get(addressName(slot)) ?? []) broken.add(child);
}

/** Checks every checksum and link of a scan, and applies every patch that a checkpoint uses. */
export async function check(scan: Scan, codec: Codec): Promise<Findings> {
  const errors = new Map<string, unknown>();
  const notes = new Set<string>();
  const report = (error: unknown): void => void errors.set(problemOf(error), error);
  const contents = await contentsOf(scan, true, report);
  await checkArchive(scan, contents, report);
  const isSound = soundEntries(contents.entries.values());
  const cache = new ThreadCache();

  async function checkSlot(slot: Slot): Promise<void> {
    if (!slot.links().every(isSound)) throw damaged("a delta that a value builds on is missing");
    const cells = [...cellsOf(slot), ...(slot.history?.cells ?? [])];
    try {
      if (slot.checkpoint) await codec.open(slot.checkpoint.metadata);
      const resolved = await resolve(linksOf(cells), (link) => contents.entries.get(link.seq), cache, codec);
      if (isResolved(resolved)) await valuesOf(cells, resolved, codec);
      cache.shrinkTo(CACHE_BYTES);
    } catch (error) {
      if (!isError(error, "SERDE_REQUIRED")) throw error;
      notes.add("The thread uses a custom serde, which was not given, so only its checksums and links were checked.");
    }
  }

  const oldestFirst = contents.slots.toSorted(newestFirst).toReversed();
  const broken = new Set<Slot>();
  for (const slot of oldestFirst) {
    await checkSlot(slot).catch((error: unknown) => {
      report(error);
      broken.add(slot);
    });
  }
  breakDependants(oldestFirst, broken, report);
  const checkpoints = contents.slots.filter((slot) => slot.checkpoint).toSorted(newestFirst);
  return {
    errors: [...errors.values()],
    good: checkpoints.filter((slot) => !broken.has(slot)),
    bad: checkpoints.filter((slot) => broken.has(slot)),
    notes: [...notes],
  };
}

/** The first sentence of an error: the others say to run this check. */
export function problemOf(error: unknown): string {
  return isError(error) ? error.reason.replace(/(?<=\.) verify\(\).*/, "") : messageOf(error);
}
