import { isError } from "../errors.js";
import { Ancestry } from "../store/ancestry.js";
import { type PackedSegment, parseDirectory } from "../store/archive.js";
import type { Link } from "../store/entry.js";
import { fetchValues } from "../store/fetch.js";
import { cellsOf } from "../store/read-checkpoint.js";
import { linksOf } from "../store/resolve.js";
import { addressName } from "../store/slot-key.js";
import type { Slot } from "../store/slot.js";
import { Overtaken, type Thread } from "../store/thread.js";
import { packSegment } from "./packer.js";
import { refold } from "./refold.js";
import { keptCheckpoints } from "./retention.js";
import type { Scan } from "./scan.js";

/** What the next turn will read. */
export interface Head {
  /** For each namespace in use, the lowest id that stays in the index. */
  readonly lowestIds: ReadonlyMap<string, string>;
  readonly links: readonly Link[];
}

/** The newest root checkpoint, its paused subgraphs, and the ancestors that their `DeltaChannel`s are rebuilt from. */
export function headOf(slots: readonly Slot[]): Head {
  const byAddress = new Map(slots.map((slot) => [addressName(slot), slot]));
  const lowestIds = new Map<string, string>();
  const links = new Map<number, Link>();
  for (const slot of keptCheckpoints(slots, { keepLast: 1, since: Infinity })) {
    const { namespace } = slot;
    const stay = (id: string): void => {
      if (id <= (lowestIds.get(namespace) ?? id)) lowestIds.set(namespace, id);
    };
    stay(slot.id);
    const ancestry = new Ancestry(slot.checkpoint!.replayed, slot.checkpoint!.parentId, () => {});
    while (ancestry.next !== undefined) {
      stay(ancestry.next);
      ancestry.visit(byAddress.get(addressName({ namespace, id: ancestry.next })));
    }
    for (const link of linksOf([...cellsOf(slot), ...ancestry.cells()])) links.set(link.seq, link);
  }
  return { lowestIds, links: [...links.values()] };
}

export function covers(snapshot: PackedSegment | undefined, links: readonly Link[]): boolean {
  const held = new Set(snapshot && parseDirectory(snapshot.directory).map((row) => row.seq));
  // It may hold an anchor for each, too.
  return held.size <= 2 * links.length && links.every((link) => held.has(link.seq));
}

/**
 * A segment that holds the values of `links` whole, and their anchors: a roll-up written while the compaction is under
 * way builds on one, and every cold read would then open all the segments behind it.
 */
export async function takeSnapshot(thread: Thread, scan: Scan, links: readonly Link[]): Promise<PackedSegment> {
  const epoch = thread.cache.state?.epoch;
  // An earlier attempt may have left an anchor that has been pruned since, and writers would find it here and link to it.
  thread.cache.forget();
  const resolved = await fetchValues(thread, links).catch((error: unknown) => {
    // Only a prune takes away what a head that has been overtaken was built from.
    throw isError(error, "DATA_DAMAGED") && thread.cache.state?.epoch !== epoch ? new Overtaken() : error;
  });
  if (!resolved) throw new Overtaken();
  const heads = links.map((link) => resolved.get(link.seq)!);
  const values = new Map(heads.flatMap((head) => [head.anchor ?? head, head]).map((value) => [value.seq, value]));
  const entries = await refold(values.values(), [], scan.layout, thread.store.codec);
  // The chain is still there behind the snapshot, and writers must go on counting it to know when to end it.
  for (const entry of entries) entry.weight = values.get(entry.seq)!.weight;
  return packSegment(
    entries,
    [],
    entries.map(({ seq, digest }) => ({ seq, digest, reach: seq })),
  );
}
