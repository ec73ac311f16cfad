import type { Store } from "../savers/stores.js";
import { COMPACT_EVERY, type UPKEEP } from "../upkeep.js";
import type { WorkloadName } from "../workloads/conversation.js";
import { converse, openEmpty, type Target } from "./target.js";

export interface StorageCase {
  workload: WorkloadName;
  newSaverEachTurn: boolean;
  upkeep: keyof typeof UPKEEP;
}

export interface StorageJob extends Target, StorageCase {
  lengths: number[];
}

export interface Weight {
  turns: number;
  storedBytes: number;
  textBytes: number;
}

async function weighThread(job: StorageJob, store: Store, turns: number): Promise<Weight> {
  const conversation = converse(job, job.workload);
  const { threadId } = conversation;
  const turnsPerSaver = job.newSaverEachTurn ? 1 : turns;
  while (conversation.turns < turns) {
    await conversation.talk(await conversation.graphOn(store.newSaver!()), turnsPerSaver);
    const due = job.upkeep === "compact-often" && conversation.turns % COMPACT_EVERY === 0;
    if (due) await store.newSaver!().compact(threadId);
  }
  if (job.upkeep === "prune") await store.newSaver!().prune(threadId, { keepLast: 1 });
  if (job.upkeep === "prune" || job.upkeep === "compact") await store.newSaver!().compact(threadId);
  await conversation.read(await conversation.graphOn(store.newSaver!()));
  return { turns, textBytes: conversation.prose.written, storedBytes: (await store.drain())! };
}

export async function measureStorage(job: StorageJob): Promise<Weight[]> {
  const store = await openEmpty(job);
  const weights: Weight[] = [];
  for (const turns of job.lengths) weights.push(await weighThread(job, store, turns));
  return weights;
}
