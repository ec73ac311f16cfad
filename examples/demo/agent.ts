import type { BaseCheckpointSaver } from "@langchain/langgraph";
import { createAgent, tool } from "langchain";
import { z } from "zod";
import type { Prose } from "../../benchmarks/workloads/prose.js";
import { ScriptedModel } from "../../benchmarks/workloads/scripted-model.js";

export const THREAD_ID = "demo";
export const THREAD = { configurable: { thread_id: THREAD_ID } };

/** An ordinary agent: nothing here knows how it is stored. Its model and its tool read out old speeches. */
export function archivist(checkpointer: BaseCheckpointSaver, prose: Prose) {
  const search = tool(() => prose.next(400), {
    name: "search",
    description: "Searches the State of the Union addresses.",
    schema: z.object({ query: z.string() }),
  });
  const model = new ScriptedModel({
    toolCall: () => ({ name: "search", args: { query: prose.next(40) } }),
    answer: () => prose.next(400),
  });
  return createAgent({ model, tools: [search], checkpointer });
}

export type Archivist = ReturnType<typeof archivist>;

export function question(content: string) {
  return { messages: [{ role: "user", content }] };
}
