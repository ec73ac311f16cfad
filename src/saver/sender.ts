import { TASKS } from "@langchain/langgraph-checkpoint";
import { EMPTY_LIST } from "../delta/node.js";
import { append, type Claim } from "../log/append.js";
import type { Change } from "../log/change.js";
import { growthOf, type OnWritten } from "../log/growth.js";
import type { Sealer } from "../log/sealer.js";
import type { ThreadState } from "../log/thread.js";
import type { Send } from "../log/write-queue.js";
import type { Claims } from "../owners/claims.js";

/** Whether more is likely to follow the change: it leaves a node to run, and is no interrupt or error. */
function isMidTurn(change: Change): boolean {
  if (change.namespace !== "") return true;
  if (change.kind === "writes") return change.values.every(({ index }) => index >= 0);
  return change.values.some(({ channel, node }) =>
    channel === TASKS ? node !== EMPTY_LIST : channel === "__start__" || channel.startsWith("branch:"),
  );
}

/** How the saver stores a batch of writes: under its lock and for its owner, and with the upkeep that follows. */
export function sender(claims: Claims, sealer: Sealer, onWritten: OnWritten | undefined): Send {
  return (thread, changes, { lockToken, owner, erasureToken, guard }) => {
    const store = async (claim: Claim | undefined): Promise<ThreadState> => {
      const written = await append(thread, changes, { lockToken, claim, guard });
      const { view, state } = thread.cache;
      sealer.note(thread, isMidTurn(changes.at(-1)!));
      if (view) onWritten?.(thread.id, growthOf(view), written);
      // The thread may have been deleted since.
      return state ?? { owner: undefined, ttl: undefined, updated: Date.now() };
    };
    return claims.write(thread, owner, changes, store, erasureToken);
  };
}
