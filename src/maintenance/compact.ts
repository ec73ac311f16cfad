import {
  archiveBytes,
  encodeTable,
  type Field,
  type PackedSegment,
  segmentFields,
  SNAPSHOT_FIELD,
  TABLE_FIELD,
} from "../store/archive.js";
import { NO_BYTES } from "../store/bytes.js";
import type { Link } from "../store/entry.js";
import { encodeSegmentIds } from "../store/segment.js";
import type { Slot } from "../store/slot.js";
import type { Thread } from "../store/thread.js";
import { Committer, listOf, type Upkeep } from "./commit.js";
import { byteCount, contentsOf } from "./contents.js";
import { type Batch, cut, Packer } from "./packer.js";
import { whyUnreadable } from "./refold.js";
import { describeWhole, scan, type Scan, untilSettled } from "./scan.js";
import { covers, headOf, takeSnapshot } from "./snapshot.js";

/** What a compaction did. Bytes are those of the stored data, without Redis's own overhead. */
export interface CompactResult {
  /** How many checkpoints, deltas and segments it packed. */
  checkpoints: number;
  entries: number;
  segments: number;
  /** Whether it stored a new snapshot of the head. */
  snapshot: boolean;
  bytesBefore: number;
  bytesAfter: number;
  /** What it could not do, and why. */
  notes: string[];
}

const NO_CHANGE = { growth: 0, members: [], fields: [] };

class Compaction {
  private readonly packer: Packer;

  constructor(
    private readonly thread: Thread,
    private readonly scanned: Scan,
    private readonly committer: Committer,
    private readonly result: CompactResult,
  ) {
    this.packer = new Packer(scanned.archive.segments);
  }

  /** Each segment is a commit of its own, so stopping at any point leaves a sound thread. */
  async commitSegment(batch: Batch, isLast: boolean, head: readonly Link[]): Promise<void> {
    const segment = await this.packer.pack(batch);
    const snapshot = isLast ? await this.snapshotChange(head) : NO_CHANGE;
    const members = batch.slots.flatMap((slot) => slot.members.map((member) => member.bytes));
    const upkeep: Upkeep = {
      packed: batch.lastSeq,
      growth: archiveBytes([segment]) + byteCount(segment.markers) - byteCount(batch.entries) + snapshot.growth,
      members: segment.markers,
      fields: [[TABLE_FIELD, encodeTable(this.packer.table)], ...segmentFields(segment), ...snapshot.fields],
    };
    await this.committer.commit("compact-commit", upkeep, [listOf(members), isLast ? this.scanned.state.fresh : 0]);
    this.result.checkpoints += batch.slots.length;
    this.result.entries += batch.entries.length;
    this.result.segments++;
  }

  /** With nothing to pack, an earlier run may still have left the snapshot undone, for want of a serde. */
  async commitSnapshotOnly(head: readonly Link[]): Promise<void> {
    const { packed, fresh } = this.scanned.state;
    const change = await this.snapshotChange(head);
    if (change.fields.length > 0 || fresh > 0)
      await this.committer.commit("compact-commit", { ...change, packed }, [NO_BYTES, fresh]);
  }

  private async snapshotChange(head: readonly Link[]): Promise<Omit<Upkeep, "packed">> {
    const old = this.scanned.archive.snapshot;
    if (covers(old, head)) return NO_CHANGE;
    let next: PackedSegment | undefined;
    try {
      // A head that is stored whole already, as after a prune, would only be stored twice.
      if (this.packer.entriesBehind(head) > 2 * head.length) next = await takeSnapshot(this.thread, this.scanned, head);
    } catch (error) {
      this.result.notes.push(`${whyUnreadable(error)}, so its head was not snapshotted.`);
      return NO_CHANGE;
    }
    if (!old && !next) return NO_CHANGE;
    this.result.snapshot = next !== undefined;
    const removed = (old ? segmentFields(old) : []).map(([name]): Field => [name, NO_BYTES]);
    return {
      growth: archiveBytes(next ? [next] : []) - archiveBytes(old ? [old] : []),
      members: [],
      fields: [
        ...removed,
        [SNAPSHOT_FIELD, encodeSegmentIds(next ? [next.id] : [])],
        ...(next ? segmentFields(next) : []),
      ],
    };
  }
}

/** Moves a thread's deltas and old records into compressed segments, and snapshots its head. */
export async function compact(thread: Thread, signal?: AbortSignal): Promise<CompactResult> {
  const result: CompactResult = {
    checkpoints: 0,
    entries: 0,
    segments: 0,
    snapshot: false,
    bytesBefore: 0,
    bytesAfter: 0,
    notes: [],
  };
  await untilSettled(async () => {
    Object.assign(result, { snapshot: false, bytesAfter: 0, notes: [] });
    const described = await describeWhole(thread);
    if (!described) return;
    const { state } = described;
    result.bytesBefore ||= state.bytes;
    const scanned = await scan(thread, state, { withSegments: false, signal });
    const { live, liveEntries, slots } = await contentsOf(scanned, false);
    const { lowestIds, links } = headOf(slots);
    // Late writes to a packed checkpoint, and what a prune left in place of one, are few, and stay.
    const isOld = ({ checkpoint, namespace, id }: Slot): boolean =>
      checkpoint !== undefined && (!lowestIds.has(namespace) || id < lowestIds.get(namespace)!);
    const committer = new Committer(thread, state, live);
    const compaction = new Compaction(thread, scanned, committer, result);
    const batches = cut(liveEntries, slots.filter(isOld), state.packed, state.seq);
    for (const batch of batches) {
      signal?.throwIfAborted();
      await compaction.commitSegment(batch, batch === batches.at(-1), links);
    }
    if (batches.length === 0) await compaction.commitSnapshotOnly(links);
    result.bytesAfter = committer.state.bytes;
  });
  return result;
}
