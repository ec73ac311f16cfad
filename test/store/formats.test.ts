import { createReadStream, readFileSync } from "node:fs";
import { readItems } from "../../src/cli/store/export-file.js";
import { RedisStore } from "../../src/store/index.js";
import { collect } from "../support/collect.js";
import { useRedis } from "../support/use-redis.js";
import { ITEMS, optionsFor } from "./fixture.js";

const redis = useRedis();
const fixture = (name: string) => new URL(`../fixtures/${name}.jsonl`, import.meta.url);
// The fixture's serde is LangGraph's JSON inside, which turns a date into text.
const contentOf = ({ namespace, key, value }: any) => ({
  namespace,
  key,
  ...value,
  at: value.at && new Date(value.at),
});
beforeEach(() => redis.client.flushall());

async function expectEveryItem(store: RedisStore) {
  expect((await store.search([])).map(contentOf)).toEqual(ITEMS.map(contentOf));
  for (const item of ITEMS) expect(contentOf(await store.get(item.namespace, item.key))).toEqual(contentOf(item));
  const [best] = await store.search(["users", "ada"], { query: "green" });
  expect([best.key, best.score]).toEqual(["drink", expect.closeTo(1)]);
}

async function load(format: number) {
  for (const line of readFileSync(fixture(`store-${format}`), "utf8")
    .trim()
    .split("\n")) {
    const [command, key, ...args] = JSON.parse(line);
    await redis.client.call(command, key, ...args.map((arg) => Buffer.from(arg, "base64")));
  }
}

async function formats(): Promise<string[]> {
  const listings = await redis.client.keys("langgraph:*:listing");
  const headers = await Promise.all(listings.map((key) => redis.client.zrangebylex(key, "[h", "(i")));
  return [...new Set(headers.map(([header]) => header.split(" ")[0]))];
}

it("leaves a store in format 1 until it writes to it, and notices an eviction from its first search on", async () => {
  await load(1);
  const store = new RedisStore(redis.client, optionsFor(false));
  await expectEveryItem(store);
  expect(await formats()).toEqual(["h1"]);
  await store.batch(ITEMS);
  expect(await formats()).toEqual(["h2"]);
  const sealed = new RedisStore(redis.client, optionsFor(true));
  await sealed.search([]);
  await redis.client.del(await redis.client.keys("sealed:*:listing"));
  await expectEveryItem(sealed);
});

it.each([
  [1, false],
  [1, true],
  [2, false],
  [2, true],
])("opens, changes and erases a store of format %i (with a serde: %s)", async (format, sealed) => {
  const options = optionsFor(sealed);
  await load(format);
  const store = new RedisStore(redis.client, options);
  await expectEveryItem(store);
  await store.batch(ITEMS);
  await expectEveryItem(store);
  expect((await store.deleteNamespace(["users"])) + (await store.deleteNamespace(["memories"]))).toBe(ITEMS.length);
  expect(await redis.client.keys(`${options.prefix}:*:item:*`)).toEqual([]);
});

it("imports an export of version 1", async () => {
  const store = new RedisStore(redis.client, optionsFor(false));
  const puts = (await collect(readItems(createReadStream(fixture("store-export-1"))))).map((put) => ({
    ...put,
    kind: "add",
  }));
  const { items } = store as any;
  await items.writes.write(
    items.operation("import"),
    puts.map(({ address }) => address),
    async () => puts,
  );
  await expectEveryItem(store);
});
