import type { CheckpointTuple } from "@langchain/langgraph-checkpoint";
import { justAbove, listAllSlots, listSlots } from "../store/list-slots.js";
import { loadSlot } from "../store/read-checkpoint.js";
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

/** The checkpoints of one thread that match, newest first. Values are loaded only as each is asked for. */
export async function* listTuples(thread: Thread, threadId: unknown, query: Query): AsyncGenerator<CheckpointTuple> {
  const { namespace, id, filter } = query;
  if (id !== undefined && query.before !== undefined && id >= query.before) return;
  const before = id === undefined ? query.before : justAbove(id);
  const page = id === undefined ? Math.min(Math.ceil(query.limit) + 1, FIRST_PAGE) : 2;
  const slots =
    namespace === undefined ? listAllSlots(thread, before, page) : listSlots(thread, namespace, before, page);
  for await (const slot of slots) {
    if (id !== undefined && slot.id !== id) return;
    if (!slot.checkpoint || !(await matchesFilter(thread, slot.checkpoint, filter))) continue;
    const loaded = await loadSlot(thread, slot);
    if (loaded) yield await toTuple(thread, threadId, loaded);
  }
}
