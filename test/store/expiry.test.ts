import { serverCost } from "../support/inspect-redis.js";
import { keysIn, putsOf, useItems } from "./use-items.js";

const items = useItems();
const ADA = ["users", "ada"];
const BRIEF = 0.002;
const itemKeys = async () => (await items.keys()).filter((key) => key.includes(":item:"));
const ttlOf = async (end: string) => items.redis.client.pttl((await items.keys()).find((key) => key.endsWith(end)));

it("leaves only witnesses once every item has expired, and the next search takes those", async () => {
  await items.store({ defaultTTL: BRIEF }).batch(putsOf(100, (n) => ["users", `u${n}`]));
  await expect.poll(async () => (await items.keys()).filter((key) => !key.endsWith(":witness"))).toEqual([]);
  expect((await serverCost(items.redis.client, () => items.store().search([]))).scans).toBe(0);
  expect(await items.keys()).toEqual([]);
});

it("leaves no line or namespace of expired items beside one that lasts", async () => {
  const store = items.store({ defaultTTL: BRIEF });
  await store.put([...ADA, "notes"], "lasting", {}, { ttl: null });
  await store.batch(putsOf(600, (n) => [...ADA, "notes", `fleeting${n % 2}`]));
  await expect.poll(itemKeys).toHaveLength(1);
  expect(await store.listNamespaces()).toEqual([[...ADA, "notes"]]);
  expect(await items.text()).not.toContain("fleeting");
  expect(await ttlOf(":listing")).toBe(-1);
});

it("lets a listing live as long as the last of its items", async () => {
  const store = items.store();
  await store.put(ADA, "short", {}, { ttl: 1 });
  await store.put(ADA, "long", {}, undefined, { ttl: 100 });
  expect(await ttlOf(":listing")).toBeGreaterThan(90 * 60_000);
  await store.put(ADA, "long", {});
  expect([await ttlOf(":listing"), await ttlOf("!long")]).toEqual([-1, -1]);
  await store.delete(ADA, "long");
  expect(await ttlOf(":listing")).toSatisfy((ms) => ms > 0 && ms <= 60_000);
});

it("renews the items that a read returns, each by its own TTL, and only when asked", async () => {
  const { client } = items.redis;
  const store = items.store({ refreshOnRead: true });
  for (const key of ["a", "b"]) await store.put(ADA, key, { key }, { ttl: 10 });
  const deadlines = async () =>
    Promise.all((await itemKeys()).map(async (key) => Number(await client.hget(key, "deadline"))));
  const before = await deadlines();
  await expect.poll(Date.now).toBeGreaterThan(before[1] - 600_000 + 5);
  await store.get(ADA, "a", { refreshTTL: false });
  await items.store().search(ADA);
  expect(await deadlines()).toEqual(before);
  expect(keysIn(await store.search(ADA, { filter: { key: "b" } }))).toEqual(["b"]);
  expect((await deadlines()).map((ms, at) => ms > before[at])).toEqual([false, true]);
  await store.get(ADA, "a");
  expect((await deadlines())[0]).toBeGreaterThan(before[0]);
  const listing = (await items.keys()).find((key) => key.endsWith(":listing"));
  expect(await client.zlexcount(listing, "[x", "(y")).toBe(2);
  expect(await ttlOf(":listing")).toBeGreaterThanOrEqual((await ttlOf("!a")) - 1);
});

it.each([20, 300])("copies every lasting item of a source that loses %i others meanwhile", async (lost) => {
  const source = items.store({ prefix: `${items.prefix}-source` });
  const puts = putsOf(600, () => ADA);
  await source.batch(puts);
  const search = source.search.bind(source);
  vi.spyOn(source, "search").mockImplementation(async (prefix, options) => {
    if (options.offset > 0) await source.batch(puts.slice(0, lost).map((put) => ({ ...put, value: null })));
    return search(prefix, options);
  });
  expect(await items.store().copyFrom(source)).toEqual({ copied: 600, skipped: 0 });
});
