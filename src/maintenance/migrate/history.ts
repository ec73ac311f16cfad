import { type CheckpointTuple, RESUME } from "@langchain/langgraph-checkpoint";
import { quote, RedisDeltaError } from "../../errors.js";
import { addressName } from "../../store/slot-key.js";
import { cannotMigrate, type Listed, type Reader, readListed } from "./reader.js";

const parentName = ({ namespace, parentId }: Listed): string | undefined =>
  parentId === undefined ? undefined : addressName({ namespace, id: parentId });

export const namesOf = (listed: readonly Listed[]): Set<string> => new Set(listed.map(addressName));

export function newestOf(listed: readonly Listed[]): Listed {
  return listed.reduce((newest, other) => (other.id > newest.id ? other : newest));
}

/** The checkpoints whose parent is not among them. */
export function parentsMissing(listed: readonly Listed[]): Listed[] {
  const names = namesOf(listed);
  return listed.filter((at) => at.parentId !== undefined && !names.has(parentName(at)!));
}

/** The checkpoints without a child, which are those that a run adds pending writes to. */
export function tipsOf(listed: readonly Listed[]): Listed[] {
  const parents = new Set(listed.map(parentName));
  return listed.filter((at) => !parents.has(addressName(at)));
}

/** In the order in which they were made, across namespaces. A parent comes first even if its clock ran ahead. */
export function oldestFirst(listed: readonly Listed[]): Listed[] {
  const left = new Map(listed.map((at) => [addressName(at), at]));
  return listed
    .toSorted((a, b) => (a.id < b.id ? -1 : a.id > b.id ? 1 : 0))
    .flatMap((last) => {
      const line: Listed[] = [];
      for (let at = left.get(addressName(last)); at; at = left.get(parentName(at) ?? "")) {
        left.delete(addressName(at));
        line.push(at);
      }
      return line.reverse();
    });
}

/** Only grows: a task that is asked again replaces its interrupt, but adds to its list of answers. */
function progressOf({ pendingWrites = [] }: CheckpointTuple): number {
  const answers = pendingWrites.map(([, channel, value]) => (channel === RESUME && Array.isArray(value) ? value : []));
  return pendingWrites.length + answers.reduce((sum, list) => sum + list.length, 0);
}

/** One saver's copy of a thread. */
export interface Side {
  readonly reader: Reader;
  readonly listed: readonly Listed[];
}

/** Whether the source has pending writes at a checkpoint that the target has yet to get. */
export async function hasNewWrites(threadId: string, source: Side, target: Side, at: Listed): Promise<boolean> {
  const offered = progressOf(await readListed(source.reader, threadId, at));
  return offered > progressOf(await readListed(target.reader, threadId, at));
}

/** Where the target's copy stands. Either side may have dropped its oldest checkpoints. */
export async function compare(threadId: string, source: Side, target: Side): Promise<"behind" | "current" | "apart"> {
  if (target.listed.length === 0) return "behind";
  const [inSource, inTarget] = [namesOf(source.listed), namesOf(target.listed)];
  const shared = oldestFirst(source.listed.filter((at) => inTarget.has(addressName(at))));
  if (shared.length === 0) return "apart";
  // Pruning keeps the newest, so a side never had what it lacks after the oldest shared root, or below a parent it has.
  const since = (shared.find((at) => at.namespace === "") ?? shared[0]).id;
  const newest = newestOf(shared).id;
  const isAdded = (at: Listed, other: Set<string>): boolean =>
    !other.has(addressName(at)) && (at.id > (at.namespace === "" ? since : newest) || other.has(parentName(at) ?? ""));
  const adds = ({ listed }: Side, other: Set<string>): boolean => listed.some((at) => isAdded(at, other));
  const [sourceAdds, targetAdds] = [adds(source, inTarget), adds(target, inSource)];
  if (sourceAdds) return targetAdds ? "apart" : "behind";
  if (targetAdds) return "current";
  const head = shared.findLast((at) => at.namespace === "") ?? newestOf(shared);
  return (await hasNewWrites(threadId, source, target, head)) ? "behind" : "current";
}

export function wentApart(): RedisDeltaError {
  const problem = "The source and the target each hold checkpoints of this thread that the other lacks";
  return new RedisDeltaError("THREAD_EXISTS", `${problem}. Nothing was changed; ask to overwrite the target's copy.`);
}

/** A `DeltaChannel` is rebuilt from its ancestors' writes. What stands in for pruned ones is in no tuple. */
export function assertRebuildable({ checkpoint, metadata }: CheckpointTuple, { parentId }: Listed): void {
  const channel = Object.keys(metadata?.counters_since_delta_snapshot ?? {}).find(
    (name) => Object.hasOwn(checkpoint.channel_versions, name) && !Object.hasOwn(checkpoint.channel_values, name),
  );
  if (channel === undefined) return;
  const problem = `A DeltaChannel is rebuilt from checkpoint ${quote(parentId!)}, which was pruned or has expired`;
  const next = "What prune() kept of it can move only to a RedisDeltaSaver with the same serde. Nothing was written.";
  throw cannotMigrate(problem, next, { channel });
}
