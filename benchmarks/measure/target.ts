import { CHANNELS } from "../savers/channels.js";
import { CONTENDERS, type SaverName } from "../savers/contenders.js";
import { openStore, type Store } from "../savers/stores.js";
import { Conversation, type ConversationOptions, type WorkloadName } from "../workloads/conversation.js";

/** Which saver a job measures, and where its server is. */
export interface Target {
  saver: SaverName;
  url?: string | undefined;
  /** The same server without the proxy, when `url` has one. */
  meterUrl?: string | undefined;
}

export async function openEmpty({ saver, url, meterUrl }: Target): Promise<Store> {
  const store = await openStore(CONTENDERS[saver].store, url, meterUrl);
  await store.drain();
  return store;
}

export function converse({ saver }: Target, workload: WorkloadName, options?: ConversationOptions): Conversation {
  return new Conversation(workload, { channel: CHANNELS[CONTENDERS[saver].channel], ...options });
}
