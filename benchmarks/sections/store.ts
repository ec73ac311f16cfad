import type { BaseStore } from "@langchain/langgraph-checkpoint";
import { PostgresStore } from "@langchain/langgraph-checkpoint-postgres/store";
import { Redis } from "ioredis";
import { percentile, repeat, time } from "../measure/sampling.js";
import { watchSlowLog } from "../measure/slow-log.js";
import type { Subject } from "../measure/subject.js";
import { count, ms, times } from "../report/units.js";
import type { SaverName } from "../savers/contenders.js";
import { ratio, type Section, table } from "../section.js";
import { Prose } from "../workloads/prose.js";
import { costOf, DIMS, median, openStore, STAND_IN_INDEX, USER } from "../workloads/store.js";

const TITLES: Partial<Record<SaverName, string>> = {
  ours: "RedisStore",
  memory: "InMemoryStore",
  postgres: "PostgresStore",
};
const OWN_ITEMS = 100;
const LOAD_BATCH = 2000;
const OTHERS_VALUE = { text: "Prefers short answers." };

/** Of the scripts that took 0.1 ms or more. */
interface Scripts {
  p99: number;
  longest: number;
}

interface Calls {
  get: number;
  put: number;
  /** Among few items of others, and among many. */
  search: number[];
  roundTrips?: { get: number; put: number };
  loading?: Scripts;
  scripts?: Scripts;
}

interface Semantic {
  cold: number;
  warm: number;
  afterPut: number;
  filtered: number;
  scripts?: Scripts;
}

type Row<Result> = { saver: SaverName; result: Result };
type Pool = { query(sql: string, values?: unknown[]): Promise<unknown> };

/** Other users have 100 items each. `PostgresStore` sends a statement for each item, so its rows are inserted at once. */
async function loadOthers(store: BaseStore, place: number, total: number): Promise<void> {
  if (store instanceof PostgresStore) {
    const { pool } = (store as unknown as { core: { pool: Pool } }).core;
    const rows = `SELECT 'users:other-' || n / ${OWN_ITEMS}, 'k' || n, $1::jsonb FROM generate_series(0, $2::int - 1) n`;
    await pool.query(`INSERT INTO place${place}.store (namespace_path, key, value) ${rows}`, [OTHERS_VALUE, total]);
    await pool.query(`VACUUM ANALYZE place${place}.store`);
    return;
  }
  const putOf = (n: number) => ({
    namespace: ["users", `other-${Math.floor(n / OWN_ITEMS)}`],
    key: `k${n}`,
    value: OTHERS_VALUE,
  });
  let next = 0;
  const load = async () => {
    while (next < total)
      await store.batch(Array.from({ length: Math.min(LOAD_BATCH, total - next) }, () => putOf(next++)));
  };
  await Promise.all([load(), load()]);
}

/** Starts Redis's slow log. The function that it returns gives the times of the scripts since. */
async function watchScripts({ saver, url }: Subject): Promise<() => Promise<Scripts | undefined>> {
  if (saver !== "ours") return async () => undefined;
  const admin = new Redis(url);
  const slowCalls = await watchSlowLog(admin, 100);
  return async () => {
    const calls = await slowCalls();
    admin.disconnect();
    const taken = [0.1, ...calls.filter((call) => call.script !== undefined).map((call) => call.ms)];
    return { p99: percentile(taken, 0.99), longest: percentile(taken, 1) };
  };
}

export async function measureCalls(job: Subject & { others: number[]; budgetMs: number }): Promise<Calls> {
  const prose = new Prose();
  const values = Array.from({ length: OWN_ITEMS }, (_, n) => ({ topic: `topic-${n % 10}`, text: prose.next(200) }));
  const stores: BaseStore[] = [];
  const loadingScripts = await watchScripts(job);
  for (const [place, total] of job.others.entries()) {
    const store = await openStore(job, place);
    await loadOthers(store, place, total);
    await store.batch(values.map((value, n) => ({ namespace: USER, key: `k${n}`, value })));
    stores.push(store);
  }
  const loading = await loadingScripts();
  const search = async (store: BaseStore) => {
    const found = await store.search(USER, { filter: { topic: "topic-9" }, limit: OWN_ITEMS });
    if (found.length !== OWN_ITEMS / 10) throw new Error(`The search found ${found.length} items.`);
  };
  // The two sizes take turns, so that the machine's drift falls on both.
  const both = async () => [await time(() => search(stores[0]!)), await time(() => search(stores[1]!))];
  const samples = await repeat(both, { least: 5, most: 2000, budgetMs: job.budgetMs });
  const get = (n: number) => stores[1]!.get(USER, `k${n % OWN_ITEMS}`);
  let made = 0;
  const put = () => stores[1]!.put(["users", `new-${made}`], "k", values[made++ % OWN_ITEMS]!);
  // The first thousands of calls run before the code is compiled.
  for (const action of [get, put]) await median(action, job.budgetMs / 2);
  const calls: Calls = {
    loading,
    search: stores.map((_, place) =>
      percentile(
        samples.map((pair) => pair[place]!),
        0.5,
      ),
    ),
    get: await median(get, job.budgetMs / 2),
    put: await median(put, job.budgetMs / 2),
  };
  // The slow log adds to each call that it records, so it has calls of its own.
  const scripts = await watchScripts(job);
  await median(
    (n) =>
      search(stores[1]!)
        .then(() => get(n))
        .then(put),
    job.budgetMs / 6,
  );
  calls.scripts = await scripts();
  if (job.saver === "ours")
    calls.roundTrips = { get: (await costOf(() => get(0))).roundTrips, put: (await costOf(put)).roundTrips };
  for (const store of stores) await store.stop();
  return calls;
}

export async function measureSemantic(job: Subject & { vectors: number; budgetMs: number }): Promise<Semantic> {
  const store = await openStore(job, 0, { index: STAND_IN_INDEX });
  const scripts = await watchScripts(job);
  const prose = new Prose();
  const putOf = (n: number) => ({
    namespace: USER,
    key: `k${n}`,
    value: { seed: `${n}`, topic: n % 10, text: prose.next(200) },
  });
  for (let from = 0; from < job.vectors; from += 500) {
    await store.batch(Array.from({ length: Math.min(500, job.vectors - from) }, (_, n) => putOf(from + n)));
  }
  const search = async (round: number, filtered = false) => {
    const n = (round * 7919) % job.vectors;
    const [best] = await store.search(USER, { query: `${n}`, filter: filtered ? { topic: n % 10 } : undefined });
    if (best?.key !== `k${n}`) throw new Error(`The nearest to k${n} was ${best?.key}.`);
  };
  const budget = job.budgetMs / 3;
  const cold = await time(() => search(0));
  const warm = await median(search, budget);
  const filtered = await median((round) => search(round, true), budget);
  const afterPut = await median((round) => store.batch([putOf(round % job.vectors)]).then(() => search(round)), budget);
  await store.stop();
  return { cold, warm, afterPut, filtered, scripts: await scripts() };
}

const titleOf = ({ saver }: { saver: SaverName }) => TITLES[saver]!;
const resultOf = <Result>(rows: Row<Result>[], name: SaverName) => rows.find(({ saver }) => saver === name)?.result;

const section: Section<{ others: number[]; vectors: number; calls: Row<Calls>[]; semantic: Row<Semantic>[] }> = {
  title: "The store",
  method:
    "One user has 100 items of 200 characters, and a search filters them for 10. `get` and `put` run among the larger number of others' items, and each `put` opens a new namespace; neither server waits for its disk. The figures are medians; those of semantic search leave out the embedding model, and `PostgresStore` has none because it needs pgvector. Script times are from the slow log, so they include any time for which the system paused Redis.",
  async measure(bench) {
    const [others, vectors, budgetMs] = [
      [bench.size(1000), bench.size(1_000_000)],
      bench.size(10_000),
      bench.budgetMs(3),
    ];
    const calls = await bench.inTurns(measureCalls, ["ours", "memory", "postgres"], () => ({ others, budgetMs }));
    const semantic = await bench.inTurns(measureSemantic, ["ours", "memory"], () => ({ vectors, budgetMs }));
    return { others, vectors, calls, semantic };
  },
  tables: ({ others: [few, many], vectors, calls, semantic }) => [
    table("Items", calls, {
      Store: titleOf,
      "`get`": ({ result }) => ms(result.get),
      "`put`": ({ result }) => ms(result.put),
      [`Search among ${count(few)}`]: ({ result }) => ms(result.search[0]),
      [`Among ${count(many)}`]: ({ result }) => ms(result.search[1]),
      Ratio: ({ result }) => times(ratio(result.search[1], result.search[0])),
    }),
    table(`Semantic search over ${count(vectors)} vectors of ${count(DIMS)} numbers`, semantic, {
      Store: titleOf,
      First: ({ result }) => ms(result.cold),
      Warm: ({ result }) => ms(result.warm),
      "Warm, with a filter": ({ result }) => ms(result.filtered),
      "A `put`, then a search": ({ result }) => ms(result.afterPut),
    }),
    table(
      "How long the store's scripts hold up Redis, of those that take 0.1 ms or more",
      [
        { work: "Loading the items of others", scripts: resultOf(calls, "ours")?.loading },
        { work: "Searches, gets and puts", scripts: resultOf(calls, "ours")?.scripts },
        { work: "Storing and searching vectors", scripts: resultOf(semantic, "ours")?.scripts },
      ],
      {
        Work: ({ work }) => work,
        p99: ({ scripts }) => ms(scripts?.p99),
        Longest: ({ scripts }) => ms(scripts?.longest),
      },
    ),
  ],
};
export default section;
