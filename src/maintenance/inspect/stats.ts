import { snapshotBytesOf } from "../../format/block.js";
import { blockBytes } from "../../format/directory.js";
import { historyOf } from "../../format/event.js";
import { type Cell, linksOf, type StoredRecord, WHOLE_LINK } from "../../format/records.js";
import { groupBy } from "../../group-by.js";
import { describe } from "../../log/describe.js";
import { read, type Reader } from "../../log/reader.js";
import { threadNotFound } from "../../log/refusals.js";
import type { Thread } from "../../log/thread.js";
import { allRecords } from "../appended.js";
import { type Outline, outlinesOf } from "./deltas.js";
import { channelsStoredWhole } from "./stored-whole.js";
import { summaryOf, type ThreadSummary } from "./summaries.js";

export interface ChannelStats {
  channel: string;
  /** How many deltas and large writes it has. */
  deltas: number;
  /** Their size, before compression. */
  bytes: number;
  /** How many versions a cold read of the head applies. */
  chainDepth: number;
  /** How many of its versions start a chain or stand in a snapshot. */
  snapshots: number;
  /** Whether its recent versions are stored whole, or mostly so, again and again: patches do not help it. */
  storedWhole: boolean;
}

export interface ThreadStats extends Omit<ThreadSummary, "error"> {
  namespaces: number;
  /** Where the bytes are: the records and the deltas of the tail, and the blocks apart from and within their snapshots. */
  recordBytes: number;
  streamBytes: number;
  segmentBytes: number;
  snapshotBytes: number;
  /** How many blocks it has. */
  segments: number;
  /** The channels that have deltas, largest first. Small values are counted among the records. */
  channels: ChannelStats[];
}

/** The channel of each delta: that of the first cell that is all of it, or else of what links to it. */
function channelsOf(records: readonly StoredRecord[], deltas: ReadonlyMap<number, Outline>): Map<number, string> {
  const cells = records.toReversed().flatMap((record): readonly Cell[] => record.cells);
  const channels = new Map<number, string>();
  for (const { channel, links } of [...cells, ...cells.filter((cell) => cell.piece === WHOLE_LINK)]) {
    for (const link of links) channels.set(link, channel);
  }
  for (const { number, links } of [...deltas.values()].toReversed()) {
    const channel = channels.get(number);
    for (const link of links) if (channel !== undefined && !channels.has(link)) channels.set(link, channel);
  }
  return channels;
}

async function channelStats(reader: Reader, records: readonly StoredRecord[]): Promise<ChannelStats[]> {
  const deltas = outlinesOf(reader);
  const channels = channelsOf(records, deltas);
  const checkpoints = records.filter((record) => record.kind === "checkpoint");
  const storedWhole = await channelsStoredWhole(reader, deltas, checkpoints);
  const standIns = new Set(reader.blocks.flatMap(({ row }) => row.standIns));
  const versions = new Set(linksOf(checkpoints.flatMap((record) => record.cells)));
  const head = checkpoints.findLast(({ namespace, id }) => namespace === "" && id === reader.head);
  const earlier = (number: number, links: readonly number[]): number[] =>
    links.filter((link) => channels.get(link) === channels.get(number) && versions.has(link));
  const depths = new Map<number, number>();
  for (const { number, links } of deltas.values()) {
    const below = earlier(number, standIns.has(number) ? reader.blockOf(number)!.shortest(number)!.links : links);
    depths.set(number, 1 + below.reduce((deepest, link) => Math.max(deepest, depths.get(link)!), 0));
  }
  const isStart = ({ number, links }: Outline): boolean =>
    versions.has(number) && (standIns.has(number) || earlier(number, links).length === 0);
  return [...groupBy(deltas.values(), ({ number }) => channels.get(number))]
    .flatMap(([channel, own]) => {
      if (channel === undefined) return [];
      const tip = head?.cells.find((cell) => cell.channel === channel)?.links[0];
      return {
        channel,
        deltas: own.length,
        bytes: own.reduce((sum, delta) => sum + delta.bytes, 0),
        chainDepth: (tip && depths.get(tip)) ?? 0,
        snapshots: own.filter(isStart).length,
        storedWhole: storedWhole.has(channel),
      };
    })
    .toSorted((a, b) => b.bytes - a.bytes);
}

export function stats(thread: Thread): Promise<ThreadStats> {
  return read(thread, async (reader) => {
    const described = reader.view.exists && (await describe(thread));
    if (!described) throw threadNotFound();
    const { version, directory, tail, blocks } = reader;
    const records = await allRecords(reader);
    const tailBytes = version.bytes - directory.version.bytes;
    const recordBytes = tail.reduce((sum, event) => sum + historyOf(event).length, 0);
    const snapshotBytes = blocks.reduce((sum, block) => sum + snapshotBytesOf(block.bytes!), 0);
    // A writer may have gone on between the two calls.
    const counts = { checkpoints: version.checkpoints, bytes: tailBytes + blockBytes(directory) };
    return {
      ...summaryOf(thread.id, { ...described, ...counts }),
      namespaces: new Set(records.flatMap(({ kind, namespace }) => (kind === "checkpoint" ? namespace : []))).size,
      recordBytes,
      streamBytes: tailBytes - recordBytes,
      segmentBytes: blockBytes(directory) - snapshotBytes,
      snapshotBytes,
      segments: blocks.length,
      channels: await channelStats(reader, records),
    };
  });
}
