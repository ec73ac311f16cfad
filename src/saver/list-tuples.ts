import type { CheckpointTuple } from "@langchain/langgraph-checkpoint";
import { justAbove, listAllSlots, listSlots } from "../store/list-slots.js";
import { loadSlots } from "../store/read-checkpoint.js";
import type { Slot } from "../store/slot.js";
import type { Thread } from "../store/thread.js";
import { matchesFilter, toTuple } from "./tuples.js";

export interface Query {
  /** All namespaces when absent. */
  readonly namespace: string | undefined;
  readonly id: string | undefined;
  readonly before: string | undefined;
  readonly filter: object | undefined;
  /** How many the caller wants at most, which sizes the first page. */
  readonly limit: number;
}

const FIRST_PAGE = 16;
const MAX_GROUP = 32;
const GROUP_BYTES = 8 * 1024 * 1024;

/** The checkpoints of one thread that match, newest first. Values are loaded in groups that grow as the caller reads on. */
export async function* listTuples(thread: Thread, threadId: unknown, query: Query): AsyncGenerator<CheckpointTuple> {
  const { namespace, id, filter } = query;
  if (id !== undefined && query.before !== undefined && id >= query.before) return;
  const before = id === undefined ? query.before : justAbove(id);
  const page = id === undefined ? Math.min(Math.ceil(query.limit) + 1, FIRST_PAGE) : 2;
  const slots =
    namespace === undefined ? listAllSlots(thread, before, page) : listSlots(thread, namespace, before, page);
  let group: Slot[] = [];
  let groupSize = 1;
  let left = query.limit;
  async function* flush(): AsyncGenerator<CheckpointTuple> {
    const held = thread.cache.bytes;
    for await (const loaded of loadSlots(thread, group)) {
      left--;
      yield await toTuple(thread, threadId, loaded);
    }
    group = [];
    groupSize = thread.cache.bytes - held > GROUP_BYTES ? Math.ceil(groupSize / 2) : Math.min(2 * groupSize, MAX_GROUP);
    thread.cache.shrinkTo(Math.max(thread.store.settings.cacheBytes / 4, 4 * GROUP_BYTES));
  }
  for await (const slot of slots) {
    if (id !== undefined && slot.id !== id) break;
    if (!slot.checkpoint || !(await matchesFilter(thread, slot.checkpoint, filter))) continue;
    if (group.push(slot) >= Math.min(groupSize, left)) yield* flush();
  }
  yield* flush();
}
