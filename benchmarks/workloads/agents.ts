import { tool } from "@langchain/core/tools";
import { z } from "zod";
import { ScriptedModel } from "./scripted-model.js";
import { type Graph, MESSAGE_LENGTH, type Workload } from "./workload.js";

const QUERY_LENGTH = 40;
const FILE_LENGTH = 2048;

// Both libraries are imported late: they are slow to load, and most runs need neither.

export const agent: Workload = {
  title: "createAgent with a tool",
  messagesAfter: (turns) => 4 * turns,
  async build({ checkpointer, prose }) {
    const { createAgent } = await import("langchain");
    const search = tool(() => prose.next(MESSAGE_LENGTH), {
      name: "search",
      description: "Searches the archive.",
      schema: z.object({ query: z.string() }),
    });
    const model = new ScriptedModel({
      toolCall: () => ({ name: "search", args: { query: prose.next(QUERY_LENGTH) } }),
      answer: () => prose.next(MESSAGE_LENGTH),
    });
    return createAgent({ model, tools: [search], checkpointer }) as unknown as Graph;
  },
};

export const deepAgent: Workload = {
  title: "createDeepAgent writing 2 KB files",
  messagesAfter: (turns) => 4 * turns,
  async build({ checkpointer, prose }) {
    const { createDeepAgent } = await import("deepagents");
    const model = new ScriptedModel({
      toolCall: () => ({
        name: "write_file",
        args: { file_path: `/notes/${prose.written}.md`, content: prose.next(FILE_LENGTH) },
      }),
      answer: () => prose.next(MESSAGE_LENGTH),
    });
    return createDeepAgent({ model, checkpointer }) as unknown as Graph;
  },
};
