import { NO_BYTES, sha1 } from "./bytes.js";
import type { Argument } from "./connection.js";
import { type Address, encodeId } from "./slot-key.js";
import type { Slot } from "./slot.js";

/** The ancestors last walked for a `DeltaChannel`, newest first, so that the next walk need only bring what is new. */
export interface Trail {
  readonly slots: readonly Slot[];
  /** While this is the thread's stamp, the slots are as stored. */
  readonly stamp: string;
}

/** The slots of `trail` that a walk from a checkpoint may end in: those from the checkpoint on, if it is among them. */
export function trailFrom(trail: Trail | undefined, namespace: string, id: string | undefined): Trail | undefined {
  if (trail?.slots[0]?.namespace !== namespace) return undefined;
  const start = trail.slots.findIndex((slot) => slot.id === id);
  return start > 0 ? { slots: trail.slots.slice(start), stamp: trail.stamp } : trail;
}

/** The trail after a write of this process, which took the thread from one stamp to another. */
export function trailAfter(trail: Trail, written: readonly Address[], before: string, after: string): Trail {
  const isWritten = (slot: Slot): boolean => written.some(({ id }) => id === slot.id);
  return trail.stamp === before && !trail.slots.some(isWritten) ? { slots: trail.slots, stamp: after } : trail;
}

/** The arguments that lua/read-ancestors.lua takes about the trail. */
export function trailArgs(trail: Trail | undefined): Argument[] {
  if (!trail) return [NO_BYTES, "", ""];
  const members = trail.slots.flatMap((slot) => slot.members.map((member) => member.bytes));
  return [encodeId(trail.slots[0].id), sha1(Buffer.concat(members)).toString("hex"), trail.stamp];
}
