import type { Codec } from "../codec/codec.js";
import { damaged } from "../errors.js";
import { allSegments, archiveBytes, type Field, fieldsOf } from "../store/archive.js";
import { Cursor, NO_BYTES } from "../store/bytes.js";
import { encodeLinks, type Entry, type Link, readLink } from "../store/entry.js";
import { isResolved, resolve } from "../store/resolve.js";
import { addressName, readAddress } from "../store/slot-key.js";
import { type Member, Slot } from "../store/slot.js";
import { ThreadCache } from "../store/thread-cache.js";
import { listOf, type Upkeep } from "./commit.js";
import { byteCount, type Contents, lastStamp } from "./contents.js";
import { cut, type NewSegment, Packer } from "./packer.js";
import { refold, whyUnreadable } from "./refold.js";
import { keptCheckpoints, type Retention } from "./retention.js";
import type { Scan } from "./scan.js";
import { tombstones } from "./tombstones.js";

/** Pending writes with no checkpoint may be early for one that is on its way, until this much else has been written. */
const EARLY_WRITES_STAMPS = 1000;
const [SLOT_PIN, LINK_PIN] = [Buffer.from("s"), Buffer.from("l")];

export interface Selection {
  readonly kept: ReadonlySet<Slot>;
  readonly removed: readonly Slot[];
}

export interface PrunePlan {
  readonly upkeep: Upkeep;
  /** The further arguments of lua/prune-commit.lua. */
  readonly args: (Buffer | number)[];
  readonly notes: string[];
}

/** `pins` name what writers have built on since the fence. */
export function select({ state }: Scan, { slots }: Contents, retention: Retention, pins: readonly Buffer[]): Selection {
  const pinned = new Set(
    pins.filter((pin) => pin[0] === SLOT_PIN[0]).map((pin) => addressName(readAddress(new Cursor(pin, 1)))),
  );
  const kept = keptCheckpoints(slots, retention);
  for (const slot of slots) {
    const early = !slot.checkpoint && !slot.history && lastStamp(slot) > state.seq - EARLY_WRITES_STAMPS;
    if (early || pinned.has(addressName(slot))) kept.add(slot);
  }
  return { kept, removed: slots.filter((slot) => slot.checkpoint && !kept.has(slot)) };
}

function closureOf(roots: readonly Link[], entries: Contents["entries"]): Entry[] {
  const found = new Set<Entry>();
  const add = ({ seq, digest }: Link): void => {
    const entry = entries.get(seq);
    if (entry?.digest !== digest) throw damaged("a delta that a value builds on is missing");
    found.add(entry);
  };
  roots.forEach(add);
  for (const entry of found) entry.links.forEach(add);
  return [...found].toSorted((a, b) => a.seq - b.seq);
}

async function entriesFor(
  roots: readonly Link[],
  kept: Selection["kept"],
  scan: Scan,
  contents: Contents,
  codec: Codec,
  notes: string[],
): Promise<Entry[]> {
  const chains = closureOf(roots, contents.entries);
  try {
    const resolved = await resolve(roots, (link) => contents.entries.get(link.seq), new ThreadCache(), codec);
    if (!isResolved(resolved)) return chains;
    const values = roots.map((link) => resolved.get(link.seq)!);
    return await refold(values, kept, scan.layout, codec);
  } catch (error) {
    notes.push(`${whyUnreadable(error)}, so every delta that a kept value builds on was kept as it is.`);
    return chains;
  }
}

/** Runs of members that go, within one namespace, where no new slot is expected: first key, last key, count. */
function rangesOf(live: readonly Member[], goes: (member: Member) => boolean): Buffer[] {
  const runs: Member[][] = [];
  live.forEach((member, i) => {
    if (!goes(member)) return;
    const continues = i > 0 && goes(live[i - 1]) && live[i - 1].namespace === member.namespace;
    if (continues) runs[runs.length - 1].push(member);
    else runs.push([member]);
  });
  return runs.flatMap((run) => [run[0].key, run[run.length - 1].key, Buffer.from(String(run.length))]);
}

/** Rewrites what the kept slots need into new segments. Kept slots that are in the index stay there. */
export async function planPrune(
  scan: Scan,
  contents: Contents,
  { kept, removed }: Selection,
  pins: readonly Buffer[],
  codec: Codec,
): Promise<PrunePlan> {
  const { state, layout, archive } = scan;
  const stones = tombstones(contents.slots, kept, layout, state.seq);
  // Another prune may have raised the fence, and then newer entries are pinned too.
  const pinnedLinks = pins
    .filter((pin) => pin[0] === LINK_PIN[0])
    .map((pin) => readLink(new Cursor(pin, 1), Infinity))
    .filter((link) => link.seq <= state.seq);
  const links = [...[...kept, ...stones].flatMap((slot) => slot.links()), ...pinnedLinks];
  const roots = [...new Map(links.map((link) => [link.seq, link])).values()];
  const notes: string[] = [];
  const entries = await entriesFor(roots, kept, scan, contents, codec, notes);

  const live = new Set(contents.live);
  const packedParts = [...kept].map((slot) => slot.members.filter((member) => !live.has(member)));
  const packedSlots = packedParts.filter((members) => members.length > 0).map((members) => new Slot(members, layout));
  const packer = new Packer([]);
  const segments: NewSegment[] = [];
  for (const batch of cut(entries, packedSlots, 0, state.seq)) segments.push(await packer.pack(batch));

  const stays = new Set([...kept].flatMap((slot) => slot.members));
  const goes = (member: Member): boolean => !stays.has(member);
  const members = [...stones.map((slot) => slot.members[0].bytes), ...segments.flatMap((segment) => segment.markers)];
  const freed =
    byteCount([...contents.live.filter(goes), ...contents.markers, ...contents.liveEntries]) +
    archiveBytes(allSegments(archive));
  const cleared = fieldsOf(archive).map(([name]): Field => [name, NO_BYTES]);
  const keptPins = [
    ...pins,
    ...[...kept].map((slot) => Buffer.concat([SLOT_PIN, slot.members[0].key])),
    ...roots.map((link) => Buffer.concat([LINK_PIN, encodeLinks([link])])),
  ];
  const uncompacted = removed.filter((slot) => live.has(slot.members[0])).length;
  return {
    upkeep: {
      packed: state.seq,
      growth: byteCount(members) + archiveBytes(segments) - freed,
      members,
      fields: [...cleared, ...fieldsOf({ segments, snapshot: undefined })],
    },
    args: [listOf(rangesOf(contents.live, goes)), listOf(keptPins), removed.length, uncompacted],
    notes,
  };
}
