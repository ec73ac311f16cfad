import { groupBy } from "../group-by.js";
import { newestFirst } from "../store/list-slots.js";
import type { Slot } from "../store/slot.js";

/** A checkpoint is kept if either rule keeps it. The newest of a namespace always is. */
export interface Retention {
  readonly keepLast: number;
  /** Checkpoints made at or after this time, in ms, are kept. */
  readonly since: number;
}

const depthOf = (namespace: string): number => (namespace === "" ? 0 : namespace.split("|").length);

/** LangGraph names the namespace of one call after its task. A subgraph with its own checkpointer keeps one name. */
const isOneCall = (namespace: string): boolean => namespace.includes(":");

/** What a replay from each of `roots` would load in a subgraph that remembers: its last checkpoint before that root. */
function resumedFrom(slots: readonly Slot[], roots: readonly Slot[]): Slot[] {
  let next = 0;
  return roots.flatMap((root) => {
    while (next < slots.length && slots[next].id >= root.id) next++;
    return slots[next] ?? [];
  });
}

/** The checkpoints that a policy keeps: those of the root graph, and of each subgraph those that they still lead to. */
export function keptCheckpoints(all: readonly Slot[], { keepLast, since }: Retention): Set<Slot> {
  const checkpoints = all.filter((slot) => slot.checkpoint).toSorted(newestFirst);
  const namespaces = [...groupBy(checkpoints, (slot) => slot.namespace)].toSorted(
    ([a], [b]) => depthOf(a) - depthOf(b),
  );
  const stored = new Set(checkpoints.map((slot) => slot.id));
  const head = checkpoints.find((slot) => slot.namespace === "");
  const kept = new Set<Slot>();
  const keptIds = new Set<string>();
  // A caller that is not stored yet, and is newer than the head, is still running.
  const isCalled = ({ checkpoint }: Slot): boolean => {
    const caller = checkpoint!.callerId;
    return caller === undefined || keptIds.has(caller) || (!stored.has(caller) && caller > (head?.id ?? ""));
  };
  let roots: Slot[] = [];
  for (const [namespace, slots] of namespaces) {
    if (isOneCall(namespace) && !slots.some(isCalled)) continue;
    const own = slots.filter((slot, i) => i === 0 || i < keepLast || slot.checkpoint!.time >= since);
    if (namespace === "") roots = own;
    const more =
      namespace === "" || isOneCall(namespace) || slots[0].checkpoint!.callerId === undefined
        ? []
        : resumedFrom(slots, roots);
    for (const slot of [...own, ...more]) {
      kept.add(slot);
      keptIds.add(slot.id);
    }
  }
  return kept;
}
