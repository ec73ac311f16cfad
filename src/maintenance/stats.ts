import { groupBy } from "../group-by.js";
import { archiveBytes, parseDirectory } from "../store/archive.js";
import type { Entry } from "../store/entry.js";
import { newestFirst } from "../store/list-slots.js";
import { linksOf } from "../store/resolve.js";
import type { Thread } from "../store/thread.js";
import { byteCount, type Contents, contentsOf } from "./contents.js";
import { describeWhole, scan, type Scan, untilSettled } from "./scan.js";
import { summaryOf, type ThreadSummary } from "./summaries.js";
import { threadNotFound } from "./verify.js";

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
}

export interface ThreadStats extends Omit<ThreadSummary, "error"> {
  namespaces: number;
  /** Where the bytes are. */
  recordBytes: number;
  streamBytes: number;
  segmentBytes: number;
  snapshotBytes: number;
  segments: number;
  /** The channels that have a stream, largest first. Small values are counted among the records. */
  channels: ChannelStats[];
}

function channelStats({ layout, archive }: Scan, { entries, slots }: Contents): ChannelStats[] {
  const inSnapshot = new Set(archive.snapshot && parseDirectory(archive.snapshot.directory).map((row) => row.seq));
  const versions = new Set(linksOf(slots.flatMap((slot) => slot.checkpoint?.cells ?? [])).map((link) => link.seq));
  const head = slots
    .filter((slot) => slot.checkpoint && slot.namespace === "")
    .toSorted(newestFirst)
    .at(0)?.checkpoint;
  const earlier = (entry: Entry): number[] =>
    entry.links.filter((link) => link.stream === entry.stream && versions.has(link.seq)).map((link) => link.seq);
  const depths = new Map<number, number>();
  for (const entry of entries.values()) {
    const below = inSnapshot.has(entry.seq) ? [] : earlier(entry);
    depths.set(entry.seq, 1 + below.reduce((deepest, seq) => Math.max(deepest, depths.get(seq) ?? 0), 0));
  }
  const byStream = groupBy(entries.values(), (entry) => entry.stream);
  return layout.streams
    .map((channel, stream) => {
      const own = byStream.get(stream) ?? [];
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
      namespaces: new Set(contents.slots.filter((slot) => slot.checkpoint).map((slot) => slot.namespace)).size,
      recordBytes: byteCount([...contents.live, ...contents.markers]),
      streamBytes: byteCount(contents.liveEntries),
      segmentBytes: archiveBytes(segments),
      snapshotBytes: archiveBytes(snapshot ? [snapshot] : []),
      segments: segments.length,
      channels: channelStats(scanned, contents),
    };
  });
}
