import type { RunnableConfig } from "@langchain/core/runnables";
import type { BaseCheckpointSaver, DeltaChannelHistory } from "@langchain/langgraph-checkpoint";
import { Ancestors, circular, placeOf } from "./ancestors.js";

/** Whether the saver replaces the base class's walk, which reads one ancestor a call. */
export function hasOwnHistory(saver: object): boolean {
  let owner: object | null = saver;
  while (owner && !Object.hasOwn(owner, "getDeltaChannelHistory")) owner = Object.getPrototypeOf(owner);
  // The base class is told by its place, not its identity: there may be two copies of it.
  return owner === saver || (owner !== null && Object.getPrototypeOf(owner) !== Object.prototype);
}

/** What the base class's `getDeltaChannelHistory` returns, in a few calls. A missing ancestor throws. */
export async function batchedHistory(
  saver: BaseCheckpointSaver<string | number>,
  { config, channels }: { config: RunnableConfig; channels: string[] },
): Promise<Record<string, DeltaChannelHistory>> {
  if (channels.length === 0) return {};
  const histories = new Map<string, DeltaChannelHistory>(channels.map((channel) => [channel, { writes: [] }]));
  const open = new Map(histories);
  const ancestors = new Ancestors(saver, placeOf(config), ({ checkpoint, parentConfig, pendingWrites = [] }) => ({
    id: checkpoint.id,
    parent: parentConfig?.configurable?.checkpoint_id as string | undefined,
    seeds: Object.entries(checkpoint.channel_values).filter(([channel]) => open.has(channel)),
    writes: pendingWrites.filter(([, channel]) => open.has(channel)),
  }));
  const target = await saver.getTuple(config);
  const counters = Object.entries(target?.metadata?.counters_since_delta_snapshot ?? {});
  const expected = Math.max(0, ...counters.filter(([channel]) => open.has(channel)).map(([, [, steps]]) => steps));
  const visited = new Set<string>();
  let step = { id: target?.checkpoint.id ?? "", parent: target?.parentConfig?.configurable?.checkpoint_id };
  try {
    while (step.parent && open.size > 0) {
      if (visited.has(step.parent)) throw circular(ancestors.place);
      visited.add(step.parent);
      const ancestor = await ancestors.get(step.parent, step.id, expected);
      for (const write of ancestor.writes.toReversed()) open.get(write[1])?.writes.push(write);
      for (const [channel, seed] of ancestor.seeds) if (open.delete(channel)) histories.get(channel)!.seed = seed;
      step = ancestor;
    }
  } finally {
    await ancestors.close();
  }
  for (const history of histories.values()) history.writes.reverse();
  return Object.fromEntries(histories);
}
