import { messageOf, RedisDeltaError } from "../errors.js";

/** Replies that mean "not now": a restart, a failover, a slot on the move, another client's long script. */
const PASSING =
  /\b(TRYAGAIN|CLUSTERDOWN|LOADING|READONLY|MASTERDOWN|BUSY|NOREPLICAS|UNBLOCKED|MOVED|ASK|NOSCRIPT)\b|Too many Cluster redirections|non local key|cluster is down/;
const DENIED =
  /\b(NOPERM|NOAUTH|WRONGPASS)\b|ACL failure|The user executing the script|without any password configured/;

/** ioredis hangs the failed command on its errors, and that may be an `AUTH` or a conversation. */
export function withoutCommand(error: unknown): unknown {
  if (typeof error !== "object" || error === null) return error;
  const fields = error as { command?: unknown; lastNodeError?: unknown; previousErrors?: unknown };
  delete fields.command;
  delete fields.previousErrors;
  withoutCommand(fields.lastNodeError);
  return error;
}

/** The error to reject with, or nothing when trying again may help. */
export function lastingError(error: unknown): RedisDeltaError | undefined {
  const text = messageOf(error);
  const details = { cause: withoutCommand(error) };
  if (DENIED.test(text)) {
    const next = "Check the user name, the password and the user's ACL.";
    return new RedisDeltaError("ACCESS_DENIED", `Redis refused access: ${text}. ${next}`, details);
  }
  if ((error as Error).name !== "ReplyError" || PASSING.test(text)) return undefined;
  if (/\bOOM\b/.test(text)) {
    const next = "Raise maxmemory, or free space with prune() or deleteThread().";
    return new RedisDeltaError("OUT_OF_MEMORY", `Redis is at maxmemory, and nothing was written. ${next}`, details);
  }
  return new RedisDeltaError("REDIS_ERROR", `Redis answered: ${text}`, details);
}
