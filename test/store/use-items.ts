import { Annotation, type BaseStore, START, StateGraph } from "@langchain/langgraph";
import { RedisStore } from "../../src/store/index.js";
import type { RedisOptions } from "../support/servers/redis-server.js";
import { useKeyspace } from "../support/use-keyspace.js";

/** A keyspace in which each `store()` is a new, cold instance on the test's prefix. */
export function useItems(options?: RedisOptions) {
  const keyspace = useKeyspace(options);
  const { redis } = keyspace;
  // Not a spread, which would read `prefix` before any test has one.
  return Object.assign(keyspace, {
    store: (storeOptions?: object) => new RedisStore(redis.client, { prefix: keyspace.prefix, ...storeOptions }),
    /** The keys, but for listings that hold no line and will expire. */
    async left() {
      const isSpent = async (key) =>
        key.endsWith(":listing") &&
        (await redis.client.pttl(key)) > 0 &&
        (await redis.client.zrange(key, 0, -1)).every((member) => /^[hw]/.test(member));
      const keys = await keyspace.keys();
      const spent = await Promise.all(keys.map(isSpent));
      return keys.filter((_, at) => !spent[at]);
    },
  });
}

/** What `work` gives in a node of a graph, on that node's `config.store`. */
export async function inGraph(store: RedisStore, work: (store: BaseStore) => Promise<unknown>): Promise<any> {
  const graph = new StateGraph(Annotation.Root({ result: Annotation<unknown> }))
    .addNode("work", async (_, config) => ({ result: await work(config.store) }))
    .addEdge(START, "work")
    .compile({ store });
  return (await graph.invoke({ result: null })).result;
}

export const keysIn = (items: { key: string }[]) => items.map(({ key }) => key);
export const putsOf = (count: number, namespaceOf: (n: number) => string[], valueOf: any = (n) => ({ n })) =>
  Array.from({ length: count }, (_, n) => ({ namespace: namespaceOf(n), key: `k${n}`, value: valueOf(n) }));
