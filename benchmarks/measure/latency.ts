import type { RedisDeltaSaver } from "langgraph-redis-delta";
import { CONTENDERS, isPeer } from "../savers/contenders.js";
import { FastForwardSaver } from "../savers/reference-savers.js";
import type { Store } from "../savers/stores.js";
import type { Conversation, WorkloadName } from "../workloads/conversation.js";
import type { Graph } from "../workloads/workload.js";
import { percentile, repeat, summarise, time, type Timing } from "./sampling.js";
import { converse, openEmpty, type Target } from "./target.js";
import { type Traffic, watchTraffic } from "./traffic.js";

const WARM_UP_TURNS = 3;
const HISTORY_PAGE = 10;
const ENOUGH_SAMPLES = 200;

export interface LatencyJob extends Target {
  workload: WorkloadName;
  /** In ascending order. Each length gets threads of its own, repeated while its budget lasts. */
  lengths: { turns: number; budgetMs: number }[];
  warmUpMs: number;
}

/** Traffic and processor time are per timed turn; bytes are for one whole thread. */
export interface LatencyResult extends Traffic {
  turns: number;
  turn: Timing;
  redisCpuMs: number | undefined;
  warmRead: Timing;
  coldRead: Timing;
  historyPage: Timing | undefined;
  storedBytes: number | undefined;
  textBytes: number;
}

interface Bench {
  job: LatencyJob;
  store: Store;
  traffic: () => Traffic;
}

/** The last twentieth of a thread's turns are the timed ones. */
function timedTurns(turns: number): number {
  return Math.ceil(turns / 20);
}

async function compactIfAsked({ job, store }: Bench, { threadId }: Conversation): Promise<void> {
  if (CONTENDERS[job.saver].compacted) await (store.saver as RedisDeltaSaver).compact(threadId);
}

async function growThread(bench: Bench, turns: number) {
  const { job, store } = bench;
  await store.drain();
  const conversation = converse(job, job.workload);
  const graph = await conversation.graphOn(store.saver);
  const early = isPeer(job.saver) ? await conversation.graphOn(new FastForwardSaver(store.saver)) : graph;
  await conversation.talk(early, turns - 1);
  await compactIfAsked(bench, conversation);
  await store.settle?.();
  // One untimed turn takes the first cost of whatever just changed: the graph, the statistics, the compacted keys.
  await conversation.talk(graph);
  return { conversation, graph };
}

async function timeLateTurns(bench: Bench, turns: number) {
  const count = timedTurns(turns);
  const { conversation, graph } = await growThread(bench, turns - count);
  const cpuBefore = await bench.store.cpuMs?.();
  const before = bench.traffic();
  const times: number[] = [];
  while (times.length < count) times.push(await time(() => conversation.talk(graph)));
  const after = bench.traffic();
  const cpuMs = cpuBefore === undefined ? NaN : (await bench.store.cpuMs!()) - cpuBefore;
  const cost = {
    roundTrips: (after.roundTrips - before.roundTrips) / count,
    bytesSent: (after.bytesSent - before.bytesSent) / count,
    bytesReceived: (after.bytesReceived - before.bytesReceived) / count,
    cpuMs: cpuMs / count,
  };
  return { conversation, graph, times, cost };
}

async function timeReads({ job, store }: Bench, conversation: Conversation, graph: Graph, budgetMs: number) {
  const sample = async (take: () => Promise<number>, least: number) =>
    summarise(await repeat(take, { least, most: ENOUGH_SAMPLES, budgetMs }));
  const readCold = async () => {
    const cold = await conversation.graphOn(store.newSaver!());
    return time(() => conversation.read(cold));
  };
  const readHistory = async () => {
    const page = [];
    for await (const snapshot of graph.getStateHistory(conversation.config, { limit: HISTORY_PAGE }))
      page.push(snapshot);
    return page;
  };

  await conversation.read(graph);
  const warmRead = await sample(() => time(() => conversation.read(graph)), 7);
  const coldRead = store.newSaver ? await sample(readCold, 7) : warmRead;
  const historyPage =
    job.saver === "limit" ? undefined : await sample(() => time(readHistory), isPeer(job.saver) ? 1 : 3);
  return { warmRead, coldRead, historyPage };
}

async function measureLength(bench: Bench, turns: number, budgetMs: number): Promise<LatencyResult> {
  const most = Math.ceil(ENOUGH_SAMPLES / timedTurns(turns));
  const threads = await repeat(() => timeLateTurns(bench, turns), { least: 1, most, budgetMs });
  const { conversation, graph } = threads.at(-1)!;
  const median = (name: keyof (typeof threads)[0]["cost"]) =>
    percentile(
      threads.map(({ cost }) => cost[name]),
      0.5,
    );
  await compactIfAsked(bench, conversation);
  return {
    turns,
    turn: summarise(threads.flatMap(({ times }) => times)),
    roundTrips: median("roundTrips"),
    bytesSent: median("bytesSent"),
    bytesReceived: median("bytesReceived"),
    redisCpuMs: bench.store.cpuMs && median("cpuMs"),
    ...(await timeReads(bench, conversation, graph, budgetMs / 6)),
    textBytes: conversation.prose.written,
    storedBytes: await bench.store.drain(),
  };
}

async function warmUp(bench: Bench): Promise<void> {
  const thread = async () => {
    const { conversation, graph } = await growThread(bench, WARM_UP_TURNS);
    await conversation.read(graph);
  };
  await repeat(thread, { least: 1, most: Infinity, budgetMs: bench.job.warmUpMs });
}

export async function measureLatency(job: LatencyJob): Promise<LatencyResult[]> {
  const traffic = watchTraffic();
  const bench = { job, traffic, store: await openEmpty(job) };
  await warmUp(bench);
  const results: LatencyResult[] = [];
  // Longest first: Node takes hundreds of turns to optimise LangGraph, and a short thread would be timed before it has.
  for (const { turns, budgetMs } of job.lengths.toReversed())
    results.unshift(await measureLength(bench, turns, budgetMs));
  return results;
}
