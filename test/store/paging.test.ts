import { seededRandom } from "../support/seeded-random.js";
import { watchOperations } from "../support/watch-operations.js";
import { hashEmbeddings } from "./embeddings.js";
import { inGraph, keysIn, putsOf, useItems } from "./use-items.js";

const items = useItems();
const ADA = ["users", "ada"];

const SHAPES: [string, (n: number) => string[]][] = [
  ["one label", () => ["files"]],
  ["two labels", () => ["files", "ada"]],
  ["namespaces of all sizes", (n) => ["files", `u${Math.floor(Math.sqrt(n) / 3)}`]],
];

describe("an offset", () => {
  it.each(SHAPES)("is exact wherever it lies, with %s", async (name, namespaceOf) => {
    const [store, random] = [items.store(), seededRandom(name)];
    await store.batch(putsOf(1500, namespaceOf));
    const all = keysIn(await store.search(["files"], { limit: Infinity }));
    expect(all).toHaveLength(1500);
    const offsets = [128, 129, 1499, 1500, Infinity, ...Array.from({ length: 20 }, () => random.int(0, 1500))];
    for (const offset of offsets) {
      expect(keysIn(await store.search(["files"], { offset, limit: 3 }))).toEqual(all.slice(offset, offset + 3));
    }
  });

  it.each(SHAPES)("costs no more bytes far in than near the start, with %s", async (_, namespaceOf) => {
    await items.store().batch(putsOf(4000, namespaceOf));
    const bytesAt = async (offset: number) =>
      (await watchOperations(() => items.store().search(["files"], { offset, limit: 100 }))).received;
    expect(await bytesAt(3800)).toBeLessThan(2 * (await bytesAt(380)));
  });

  it("with a filter reads a value about once for all pages, while others write", async () => {
    const [store, other] = [items.store(), items.store()];
    const namespace = [...ADA, "files"];
    await other.batch(
      putsOf(
        2000,
        () => namespace,
        (n) => ({ odd: n % 2 }),
      ),
    );
    const filter = { odd: 1 };
    const keys: string[] = [];
    const whole = await watchOperations(() => items.store().search(namespace, { filter, limit: Infinity }));
    const paged = await watchOperations(async () => {
      for (let offset = 0; offset < 1000; offset += 50) {
        await other.put([...namespace, "more"], "k", { offset });
        keys.push(...keysIn(await store.search(namespace, { filter, offset, limit: 50 })));
      }
    });
    expect(keys).toEqual(Array.from({ length: 1000 }, (_, n) => `k${2 * n + 1}`));
    expect(paged.received).toBeLessThan(2.5 * whole.received);
  });

  it("lets copyFrom read bytes in proportion to the items", async () => {
    const bytesFor = async (count: number) => {
      const source = items.store({ prefix: items.redis.prefix(), order: "newest", limits: { maxSearchItems: 10 } });
      await source.batch(putsOf(count, () => ADA));
      const copying = async () =>
        expect(await items.store({ prefix: items.redis.prefix() }).copyFrom(source)).toEqual({
          copied: count,
          skipped: 0,
        });
      return (await watchOperations(copying)).received;
    };
    expect((await bytesFor(6000)) / (await bytesFor(600))).toBeLessThan(12);
  });
});

describe("order", () => {
  async function filled(options?: object) {
    const store = items.store(options);
    for (const [n, label] of [..."bcabc"].entries()) await store.put([...ADA, label], `k${n}`, { n });
    const then = Date.now();
    await expect.poll(Date.now).toBeGreaterThan(then);
    await store.put([...ADA, "c"], "k1", { n: 1 });
    return store;
  }

  it.each([
    ["namespace", ["k2", "k0", "k3", "k1", "k4"]],
    ["oldest", ["k0", "k1", "k2", "k3", "k4"]],
    ["newest", ["k4", "k3", "k2", "k1", "k0"]],
    ["updated", ["k1", "k4", "k3", "k2", "k0"]],
  ] as const)("%s gives %j, also in pages and with a filter", async (order, keys) => {
    const store = await filled();
    expect(keysIn(await store.search(ADA, { order }))).toEqual(keys);
    expect(keysIn(await store.search([], { order, offset: 1, limit: 2 }))).toEqual(keys.slice(1, 3));
    const filtered = await store.search(ADA, { order, filter: { n: { $ne: 3 } }, offset: 1 });
    expect(keysIn(filtered)).toEqual(keys.filter((key) => key !== "k3").slice(1));
  });

  it("follows a put by another process", async () => {
    const store = await filled();
    const [{ updatedAt }] = await store.search(ADA, { order: "updated" });
    await expect.poll(Date.now).toBeGreaterThan(updatedAt.getTime());
    await items.store().put([...ADA, "b"], "k0", {});
    expect(keysIn(await store.search(ADA, { order: "updated", limit: 2 }))).toEqual(["k0", "k1"]);
  });

  it("is the store's own inside a graph", async () => {
    const store = await filled({ order: "newest" });
    expect(keysIn(await inGraph(store, (own) => own.search(ADA, { limit: 2 })))).toEqual(["k4", "k3"]);
  });

  it("is refused when it is unknown, or stands beside a query", async () => {
    const store = await filled({ order: "newest", index: { dims: 7, embeddings: hashEmbeddings(), fields: ["n"] } });
    for (const options of [{ order: "best" }, { order: "newest", query: "2" }] as any[]) {
      await expect(store.search(ADA, options)).rejects.toMatchObject({ code: "INVALID_ARGUMENT" });
    }
    expect((await store.search(ADA, { query: "2" }))[0].key).toBe("k2");
  });
});
