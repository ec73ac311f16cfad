import type { CheckpointMetadata } from "@langchain/langgraph-checkpoint";
import { LRUCache } from "lru-cache";
import { quote, RedisDeltaError } from "../errors.js";
import { type Address, addressName } from "../format/address.js";
import { recordSetAt } from "../log/history.js";
import { read, type Reader } from "../log/reader.js";
import type { Thread } from "../log/thread.js";

const REMEMBERED_CHARACTERS = 1024 * 1024;
const ENTRY_CHARACTERS = 64;
/** Under `durability: "exit"`, a run from nothing begins with an empty checkpoint of this step, and gives it no parent. */
const STUB_STEP = -2;

const nameOf = (thread: Thread, address: Address): string => `${thread.id.length}:${thread.id}${addressName(address)}`;
const anyIn = (namespace: string): Address => ({ namespace, id: "" });

/**
 * The checkpoints that callers asked for and did not get. LangGraph starts a run from nothing when that happens, and its
 * checkpoints would replace the conversation as the head. Only this process can tell such a run from one that read its
 * parent just before a prune, and so has the whole state.
 */
export class MissedCheckpoints {
  private readonly ids = new LRUCache<string, string>({
    maxSize: REMEMBERED_CHARACTERS,
    sizeCalculation: (id, name) => id.length + name.length + ENTRY_CHARACTERS,
  });

  note(thread: Thread, address: Address): void {
    this.ids.set(nameOf(thread, address), address.id);
    this.ids.set(nameOf(thread, anyIn(address.namespace)), address.id);
  }

  /** For a checkpoint that may come from such a run, a promise that rejects if it would hide a stored one. */
  check(
    thread: Thread,
    namespace: string,
    parentId: string | undefined,
    metadata: CheckpointMetadata | undefined,
  ): Promise<void> | undefined {
    if (this.ids.size === 0 || (parentId === undefined && metadata?.step !== STUB_STEP)) return undefined;
    const missed = this.ids.get(nameOf(thread, { namespace, id: parentId ?? "" }));
    return missed === undefined ? undefined : assertStored(thread, { namespace, id: missed });
  }
}

/** The checkpoint may have been on its way when it was asked for. And where there is no head, there is none to lose. */
async function assertStored(thread: Thread, { namespace, id }: Address): Promise<void> {
  const hides = async (reader: Reader): Promise<boolean> =>
    !(await reader.find(namespace, id))?.checkpoint && (await recordSetAt(reader, namespace)) !== undefined;
  if (!(await read(thread, hides))) return;
  const problem = `The run started from checkpoint ${quote(id)}, which was pruned or never stored`;
  const next = "The latest checkpoint is unchanged. Continue from it, or from one that getStateHistory() lists.";
  throw new RedisDeltaError("ANCESTOR_MISSING", `${problem}. ${next}`);
}
