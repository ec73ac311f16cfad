import { TASKS } from "@langchain/langgraph-checkpoint";
import { groupBy } from "../group-by.js";
import { Ancestry } from "../store/ancestry.js";
import { u32 } from "../store/bytes.js";
import { type Layout, LayoutDraft } from "../store/layout.js";
import { decodeRecord, encodeRecord } from "../store/record.js";
import type { CheckpointRecord, StoredRecord } from "../store/records.js";
import { addressName } from "../store/slot-key.js";
import { encodeMember, parseMember, Slot } from "../store/slot.js";

/** LangGraph's own channels for input and routing, which are emptied at every step and never replayed. */
const isRouting = (channel: string): boolean => channel === "__start__" || /^(branch|join):/.test(channel);

/** The channels that any of `slots` has a value for or replays. */
function channelsOf(slots: readonly Slot[]): Set<string> {
  const channels = new Set<string>();
  for (const { checkpoint, history } of slots) {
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

function recordsWithSends({ members }: Slot, layout: Layout): Buffer[] {
  const hasSends = (record: StoredRecord): boolean =>
    record.kind === "writes" && record.cells.some((cell) => cell.channel === TASKS);
  return members
    .flatMap((member) => member.records)
    .filter((raw) => hasSends(decodeRecord(raw, layout)))
    .map((raw) => raw.bytes);
}

/**
 * For each dropped parent of a kept checkpoint, the slot that takes its place: hidden from reads and listings, and
 * holding the seeds and writes that its children's channels are rebuilt from.
 */
export function tombstones(all: readonly Slot[], kept: ReadonlySet<Slot>, layout: Layout, stamp: number): Slot[] {
  const byAddress = new Map(all.map((slot) => [addressName(slot), slot]));
  const find = (namespace: string, id: string | undefined): Slot | undefined =>
    id === undefined ? undefined : byAddress.get(addressName({ namespace, id }));
  const parents = groupBy(kept, (slot) => find(slot.namespace, slot.checkpoint?.parentId));
  const known = new Map([...groupBy(all, (slot) => slot.namespace)].map(([name, slots]) => [name, channelsOf(slots)]));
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
    const { key } = parent.members[0];
    const history = { kind: "history", dropped: [...dropped], cells: ancestry.cells() } as const;
    const record = encodeRecord(key, history, new LayoutDraft(layout), (link) => link);
    // A checkpoint from before version 4 is read with the `Send`s among its parent's writes.
    const sends = children.some((child) => child.checkpoint!.v < 4) ? recordsWithSends(parent, layout) : [];
    return new Slot([parseMember(encodeMember(key, [...sends, Buffer.concat([u32(stamp), record])]))], layout);
  });
}
