import { escape } from "./escape.js";

/** What went wrong. Match on this rather than on the class: a dual package can be loaded twice. */
export type ErrorCode =
  | "INVALID_OPTION"
  | "INVALID_ARGUMENT"
  | "LIMIT_EXCEEDED"
  | "UNSUPPORTED_VALUE"
  | "SERDE_REQUIRED"
  | "SERDE_FAILED"
  | "EMBEDDING_FAILED"
  | "THREAD_TORN"
  | "DATA_DAMAGED"
  | "ANCESTOR_MISSING"
  | "CURSOR_NOT_FOUND"
  | "FORMAT_TOO_NEW"
  | "LANGGRAPH_TOO_OLD"
  | "THREAD_EXISTS"
  | "THREAD_NOT_FOUND"
  | "THREAD_BUSY"
  | "THREAD_CONFLICT"
  | "THREAD_ERASED"
  | "WRONG_OWNER"
  | "RUN_NOT_FOUND"
  | "EVENTS_GONE"
  | "THREAD_OFFLOADED"
  | "OBJECT_MISSING"
  | "OBJECT_DAMAGED"
  | "OBJECT_STORE_FAILED"
  | "LOCK_TIMEOUT"
  | "LOCK_LOST"
  | "CLOCK_SKEW"
  | "TIMEOUT"
  | "NOT_REPLICATED"
  | "OUT_OF_MEMORY"
  | "CONNECTION_FAILED"
  | "ACCESS_DENIED"
  | "REDIS_ERROR"
  | "SAVER_CLOSED"
  | "CHAIN_AS_DATA"
  | "CHAIN_NOT_ASSEMBLED"
  | "CANNOT_MIGRATE"
  | "BAD_EXPORT";

export interface ErrorDetails {
  threadId?: string | undefined;
  channel?: string | undefined;
  cause?: unknown;
}

const QUOTED_LENGTH = 120;

/** Users' text as it may stand in a message: quoted, short, and with no control character left raw. */
export function quote(text: string): string {
  const shown = text.length > QUOTED_LENGTH ? `${text.slice(0, QUOTED_LENGTH)}…` : text;
  return escape(JSON.stringify(shown));
}

/** Every error of this package's own. Match on its `code`. */
export class RedisDeltaError extends Error {
  override readonly name = "RedisDeltaError";
  readonly code: ErrorCode;
  readonly threadId: string | undefined;
  readonly channel: string | undefined;
  /** @internal The message without the thread and channel. */
  readonly reason: string;

  constructor(code: ErrorCode, reason: string, { threadId, channel, cause }: ErrorDetails = {}) {
    const place = [
      ...(threadId === undefined ? [] : [`thread ${quote(threadId)}`]),
      ...(channel === undefined ? [] : [`channel ${quote(channel)}`]),
    ];
    super(place.length > 0 ? `${reason} (${place.join(", ")})` : reason, cause === undefined ? {} : { cause });
    this.code = code;
    this.threadId = threadId;
    this.channel = channel;
    this.reason = reason;
  }
}

/** Whether `error` is one of ours, and has one of `codes` when any are given. */
export function isError(error: unknown, ...codes: ErrorCode[]): error is RedisDeltaError {
  if (!(error instanceof Error) || error.name !== "RedisDeltaError") return false;
  return codes.length === 0 || codes.includes((error as RedisDeltaError).code);
}

/** Adds the thread or channel to an error thrown by a layer that does not know them. */
export function locate(error: unknown, { threadId, channel }: ErrorDetails): unknown {
  if (!isError(error) || ((threadId === undefined || error.threadId) && (channel === undefined || error.channel))) {
    return error;
  }
  const details = { threadId: error.threadId ?? threadId, channel: error.channel ?? channel, cause: error.cause };
  return new RedisDeltaError(error.code, error.reason, details);
}

export function damaged(what: string, cause?: unknown): RedisDeltaError {
  const next = "verify() names the last good checkpoint, and deleteThread() removes the thread.";
  return new RedisDeltaError("DATA_DAMAGED", `Stored data is damaged: ${what}. ${next}`, { cause });
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
