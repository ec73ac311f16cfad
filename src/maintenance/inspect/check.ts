import type { Codec } from "../../codec/codec.js";
import { damaged, isError, messageOf } from "../../errors.js";
import { addressName, newestFirst } from "../../format/address.js";
import { parseDirectory } from "../../format/archive.js";
import type { Entry, Link } from "../../format/entry.js";
import { cellsOf, type RecordSet } from "../../format/record-set.js";
import { openSegment, parseMarker, type Segment } from "../../format/segment.js";
import { groupBy } from "../../group-by.js";
import { ValueReader } from "../../log/read/values.js";
import type { Scan } from "../../log/scan.js";
import { type Contents, contentsOf } from "../contents.js";

export interface Findings {
  /** What is wrong with the stored bytes, each thing once. */
  readonly errors: unknown[];
  /** Newest first. */
  readonly good: RecordSet[];
  readonly bad: RecordSet[];
  readonly notes: string[];
}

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
function breakDependants(
  recordSets: readonly RecordSet[],
  broken: Set<RecordSet>,
  report: (error: unknown) => void,
): void {
  const parentOf = ({ namespace, checkpoint }: RecordSet): string | undefined =>
    checkpoint?.replayed.length && checkpoint.parentId !== undefined
      ? addressName({ namespace, id: checkpoint.parentId })
      : undefined;
  const dependants = groupBy(recordSets, parentOf);
  const stored = new Set(recordSets.filter((recordSet) => recordSet.checkpoint ?? recordSet.history).map(addressName));
  for (const [parent, children] of dependants) {
    if (parent === undefined || stored.has(parent)) continue;
    report(damaged("a checkpoint that a DeltaChannel is rebuilt from is missing"));
    for (const child of children) broken.add(child);
  }
  for (const recordSet of broken) for (const child of dependants.get(addressName(recordSet)) ?? []) broken.add(child);
}

/** Checks every checksum and link of a scan, and applies every patch that a checkpoint uses. */
export async function check(scan: Scan, codec: Codec): Promise<Findings> {
  const errors = new Map<string, unknown>();
  const notes = new Set<string>();
  const report = (error: unknown): void => void errors.set(problemOf(error), error);
  const contents = await contentsOf(scan, true, report);
  await checkArchive(scan, contents, report);
  const isSound = soundEntries(contents.entries.values());
  const reader = new ValueReader(contents.entries, codec);

  async function checkRecordSet(recordSet: RecordSet): Promise<void> {
    if (!recordSet.links().every(isSound)) throw damaged("a delta that a value builds on is missing");
    const cells = [...cellsOf(recordSet), ...(recordSet.history?.cells ?? [])];
    try {
      if (recordSet.checkpoint) await codec.open(recordSet.checkpoint.metadata);
      await reader.valuesOf(cells);
    } catch (error) {
      if (!isError(error, "SERDE_REQUIRED")) throw error;
      notes.add("The thread uses a custom serde, which was not given, so only its checksums and links were checked.");
    }
  }

  const oldestFirst = contents.recordSets.toSorted(newestFirst).toReversed();
  const broken = new Set<RecordSet>();
  for (const recordSet of oldestFirst) {
    await checkRecordSet(recordSet).catch((error: unknown) => {
      report(error);
      broken.add(recordSet);
    });
  }
  breakDependants(oldestFirst, broken, report);
  const checkpoints = contents.recordSets.filter((recordSet) => recordSet.checkpoint).toSorted(newestFirst);
  return {
    errors: [...errors.values()],
    good: checkpoints.filter((recordSet) => !broken.has(recordSet)),
    bad: checkpoints.filter((recordSet) => broken.has(recordSet)),
    notes: [...notes],
  };
}

/** The first sentence of an error: the others say to run this check. */
export function problemOf(error: unknown): string {
  return isError(error) ? error.reason.replace(/(?<=\.) verify\(\).*/, "") : messageOf(error);
}
