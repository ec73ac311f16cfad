import { TASKS } from "@langchain/langgraph-checkpoint";
import { addressName } from "../../format/address.js";
import { Ancestry } from "../../format/ancestry.js";
import type { RecordSet } from "../../format/record-set.js";
import type { CheckpointRecord, StoredRecord } from "../../format/records.js";
import { groupBy } from "../../group-by.js";

/** LangGraph's own channels for input and routing, which are emptied at every step and never replayed. */
const isRouting = (channel: string): boolean => channel === "__start__" || /^(branch|join):/.test(channel);

/** The channels that any of `recordSets` has a value for or replays. */
function channelsOf(recordSets: readonly RecordSet[]): Set<string> {
  const channels = new Set<string>();
  for (const { checkpoint, history } of recordSets) {
    for (const cell of (checkpoint ?? history)?.cells ?? []) channels.add(cell.channel);
    for (const channel of checkpoint?.replayed ?? []) channels.add(channel);
  }
  return channels;
}

/**
 * Those that may be `DeltaChannel`s: a record cannot tell one from a channel that has been emptied. One that has no
 * version yet may still have a seed, its default from when it was an ordinary channel, so all that are `known` count.
 */
function valueless({ versions, cells }: CheckpointRecord, known: Iterable<string>): string[] {
  const valued = new Set(cells.map((cell) => cell.channel));
  return [...Object.keys(versions), ...known].filter((channel) => !valued.has(channel) && !isRouting(channel));
}

function hasSends(record: StoredRecord): boolean {
  return record.kind === "writes" && record.cells.some((cell) => cell.channel === TASKS);
}

/**
 * For each dropped parent of a kept checkpoint, the records that take its place: hidden from reads and listings, and
 * holding the seeds and writes that its children's channels are rebuilt from.
 */
export function historyRecords(all: readonly RecordSet[], kept: ReadonlySet<RecordSet>): StoredRecord[] {
  const byAddress = new Map(all.map((recordSet) => [addressName(recordSet), recordSet]));
  const find = (namespace: string, id: string | undefined): RecordSet | undefined =>
    id === undefined ? undefined : byAddress.get(addressName({ namespace, id }));
  const parents = groupBy(kept, (recordSet) => find(recordSet.namespace, recordSet.checkpoint?.parentId));
  const known = new Map(
    [...groupBy(all, (recordSet) => recordSet.namespace)].map(([name, recordSets]) => [name, channelsOf(recordSets)]),
  );
  return [...parents].flatMap(([parent, children]) => {
    if (!parent || kept.has(parent) || !(parent.checkpoint ?? parent.history)) return [];
    // Even where its kept children hold snapshots: a run that read the parent before the prune may yet fork from it.
    const replayed = parent.checkpoint?.replayed ?? parent.history!.cells.map((cell) => cell.channel);
    const lacking = children.flatMap((child) => valueless(child.checkpoint!, known.get(parent.namespace)!));
    const channels = new Set([...replayed, ...lacking]);
    const had = parent.checkpoint
      ? [...Object.keys(parent.checkpoint.versions), ...parent.checkpoint.cells.map((cell) => cell.channel)]
      : [...parent.history!.dropped, ...parent.history!.cells.map((cell) => cell.channel)];
    const dropped = new Set(had.filter((channel) => !channels.has(channel)));
    const ancestry = new Ancestry(channels, parent.id, (_, channel) => dropped.add(channel));
    while (ancestry.next !== undefined) ancestry.visit(find(parent.namespace, ancestry.next));
    const { namespace, id } = parent;
    // A checkpoint from before version 4 is read with the `Send`s among its parent's writes.
    const sends = children.some((child) => child.checkpoint!.v < 4) ? parent.records.filter(hasSends) : [];
    return [...sends, { kind: "history", namespace, id, dropped: [...dropped], cells: ancestry.cells() } as const];
  });
}
