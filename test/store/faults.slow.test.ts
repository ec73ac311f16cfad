import { RedisStore } from "../../src/store/index.js";
import { seededRandom } from "../support/seeded-random.js";
import { type RedisCluster, startCluster } from "../support/servers/redis-cluster.js";
import { startProxy } from "../support/servers/tcp-proxy.js";
import { modelIndex, runModel } from "./model.js";
import { keysIn, putsOf, useItems } from "./use-items.js";

const items = useItems();
const ADA = ["users", "ada"];
const keyEnding = async (end: string) => (await items.keys()).find((key) => key.endsWith(end));

/** A proxy that now and then cuts a script call short, or drops its reply. */
async function flakyProxy(port: number) {
  const [proxy, random] = [await startProxy(port), seededRandom("cuts")];
  proxy.fate = (chunk) =>
    /evalsha/i.test(String(chunk)) && random.chance(0.06) ? random.pick(["cut", "drop reply"]) : "pass";
  onTestFinished(() => proxy.stop());
  return proxy;
}

describe("on one server", () => {
  const port = () => Number(new URL(items.redis.url).port);

  it("two stores agree with the reference across cut connections", async () => {
    const proxy = await flakyProxy(port());
    const options = { prefix: items.prefix, index: modelIndex(), timeoutMs: 60_000 };
    const stores = [1, 2].map(() => new RedisStore(proxy.url, options));
    expect(await runModel(stores, "cut", 150)).toBeGreaterThan(30);
    expect(proxy.seen.cut * proxy.seen["drop reply"]).toBeGreaterThan(0);
    for (const store of stores) await store.end();
  });

  it("a write that runs again, or late, undoes no later one", async () => {
    const [store, other] = [items.store(), items.store()];
    await store.put(ADA, "first", {});
    const { connection } = (store as any).items.partitions;
    const sent = vi.spyOn(connection, "run");
    await store.batch(["changed", "deleted"].map((key) => ({ namespace: ADA, key, value: { by: "store" } })));
    await store.delete(ADA, "first");
    const calls = [...sent.mock.calls];
    expect(calls).toHaveLength(2);
    await other.batch(["changed", "first"].map((key) => ({ namespace: ADA, key, value: { by: "other" } })));
    await other.delete(ADA, "deleted");
    const before = await other.search(ADA);
    for (const call of calls) await connection.run(...call);
    expect(await other.search(ADA)).toEqual(before);
  });

  it("a put that comes again does not bring back its partition's last item", async () => {
    const store = items.store();
    const { connection } = (store as any).items.partitions;
    const sent = vi.spyOn(connection, "run");
    await store.put(ADA, "only", {});
    const [put] = sent.mock.calls;
    await items.store().deleteNamespace(ADA);
    await connection.run(...put);
    expect(await store.get(ADA, "only")).toBeNull();
    expect(await items.left()).toEqual([]);
    await store.put(ADA, "next", {});
    expect(await items.redis.client.pttl(await keyEnding(":listing"))).toBe(-1);
  });

  it("writes that wait behind one that times out fail too, and the next succeeds", async () => {
    const proxy = await startProxy(port());
    const store = await RedisStore.fromUrl(proxy.url, { prefix: items.prefix, timeoutMs: 1500 });
    proxy.fate = () => "cut";
    const results = await Promise.allSettled(["a", "b", "c"].map((key) => store.put(ADA, key, {})));
    expect(results).toMatchObject(Array(3).fill({ reason: { code: "TIMEOUT" } }));
    proxy.fate = () => "pass";
    await vi.waitFor(() => store.put(ADA, "a", { last: true }), 30_000);
    expect((await store.get(ADA, "a")).value).toEqual({ last: true });
    await store.end();
    await proxy.stop();
  });

  it("a full server refuses a put whole, and allows reading and deleting", async () => {
    const store = items.store({ defaultTTL: 5, refreshOnRead: true });
    await store.batch(putsOf(3, () => ADA));
    await items.redis.client.config("SET", "maxmemory", "1");
    onTestFinished(async () => void (await items.redis.client.config("SET", "maxmemory", "0")));
    const full = { code: "OUT_OF_MEMORY", message: expect.stringContaining("deleteNamespace()") };
    await expect(store.put(ADA, "k0", { n: 9 })).rejects.toMatchObject(full);
    expect((await store.get(ADA, "k0")).value).toEqual({ n: 0 });
    await store.delete(ADA, "k1");
    expect(keysIn(await store.search(ADA))).toEqual(["k0", "k2"]);
    expect(await store.deleteNamespace(ADA)).toBe(2);
    expect(await items.left()).toEqual([]);
  });

  it("damage is named, and a put replaces it", async () => {
    const store = items.store();
    await store.put(ADA, "k", { n: 1 });
    await items.redis.client.hset(await keyEnding("!k"), "value", "garbled");
    const error = { code: "DATA_DAMAGED", message: expect.stringContaining('"k" in ["users", "ada"]') };
    await expect(store.search(ADA)).rejects.toMatchObject(error);
    await store.put(ADA, "k", { n: 2 });
    expect((await store.get(ADA, "k")).value).toEqual({ n: 2 });
  });

  it("evicted items are not found, and repair() restores an evicted listing", async () => {
    const store = items.store();
    await store.batch(putsOf(4, () => ADA));
    await items.redis.client.del(await keyEnding("!k0"), await keyEnding("!k1"));
    await store.put(ADA, "k0", {});
    expect(keysIn(await store.search(ADA)).toSorted()).toEqual(["k0", "k2", "k3"]);
    await items.redis.client.del(await keyEnding(":listing"), await keyEnding(":witness"));
    await store.repair();
    expect(keysIn(await store.search(ADA))).toEqual(["k2", "k3", "k0"]);
    await items.redis.client.del(await keyEnding("!k0"));
    await store.put(ADA, "k0", {});
    expect(await store.deleteNamespace(ADA)).toBe(3);
    expect(await items.left()).toEqual([]);
  });

  it("a newer format is refused by name", async () => {
    const store = items.store();
    await store.put(ADA, "k", {});
    const listing = await keyEnding(":listing");
    await items.redis.client.multi().zremrangebylex(listing, "[h", "(i").zadd(listing, 0, "h3").exec();
    const calls = [store.get(ADA, "k"), store.put(ADA, "j", {}), store.search([]), store.listNamespaces()];
    expect(await Promise.allSettled(calls)).toMatchObject(Array(4).fill({ reason: { code: "FORMAT_TOO_NEW" } }));
  });
});

describe("on a Cluster", () => {
  let cluster: RedisCluster;
  beforeAll(async () => void (cluster = await startCluster()));
  afterAll(() => cluster?.stop());

  it("two stores agree with the reference, one of them across cut connections", async () => {
    const proxies = await Promise.all(cluster.nodes.map(({ port }) => flakyProxy(port)));
    const places = cluster.nodes.map(({ port }, at) => [
      `127.0.0.1:${port}`,
      { host: "127.0.0.1", port: proxies[at].port },
    ]);
    const client = cluster.client({ natMap: Object.fromEntries(places) });
    const options = { prefix: items.prefix, index: modelIndex(), timeoutMs: 60_000 };
    const nodes = cluster.nodes.map(({ port }) => ({ url: `redis://127.0.0.1:${port}` }));
    const stores = [new RedisStore(client, options), await RedisStore.fromCluster(nodes, options)];
    expect(await runModel(stores, "cluster", 150)).toBeGreaterThan(30);
    expect(proxies.some(({ seen }) => seen.cut + seen["drop reply"] > 0)).toBe(true);
    await stores[1].end();
    client.disconnect();
  });

  it.each([
    ["users, id", (n) => ["users", `${n}`]],
    ["id, memories", (n) => [`${n}`, "memories"]],
    ["memories", () => ["memories"]],
    ["memories, users, id", (n) => ["memories", "users", `${n}`]],
  ])("items in [%s] spread over the shards", async (_, namespaceOf) => {
    const store = new RedisStore(cluster.url, { prefix: items.prefix, connection: cluster.connection });
    await store.batch(putsOf(600, namespaceOf));
    for (const { admin } of cluster.nodes)
      expect((await admin.keys(`${items.prefix}:*:item:*`)).length).toBeGreaterThan(110);
    await store.end();
  });

  it("an evicted listing is repaired on every shard", async () => {
    const store = new RedisStore(cluster.url, { prefix: items.prefix, connection: cluster.connection });
    await store.batch(putsOf(400, () => ["memories"]));
    for (const { admin } of cluster.nodes) {
      for (const key of await admin.keys(`${items.prefix}:*:listing`)) await admin.del(key);
    }
    expect(keysIn(await store.search(["memories"], { offset: 398 }))).toEqual(["k398", "k399"]);
    expect(await store.deleteNamespace(["memories"])).toBe(400);
    await store.end();
  });

  it("calls wait for a slot that moves, and lose nothing", async () => {
    const store = new RedisStore(cluster.url, { prefix: "moving", connection: cluster.connection, timeoutMs: 60_000 });
    await store.batch(putsOf(5, () => ADA));
    const [listing] = (await Promise.all(cluster.nodes.map(({ admin }) => admin.keys("moving:*:listing")))).flat();
    const { slot, owner } = await cluster.placeOf(listing);
    const finish = await cluster.beginMove(
      slot,
      owner,
      cluster.nodes.find((node) => node !== owner),
    );
    await Promise.all([store.put(ADA, "new", {}), store.delete(ADA, "k0"), store.put(ADA, "k1", {}), finish()]);
    expect(keysIn(await store.search(ADA))).toEqual(["k1", "k2", "k3", "k4", "new"]);
    await store.end();
  });
});
