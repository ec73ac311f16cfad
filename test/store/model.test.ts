import { encryptingSerde } from "../support/encrypting-serde.js";
import { modelIndex, runModel } from "./model.js";
import { useItems } from "./use-items.js";

const items = useItems();

it.each([
  ["as they come", {}],
  [
    "with a serde, a TTL and a small cache",
    { serde: encryptingSerde(), defaultTTL: 60, refreshOnRead: true, cache: { maxBytes: 5000 } },
  ],
])("two stores agree with the reference on random operations, %s", async (name, options) => {
  const stores = [1, 2].map(() => items.store({ index: modelIndex(), ...options }));
  expect(await runModel(stores, name, 120)).toBeGreaterThan(30);
  for (const [root] of await stores[0].listNamespaces({ maxDepth: 1 })) await stores[1].deleteNamespace([root]);
  expect(await items.left()).toEqual([]);
});
