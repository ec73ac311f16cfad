// The one place that turns a script's reply into an error.
import { damaged, RedisDeltaError } from "../errors.js";
import { FORMAT } from "../format/version.js";

export type Reply = [status: Buffer, ...parts: unknown[]];

/** The thread changed under some work, which must read it again. */
export class ThreadChanged extends Error {
  constructor() {
    super("The thread changed while it was being worked on.");
  }
}

/** A write would make the thread its owner's, and must be sent again once the thread is in that owner's index. */
export class NotIndexed extends Error {}

export function torn(): RedisDeltaError {
  const problem = "Some of the thread's keys are gone from Redis, most likely evicted";
  const next = "Set maxmemory-policy to noeviction; deleteThread() removes what is left.";
  return new RedisDeltaError("THREAD_TORN", `${problem}. ${next}`);
}

export function formatTooNew(format: string): RedisDeltaError {
  const problem = `The thread is stored in format ${format}, and this version reads up to format ${FORMAT}`;
  return new RedisDeltaError("FORMAT_TOO_NEW", `${problem}. Upgrade langgraph-redis-delta.`);
}

export function threadNotFound(): RedisDeltaError {
  return new RedisDeltaError("THREAD_NOT_FOUND", "There is no such thread under this prefix.");
}

export function threadExists(): RedisDeltaError {
  const next = "Delete it, or ask to overwrite it.";
  return new RedisDeltaError("THREAD_EXISTS", `The thread exists already, and was left as it is. ${next}`);
}

export function threadOffloaded(): RedisDeltaError {
  const next = "Give the saver the `offload` option, or the command --offload-url.";
  return new RedisDeltaError(
    "THREAD_OFFLOADED",
    `The thread is or has been offloaded, and no object store is set. ${next}`,
  );
}

export function lockLost(): RedisDeltaError {
  const problem = "The thread's lock ran out or was released, so another holder may have it; nothing was written";
  const next = "Take the lock again and repeat the turn. A streamed run outlives withLock(): use streamWithLock().";
  return new RedisDeltaError("LOCK_LOST", `${problem}. ${next}`);
}

/** It names neither owner, since it may be shown to the one who is not. */
export function wrongOwner(): RedisDeltaError {
  const next = "Use another thread id, or hand the thread over with setThreadInfo().";
  return new RedisDeltaError("WRONG_OWNER", `The thread belongs to another owner, and was left as it is. ${next}`);
}

export function threadErased(): RedisDeltaError {
  const problem = "The thread was erased, so nothing was written";
  const next = "Use a new thread id, or call reopenThread() once no run of the erased thread is left.";
  return new RedisDeltaError("THREAD_ERASED", `${problem}. ${next}`);
}

/** The status of a reply, unless it is one that no caller can go on from. */
export function statusOf(reply: Reply): string {
  const status = reply[0].toString();
  if (status === "torn") throw torn();
  if (status === "damaged") throw damaged(String(reply[1]));
  if (status === "unlocked") throw lockLost();
  return status;
}

/** For a script that changes a thread: as `statusOf`, and throws if the thread has changed or is erased. */
export function outcomeOf(reply: Reply): string {
  const status = statusOf(reply);
  if (status === "stale") throw new ThreadChanged();
  if (status === "erased") throw threadErased();
  if (status === "running") {
    const next = "Nothing was changed. Wait for the run to end, or cancel it.";
    throw new RedisDeltaError("THREAD_BUSY", `A run of the thread is under way. ${next}`);
  }
  return status;
}
