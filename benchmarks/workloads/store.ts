// What the store's sections share.
import { subscribe, unsubscribe } from "node:diagnostics_channel";
import { type BaseStore, type IndexConfig, InMemoryStore } from "@langchain/langgraph-checkpoint";
import { PostgresStore } from "@langchain/langgraph-checkpoint-postgres/store";
import type { OperationEvent } from "langgraph-redis-delta";
import { RedisStore } from "langgraph-redis-delta/store";
import { percentile, repeat, time } from "../measure/sampling.js";
import type { Subject } from "../measure/subject.js";

export const USER = ["users", "ada"];
export const DIMS = 1536;

/** A stand-in for a model, which takes no time to speak of. The text is the seed. */
function vectorOf(text: string): number[] {
  let state = Number(text) + 1;
  return Array.from({ length: DIMS }, () => (state = (Math.imul(state, 1_664_525) + 1_013_904_223) | 0) / 2 ** 31);
}

export const STAND_IN_INDEX: IndexConfig = {
  dims: DIMS,
  fields: ["seed"],
  embeddings: {
    embedDocuments: async (texts: string[]) => texts.map(vectorOf),
    embedQuery: async (text: string) => vectorOf(text),
  } as IndexConfig["embeddings"],
};

/** Each `place` is a database, a schema or an instance of its own. */
export async function openStore(
  { saver, url }: Subject,
  place: number,
  options: { index?: IndexConfig; cache?: boolean } = {},
): Promise<BaseStore> {
  if (saver === "ours") return RedisStore.fromUrl(`${url}/${place}`, options);
  if (saver === "memory") return new InMemoryStore(options);
  const store = PostgresStore.fromConnString(url, { schema: `place${place}` });
  await store.setup();
  return store;
}

export async function median(action: (round: number) => Promise<unknown>, budgetMs: number): Promise<number> {
  let round = 0;
  return percentile(await repeat(() => time(() => action(round++)), { least: 5, most: 5000, budgetMs }), 0.5);
}

export interface Cost {
  ms: number;
  roundTrips: number;
  /** That Redis sent. */
  bytes: number;
}

export async function costOf(action: () => Promise<unknown>): Promise<Cost> {
  const cost = { ms: 0, roundTrips: 0, bytes: 0 };
  const add = (event: unknown) => {
    cost.roundTrips += (event as OperationEvent).roundTrips;
    cost.bytes += (event as OperationEvent).bytesReceived;
  };
  subscribe("langgraph-redis-delta:operation", add);
  cost.ms = await time(action);
  unsubscribe("langgraph-redis-delta:operation", add);
  return cost;
}
