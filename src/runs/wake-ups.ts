import { Alarm } from "../log/alarm.js";
import type { Thread } from "../log/thread.js";

/**
 * Yields once it is listening, and then whenever a key of a thread may have changed, with the messages that have come. An
 * empty one stands for any that were missed. Throws when `signal` aborts.
 */
export async function* wakeUps(
  thread: Thread,
  key: string,
  signal: AbortSignal,
  limitMs?: number,
): AsyncGenerator<Buffer[]> {
  const heard: Buffer[] = [Buffer.alloc(0)];
  const alarm = await Alarm.on(thread, key, signal, (message) => heard.push(message ?? Buffer.alloc(0)));
  try {
    for (signal.throwIfAborted(); ; await alarm.next(limitMs)) yield heard.splice(0);
  } finally {
    alarm.close();
  }
}
