import type { Thread } from "../log/thread.js";
import { Alarm } from "../redis/alarm.js";

/** A thread that expires sends no message, so a watcher looks for itself this often. */
const LOOK_AGAIN_MS = 2000;

/**
 * Yields once it is listening, and then whenever a key of a thread may have changed, with the messages that have come. An
 * empty one stands for any that were missed. Throws when `signal` aborts.
 */
export async function* wakeUps(
  { keyspace: { connection } }: Thread,
  key: string,
  signal: AbortSignal,
  limitMs = LOOK_AGAIN_MS,
): AsyncGenerator<Buffer[]> {
  const heard: Buffer[] = [Buffer.alloc(0)];
  const alarm = new Alarm(signal);
  await alarm.listen(connection, connection.keyPrefix + key, (message) => heard.push(message ?? Buffer.alloc(0)));
  try {
    for (signal.throwIfAborted(); ; await alarm.sleep(Math.min(limitMs, LOOK_AGAIN_MS))) yield heard.splice(0);
  } finally {
    alarm.close();
  }
}
