import { Redis } from "ioredis";
import { RedisStore } from "../../src/store/index.js";
import { serverCost } from "../support/inspect-redis.js";
import { hashEmbeddings } from "./embeddings.js";
import { keysIn, putsOf, useItems } from "./use-items.js";

const items = useItems();
const ADA = ["users", "ada"];
const keysLike = (pattern: string) => items.redis.client.keys(`${items.prefix}:${pattern}`);
const evict = async (pattern: string) => items.redis.client.del(await keysLike(pattern));
const scansOf = async (work) => (await serverCost(items.redis.client, work)).scans;

async function configure(name: string, value: string) {
  const [, before] = (await items.redis.client.config("GET", name)) as string[];
  await items.redis.client.config("SET", name, value);
  const restore = async () => void (await items.redis.client.config("SET", name, before));
  onTestFinished(restore);
  return restore;
}

beforeEach(async () => {
  await items.redis.client.flushall();
  await items.redis.client.config("RESETSTAT");
});

describe.each([
  ["expire", { defaultTTL: 60 }],
  ["last", {}],
])("when the listing of items that %s is evicted", (_, options) => {
  let store: RedisStore;
  beforeEach(async () => {
    store = items.store({ ...options, index: { dims: 7, embeddings: hashEmbeddings() } });
    await store.batch(putsOf(3, () => ADA));
    await store.search(ADA, { query: "warm" });
    await evict("*:listing");
  });

  it.each([
    ["deleteNamespace", () => store.deleteNamespace(ADA), 3],
    ["a search", async () => keysIn(await store.search(ADA)), ["k0", "k1", "k2"]],
    ["a filter", async () => keysIn(await store.search([], { filter: { n: 1 } })), ["k1"]],
    ["a query", async () => (await store.search(ADA, { query: "any" })).length, 3],
    ["listNamespaces", () => store.listNamespaces(), [ADA]],
  ])("%s finds them, and only it scans", async (__, call, expected) => {
    expect(await call()).toEqual(expected);
    expect(await scansOf(() => items.store().search([]))).toBe(0);
  });

  it("writes in between do not hide the loss", async () => {
    await store.put(ADA, "new", {});
    await store.delete(ADA, "new");
    await store.get(ADA, "k0", { refreshTTL: true });
    expect(await store.deleteNamespace(ADA)).toBe(3);
    expect(await items.left()).toEqual([]);
  });

  it("thirty searches share one scan, on a full server too", async () => {
    await configure("maxmemory", "1");
    const search = async () => expect(await store.search([])).toHaveLength(3);
    expect(await scansOf(() => Promise.all(Array.from({ length: 30 }, search)))).toBe(1);
  });

  it("a search says so while Redis refuses the repair", async () => {
    const restore = await configure("min-replicas-to-write", "1");
    const error = { code: "DATA_DAMAGED", message: expect.stringContaining("refuses the writes") };
    await expect(store.search(ADA)).rejects.toMatchObject(error);
    await restore();
    expect(await store.search(ADA)).toHaveLength(3);
  });

  it.each([
    [1, { value: [{ key: "k0" }, { key: "k1" }, { key: "k2" }] }],
    [Infinity, { reason: { code: "OUT_OF_MEMORY" } }],
  ])("and again during %d repairs, a search is whole or fails", async (times, outcome) => {
    const { partitions } = (store as any).items;
    const relist = partitions.relist.bind(partitions);
    vi.spyOn(partitions, "relist").mockImplementation(async (...args) => {
      await relist(...args);
      if (times-- <= 0) return;
      await evict("*:listing");
      await items.store().delete(ADA, "other");
    });
    expect(await Promise.allSettled([store.search(ADA)])).toMatchObject([outcome]);
  });
});

it("erases every item that volatile-lru has left", async () => {
  const { client } = items.redis;
  const store = items.store({ defaultTTL: 60 });
  await store.batch(
    putsOf(
      2000,
      () => ["memories"],
      () => ({ text: "x".repeat(2000) }),
    ),
  );
  await configure("maxmemory-policy", "volatile-lru");
  let limit = Number(/used_memory:(\d+)/.exec(await client.info("memory"))[1]);
  const restore = await configure("maxmemory", `${limit}`);
  while ((await keysLike("*:listing")).length === 32) await client.config("SET", "maxmemory", `${(limit -= 100_000)}`);
  await restore();
  const left = (await keysLike("*:item:*")).length;
  expect(left).toBeGreaterThan(0);
  expect(await store.search([], { limit: Infinity })).toHaveLength(left);
  await store.deleteNamespace(["memories"]);
  expect(await items.left()).toEqual([]);
});

it("erases without a scan, unless the server may have evicted a witness too", async () => {
  const store = items.store();
  await store.batch([...putsOf(3, () => ADA), ...putsOf(1, () => ["users", "adam"]), ...putsOf(1, () => ["other"])]);
  expect(await scansOf(() => store.deleteNamespace(["other"]))).toBe(0);
  await configure("maxmemory-policy", "allkeys-lru");
  await evict("*:listing");
  await evict("*:witness");
  expect(await store.deleteNamespace(ADA)).toBe(3);
  expect(await keysLike("*:item:*")).toEqual([expect.stringContaining("adam")]);
});

it.each([
  ["it has too few replicas", async () => (await configure("min-replicas-to-write", "1"), items.redis.client)],
  ["it is full", async () => (await configure("maxmemory", "1"), items.redis.client)],
  [
    "the user may only read",
    async () => {
      await items.redis.client.call("ACL", "SETUSER", "reader", "on", ">password", "~*", "+@all", "-@write");
      const client = new Redis(items.redis.url, { username: "reader", password: "password" });
      onTestFinished(() => client.disconnect());
      return client;
    },
  ],
])("reads past expired and evicted items while Redis refuses writes, because %s", async (_, refuse) => {
  const index = { dims: 7, embeddings: hashEmbeddings() };
  const writer = items.store({ index, defaultTTL: 60 });
  await writer.batch(putsOf(200, () => [...ADA, "notes", "kept"]));
  // One call, so that no later write can sweep the lines away.
  await writer.batch(putsOf(40, () => [...ADA, "notes", "brief"]).map((put) => ({ ...put, ttl: 0.002 })));
  await expect.poll(() => keysLike("*brief*")).toEqual([]);
  await evict("*!k199");
  const store = new RedisStore(await refuse(), { prefix: items.prefix, index, refreshOnRead: true });
  expect(keysIn(await store.search(ADA, { limit: 2 }))).toEqual(["k0", "k1"]);
  expect(keysIn(await store.search(ADA, { offset: 197 }))).toEqual(["k197", "k198"]);
  expect(keysIn(await store.search(ADA, { filter: { n: 7 } }))).toEqual(["k7"]);
  expect(keysIn(await store.search(ADA, { order: "newest", limit: 1 }))).toEqual(["k198"]);
  expect(await store.search(ADA, { query: "any", limit: 999 })).toHaveLength(199);
  expect(await store.listNamespaces()).toEqual([[...ADA, "notes", "kept"]]);
  expect(await store.get([...ADA, "notes", "kept"], "k0")).toMatchObject({ value: { n: 0 } });
});
