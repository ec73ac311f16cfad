import { Redis } from "ioredis";
import { createClient } from "redis";
import { RedisStore } from "../../src/store/index.js";
import { asUser, RULES } from "../faults/support/acl-user.js";
import { startNode } from "../support/servers/redis-node.js";
import { startSentinel } from "../support/servers/redis-sentinel.js";
import { hasServer } from "../support/servers/redis-server.js";
import { modelIndex, runModel } from "./model.js";
import { keysIn, putsOf } from "./use-items.js";

const options = () => ({ index: modelIndex(), refreshOnRead: true, timeoutMs: 60_000 });

for (const flavor of ["redis-6.2", "redis-8", "valkey"] as const) {
  it.runIf(await hasServer(flavor))(`works on ${flavor} as the documented ACL user, through both clients`, async () => {
    const node = await startNode({ flavor });
    onTestFinished(() => node.stop());
    const { url } = await asUser({ url: node.url, nodes: [node] }, "app", RULES.saver);
    const ioredis = new Redis(url, { keyPrefix: "langgraph:app:", stringNumbers: true });
    const nodeRedis = await createClient({ url }).connect();
    const stores = [
      new RedisStore(ioredis, { ...options(), prefix: "p" }),
      new RedisStore(nodeRedis, { ...options(), prefix: "langgraph:app:p", defaultTTL: 60 }),
    ];
    expect(await runModel(stores, flavor, 40)).toBeGreaterThan(5);
    await node.admin.del(await node.admin.keys("*:listing"));
    await stores[0].batch(putsOf(300, () => ["paged", "a"]));
    expect(keysIn(await stores[1].search(["paged"], { offset: 299 }))).toEqual(["k299"]);
    await node.admin.config("SET", "maxmemory", "1");
    await expect(stores[0].put(["users"], "k", {})).rejects.toMatchObject({ code: "OUT_OF_MEMORY" });
    for (const [root] of await stores[0].listNamespaces({ maxDepth: 1 })) await stores[1].deleteNamespace([root]);
    expect(await node.admin.keys("*:item:*")).toEqual([]);
    for (const store of stores) await store.end();
    ioredis.disconnect();
    nodeRedis.destroy();
  });
}

it("works through Sentinel, and acknowledges a put once a replica holds it", async () => {
  const sentinel = await startSentinel({ replicas: 1 });
  onTestFinished(() => sentinel.stop());
  const store = await RedisStore.fromUrl(sentinel.url, { connection: sentinel.connection, minReplicas: 1 });
  await store.put(["users", "ada"], "k", { n: 1 });
  expect(await sentinel.nodes[1].admin.keys("*:item:*")).toHaveLength(1);
  expect(await store.search(["users"])).toMatchObject([{ value: { n: 1 } }]);
  await store.end();
});
