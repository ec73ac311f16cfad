import { inspect } from "node:util";
import { AIMessage } from "@langchain/core/messages";
import { InMemoryStore } from "@langchain/langgraph-checkpoint";
import { RedisStore } from "../../src/store/index.js";
import { collect } from "../support/collect.js";
import { encryptingSerde } from "../support/encrypting-serde.js";
import { serverCost } from "../support/inspect-redis.js";
import { watchOperations } from "../support/watch-operations.js";
import { hashEmbeddings } from "./embeddings.js";
import { keysIn, putsOf, useItems } from "./use-items.js";

const items = useItems();
const ADA = ["users", "ada"];

describe("an item", () => {
  it("takes one round trip to put, in a new namespace too, and one to get", async () => {
    const store = items.store();
    const { operations } = await watchOperations(async () => {
      await store.put(ADA, "theme", { dark: true });
      await store.get(ADA, "theme");
    });
    expect(operations).toMatchObject([
      { operation: "store.put", roundTrips: 1 },
      { operation: "store.get", roundTrips: 1 },
    ]);
    expect(JSON.stringify(operations)).not.toMatch(/ada|theme/);
  });

  it("comes back as it was put, whatever happens to the caller's objects", async () => {
    const make = () => ({
      odd: [undefined, null, "", -0, NaN, 10n, "\0\ud83d"],
      built: [new Date(5), new Map([[1, new Set([2])]]), Uint8Array.of(0, 255), new AIMessage("Hello.")],
      envelope: { lc: 1, type: "constructor", id: ["langchain_core", "messages", "AIMessage"], kwargs: {} },
      own: JSON.parse('{"__proto__": 1}'),
    });
    const [value, namespace] = [make(), [...ADA]];
    const putting = items.store().put(namespace, "k", value);
    value.odd.pop();
    namespace.pop();
    await putting;
    expect((await items.store().get(ADA, "k")).value).toEqual(make());
  });

  it("keeps its time of creation and its place when it is put again", async () => {
    const store = items.store();
    for (const key of ["z", "a", "m"]) await store.put(ADA, key, {});
    const { createdAt } = await store.get(ADA, "z");
    await expect.poll(Date.now).toBeGreaterThan(createdAt.getTime());
    await store.put(ADA, "z", { n: 2 });
    const again = await store.get(ADA, "z");
    expect(again.createdAt).toEqual(createdAt);
    expect(again.updatedAt.getTime()).toBeGreaterThan(createdAt.getTime());
    expect(keysIn(await store.search(ADA))).toEqual(["z", "a", "m"]);
  });

  it("is apart from all others, whatever text names it", async () => {
    const names = [
      "*",
      "u",
      "u/",
      "u!",
      "u 1",
      "[a]",
      "{}",
      "}",
      "%0075",
      "\n",
      "\ud83d",
      "\ud83e",
      "__proto__",
      "x".repeat(4000),
    ];
    const store = items.store();
    await store.batch(
      names.flatMap((label) => names.map((key) => ({ namespace: ["n", label], key, value: { label, key } }))),
    );
    expect(await store.deleteNamespace(["n", "*"])).toBe(names.length);
    for (const label of names.slice(1)) {
      const found = await store.search(["n", label], { limit: 100 });
      expect(found).toMatchObject(names.map((key) => ({ namespace: ["n", label], key, value: { label, key } })));
    }
    expect((await store.listNamespaces()).map(([, label]) => label).toSorted()).toEqual(names.slice(1).toSorted());
  });

  it("is written in the order asked for, and read after the writes before it, when nobody waits", async () => {
    const embeddings = hashEmbeddings();
    const slow = (texts) =>
      new Promise((done) => setTimeout(done, 30 - 10 * texts[0], embeddings.embedDocuments(texts)));
    const store = items.store({ index: { dims: 7, embeddings: { embedDocuments: slow }, fields: ["n"] } });
    const puts = [0, 1, 2].map((n) => store.put(ADA, "k", { n }));
    const [item, found] = await Promise.all([store.get(ADA, "k"), store.search(["users"]), ...puts]);
    expect([item.value, found[0].value]).toEqual([{ n: 2 }, { n: 2 }]);
  });

  it("goes through the serde, with its vectors", async () => {
    const options = { serde: encryptingSerde(), index: { dims: 7, embeddings: hashEmbeddings(), fields: ["text"] } };
    await items.store(options).put(ADA, "k", { text: "a secret" });
    const vector = Buffer.from(Float32Array.from(await hashEmbeddings().embedQuery("a secret")).buffer);
    for (const part of ["a secret", vector.toString("latin1"), vector.toString("base64")]) {
      expect(await items.text()).not.toContain(part);
    }
    expect((await items.store(options).search(ADA, { query: "a secret" }))[0].score).toBeCloseTo(1);
    await expect(items.store().get(ADA, "k")).rejects.toMatchObject({ code: "SERDE_REQUIRED" });
  });

  it.each([
    ["a key that is no string", { namespace: ADA, key: 1, value: {} }, { code: "INVALID_ARGUMENT" }],
    ["no value", { namespace: ADA, key: "k", value: undefined }, { code: "INVALID_ARGUMENT" }],
    ["no namespace", { namespace: [], key: "k", value: {} }, { name: "InvalidNamespaceError" }],
    ["a label that LangGraph refuses", { namespace: ["a.b"], key: "k", value: {} }, { name: "InvalidNamespaceError" }],
    ["a long key", { namespace: ADA, key: "k".repeat(9000), value: {} }, { code: "LIMIT_EXCEEDED" }],
    ["a large value", { namespace: ADA, key: "k", value: { text: "x".repeat(2000) } }, { code: "LIMIT_EXCEEDED" }],
    ["a negative TTL", { namespace: ADA, key: "k", value: {}, ttl: -1 }, { code: "INVALID_OPTION" }],
    ["a negative limit", { namespacePrefix: ADA, limit: -1 }, { code: "INVALID_ARGUMENT" }],
    ["an unknown operator", { namespacePrefix: ADA, filter: { a: { $regex: "x" } } }, { code: "INVALID_ARGUMENT" }],
    ["no operation", null, { code: "INVALID_ARGUMENT" }],
  ])("is not stored by a batch that also has %s", async (_, bad, error) => {
    const batch: any[] = [{ namespace: ADA, key: "good", value: {} }, bad];
    await expect(items.store({ limits: { maxValueBytes: 1000 } }).batch(batch)).rejects.toMatchObject(error);
    expect(await items.keys()).toEqual([]);
  });
});

describe("a search", () => {
  it("pages through more items than one call lists, in every partition", async () => {
    const store = items.store();
    await store.batch([...putsOf(2300, () => ["a", "one"]), ...putsOf(300, () => ["a"])]);
    const expected = [...Array(300).keys(), ...Array(2300).keys()].map((n) => `k${n}`);
    expect(keysIn(await store.search(["a"], { limit: Infinity }))).toEqual(expected);
    expect(keysIn(await store.search([], { offset: 2590, limit: 20 }))).toEqual(expected.slice(2590));
    expect(keysIn(await store.search(["a"], { filter: { n: { $gt: 2296 } }, offset: 1 }))).toEqual(["k2298", "k2299"]);
    expect(await store.deleteNamespace(["a"])).toBe(2600);
    expect(await items.left()).toEqual([]);
  });

  it("costs the same commands and bytes whatever others hold", async () => {
    const store = items.store();
    await store.batch(putsOf(20, () => ADA));
    const cost = async () => {
      const search = () => items.store().search(ADA, { filter: { n: 19 } });
      const { roundTrips, received } = await watchOperations(search);
      const { commands, scans } = await serverCost(items.redis.client, search);
      return { roundTrips, commands, scans, kib: Math.round(received / 4096) };
    };
    await store.batch(putsOf(300, (n) => ["users", `few-${n}`]));
    const amongFew = await cost();
    await store.batch(putsOf(700, (n) => ["users", `other-${n}`]));
    expect(await cost()).toEqual(amongFew);
    expect(await store.listNamespaces({ prefix: ["users"], offset: 990 })).toHaveLength(11);
  });

  it("splits requests at about 128 KiB, and replies at about 256 KiB", async () => {
    const store = items.store();
    const puts = putsOf(
      12,
      () => [...ADA, "files"],
      () => ({ text: "x".repeat(100_000) }),
    );
    expect((await watchOperations(() => store.batch(puts))).roundTrips).toBe(12);
    const reading = await watchOperations(async () =>
      expect(await store.search([...ADA, "files"], { limit: 12 })).toHaveLength(12),
    );
    expect(reading.roundTrips).toBe(1 + 4);
  });
});

describe("a store", () => {
  it("holds no key that a saver takes for a thread", async () => {
    await items.store().batch(putsOf(50, (n) => [`{t${n}}`, "meta"]).map((put) => ({ ...put, key: "}:meta" })));
    const keys = await items.keys();
    expect(keys.length).toBeGreaterThan(50);
    for (const prefix of [items.prefix, `${items.prefix}:store`]) {
      expect(await collect(items.redis.saver({ prefix }).listThreads())).toEqual([]);
    }
  });

  it("does not see another prefix, and does not erase everything by a slip", async () => {
    await items.store().put(ADA, "k", {});
    expect(await items.store({ prefix: `${items.prefix}:store` }).search([])).toEqual([]);
    await expect(items.store().deleteNamespace([])).rejects.toMatchObject({ code: "INVALID_ARGUMENT" });
  });

  it("takes the official store's spellings", async () => {
    const index = { dims: 7, embed: { embedDocuments: hashEmbeddings().embedDocuments }, fields: ["text"] };
    const options = { prefix: items.prefix, index, ttl: { defaultTTL: 5, refreshOnRead: true } };
    const store = await RedisStore.fromConnString(items.redis.url, options);
    await store.setup();
    await store.put(ADA, "near", { text: "tea" }, { ttl: 10 });
    await store.put(ADA, "far", { text: "tea" }, { index: false });
    const found = await store.search(ADA, { query: "tea", similarityThreshold: 0.99 });
    expect(keysIn(found)).toEqual(["near"]);
    expect(found[0].created_at).toEqual(found[0].createdAt);
    await store.close();
    await expect(store.get(ADA, "near")).rejects.toThrow("The store was used after end().");
  });

  it("finishes its writes before it ends, and shows no password", async () => {
    const store = new RedisStore(items.redis.url, { prefix: items.prefix });
    await Promise.all([store.put(ADA, "k", {}), store.end()]);
    expect(await items.store().get(ADA, "k")).not.toBeNull();
    const unused = new RedisStore(items.redis.url.replace("//", "//app:hunter2@"));
    expect(inspect(unused, { depth: 9 }) + JSON.stringify(unused)).not.toContain("hunter2");
    await unused.end();
  });

  it("copies another store in with its times, and again without harm", async () => {
    const [source, embeddings] = [new InMemoryStore(), hashEmbeddings()];
    await source.batch(putsOf(600, (n) => ["users", `u${n % 3}`]));
    const store = items.store({ index: { dims: 7, embeddings } });
    await store.put(["users", "u0"], "k0", { newer: true });
    expect(await store.copyFrom(source)).toEqual({ copied: 599, skipped: 1 });
    expect(await store.search(["users", "u1"], { limit: 999 })).toEqual(
      await source.search(["users", "u1"], { limit: 999 }),
    );
    embeddings.calls.length = 0;
    expect(await store.copyFrom(source)).toEqual({ copied: 0, skipped: 600 });
    expect(embeddings.calls).toEqual([]);
    expect(await store.copyFrom(source, { overwrite: true, prefix: ["users", "u0"] })).toEqual({
      copied: 200,
      skipped: 0,
    });
    expect(await store.get(["users", "u0"], "k0")).toEqual(await source.get(["users", "u0"], "k0"));
  });
});
