import { newestFirst } from "../../format/address.js";
import { archiveBytes, parseDirectory } from "../../format/archive.js";
import { byteCount } from "../../format/bytes.js";
import type { Entry } from "../../format/entry.js";
import { type Cell, linksOf, WHOLE_LINK } from "../../format/records.js";
import { groupBy } from "../../group-by.js";
import { describeWhole, threadNotFound } from "../../log/describe.js";
import { scan, type Scan } from "../../log/scan.js";
import type { Thread } from "../../log/thread.js";
import { type Contents, contentsOf } from "../contents.js";
import { untilSettled } from "../../log/until-settled.js";
import { channelsStoredWhole } from "./stored-whole.js";
import { summaryOf, type ThreadSummary } from "./summaries.js";

export interface ChannelStats {
  channel: string;
  /** How many deltas and large writes it has, in its stream and in segments. */
  deltas: number;
  /** Their size, before compression. */
  bytes: number;
  /** How many versions a cold read of the head applies, from the nearest snapshot on. */
  chainDepth: number;
  /** How many of its versions start a chain, the compaction snapshot included. */
  snapshots: number;
  /** Whether its recent versions are stored whole, or mostly so, again and again: patches do not help it. */
  storedWhole: boolean;
}

export interface ThreadStats extends Omit<ThreadSummary, "error"> {
  namespaces: number;
  /** Where the bytes are. */
  recordBytes: number;
  streamBytes: number;
  segmentBytes: number;
  snapshotBytes: number;
  segments: number;
  /** The channels that have deltas, largest first. Small values are counted among the records. */
  channels: ChannelStats[];
}

/**
 * The channel of each entry, by seq: that of the first cell that is all of it, or else of what links to it. Its stream
 * does not say, since streams are numbered anew once a compaction has emptied them.
 */
function channelsOf({ entries, recordSets }: Contents): Map<number, string> {
  const cells = recordSets
    .toSorted(newestFirst)
    .flatMap(({ records }) => records.toReversed())
    .flatMap((record): readonly Cell[] => record.cells);
  const channels = new Map<number, string>();
  for (const { channel, links } of [...cells, ...cells.filter((cell) => cell.piece === WHOLE_LINK)]) {
    for (const link of links) channels.set(link.seq, channel);
  }
  for (const { seq, links } of [...entries.values()].toReversed()) {
    const channel = channels.get(seq);
    for (const link of links) if (channel !== undefined && !channels.has(link.seq)) channels.set(link.seq, channel);
  }
  return channels;
}

function channelStats({ archive }: Scan, contents: Contents, storedWhole: ReadonlySet<string>): ChannelStats[] {
  const { entries, recordSets } = contents;
  const channels = channelsOf(contents);
  const inSnapshot = new Set(archive.snapshot && parseDirectory(archive.snapshot.directory).map((row) => row.seq));
  const versions = new Set(
    linksOf(recordSets.flatMap((recordSet) => recordSet.checkpoint?.cells ?? [])).map((link) => link.seq),
  );
  const head = recordSets
    .filter((recordSet) => recordSet.checkpoint && recordSet.namespace === "")
    .toSorted(newestFirst)
    .at(0)?.checkpoint;
  const earlier = (entry: Entry): number[] =>
    entry.links
      .filter((link) => channels.get(link.seq) === channels.get(entry.seq) && versions.has(link.seq))
      .map((link) => link.seq);
  const depths = new Map<number, number>();
  for (const entry of entries.values()) {
    const below = inSnapshot.has(entry.seq) ? [] : earlier(entry);
    depths.set(entry.seq, 1 + below.reduce((deepest, seq) => Math.max(deepest, depths.get(seq) ?? 0), 0));
  }
  const byChannel = groupBy(entries.values(), (entry) => channels.get(entry.seq));
  return [...byChannel]
    .flatMap(([channel, own]) => {
      if (channel === undefined) return [];
      const starts = own.filter(
        (entry) => versions.has(entry.seq) && (inSnapshot.has(entry.seq) || earlier(entry).length === 0),
      );
      const tip = head?.cells.find((cell) => cell.channel === channel)?.links[0];
      return {
        channel,
        deltas: own.length,
        bytes: byteCount(own),
        chainDepth: (tip && depths.get(tip.seq)) ?? 0,
        snapshots: starts.length,
        storedWhole: storedWhole.has(channel),
      };
    })
    .toSorted((a, b) => b.bytes - a.bytes);
}

export function stats(thread: Thread): Promise<ThreadStats> {
  return untilSettled(async () => {
    const described = await describeWhole(thread);
    if (!described) throw threadNotFound();
    const scanned = await scan(thread, described.state, { withSegments: true });
    const contents = await contentsOf(scanned, true);
    const { segments, snapshot } = scanned.archive;
    return {
      ...summaryOf(thread.id, described),
      namespaces: new Set(
        contents.recordSets.filter((recordSet) => recordSet.checkpoint).map((recordSet) => recordSet.namespace),
      ).size,
      recordBytes: byteCount([...contents.live, ...contents.markers]),
      streamBytes: byteCount(contents.liveEntries),
      segmentBytes: archiveBytes(segments),
      snapshotBytes: archiveBytes(snapshot ? [snapshot] : []),
      segments: segments.length,
      channels: channelStats(scanned, contents, await channelsStoredWhole(contents, thread.keyspace.codec)),
    };
  });
}
