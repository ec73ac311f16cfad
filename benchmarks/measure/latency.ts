import type { RedisDeltaSaver } from "langgraph-redis-delta";
import { CONTENDERS, isLimit, isPeer } from "../savers/contenders.js";
import { FastForwardSaver } from "../savers/reference-savers.js";
import type { Store } from "../savers/stores.js";
import type { Conversation, WorkloadName } from "../workloads/conversation.js";
import type { Graph } from "../workloads/workload.js";
import { repeat, summarise, time, type Timing } from "./sampling.js";
import { converse, openEmpty, type Target } from "./target.js";
import { type Traffic, watchTraffic } from "./traffic.js";
import { giveWay } from "./turnstile.js";

const WARM_UP_TURNS = 3;
const HISTORY_PAGE = 10;
const ENOUGH_SAMPLES = 200;
/** Each measurement is taken in this many parts, between which the other savers have their turn. */
const PARTS = 5;

export interface LatencyJob extends Target {
  workload: WorkloadName;
  /** In ascending order. Each length gets threads of its own, repeated while its budget lasts. */
  lengths: { turns: number; budgetMs: number }[];
  warmUpMs: number;
  /** Keeps the process busy for this long before each read and checkpoint of a timed turn. */
  paceMs?: number | undefined;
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

interface Grown {
  conversation: Conversation;
  graph: Graph;
}

async function growThread(bench: Bench, turns: number): Promise<Grown> {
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

/** Makes the saver's reads and checkpoints each begin with `ms` of work, until the function returned is called. */
function slowDown(saver: Store["saver"], ms: number): () => void {
  const names = ["getTuple", "put"] as const;
  for (const name of names) {
    const method = saver[name].bind(saver) as (...args: unknown[]) => never;
    saver[name] = (...args: unknown[]) => {
      for (const end = performance.now() + ms; performance.now() < end;);
      return method(...args);
    };
  }
  return () => names.forEach((name) => Reflect.deleteProperty(saver, name));
}

async function timeTurns(bench: Bench, { conversation, graph }: Grown, count: number) {
  const restore = bench.job.paceMs ? slowDown(bench.store.saver, bench.job.paceMs) : undefined;
  const cpuBefore = await bench.store.cpuMs?.();
  const before = bench.traffic();
  const times: number[] = [];
  while (times.length < count) times.push(await time(() => conversation.talk(graph)));
  const after = bench.traffic();
  const cpuMs = cpuBefore === undefined ? NaN : (await bench.store.cpuMs!()) - cpuBefore;
  restore?.();
  const cost = {
    roundTrips: after.roundTrips - before.roundTrips,
    bytesSent: after.bytesSent - before.bytesSent,
    bytesReceived: after.bytesReceived - before.bytesReceived,
    cpuMs,
  };
  return { times, cost };
}

/** Times the late turns of one thread after another, and leaves the last at its full length. */
async function timeLateTurns(bench: Bench, turns: number, budgetMs: number) {
  const count = timedTurns(turns);
  const runLength = Math.ceil(count / PARTS);
  const runs: Awaited<ReturnType<typeof timeTurns>>[] = [];
  let thread: Grown | undefined;
  const left = () => (thread ? turns - thread.conversation.turns : 0);
  const run = async () => {
    if (left() === 0) thread = await growThread(bench, turns - count);
    runs.push(await timeTurns(bench, thread!, Math.min(runLength, left())));
  };
  for (let part = 0; part < PARTS; part++) {
    await giveWay();
    await repeat(run, { least: 1, most: Math.ceil(ENOUGH_SAMPLES / PARTS / runLength), budgetMs: budgetMs / PARTS });
  }
  while (left() > 0) await run();
  return { thread: thread!, runs };
}

async function timeReads({ job, store }: Bench, { conversation, graph }: Grown, budgetMs: number) {
  const sample = (take: () => Promise<number>, least: number) =>
    repeat(take, { least, most: ENOUGH_SAMPLES / PARTS, budgetMs: budgetMs / PARTS });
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

  const [warm, cold, history]: [number[], number[], number[]] = [[], [], []];
  for (let part = 0; part < PARTS; part++) {
    await giveWay();
    await conversation.read(graph);
    warm.push(...(await sample(() => time(() => conversation.read(graph)), 2)));
    if (store.newSaver) cold.push(...(await sample(readCold, 2)));
  }
  for (let part = 0; part < (isLimit(job.saver) ? 0 : isPeer(job.saver) ? 1 : PARTS); part++) {
    history.push(...(await sample(() => time(readHistory), 1)));
  }
  return {
    warmRead: summarise(warm),
    coldRead: summarise(store.newSaver ? cold : warm),
    historyPage: history.length > 0 ? summarise(history) : undefined,
  };
}

async function measureLength(bench: Bench, turns: number, budgetMs: number): Promise<LatencyResult> {
  const { thread, runs } = await timeLateTurns(bench, turns, budgetMs);
  const times = runs.flatMap((run) => run.times);
  const perTurn = (name: keyof (typeof runs)[0]["cost"]) =>
    runs.reduce((sum, { cost }) => sum + cost[name], 0) / times.length;
  await compactIfAsked(bench, thread.conversation);
  return {
    turns,
    turn: summarise(times),
    roundTrips: perTurn("roundTrips"),
    bytesSent: perTurn("bytesSent"),
    bytesReceived: perTurn("bytesReceived"),
    redisCpuMs: bench.store.cpuMs && perTurn("cpuMs"),
    ...(await timeReads(bench, thread, budgetMs / 12)),
    textBytes: thread.conversation.prose.written,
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
