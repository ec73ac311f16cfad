import { Alarm } from "../log/alarm.js";
import type { Thread } from "../log/thread.js";

/** Yields once it is listening, and then whenever a key of a thread may have changed. Throws when `signal` aborts. */
export async function* wakeUps(
  thread: Thread,
  key: string,
  signal: AbortSignal,
  limitMs?: number,
): AsyncGenerator<void> {
  const alarm = await Alarm.on(thread, key, signal);
  try {
    for (signal.throwIfAborted(); ; await alarm.next(limitMs)) yield;
  } finally {
    alarm.close();
  }
}
