// What the routes and the page agree on, beyond LangChain's protocol.
import type { RunStatus } from "langgraph-redis-delta/runs";

export const MAX_TEXT_LENGTH = 10_000;
export const MAX_TITLE_LENGTH = 200;
export const MAX_USER_LENGTH = 100;

/** All that a client learns of a failed run. The worker logs the cause. */
export const RUN_FAILED = "The assistant could not answer.";

/** The value of an interrupt. Its answer is `{ approved: boolean }`. */
export interface Approval {
  callId: string;
  question: string;
}

/** Sent as `run` beside the messages, so that a tab can show and stop a run that it did not start. */
export interface LatestRun {
  runId: string;
  status: RunStatus;
}

/** A row of the sidebar. */
export interface Summary {
  threadId: string;
  title: string;
  status: RunStatus | undefined;
}

export const isUnderWay = (status: RunStatus | undefined): boolean => status === "pending" || status === "running";
