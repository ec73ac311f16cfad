import { watchOperations } from "../support/watch-operations.js";
import { keysIn, putsOf, useItems } from "./use-items.js";

const items = useItems();
const ADA = ["users", "ada"];

async function storeOf(values: Record<string, object>) {
  const store = items.store();
  await store.batch(Object.entries(values).map(([key, value]) => ({ namespace: ADA, key, value })));
  return store;
}

const FIELDS = {
  nine: 9,
  ten: 10,
  big: 11n,
  nineAsText: "9",
  january: "2026-01-31",
  march: "2026-03-01T10:00:00Z",
  date: new Date("2026-02-15"),
  nothing: null,
  empty: "",
  blank: " ",
  list: [],
  listOfOne: [1],
  no: false,
  nan: NaN,
  missing: undefined,
};

it.each([
  [{ $gte: "2026-02-01" }, ["nineAsText", "march", "date"]],
  [{ $gte: "2026-01-01", $lt: "2026-02-01" }, ["january"]],
  [{ $lt: 10 }, ["nine", "nineAsText"]],
  [{ $lte: 0 }, []],
  [{ $gte: "9.5", $lt: "1e3" }, ["ten", "big"]],
  [{ $gt: 10, $lte: 11 }, ["big"]],
  [{ $gt: new Date("2026-02-01") }, ["march", "date"]],
  [{ $gt: Date.parse("2026-02-01") }, ["date"]],
  [{ $lt: true }, ["no"]],
  [{ $gte: null }, []],
  [{ $in: [NaN, 9, []] }, ["nine", "list", "nan"]],
  [{ $or: [10, { $lt: 10 }] }, ["nine", "ten", "nineAsText"]],
])("the condition %o holds for %j", async (condition, keys) => {
  const store = await storeOf(Object.fromEntries(Object.entries(FIELDS).map(([key, field]) => [key, { field }])));
  expect(keysIn(await store.search(ADA, { filter: { field: condition } }))).toEqual(keys);
});

it.each([
  [{ tags: ["a", "b"] }, ["full"]],
  [{ tags: [] }, ["empty"]],
  [{ meta: {} }, ["empty"]],
  [{ meta: { $in: [{ by: "x|*" }] } }, ["full"]],
  [{ "meta.by": "x|*" }, ["full"]],
  [{ "meta.by.": "x|*" }, []],
  [{ at: new Date(5) }, ["full"]],
  [{ at: { $exists: false } }, ["empty"]],
  [{ constructor: { $exists: true } }, []],
  [{ link: { $eq: { $ref: "a" } } }, ["full"]],
  [{ $or: [{ tags: [] }, { "meta.by": "x|*" }] }, ["full", "empty"]],
  [{ $or: [{ tags: [] }, { "meta.by": "x|*" }], at: { $exists: true } }, ["full"]],
  [{ $and: [{ meta: {} }, { $or: [{ tags: [] }, { tags: null }] }] }, ["empty"]],
  [{ $and: [{ meta: {} }, { at: new Date(5) }] }, []],
  [{ $or: [] }, []],
])("the filter %j finds %j", async (filter, keys) => {
  const full = { tags: ["a", "b"], meta: { by: "x|*" }, at: new Date(5), link: { $ref: "a" } };
  const store = await storeOf({ full, empty: { tags: [], meta: {} } });
  expect(keysIn(await store.search(ADA, { filter }))).toEqual(keys);
});

it.each<[any, string]>([
  [{ $nor: [{ n: 1 }] }, '"$nor"'],
  [{ $gt: 1 }, '"$gt"'],
  [{ $or: [{ n: { $regex: "x" } }] }, '"$regex"'],
  [{ n: { $gt: 1, unit: "m" } }, '"unit"'],
  [{ meta: { stars: { $gt: 3 } } }, "by its path"],
  [{ $or: { n: 1 } }, "takes an array"],
  [{ $and: [1] }, "must be an object"],
  [{ n: { $nin: 1 } }, "take an array"],
  [new Map([["n", 1]]), "must be an object"],
])("the filter %j is refused", async (filter, cause) => {
  const error = { code: "INVALID_ARGUMENT", message: expect.stringContaining(cause) };
  await expect(items.store().search(ADA, { filter })).rejects.toMatchObject(error);
});

function wrapped(times: number, wrap: (inner: any) => any) {
  let filter = { n: 1 };
  for (let level = 0; level < times; level++) filter = wrap(filter);
  return filter;
}

it.each([
  ["a value nested a million deep", () => wrapped(1e6, (n) => ({ n }))],
  ["$and nested a million deep", () => wrapped(1e6, (inner) => ({ $and: [inner] }))],
  ["shared objects", () => wrapped(100, (inner) => ({ a: inner, b: inner }))],
  ["shared lists", () => ({ n: { $in: wrapped(100, (inner) => [inner, inner]) } })],
  ["shared filters", () => wrapped(100, (inner) => ({ $or: [inner, inner] }))],
  ["itself", () => wrapped(1, (inner) => Object.assign(inner, { n: inner }))],
  ["a sparse list of billions", () => ({ n: { $in: Array(4e9) } })],
])("a filter that holds %s is refused before Redis is asked", async (_, make) => {
  const { roundTrips } = await watchOperations(() =>
    expect(items.store().search(ADA, { filter: make() })).rejects.toMatchObject({ code: "LIMIT_EXCEEDED" }),
  );
  expect(roundTrips).toBe(0);
});

it("takes a long list, and keeps its own copy of it", async () => {
  const store = await storeOf({ k: { n: 199_999 } });
  const list = [...Array(200_000).keys()];
  const searching = store.search(ADA, { filter: { n: { $in: list } } });
  list.length = 0;
  expect(keysIn(await searching)).toEqual(["k"]);
});

it("fetches only its results the second time, yet sees every change", async () => {
  const [store, other] = [items.store(), items.store()];
  await other.batch(
    putsOf(
      100,
      () => ADA,
      (n) => ({ topic: n % 50, text: "x".repeat(1000) }),
    ),
  );
  const search = () => store.search(ADA, { filter: { topic: 9 } });
  (await search())[0].value.topic = "changed by the caller";
  const { received } = await watchOperations(async () => expect(keysIn(await search())).toEqual(["k9", "k59"]));
  expect(received).toBeLessThan(3000);
  await other.put(ADA, "k0", { topic: 9 });
  await other.put(ADA, "k9", { topic: 0 });
  await other.delete(ADA, "k59");
  await other.put(ADA, "new", { topic: 9 });
  expect(keysIn(await search())).toEqual(["k0", "new"]);
});
