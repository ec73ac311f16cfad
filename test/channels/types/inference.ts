// Compiled by types.test.ts, and never run.
import type { BaseMessage } from "@langchain/core/messages";
import { Annotation, messagesStateReducer, Overwrite, START, StateGraph } from "@langchain/langgraph";
import { PostgresSaver } from "@langchain/langgraph-checkpoint-postgres";
import { createAgent } from "langchain";
import { expectTypeOf } from "vitest";
import {
  checkChannels,
  DiffChannel,
  flattenDiffChannels,
  stampMessageIds,
  withDiffChains,
} from "../../../src/index.js";

const State = Annotation.Root({
  messages: new DiffChannel(messagesStateReducer),
  stamped: new DiffChannel(messagesStateReducer, { prepare: stampMessageIds, default: () => [] }),
  tags: new DiffChannel((tags: string[], tag: string) => [...tags, tag], { prepare: (tag) => tag.trim() }),
  count: new DiffChannel((sum: number, n: number) => sum + n, { default: () => 0 }),
  files: new DiffChannel<Record<string, string>>((files, write) => ({ ...files, ...write }), { default: () => ({}) }),
});

expectTypeOf<typeof State.State>().toEqualTypeOf<{
  messages: BaseMessage[];
  stamped: BaseMessage[];
  tags: string[];
  count: number;
  files: Record<string, string>;
}>();

export const listOf = <Item>() => new DiffChannel<Item[]>((list, more) => list.concat(more));
expectTypeOf(new DiffChannel((a: string[], b: string[]) => a.concat(b)).get()).toEqualTypeOf<string[]>();
expectTypeOf(new DiffChannel<number[], number>((list, n) => [...list, n]).get()).toEqualTypeOf<number[]>();

export const updates: (typeof State.Update)[] = [
  { messages: [{ role: "user", content: "hi" }], tags: "a", count: 1 },
  { tags: new Overwrite(["a"]) },
  // @ts-expect-error A write is one tag.
  { tags: ["a"] },
  // @ts-expect-error An Overwrite holds a value.
  { tags: new Overwrite("a") },
];

// @ts-expect-error The default must be a value.
new DiffChannel((sum: number, n: number) => sum + n, { default: () => "0" });
// @ts-expect-error An empty list is no number, so this needs a default.
new DiffChannel((sum: number, n: number) => sum + n);

const checkpointer = withDiffChains(PostgresSaver.fromConnString(""));
await checkpointer.setup();
const graph = new StateGraph(State)
  .addNode("tag", (state) => ({ tags: state.messages[0].text }))
  .addEdge(START, "tag")
  .compile({ checkpointer });
await checkChannels(graph);
await checkChannels(createAgent({ model: "", tools: [] }).graph);
await flattenDiffChannels(graph, { configurable: { thread_id: "t" } });
