import type { BaseStore } from "@langchain/langgraph-checkpoint";
import { StoreBackend } from "deepagents";
import { RedisStore } from "langgraph-redis-delta/store";
import type { Subject } from "../measure/subject.js";
import { bytes, count, ms, times } from "../report/units.js";
import { ratio, type Section, table } from "../section.js";
import { Prose } from "../workloads/prose.js";
import { type Cost, costOf, median, openStore, STAND_IN_INDEX, USER } from "../workloads/store.js";

const FILES = ["filesystem"];
const SEARCHES = 30;
const MATCHES = 10;
const LOAD_BATCH = 500;

interface Reads {
  ls: Cost;
  copy: Cost;
  oneSearch: Cost;
  manySearches: Cost;
}

interface Filtered {
  warm: number;
  uncached?: number;
}

interface Data {
  reads: { items: number; result?: Reads }[];
  filters: { items: number; ours?: Filtered; postgres?: Filtered }[];
}

async function load(store: BaseStore, namespace: string[], items: number, valueOf: (n: number) => object) {
  for (let from = 0; from < items; from += LOAD_BATCH) {
    const numbers = Array.from({ length: Math.min(LOAD_BATCH, items - from) }, (_, n) => from + n);
    await store.batch(numbers.map((n) => ({ namespace, key: `/notes/${n}.md`, value: valueOf(n) })));
  }
}

function check(what: string, found: number | undefined, expected: number): void {
  if (found !== expected) throw new Error(`${what} gave ${found} items, and not ${expected}.`);
}

async function coldSearches(job: Subject & { items: number }, searches: number): Promise<Cost> {
  const store = await openStore(job, 2, { index: STAND_IN_INDEX });
  const search = async (_: unknown, n: number) =>
    check("A search", (await store.search(USER, { query: `${n}`, limit: 1 })).length, 1);
  const cost = await costOf(() => Promise.all(Array.from({ length: searches }, search)));
  await store.stop();
  return cost;
}

export async function measureReads(job: Subject & { items: number }): Promise<Reads> {
  const [prose, now] = [new Prose(), new Date().toISOString()];
  const files = await openStore(job, 0);
  const target = await RedisStore.fromUrl(`${job.url}/1`);
  const memories = await openStore(job, 2, { index: STAND_IN_INDEX });
  await load(files, FILES, job.items, () => ({ content: [prose.next(200)], created_at: now, modified_at: now }));
  await load(memories, USER, job.items, (n) => ({ seed: `${n}` }));
  const backend = new StoreBackend({ store: files, namespace: FILES });
  const reads = {
    ls: await costOf(async () => check("ls", (await backend.ls("/notes")).files?.length, job.items)),
    copy: await costOf(async () => check("copyFrom", (await target.copyFrom(files)).copied, job.items)),
    oneSearch: await coldSearches(job, 1),
    manySearches: await coldSearches(job, SEARCHES),
  };
  for (const store of [files, target, memories]) await store.stop();
  return reads;
}

export async function measureFilter(job: Subject & { items: number; budgetMs: number }): Promise<Filtered> {
  const prose = new Prose();
  const topics = Math.ceil(job.items / MATCHES);
  const store = await openStore(job, 0);
  await load(store, USER, topics * MATCHES, (n) => ({ topic: `topic-${n % topics}`, text: prose.next(200) }));
  const timeOn = async (subject: BaseStore): Promise<number> => {
    const search = async (round: number) => {
      const found = await subject.search(USER, { filter: { topic: `topic-${round % topics}` }, limit: 100 });
      check("The filter", found.length, MATCHES);
    };
    // The first thousands of calls run before the code is compiled.
    await median(search, job.budgetMs / 2);
    const taken = await median(search, job.budgetMs);
    await subject.stop();
    return taken;
  };
  const warm = await timeOn(store);
  return job.saver === "ours" ? { warm, uncached: await timeOn(await openStore(job, 0, { cache: false })) } : { warm };
}

const shown = (cost: Cost | undefined): string => `${bytes(cost?.bytes)}, ${ms(cost?.ms)}`;

const section: Section<Data> = {
  title: "The store's searches as they grow",
  method: `A deep agent lists files of 200 characters, which it reads 100 at a time by \`offset\`, and \`copyFrom\` copies them from another \`RedisStore\`. The semantic searches start together in a process that holds no vector. Each filter finds ${MATCHES} of one user's items, another ${MATCHES} each time, and its figure is a median.`,
  async measure(bench) {
    const data: Data = { reads: [], filters: [] };
    for (const items of [bench.size(2000), bench.size(20_000)]) {
      data.reads.push({ items, result: await bench.run(measureReads, "ours", { items }) });
    }
    for (const items of [bench.size(100), bench.size(1000)]) {
      const input = { items, budgetMs: bench.budgetMs(3) };
      const ours = await bench.run(measureFilter, "ours", input);
      data.filters.push({ items, ours, postgres: await bench.run(measureFilter, "postgres", input) });
    }
    return data;
  },
  tables: ({ reads, filters }) => [
    table("Bytes read from Redis, and time", reads, {
      Items: ({ items }) => count(items),
      "A deep agent's `ls`": ({ result }) => shown(result?.ls),
      "`copyFrom`": ({ result }) => shown(result?.copy),
      "One cold semantic search": ({ result }) => shown(result?.oneSearch),
      [`${SEARCHES} at once`]: ({ result }) => shown(result?.manySearches),
    }),
    table("A search with a filter", filters, {
      Items: ({ items }) => count(items),
      RedisStore: ({ ours }) => ms(ours?.warm),
      "With nothing cached": ({ ours }) => ms(ours?.uncached),
      PostgresStore: ({ postgres }) => ms(postgres?.warm),
      Ratio: ({ ours, postgres }) => times(ratio(ours?.warm, postgres?.warm)),
    }),
  ],
};
export default section;
