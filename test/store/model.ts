import { InMemoryStore } from "@langchain/langgraph-checkpoint";
import { pathOf } from "../../src/store/layout.js";
import type { RedisStore } from "../../src/store/index.js";
import { type Random, seededRandom } from "../support/seeded-random.js";
import { hashEmbeddings } from "./embeddings.js";

const LABELS = ["users", "u", "u1", "U", "a/b", "{x}", "é 😀", "*"];
const KEYS = ["k", "k1", "", "a b", "/notes/x!", "%0041", "\ud83d", "__proto__"];
const FIELDS = ["text", "tags[*]"];

export const modelIndex = () => ({ dims: 7, embeddings: hashEmbeddings() as any, fields: FIELDS });

const namespaceOf = (random: Random, least = 1) =>
  Array.from({ length: random.int(least, random.pick([2, 4])) }, (_, at) => random.pick(LABELS.slice(0, 3 + 2 * at)));

const NUMBERS = [0, 1, 2, 3, 4, 10, "2", "10", "", null, [], true];
const DAYS = ["2026-01-31", "2026-02-01", "2026-11-01"];

function filterOf(random: Random, depth = 0) {
  const { pick, int, chance } = random;
  if (depth < 2 && chance(0.2)) {
    return { [pick(["$or", "$and"])]: Array.from({ length: int(0, 3) }, () => filterOf(random, depth + 1) ?? {}) };
  }
  const operator = pick(["$eq", "$ne", "$gt", "$gte", "$lt", "$lte"]);
  const list = { [pick(["$in", "$nin"])]: [int(0, 5), "red", null] };
  const filters = [
    { n: int(0, 5) },
    { n: { [operator]: pick([1, 3, 10, "3"]) } },
    { day: { [operator]: pick(DAYS) } },
    { n: list },
    { colour: list, n: { $gt: 0, $lt: 5 } },
  ];
  return pick([undefined, undefined, {}, { colour: "red" }, ...filters]);
}

/** Below, at or above 0, or NaN for what cannot be compared. */
function difference(a, b): number {
  if (typeof a === "string" && typeof b === "string") return a.localeCompare(b);
  const isNumeric = (side) => typeof side === "number" || (typeof side === "string" && /^\d+$/.test(side));
  return isNumeric(a) && isNumeric(b) ? a - b : NaN;
}

const RULES = {
  $eq: (a, b) => a === b,
  $ne: (a, b) => a !== b,
  $gt: (a, b) => difference(a, b) > 0,
  $gte: (a, b) => difference(a, b) >= 0,
  $lt: (a, b) => difference(a, b) < 0,
  $lte: (a, b) => difference(a, b) <= 0,
  $in: (a, list) => list.includes(a),
  $nin: (a, list) => !list.includes(a),
};

/** The rules of docs/store.md for the filters above. Those of `InMemoryStore` are wrong for most of them. */
function passes(value, filter = {}): boolean {
  return Object.entries<any>(filter).every(([name, condition]) => {
    if (name === "$or") return condition.some((part) => passes(value, part));
    if (name === "$and") return condition.every((part) => passes(value, part));
    const operators = typeof condition === "object" ? condition : { $eq: condition };
    return Object.entries(operators).every(([operator, operand]) => RULES[operator](value[name], operand));
  });
}

const nameOf = ({ namespace, key }) => JSON.stringify([namespace, key]);

function operationOf(random: Random, written: any[]) {
  const { pick, int, chance, text } = random;
  const fresh = { namespace: namespaceOf(random), key: pick(KEYS) };
  const item = written.length > 0 && chance(0.5) ? pick(written) : fresh;
  const page = { limit: pick([1, 3, 10, 1000]), offset: pick([0, 0, 1, 4]) };
  const kind = pick(["put", "put", "put", "put", "delete", "get", "search", "search", "query", "list"]);
  if (kind === "get") return item;
  if (kind === "delete") return { ...item, value: null };
  if (kind === "put") {
    written.push(item);
    const value = {
      n: pick(NUMBERS),
      day: pick(DAYS),
      colour: pick(["red", "blue", null]),
      text: chance(0.1) ? "" : text(20),
      tags: [text(12), text(13)],
    };
    return { ...item, value, index: pick<any>([undefined, undefined, undefined, false, ["text"]]) };
  }
  if (kind === "list") {
    const conditions = ["prefix", "suffix"].filter(() => chance(0.5));
    const pathFor = () => namespaceOf(random, 0).map((label) => (chance(0.3) ? "*" : label));
    const matchConditions = conditions.map((matchType) => ({ matchType, path: pathFor().slice(0, 3) }));
    return { matchConditions, maxDepth: pick([undefined, 1, 2, 3]), ...page };
  }
  const search = { namespacePrefix: item.namespace.slice(0, int(0, 4)), filter: filterOf(random), ...page };
  return kind === "query"
    ? { ...search, query: text(10) }
    : { ...search, order: pick([undefined, "newest", "oldest"]) };
}

/**
 * An `InMemoryStore` that holds `puts`, and nothing else. It is built anew for each batch, since one that lives on keeps
 * emptied namespaces and replaced vectors. Its namespaces are first used in the order in which `RedisStore` has them.
 */
async function referenceOf(puts: Map<string, any>) {
  const reference = new InMemoryStore({ index: modelIndex() });
  const order = (put) => `${pathOf(put.namespace)}!`;
  const embedded = ({ index = FIELDS, value }) => index && index.filter((field) => value[field] !== "");
  await reference.batch(
    [...puts.values()]
      .map((put) => ({ ...put, index: embedded(put) }))
      .toSorted((a, b) => Number(order(a) > order(b)) - Number(order(a) < order(b))),
  );
  return reference;
}

/** `InMemoryStore` gives the items under a prefix and their scores. `names` are in the order of creation. */
async function answerOf(reference: InMemoryStore, names: string[], operation) {
  if ("value" in operation) return null;
  if (!operation.namespacePrefix) return (await reference.batch([operation]))[0];
  const { namespacePrefix, query, filter, order, offset, limit } = operation;
  const all = await reference.search(namespacePrefix, { query, limit: 1e6 });
  const direction = { newest: -1, oldest: 1 }[order] ?? 0;
  return all
    .filter(({ value }) => passes(value, filter))
    .toSorted((a, b) => direction * (names.indexOf(nameOf(a)) - names.indexOf(nameOf(b))))
    .slice(offset, offset + limit);
}

function comparable(result) {
  if (Array.isArray(result)) return result.map(comparable);
  if (!result?.namespace) return result;
  const { namespace, key, value, score } = result;
  return { namespace, key, value, score: score?.toFixed(9) };
}

/** Runs random batches through `stores` in turn, and compares every answer. Returns how many answers held something. */
export async function runModel(stores: RedisStore[], seed: unknown, steps: number): Promise<number> {
  const random = seededRandom("store", seed);
  const [puts, written] = [new Map<string, any>(), []];
  let filled = 0;
  for (let step = 0; step < steps; step++) {
    const store = random.pick(stores);
    if (random.chance(0.02)) {
      const prefix = namespaceOf(random, 2);
      const under = [...puts].filter(([, put]) => prefix.every((label, at) => put.namespace[at] === label));
      for (const [name] of under) puts.delete(name);
      expect(await store.deleteNamespace(prefix)).toBe(under.length);
    }
    const batch: any[] = Array.from({ length: random.pick([1, 1, 2, 6]) }, () => operationOf(random, written));
    const reference = await referenceOf(puts);
    const expected = await Promise.all(batch.map((operation) => answerOf(reference, [...puts.keys()], operation)));
    expect(comparable(await store.batch(batch)), `step ${step}: ${JSON.stringify(batch)}`).toEqual(
      comparable(expected),
    );
    filled += expected.filter((answer: any) => answer && answer.length !== 0).length;
    const writes = batch.filter((operation) => "value" in operation);
    for (const [name, write] of new Map(writes.map((one) => [nameOf(one), one]))) {
      if (write.value === null) puts.delete(name);
      else puts.set(name, write);
    }
  }
  const everything = await (await referenceOf(puts)).search([], { limit: 1e6 });
  for (const store of stores)
    expect(comparable(await store.search([], { limit: 1e6 }))).toEqual(comparable(everything));
  return filled;
}
