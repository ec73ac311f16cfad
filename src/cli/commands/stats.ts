import Table from "cli-table3";
import type { ChannelStats } from "../../maintenance/inspect/stats.js";
import { STORED_WHOLE_ADVICE } from "../doctor/growth.js";
import { bytes, name, plural, span, time } from "../format.js";
import { print, printJson } from "../output.js";
import type { Session } from "../session.js";

function channelTable(channels: readonly ChannelStats[]): string[] {
  if (channels.length === 0) return ["Every value is small enough to be kept in the records."];
  const table = new Table({
    head: ["Channel", "Size", "Deltas", "Chain depth", "Snapshots"],
    colAligns: ["left", "right", "right", "right", "right"],
    style: { head: [], border: [], compact: true },
  });
  for (const one of channels)
    table.push([name(one.channel), bytes(one.bytes), one.deltas, one.chainDepth, one.snapshots]);
  return [
    ...table.toString().split("\n"),
    "A channel's size is before compression. Small values count among the records.",
    ...channels
      .filter(({ storedWhole }) => storedWhole)
      .map(({ channel }) => `Channel ${name(channel)} is stored whole again and again. ${STORED_WHOLE_ADVICE}`),
  ];
}

export async function run({ saver, json }: Session, [threadId]: [string]): Promise<void> {
  const stats = await saver.stats(threadId);
  if (json) return printJson(stats);
  await print([
    `Thread       ${name(threadId)}`,
    `Checkpoints  ${stats.checkpoints} in ${plural(stats.namespaces, "namespace")}, ${stats.uncompacted} uncompacted`,
    `Last write   ${time(stats.updatedAt)}`,
    `TTL          ${stats.ttlMs === null ? "none" : span(stats.ttlMs)}`,
    `Size         ${bytes(stats.bytes)}${stats.offloaded ? ", offloaded" : ""}`,
    `  tail       ${bytes(stats.recordBytes + stats.streamBytes)}`,
    `  blocks     ${bytes(stats.segmentBytes + stats.snapshotBytes)}${stats.segments > 0 ? ` in ${stats.segments}` : ""}`,
    "",
    ...channelTable(stats.channels),
  ]);
}
