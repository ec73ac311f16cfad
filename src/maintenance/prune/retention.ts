import { newestFirst } from "../../format/address.js";
import type { RecordSet } from "../../format/record-set.js";
import type { CheckpointRecord } from "../../format/records.js";
import { groupBy } from "../../group-by.js";

/** A checkpoint is kept if any rule keeps it. The newest of a namespace always is. */
export interface Retention {
  readonly keepLast: number;
  /** The checkpoints of this many of the newest turns are kept. */
  readonly keepTurns?: number | undefined;
  /** Checkpoints made at or after this time, in ms, are kept. */
  readonly since: number;
}

const depthOf = (namespace: string): number => (namespace === "" ? 0 : namespace.split("|").length);

/** LangGraph names the namespace of one call after its task. A subgraph with its own checkpointer keeps one name. */
const isOneCall = (namespace: string): boolean => namespace.includes(":");

/** What a replay from each of `roots` would load in a subgraph that remembers: its last checkpoint before that root. */
function resumedFrom(recordSets: readonly RecordSet[], roots: readonly RecordSet[]): RecordSet[] {
  let next = 0;
  return roots.flatMap((root) => {
    while (next < recordSets.length && recordSets[next].id >= root.id) next++;
    return recordSets[next] ?? [];
  });
}

const [INPUT, RESUMED] = ["__start__", "__interrupt__"];

const greatest = (versions: (number | string)[]): unknown => versions.toSorted((a, b) => (a < b ? 1 : -1)).at(0);

/**
 * What is the same in all the checkpoints of one run, and differs in the next. Metadata may be encrypted, but versions
 * never are: input gives `__start__` a version, which the first node then notes as seen, and a run that has no input
 * notes every version as seen by `__interrupt__`. Neither changes within a run, or by `updateState`.
 */
function runOf({ versions, seen, cells }: CheckpointRecord): string {
  const taken = Object.entries(seen).flatMap(([node, own]) => (node === RESUMED ? [] : (own[INPUT] ?? [])));
  const isWaiting = cells.some((cell) => cell.channel === INPUT);
  const input = isWaiting ? versions[INPUT] : greatest(taken);
  return JSON.stringify([input, greatest(Object.values(seen[RESUMED] ?? {}))]);
}

/** The id of the root checkpoint with which the newest `turns` turns begin; "" when the thread has no more than that. */
function firstOfTurns(all: readonly RecordSet[], turns: number): string {
  const roots = all.filter((recordSet) => recordSet.namespace === "");
  const byId = new Map(roots.map((recordSet) => [recordSet.id, recordSet]));
  const startsTurn = ({ checkpoint }: RecordSet): boolean => {
    if (!checkpoint) return false;
    const parent = checkpoint.parentId === undefined ? undefined : byId.get(checkpoint.parentId);
    if (parent?.checkpoint) return runOf(parent.checkpoint) !== runOf(checkpoint);
    // Where a pruned parent leaves it in doubt, counting too few turns keeps more.
    return !parent?.history || checkpoint.cells.some((cell) => cell.channel === INPUT);
  };
  return (
    roots
      .filter(startsTurn)
      .toSorted(newestFirst)
      .at(turns - 1)?.id ?? ""
  );
}

/** The checkpoints that a policy keeps: those of the root graph, and of each subgraph those that they still lead to. */
export function keptCheckpoints(all: readonly RecordSet[], { keepLast, keepTurns, since }: Retention): Set<RecordSet> {
  const checkpoints = all.filter((recordSet) => recordSet.checkpoint).toSorted(newestFirst);
  const namespaces = [...groupBy(checkpoints, (recordSet) => recordSet.namespace)].toSorted(
    ([a], [b]) => depthOf(a) - depthOf(b),
  );
  const firstId = keepTurns === undefined ? undefined : firstOfTurns(all, keepTurns);
  const isRecent = ({ id, checkpoint }: RecordSet): boolean =>
    checkpoint!.time >= since || (firstId !== undefined && id >= firstId);
  const stored = new Set(checkpoints.map((recordSet) => recordSet.id));
  const head = checkpoints.find((recordSet) => recordSet.namespace === "");
  const kept = new Set<RecordSet>();
  const keptIds = new Set<string>();
  // A caller that is not stored yet, and is newer than the head, is still running.
  const isCalled = ({ checkpoint }: RecordSet): boolean => {
    const caller = checkpoint!.callerId;
    return caller === undefined || keptIds.has(caller) || (!stored.has(caller) && caller > (head?.id ?? ""));
  };
  let roots: RecordSet[] = [];
  for (const [namespace, recordSets] of namespaces) {
    if (isOneCall(namespace) && !recordSets.some(isCalled)) continue;
    const own = recordSets.filter((recordSet, i) => i === 0 || i < keepLast || isRecent(recordSet));
    if (namespace === "") roots = own;
    const more =
      namespace === "" || isOneCall(namespace) || recordSets[0].checkpoint!.callerId === undefined
        ? []
        : resumedFrom(recordSets, roots);
    for (const recordSet of [...own, ...more]) {
      kept.add(recordSet);
      keptIds.add(recordSet.id);
    }
  }
  return kept;
}
