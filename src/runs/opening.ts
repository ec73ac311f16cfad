// What an attempt hands to its graph. The thread says how far the run has got, so that nothing is applied twice, and no
// interrupt is answered but the one that was waiting when the run was accepted.
import type { RunnableConfig } from "@langchain/core/runnables";
import { Command, type StateSnapshot } from "@langchain/langgraph";
import type { StoredRecord } from "../format/records.js";
import type { RedisDeltaSaver } from "../saver/redis-delta-saver.js";
import type { RunnableGraph } from "./options.js";
import { configurableOf, isResumeMap, type RunRequest, waitingInterrupts } from "./request.js";

export interface Opening {
  readonly input: unknown;
  readonly configurable: Record<string, unknown>;
}

export interface Situation {
  readonly saver: RedisDeltaSaver;
  readonly graph: RunnableGraph;
  readonly threadId: string;
  readonly request: RunRequest;
  /** What earlier attempts have stored. */
  readonly stored: readonly StoredRecord[];
}

type Breakpoints = readonly string[] | "*" | undefined;

/** What is needed of a compiled graph. An agent has one as `graph`. */
interface Compiled {
  readonly graph?: Compiled;
  readonly interruptBefore?: Breakpoints;
  readonly interruptAfter?: Breakpoints;
  readonly nodes?: Record<string, { readonly subgraphs?: readonly Compiled[] }>;
}

export const isRootCheckpoint = ({ kind, namespace }: StoredRecord): boolean =>
  kind === "checkpoint" && namespace === "";

export function stateOf(graph: RunnableGraph, config: RunnableConfig, subgraphs = false): Promise<StateSnapshot> {
  return graph.getState(config, { subgraphs }) as Promise<StateSnapshot>;
}

/** Whether the graph, or a subgraph, has stopped for `interruptBefore` or `interruptAfter` at a checkpoint that counts. */
async function isAtBreakpoint(
  root: RunnableGraph,
  compiled: Compiled,
  state: StateSnapshot,
  counts: (checkpointId: unknown) => boolean,
): Promise<boolean> {
  const { interruptBefore, interruptAfter, nodes } = compiled.graph ?? compiled;
  const stops = (names: Breakpoints, { tasks }: StateSnapshot): boolean =>
    tasks.some(({ name }) => (names === "*" ? name !== "__start__" : names?.includes(name)));
  if (state.tasks.length > 0 && counts(state.config.configurable?.checkpoint_id)) {
    if (stops(interruptBefore, state)) return true;
    const mayHaveStopped = interruptAfter?.length && state.parentConfig && state.metadata?.source === "loop";
    if (mayHaveStopped && stops(interruptAfter, await stateOf(root, state.parentConfig))) return true;
  }
  for (const { name, state: inner } of state.tasks) {
    const subgraph = nodes?.[name]?.subgraphs?.[0];
    if (subgraph && inner && "tasks" in inner && (await isAtBreakpoint(root, subgraph, inner, counts))) return true;
  }
  return false;
}

/** Nothing when there is nothing left for the run to do. */
export async function openingOf({ saver, graph, threadId, request, stored }: Situation): Promise<Opening | undefined> {
  const { command, awaited } = request;
  const made = stored.filter((record) => record.kind === "checkpoint");
  const hasMovedOn = stored.some(isRootCheckpoint);
  const configurable = configurableOf(request, threadId, !hasMovedOn);
  const opening = (input: unknown): Opening => ({ input, configurable });
  const commanding = (resume?: unknown): Opening => opening(new Command({ ...(command as object), resume }));
  const state = (): Promise<StateSnapshot> => stateOf(graph, { configurable }, true);
  const hasStoppedAt = async (counts: (id: unknown) => boolean): Promise<boolean> =>
    isAtBreakpoint(graph, graph as Compiled, await state(), counts);

  // An attempt may have died between reaching a breakpoint and saying so, and going on would pass it by.
  if (made.length > 0 && (await hasStoppedAt((id) => made.some((record) => record.id === id)))) return undefined;
  if (!awaited && !hasMovedOn) return command ? commanding() : opening(request.input ?? null);

  const tuple = await saver.getTuple({ configurable });
  const waiting = waitingInterrupts(tuple);
  if (awaited && !hasMovedOn) {
    const { resume, update, goto } = command!;
    const open = awaited.interrupts.filter((id) => waiting.flat().includes(id));
    // An answer without its interrupt's id would stay in the checkpoint, and answer the next interrupt too.
    const answers = open.map((id) => [id, isResumeMap(resume) ? resume[id] : resume]);
    if (open.length > 0) return commanding(Object.fromEntries(answers));
    if (stored.length === 0) {
      const isUnchanged = awaited.interrupts.length === 0 && tuple?.checkpoint.id === awaited.checkpointId;
      if (!isUnchanged || !(await hasStoppedAt(() => true))) return undefined;
      return update || (goto as unknown[]).length > 0 ? commanding() : opening(null);
    }
  }
  const { tasks, next } = await state();
  return tasks.length === 0 || (next.length > 0 && next.length <= waiting.length) ? undefined : opening(null);
}
