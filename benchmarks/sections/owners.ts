import { randomUUID } from "node:crypto";
import { subscribe, unsubscribe } from "node:diagnostics_channel";
import { HumanMessage } from "@langchain/core/messages";
import { emptyCheckpoint } from "@langchain/langgraph-checkpoint";
import { Redis } from "ioredis";
import type { OperationEvent, RedisDeltaSaver } from "langgraph-redis-delta";
import { percentile, time } from "../measure/sampling.js";
import { watchSlowLog } from "../measure/slow-log.js";
import { converse, openEmpty, type Subject } from "../measure/subject.js";
import { count, ms, number, times } from "../report/units.js";
import { ratio, type Section, table } from "../section.js";

const OWNED = { ownerKey: "user_id" };
const PAGE = 20;
const TURNS_A_THREAD = 10;
const COPIES_AT_ONCE = 5000;
const COPY = `for i = ARGV[3], ARGV[4] do
  for _, key in ipairs({ "meta", "log", "blocks" }) do
    redis.call("COPY", ARGV[1] .. ":{" .. ARGV[2] .. "}:" .. key, ARGV[1] .. ":{" .. ARGV[2] .. i .. "}:" .. key)
  end
  redis.call("ZADD", KEYS[1], redis.call("ZSCORE", KEYS[1], ARGV[2]), ARGV[2] .. i)
end`;

const median = (values: number[]): number => percentile(values, 0.5);
const inBytes = (value: number | undefined): string => `${number(value)} B`;

async function startThread(saver: RedisDeltaSaver, owner: string, threadId: string): Promise<void> {
  const config = { configurable: { thread_id: threadId, user_id: owner } };
  await saver.put(config, emptyCheckpoint(), { source: "input", step: -1, parents: {} }, {});
}

/** Gives an owner `threads` threads: one that the saver writes, and copies of its keys, which is many times quicker. */
async function fill(saver: RedisDeltaSaver, admin: Redis, owner: string, threads: number): Promise<void> {
  const before = new Set(await admin.keys("langgraph:o:*"));
  await startThread(saver, owner, owner);
  await saver.setThreadInfo(owner, { title: "A question about a refund" });
  await saver.findThreads({ owner });
  const index = (await admin.keys("langgraph:o:*")).find((key) => !before.has(key))!;
  for (let first = 1; first < threads; first += COPIES_AT_ONCE) {
    await admin.eval(COPY, 1, index, "langgraph", owner, first, Math.min(first + COPIES_AT_ONCE, threads) - 1);
  }
}

/** Two savers take turns, and so do each one's two threads, so that every turn moves its thread up the index. */
export async function measureTurns(job: Subject & { pairs: number }) {
  const backend = await openEmpty(job);
  const savers = [backend.newSaver!(), backend.newSaver!(OWNED)];
  const conversation = converse(job, "chat");
  const graphs = await Promise.all(savers.map((saver) => conversation.graphOn(saver)));
  const user = randomUUID();
  const [first, later] = [savers.map((): number[] => []), savers.map((): number[] => [])];
  for (let pair = 0; pair < job.pairs; pair++) {
    const ids = savers.map(() => [randomUUID(), randomUUID()]);
    for (let turn = 0; turn < 2 * TURNS_A_THREAD; turn++) {
      for (const side of (pair + (turn >> 1)) % 2 === 0 ? [0, 1] : [1, 0]) {
        const input = { messages: [new HumanMessage(conversation.prose.next(400))] };
        const config = { configurable: { thread_id: ids[side]![turn % 2], user_id: user } };
        (turn < 2 ? first : later)[side]!.push(await time(() => graphs[side]!.invoke(input, config)));
      }
    }
  }
  return { first: first.map(median), later: later.map(median) };
}

export async function measureSize(job: Subject & { threads: number; each: number[] }): Promise<number[]> {
  const backend = await openEmpty(job);
  async function weigh(options: object, each: number): Promise<number> {
    const saver = backend.newSaver!(options);
    const owners = Array.from({ length: Math.ceil(job.threads / each) }, () => randomUUID());
    await Promise.all(
      Array.from({ length: job.threads }, (_, at) => startThread(saver, owners[at % owners.length]!, randomUUID())),
    );
    await saver.end();
    return (await backend.drain())! / job.threads;
  }
  const [without, added] = [await weigh({}, 1), [] as number[]];
  for (const each of job.each) added.push((await weigh(OWNED, each)) - without);
  return added;
}

export async function measurePages(job: Subject & { others: number[]; samples: number }) {
  const [saver, admin] = [(await openEmpty(job)).newSaver!(OWNED), new Redis(job.url)];
  await fill(saver, admin, "reader", 5 * PAGE);
  let roundTrips = 0;
  const note = (event: unknown): void => void (roundTrips = Math.max(roundTrips, (event as OperationEvent).roundTrips));
  const page = () => saver.findThreads({ owner: "reader", limit: PAGE });
  const rows = [];
  for (const [at, others] of job.others.entries()) {
    await fill(saver, admin, `other-${at}-`, Math.max(1, others - (job.others[at - 1] ?? 0)));
    const samples = [];
    for (let sample = 0; sample < 2 * job.samples; sample++) samples.push(await time(page));
    subscribe("langgraph-redis-delta:operation", note);
    if ((await page()).threads.length !== PAGE) throw new Error("The page is not full.");
    unsubscribe("langgraph-redis-delta:operation", note);
    rows.push({ others, roundTrips, ms: median(samples.slice(job.samples)) });
  }
  return rows;
}

export async function measureLargeOwner(job: Subject & { threads: number }) {
  const [saver, admin] = [(await openEmpty(job)).newSaver!(OWNED), new Redis(job.url)];
  const owner = "collector";
  await fill(saver, admin, owner, job.threads);
  async function step(name: string, work: () => Promise<number>) {
    const slowCalls = await watchSlowLog(admin, 100);
    let threads = 0;
    const took = await time(async () => (threads = await work()));
    if (threads !== job.threads) throw new Error(`${name} met ${threads} threads, not ${job.threads}.`);
    const [longest] = await slowCalls();
    return { name, ms: took, longestMs: longest?.ms ?? 0.1 };
  }
  const paging = await step("Page through them, 100 at a time", async () => {
    const seen = new Set<string>();
    for (let cursor: string | undefined = ""; cursor !== undefined;) {
      const page = await saver.findThreads({ owner, limit: 100, cursor });
      for (const { threadId } of page.threads) seen.add(threadId);
      cursor = page.cursor;
    }
    return seen.size;
  });
  return [paging, await step("Erase them", async () => (await saver.deleteThreads({ owner })).deleted)];
}

export async function measureWaiters(job: Subject & { counts: number[] }) {
  const [backend, admin] = [await openEmpty(job), new Redis(job.url)];
  const savers = [backend.newSaver!(), backend.newSaver!()];
  const rows = [];
  for (const waiters of job.counts) {
    await admin.config("RESETSTAT");
    const wait = (_: unknown, at: number) => savers[at % savers.length]!.withLock("busy", () => {});
    const took = await time(() => Promise.all(Array.from({ length: waiters }, wait)));
    const scripts = [...(await admin.info("commandstats")).matchAll(/cmdstat_eval\w*:calls=\d+,usec=(\d+)/g)];
    rows.push({ waiters, ms: took, redisMs: scripts.reduce((sum, [, usec]) => sum + Number(usec) / 1000, 0) });
  }
  return rows;
}

type Result<Job extends (job: never) => unknown> = Awaited<ReturnType<Job>> | undefined;

interface Data {
  threads: number;
  each: number[];
  turns: Result<typeof measureTurns>;
  size: Result<typeof measureSize>;
  pages: Result<typeof measurePages>;
  large: Result<typeof measureLargeOwner>;
  lines: Result<typeof measureWaiters>;
}

const section: Section<Data> = {
  title: "A user's conversations",
  method:
    "Turns of the chat alternate between two threads of one owner, so that each moves its thread up the index. Ids of threads and owners are UUIDs where size is measured. The large numbers of threads are copies of one, so all of them have the same time.",
  async measure(bench) {
    const [threads, each] = [bench.size(50_000), [1, 20, 500]];
    return {
      threads,
      each,
      turns: await bench.run(measureTurns, "ours", { pairs: bench.size(25) }),
      size: await bench.run(measureSize, "ours", { threads: bench.size(2000), each }),
      pages: await bench.run(measurePages, "ours", {
        others: [bench.size(1000), bench.size(100_000)],
        samples: bench.size(300),
      }),
      large: await bench.run(measureLargeOwner, "ours", { threads }),
      lines: await bench.run(measureWaiters, "ours", { counts: [50, 300, 800] }),
    };
  },
  tables: ({ threads, each, turns, size, pages = [], large = [], lines = [] }) => [
    table("A turn", ["first", "later"] as const, {
      Turn: (turn) => (turn === "first" ? "A thread's first" : "A later one"),
      "Without `ownerKey`": (turn) => ms(turns?.[turn][0]),
      "With it": (turn) => ms(turns?.[turn][1]),
      Ratio: (turn) => times(ratio(turns?.[turn][1], turns?.[turn][0])),
    }),
    table("Memory", [...each.keys()], {
      "Threads of each owner": (at) => count(each[at]),
      "Added to a thread": (at) => inBytes(size?.[at]),
    }),
    table(`A page of ${PAGE}`, pages, {
      "Threads of others": (row) => count(row.others),
      Time: (row) => ms(row.ms),
      "Round trips": (row) => count(row.roundTrips),
    }),
    table(`An owner with ${count(threads)} threads`, large, {
      Work: (row) => row.name,
      Time: (row) => ms(row.ms),
      "Longest call in Redis": (row) => ms(row.longestMs),
    }),
    table("Waiters on one lock", lines, {
      Waiters: (row) => count(row.waiters),
      "Until all have had it": (row) => ms(row.ms),
      "Time in Redis": (row) => ms(row.redisMs),
    }),
  ],
};
export default section;
