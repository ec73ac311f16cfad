// Also runs in child processes, so it does not import vitest.
import { createHash } from "node:crypto";
import { AIMessage, HumanMessage } from "@langchain/core/messages";
import { Annotation, DeltaChannel, MessagesAnnotation, START, StateGraph } from "@langchain/langgraph";
import { diffList } from "../../support/graphs.js";
import { comparable } from "../../support/comparable.js";
import { threadConfig } from "../../support/scripted-thread.js";
import { textOf } from "../../support/seeded-random.js";

/** A checkpoint or a task's writes that a saver has acknowledged. */
export interface Ack {
  threadId: string;
  checkpointId: string;
  taskId?: string;
  digest: string;
}

// Compaction leaves the checkpoints since a DeltaChannel's last snapshot alone, so short threads need frequent ones.
const delta = new DeltaChannel((items, writes) => [...items, ...writes.flat()], { snapshotFrequency: 4 });
const State = Annotation.Root({ ...MessagesAnnotation.spec, diff: diffList(), delta });

/** Adds the text of `label` to a channel of each kind. */
const say = (Message, label: string) => {
  const content = textOf(label, 200);
  return { messages: [new Message({ id: label, content })], diff: [content], delta: [content] };
};

export const graphOn = (checkpointer) =>
  new StateGraph(State)
    .addNode("reply", ({ messages }) => say(AIMessage, `re ${messages.at(-1).id}`))
    .addEdge(START, "reply")
    .compile({ checkpointer });

export const takeTurn = (saver, threadId: string, label: string, rest: object = {}, durability: any = "sync") =>
  graphOn(saver).invoke(say(HumanMessage, label), { ...threadConfig(threadId, rest), durability });

export const digestOf = (value: unknown) =>
  createHash("sha1")
    .update(JSON.stringify(comparable(value)))
    .digest("hex");

/** A declared channel's value is not in its checkpoints, so it is checked in the graph's state instead. */
export const checkpointDigest = ({ channel_values: { messages, __start__ } }) => digestOf([messages, __start__]);

/** Makes `saver` tell `onAck` of each write that it acknowledges. */
export function reportAcks<Saver>(saver: Saver & Record<string, any>, onAck: (ack: Ack) => void): Saver {
  const [put, putWrites] = [saver.put.bind(saver), saver.putWrites.bind(saver)];
  return Object.assign(saver, {
    async put(config, checkpoint, ...rest) {
      const digest = checkpointDigest(checkpoint);
      const stored = await put(config, checkpoint, ...rest);
      onAck({ threadId: config.configurable.thread_id, checkpointId: checkpoint.id, digest });
      return stored;
    },
    async putWrites(config, writes, taskId, ...rest) {
      const { thread_id: threadId, checkpoint_id: checkpointId } = config.configurable;
      const digest = digestOf(writes);
      await putWrites(config, writes, taskId, ...rest);
      onAck({ threadId, checkpointId, taskId, digest });
    },
  });
}
