import type { BaseChannel } from "@langchain/langgraph";
import type { BaseCheckpointSaver } from "@langchain/langgraph-checkpoint";
import { RedisDeltaError } from "../errors.js";

/** What is needed of a compiled graph. For `createAgent`, that is `agent.graph`. */
export interface CompiledGraph {
  readonly channels: Record<string, BaseChannel>;
  readonly checkpointer?: BaseCheckpointSaver | boolean | undefined;
  getSubgraphsAsync(): AsyncIterable<[string, CompiledGraph]>;
}

export interface NestedGraph {
  /** The names of the nodes that lead to it, joined by "|". Empty for the root. */
  readonly path: string;
  readonly graph: CompiledGraph;
  /** A subgraph uses its parent's saver in preference to its own. */
  readonly saver: BaseCheckpointSaver | undefined;
  /** What its subgraphs get. A graph compiled with `checkpointer: false` passes on its parent's. */
  readonly lends: BaseCheckpointSaver | undefined;
}

/** The graph, then every subgraph that LangGraph can find in it. */
export async function graphsOf(root: CompiledGraph): Promise<NestedGraph[]> {
  if (typeof root?.getSubgraphsAsync !== "function" || !root.channels) {
    const reason = "Expected a compiled graph: the result of builder.compile(), or agent.graph.";
    throw new RedisDeltaError("INVALID_ARGUMENT", reason);
  }
  const found: NestedGraph[] = [{ path: "", graph: root, ...saversOf(root) }];
  for (const parent of found) {
    for await (const [name, graph] of parent.graph.getSubgraphsAsync()) {
      // A RemoteGraph has no channels here, and would ask its server for its subgraphs.
      if (!graph.channels) continue;
      found.push({ path: parent.path ? `${parent.path}|${name}` : name, graph, ...saversOf(graph, parent.lends) });
    }
  }
  return found;
}

function saversOf({ checkpointer }: CompiledGraph, lent?: BaseCheckpointSaver): Pick<NestedGraph, "saver" | "lends"> {
  const lends = lent ?? (typeof checkpointer === "boolean" ? undefined : checkpointer);
  return { saver: checkpointer === false ? undefined : lends, lends };
}
