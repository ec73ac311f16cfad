import { isError } from "../errors.js";
import { threadIdOf } from "./keys.js";
import { streamsTag } from "./layout.js";
import type { Operation } from "./operation.js";
import type { ThreadState } from "./thread-cache.js";
import { statusOf, type Surroundings, type Thread } from "./thread.js";

/** The id of each thread that has any key left, once, in no order. */
export async function* threadIds(store: Surroundings, operation: Operation): AsyncGenerator<string> {
  const { prefix } = store.settings;
  const seen = new Set<string>();
  for await (const keys of store.connection.scan(operation, `${prefix}:{`)) {
    for (const key of keys) {
      const id = threadIdOf(prefix, key);
      if (id === undefined || seen.has(id)) continue;
      seen.add(id);
      yield id;
    }
  }
}

/** Deletes a thread that cannot name its own keys, by looking for them. */
export async function sweepThread(thread: Thread, lockToken: string): Promise<void> {
  const streams = new Set<string>();
  for await (const keys of thread.store.connection.scan(thread.operation, thread.keys.stem)) {
    for (const stream of keys.flatMap((key) => thread.keys.streamOf(key) ?? [])) streams.add(stream);
  }
  const attempt = (tag: string): ReturnType<Thread["send"]> =>
    thread.send("delete-thread", [...streams], [tag, streamsTag([]), "sweep", lockToken], true);
  const reply = await attempt("");
  // The state is sound, so it was the layout that could not be read.
  if (statusOf(reply) === "layout") statusOf(await attempt((JSON.parse(String(reply[1])) as ThreadState).layout));
}

export async function deleteThread(thread: Thread, lockToken: string): Promise<void> {
  try {
    await thread.call("delete-thread", () => ["", lockToken], true);
  } catch (error) {
    if (!isError(error, "THREAD_TORN", "DATA_DAMAGED")) throw error;
    await sweepThread(thread, lockToken);
  }
  thread.cache.observeAbsence();
}

/** `ms` is the thread's own idle lifetime, 0 for none, or `undefined` to follow the default. Says whether it exists. */
export async function setLifetime(thread: Thread, ms: number | undefined): Promise<boolean> {
  return (await thread.call("set-ttl", () => [ms ?? "", thread.store.settings.ttlMs], true)) !== undefined;
}
