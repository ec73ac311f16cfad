import { InMemoryStore } from "@langchain/langgraph-checkpoint";
import { watchOperations } from "../support/watch-operations.js";
import { hashEmbeddings, vectorOf } from "./embeddings.js";
import { inGraph, keysIn, putsOf, useItems } from "./use-items.js";

const items = useItems();
const ADA = ["users", "ada"];
const indexed = (more = {}, options = {}) =>
  items.store({ index: { dims: 7, embeddings: hashEmbeddings(), fields: ["text"], ...more }, ...options });
const notes = (count: number) =>
  putsOf(
    count,
    () => ADA,
    (n) => ({ n, text: `note ${n}` }),
  );

it.each([
  "$",
  "a",
  "list",
  "list[*].b",
  "list[-1].b",
  "list[0]",
  "list[9]",
  "*",
  "{a,deep.c}",
  "deep.c",
  "none.x",
  "n",
])("embeds what InMemoryStore does for the field %s", async (field) => {
  const [ours, theirs] = [hashEmbeddings(), hashEmbeddings()];
  const value = { a: "x", n: 0, list: [{ b: "y" }, { b: "z" }, {}, { b: true }], deep: { c: ["w"] }, nothing: null };
  await indexed({ embeddings: ours, fields: [field] }).put(ADA, "k", value);
  await new InMemoryStore({ index: { dims: 7, embeddings: theirs as any, fields: [field] } }).put(ADA, "k", value);
  expect(ours.calls.map((texts) => texts.toSorted())).toEqual(theirs.calls.map((texts) => texts.toSorted()));
});

it("embeds a batch's texts in one call, each once", async () => {
  const embeddings = hashEmbeddings();
  await indexed({ embeddings }).batch(
    putsOf(
      300,
      (n) => ["users", `u${n}`],
      (n) => ({ text: `text ${n % 2}` }),
    ),
  );
  expect(embeddings.calls).toEqual([["text 0", "text 1"]]);
});

it.each([
  ["fails", () => Promise.reject(new Error("rate limit")), "rate limit"],
  ["returns too few vectors", async () => [vectorOf("a")], "1 vectors for 2 texts"],
  ["returns a short vector", async () => [vectorOf("a"), [1, 2]], "2 numbers, but index.dims is 7"],
  ["returns NaN", async () => [vectorOf("a"), Array(7).fill(NaN)], "not a finite float32"],
])("stores nothing of a batch when the model %s", async (_, embedDocuments, message) => {
  await items.store().put(ADA, "kept", {});
  const batch = indexed({ embeddings: { embedDocuments } }).batch([
    ...notes(2),
    { namespace: ADA, key: "kept", value: null },
  ]);
  await expect(batch).rejects.toMatchObject({ code: "EMBEDDING_FAILED", message: expect.stringContaining(message) });
  expect(keysIn(await items.store().search([]))).toEqual(["kept"]);
});

it("fetches vectors once, and then only those that another process has changed", async () => {
  const [store, other] = [indexed(), indexed()];
  await other.batch(notes(1200));
  const best = async (query: string) => {
    let found;
    const { operations } = await watchOperations(async () => (found = await store.search(ADA, { query, limit: 1 })));
    return { key: found[0].key, ...operations[0] };
  };
  expect(await best("note 1100")).toMatchObject({ key: "k1100", cache: "miss" });
  const warm = await best("note 7");
  expect(warm).toMatchObject({ key: "k7", cache: "hit" });
  expect(warm.bytesReceived).toBeLessThan(1000);
  await other.batch([
    { namespace: ADA, key: "k7", value: { text: "something else" } },
    { namespace: ADA, key: "k8", value: { text: "note 7" } },
  ]);
  expect(await best("note 7")).toMatchObject({ key: "k8", cache: "miss" });
  await other.put(ADA, "k8", { text: "note 7" }, false);
  expect((await best("note 7")).key).not.toMatch(/^k[78]$/);
});

it.each([true, false])("fetches each vector once for thirty cold searches (cache: %s)", async (cache) => {
  const index = { dims: 64, embeddings: hashEmbeddings(64) };
  await indexed(index).batch(notes(1200));
  const cold = (count: number) => {
    const store = indexed(index, { cache });
    const search = async (_, n) => (await store.search(ADA, { query: `note ${n}`, limit: 1 }))[0].key;
    return watchOperations(async () =>
      expect(await Promise.all(Array.from({ length: count }, search))).toEqual(keysIn(notes(count))),
    );
  };
  const [one, thirty] = [await cold(1), await cold(30)];
  // With no cache, each search reads the listing for itself.
  expect(thirty.received / one.received).toBeLessThan(cache ? 1.1 : 6);
});

it("searches again after a shared fetch has failed", async () => {
  await indexed({ dims: 9, embeddings: hashEmbeddings(9) }).batch(notes(3));
  const store = indexed();
  const results = await Promise.allSettled([1, 2].map(() => store.search(ADA, { query: "note 1" })));
  expect(results).toMatchObject(Array(2).fill({ reason: { code: "EMBEDDING_FAILED" } }));
  await store.batch(notes(3));
  expect((await store.search(ADA, { query: "note 1" }))[0].key).toBe("k1");
});

it.each(["", " \n"])("stores the parallel puts of a graph when one has the text %j", async (blank) => {
  const strict = (texts: string[]) => {
    if (texts.some((text) => !text.trim())) throw new Error("input cannot be empty");
    return hashEmbeddings().embedDocuments(texts);
  };
  const store = indexed({ embeddings: { embedDocuments: strict } });
  const texts = { a: "tea", b: blank, c: "coffee" };
  await inGraph(store, (own) => Promise.all(Object.entries(texts).map(([key, text]) => own.put(ADA, key, { text }))));
  const found = await store.search(ADA, { query: "tea" });
  expect(found).toMatchObject([{ key: "a" }, { key: "c", score: expect.any(Number) }, { key: "b", score: undefined }]);
  expect(keysIn(await store.search(ADA, { query: blank }))).toEqual(["a", "b", "c"]);
});

it("embeds no bytes", async () => {
  const embeddings = hashEmbeddings();
  const value = { name: "a.png", data: Buffer.from("xy"), parts: [Uint8Array.of(1), 2], raw: new ArrayBuffer(1) };
  await indexed({ embeddings, fields: ["$", "data", "data.*"] }).put(ADA, "k", value);
  expect(embeddings.calls).toEqual([[JSON.stringify({ name: "a.png", parts: [2] }, null, 2)]]);
});

it("refuses a small value whose text would be large", async () => {
  let value: object = Array(2000).fill(1);
  for (let depth = 0; depth < 200; depth++) value = { value };
  const store = indexed({ fields: ["$"] }, { limits: { maxValueBytes: 100_000 } });
  await expect(store.put(ADA, "k", value)).rejects.toThrow("texts to embed would be larger than 100000 bytes");
  await store.put(ADA, "k", value, false);
});

it("scores an item by the value that it returns, when that changes during the search", async () => {
  const other = indexed();
  await other.batch(notes(3));
  let meanwhile = async () => {};
  const embedQuery = async (text) => (await meanwhile(), vectorOf(text));
  const store = indexed({ embeddings: { ...hashEmbeddings(), embedQuery } });
  await store.search(ADA, { query: "note 1" });
  meanwhile = () => other.put(ADA, "k1", { text: "changed" });
  const found = await store.search(ADA, { query: "note 1" });
  expect(found).toEqual(await other.search(ADA, { query: "note 1" }));
});

it("refuses a prefix with too many items before it fetches a vector", async () => {
  const store = indexed({}, { limits: { maxSearchItems: 20 } });
  await store.batch(notes(21));
  const { roundTrips } = await watchOperations(() =>
    expect(store.search(ADA, { query: "note" })).rejects.toMatchObject({ code: "LIMIT_EXCEEDED" }),
  );
  expect(roundTrips).toBe(4);
});

it("names vectors of another model, and embeds the items again without changing their TTLs", async () => {
  await indexed().put(ADA, "k", { text: "tea" }, { ttl: 5 });
  const before = await items.store().get(ADA, "k");
  const store = indexed({ dims: 9, embeddings: hashEmbeddings(9) });
  await expect(store.search(ADA, { query: "tea" })).rejects.toThrow(/index.dims is 9, but the item "k" .* 7 numbers/);
  await store.copyFrom(store, { overwrite: true });
  expect(await store.search(ADA, { query: "tea" })).toEqual([{ ...before, score: expect.closeTo(1) }]);
  const [key] = await items.redis.client.keys(`${items.prefix}:*!k`);
  expect(await items.redis.client.pttl(key)).toBeGreaterThan(0);
});

it.each([
  ["cosine", 0.8],
  ["ip", 4],
  ["l2", Math.exp(-2)],
])("scores by %s", async (distanceType, score) => {
  const embeddings = { embedDocuments: async () => [[1, 2]], embedQuery: async () => [2, 1] };
  const store = indexed({ dims: 2, embeddings, distanceType });
  await store.put(ADA, "k", { text: "a" });
  expect((await store.search(ADA, { query: "b" }))[0].score).toBeCloseTo(score);
});
