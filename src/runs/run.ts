import { RedisDeltaError } from "../errors.js";

export const RUN_STATUSES = ["pending", "running", "interrupted", "done", "failed", "cancelled"] as const;

/** A run ends in one of the last four. lua/runs/lib/run.lua has the rules. */
export type RunStatus = (typeof RUN_STATUSES)[number];

/** Why a run failed. */
export interface RunFailure {
  name: string;
  message: string;
  /** The error's `code`, or LangChain's `lc_error_code`. */
  code?: string;
}

/** One execution of a graph on a thread. Its times are by Redis's clock. */
export interface Run {
  threadId: string;
  runId: string;
  graph: string;
  status: RunStatus;
  /** The thread's owner. */
  owner: string | undefined;
  /** How often a worker has begun it. */
  attempts: number;
  createdAt: Date;
  startedAt: Date | undefined;
  endedAt: Date | undefined;
  error: RunFailure | undefined;
}

/** What `join` yields. */
export interface RunEvent {
  /** Give it to `join` as `after`, to go on from here. */
  cursor: string;
  /** The stream mode, or the `method` of a v3 event; `"attempt"` when a worker takes over; and last, `"end"`. */
  event: string;
  /** What the graph streamed; `{ attempt }` for `"attempt"`; `{ status, error }` for `"end"`. */
  // LangGraph types a chunk by its mode, which is known here only when the program runs.
  data: any;
  /** With `subgraphs`, the graph that it came from. */
  namespace?: string[];
}

export function runNotFound(): RedisDeltaError {
  const problem = "The thread has no such run. It was never started, or its thread was deleted or has expired.";
  return new RedisDeltaError("RUN_NOT_FOUND", problem);
}
