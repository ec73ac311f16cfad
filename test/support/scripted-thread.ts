import { type BaseCheckpointSaver, emptyCheckpoint, uuid6 } from "@langchain/langgraph-checkpoint";

export const threadConfig = (thread_id: unknown = "t", rest: object = {}) => ({ configurable: { thread_id, ...rest } });

let version = 0;

/** Stores `values` as a child of the checkpoint that `parent` names, if any, and returns the new config. */
export function putValues(saver: BaseCheckpointSaver, parent, values: Record<string, unknown>, metadata: object = {}) {
  version++;
  const versions = Object.fromEntries(Object.keys(values).map((channel) => [channel, version]));
  const checkpoint = { ...emptyCheckpoint(), id: uuid6(0), channel_values: values, channel_versions: versions };
  return saver.put(parent, checkpoint, { source: "loop", step: 0, parents: {}, ...metadata }, versions);
}

/** Stores a line of `count` checkpoints and returns their configs, oldest first. */
export async function putLine(saver, parent, count: number, valuesAt: (step: number) => Record<string, unknown>) {
  const configs = [];
  for (let step = 0; step < count; step++) {
    configs.push(await putValues(saver, configs.at(-1) ?? parent, valuesAt(step), { step }));
  }
  return configs;
}

export async function readValues(saver: BaseCheckpointSaver, config) {
  return (await saver.getTuple(config))?.checkpoint.channel_values as Record<string, any> | undefined;
}
