import { damaged, isError } from "../errors.js";
import { addressName, newestFirst } from "../format/address.js";
import { blockBytes } from "../format/directory.js";
import type { Image } from "../format/image.js";
import { LogBuilder } from "../log/builder.js";
import { type Entry, type Link, openSegment, parseStreamEntry, pieceOf } from "./entry.js";
import { isMarker, parseMember, type RawRecord, segmentOf } from "./member.js";
import type { State } from "./meta.js";
import { RecordReader } from "./record.js";

/** A thread's bytes as Redis held them, whether they come from there, from an object or from an export. */
export interface Stored {
  readonly life?: string;
  readonly names: readonly string[];
  readonly state: Pick<State, "seq" | "members" | "pruned">;
  /** They may have gained records since the moment of `state`. */
  readonly members: readonly Buffer[];
  /** What the streams hold. */
  readonly entries: readonly Buffer[];
  readonly segments: readonly { readonly id: string; readonly bytes: Buffer }[];
}

/** The records of the index as it was at `state`. A member that grew while the index was paged may have been seen twice. */
function indexRecords({ state, members, segments }: Stored): RawRecord[] {
  const markers = members.filter(isMarker);
  const unique = new Map<string, RawRecord[]>();
  for (const member of members.filter((bytes) => !isMarker(bytes))) {
    const records = parseMember(member).filter((record) => record.seq <= state.seq);
    if (records.length > 0) unique.set(`${records[0].seq} ${addressName(records[0])}`, records);
  }
  if (unique.size + markers.length !== state.members) throw damaged("the index has lost or gained a record");
  const listed = new Set(segments.map(({ id }) => id));
  if (!markers.every((marker) => listed.has(segmentOf(marker)))) {
    throw damaged("the index and the list of compressed segments disagree");
  }
  return [...unique.values()].flat();
}

/** The entries that `links` lead to, directly or not, oldest first. */
function neededBy(links: readonly Link[], entries: readonly Entry[]): Entry[] {
  const bySeq = new Map(entries.map((entry) => [entry.seq, entry]));
  const needed = new Set<Entry>();
  const need = ({ seq, digest }: Link): void => {
    const entry = bySeq.get(seq);
    if (entry?.digest !== digest) throw damaged("a delta that a value builds on is missing");
    needed.add(entry);
  };
  links.forEach(need);
  for (const entry of needed) entry.links.forEach(need);
  return [...needed].toSorted((a, b) => a.seq - b.seq);
}

async function build(stored: Stored): Promise<Image> {
  const parts = [{ records: indexRecords(stored), entries: stored.entries.map(parseStreamEntry) }];
  for (const { id, bytes } of stored.segments) {
    const { entries, members } = await openSegment(id, bytes);
    parts.push({ records: members.flatMap(parseMember), entries });
  }
  // Where a compaction gave all records the same seq, their ids say which came first.
  const records = parts.flatMap((part) => part.records).toSorted((a, b) => a.seq - b.seq || newestFirst(b, a));
  if (records.length === 0) throw damaged("the thread has no records");
  const readers = records.map((record) => new RecordReader(record, stored.names));
  const entries = neededBy(
    readers.flatMap((reader) => reader.links),
    parts.flatMap((part) => part.entries),
  );

  const builder = new LogBuilder({ life: stored.life });
  const numbers = new Map<number, number>();
  const numbersOf = (links: readonly Link[]): number[] => links.map(({ seq }) => numbers.get(seq)!);
  for (const reader of readers) {
    for (let entry = entries[numbers.size]; entry?.seq < reader.raw.seq; entry = entries[numbers.size]) {
      numbers.set(entry.seq, builder.addDelta(numbersOf(entry.links), pieceOf(entry)));
    }
    builder.addRecord(reader.read(numbersOf(reader.links)));
    await builder.cut();
  }
  const image = await builder.finish();
  if (!stored.state.pruned) return image;
  const { directory } = image;
  return builder.finish({ retained: directory.version.checkpoints, retainedBytes: blockBytes(directory) });
}

/** Checks every checksum and link, and gives the thread as a log. It opens no piece, so it needs no serde. */
export function convert(stored: Stored): Promise<Image> {
  return build(stored).catch((error: unknown) => {
    // Bytes of the wrong shape can have the right checksums, as in an export that a program has edited.
    throw isError(error) ? error : damaged("a record or a delta cannot be parsed", error);
  });
}
