import type { RunnableConfig } from "@langchain/core/runnables";
import { type CheckpointTuple, INTERRUPT, WRITES_IDX_MAP } from "@langchain/langgraph-checkpoint";

/** A `Command`, as data. */
export interface StoredCommand {
  readonly resume?: unknown;
  readonly update?: unknown;
  readonly goto?: unknown;
}

/** What a resume found when it was accepted. */
export interface Awaited {
  readonly checkpointId: string | undefined;
  readonly interrupts: readonly string[];
}

/** What a run is asked to do. It is stored until the run ends. */
export interface RunRequest {
  readonly input?: unknown;
  readonly command?: StoredCommand | undefined;
  /** Set when the command is a resume. */
  readonly awaited?: Awaited | undefined;
  readonly config: RunnableConfig & {
    readonly context?: unknown;
    readonly streamMode?: string[];
    readonly subgraphs?: boolean;
    readonly version?: "v3";
  };
}

const INTERRUPT_ID = /^[0-9a-f]{32}$/;

/** A run is of its own thread's root graph. Without `forks`, it is at the head even if it named a checkpoint. */
export function configurableOf({ config }: RunRequest, threadId: string, forks: boolean): Record<string, unknown> {
  const { checkpoint_id: id, checkpoint_ns: _namespace, checkpoint_map: _map, ...rest } = config.configurable ?? {};
  return { ...rest, thread_id: threadId, ...(forks && id ? { checkpoint_id: id } : {}) };
}

/** LangGraph knows a `Command` by its `lg_name`, and a `Send` by its fields. */
export function commandOf(input: unknown): StoredCommand | undefined {
  const { lg_name: kind, resume, update, goto } = (input ?? {}) as Record<string, unknown>;
  if (kind !== "Command") return undefined;
  const targets = [goto ?? []].flat().map((target) => (typeof target === "object" ? { ...target } : target));
  return { resume, update, goto: targets };
}

/** Whether a resume names the interrupts that it answers, as LangGraph sees it. */
export function isResumeMap(resume: unknown): resume is Record<string, unknown> {
  const keys = typeof resume === "object" && resume !== null ? Object.keys(resume) : [];
  return keys.length > 0 && keys.every((key) => INTERRUPT_ID.test(key));
}

/** The ids of the interrupts that wait for an answer, for each task that has any. */
export function waitingInterrupts(tuple: CheckpointTuple | undefined): string[][] {
  const writes = tuple?.pendingWrites ?? [];
  const finished = new Set(writes.flatMap(([task, channel]) => (Object.hasOwn(WRITES_IDX_MAP, channel) ? [] : task)));
  return writes
    .filter(([task, channel]) => channel === INTERRUPT && !finished.has(task))
    .map(([, , value]) => ([value].flat() as { id?: string }[]).flatMap((interrupt) => interrupt?.id ?? []));
}

/** What `resume` answers in a checkpoint. */
export function awaitedBy(resume: unknown, tuple: CheckpointTuple | undefined): Awaited {
  const waiting = waitingInterrupts(tuple).flat();
  const interrupts = isResumeMap(resume) ? waiting.filter((id) => Object.hasOwn(resume, id)) : waiting;
  return { checkpointId: tuple?.checkpoint.id, interrupts: interrupts.toSorted() };
}
