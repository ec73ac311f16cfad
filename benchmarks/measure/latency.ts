import type { RedisDeltaSaver } from "langgraph-redis-delta";
import { CONTENDERS, isLimit, isPeer, type SaverName } from "../savers/contenders.js";
import { FastForwardSaver } from "../savers/reference-savers.js";
import type { Backend } from "../savers/backends.js";
import type { Conversation, WorkloadName } from "../workloads/conversation.js";
import type { Graph } from "../workloads/workload.js";
import { repeat, summarise, time, type Timing } from "./sampling.js";
import { converse, openEmpty, type Subject } from "./subject.js";
import { type Traffic, watchTraffic } from "./traffic.js";
import { giveWay } from "./turnstile.js";

const WARM_UP_TURNS = 3;
const HISTORY_PAGE = 10;
const ENOUGH_SAMPLES = 200;
/** Reads are timed in this many parts, and turns this many at a time. In between, the other savers have their turn. */
const PARTS = 5;
/** Threads grow side by side too, or the first saver would wait for seconds, and be timed in a process that has gone idle. */
const GROWN_AT_ONCE = 20;

export interface LatencyJob extends Subject {
  workload: WorkloadName;
  /** In ascending order. Each length gets threads of its own. */
  lengths: { turns: number; threads: number }[];
  /** For the warm-up, and for each kind of read at each length. */
  budgetMs: number;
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

export type LatencyRow = LatencyResult & { saver: SaverName };

interface Rig {
  job: LatencyJob;
  backend: Backend;
  traffic: () => Traffic;
}

/** The last twentieth of a thread's turns are the timed ones. */
function timedTurns(turns: number): number {
  return Math.ceil(turns / 20);
}

async function compactIfAsked({ job, backend }: Rig, { threadId }: Conversation): Promise<void> {
  if (CONTENDERS[job.saver].compacted) await (backend.saver as RedisDeltaSaver).compact(threadId);
}

interface Grown {
  conversation: Conversation;
  graph: Graph;
}

/** Each turn goes to the next graph, as behind a load balancer. Reads go to the one that served the last turn. */
function inRotation(graphs: Graph[]): Graph {
  let last = 0;
  return {
    invoke: (input, config) => graphs[(last = (last + 1) % graphs.length)]!.invoke(input, config),
    getState: (config) => graphs[last]!.getState(config),
    getStateHistory: (config, options) => graphs[last]!.getStateHistory(config, options),
  };
}

async function growThread(rig: Rig, turns: number): Promise<Grown> {
  const { job, backend } = rig;
  await backend.drain();
  const conversation = converse(job, job.workload);
  const others = Array.from({ length: (CONTENDERS[job.saver].workers ?? 1) - 1 }, () => backend.newSaver!());
  const graph = inRotation(await Promise.all([backend.saver, ...others].map((saver) => conversation.graphOn(saver))));
  const early = isPeer(job.saver) ? await conversation.graphOn(new FastForwardSaver(backend.saver)) : graph;
  for (let left = turns - 1; left > 0; left -= GROWN_AT_ONCE) {
    if (left < turns - 1) await giveWay();
    await conversation.talk(early, Math.min(left, GROWN_AT_ONCE));
  }
  await compactIfAsked(rig, conversation);
  await backend.settle?.();
  // One untimed turn takes the first cost of whatever just changed: the graph, the statistics, the compacted keys.
  await conversation.talk(graph);
  return { conversation, graph };
}

async function timeTurns(rig: Rig, { conversation, graph }: Grown, count: number) {
  const cpuBefore = await rig.backend.cpuMs?.();
  const before = rig.traffic();
  const times: number[] = [];
  while (times.length < count) times.push(await time(() => conversation.talk(graph)));
  const after = rig.traffic();
  const cpuMs = cpuBefore === undefined ? NaN : (await rig.backend.cpuMs!()) - cpuBefore;
  const cost = {
    roundTrips: after.roundTrips - before.roundTrips,
    bytesSent: after.bytesSent - before.bytesSent,
    bytesReceived: after.bytesReceived - before.bytesReceived,
    cpuMs,
  };
  return { times, cost };
}

/** Times the late turns of one thread after another, and leaves the last at its full length. */
async function timeLateTurns(rig: Rig, turns: number, threads: number) {
  const count = timedTurns(turns);
  const runs: Awaited<ReturnType<typeof timeTurns>>[] = [];
  let thread!: Grown;
  for (let i = 0; i < threads; i++) {
    await giveWay();
    thread = await growThread(rig, turns - count);
    for (let left = count; left > 0; left -= PARTS) {
      // A process that has waited is slow for a turn, which would be a short thread's only one.
      if (count > PARTS) await giveWay();
      runs.push(await timeTurns(rig, thread, Math.min(PARTS, left)));
    }
  }
  return { thread, runs };
}

async function timeReads({ job, backend }: Rig, { conversation, graph }: Grown) {
  const sample = (take: () => Promise<number>, least: number) =>
    repeat(take, { least, most: ENOUGH_SAMPLES / PARTS, budgetMs: job.budgetMs / PARTS });
  const readCold = async () => {
    const cold = await conversation.graphOn(backend.newSaver!());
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
    if (backend.newSaver) cold.push(...(await sample(readCold, 2)));
  }
  for (let part = 0; part < (isLimit(job.saver) ? 0 : isPeer(job.saver) ? 1 : PARTS); part++) {
    history.push(...(await sample(() => time(readHistory), 1)));
  }
  return {
    warmRead: summarise(warm),
    coldRead: summarise(backend.newSaver ? cold : warm),
    historyPage: history.length > 0 ? summarise(history) : undefined,
  };
}

async function measureLength(rig: Rig, turns: number, threads: number): Promise<LatencyResult> {
  const { thread, runs } = await timeLateTurns(rig, turns, threads);
  const times = runs.flatMap((run) => run.times);
  const perTurn = (name: keyof (typeof runs)[0]["cost"]) =>
    runs.reduce((sum, { cost }) => sum + cost[name], 0) / times.length;
  await compactIfAsked(rig, thread.conversation);
  return {
    turns,
    turn: summarise(times),
    roundTrips: perTurn("roundTrips"),
    bytesSent: perTurn("bytesSent"),
    bytesReceived: perTurn("bytesReceived"),
    redisCpuMs: rig.backend.cpuMs && perTurn("cpuMs"),
    ...(await timeReads(rig, thread)),
    textBytes: thread.conversation.prose.written,
    storedBytes: await rig.backend.drain(),
  };
}

async function warmUp(rig: Rig): Promise<void> {
  const thread = async () => {
    const { conversation, graph } = await growThread(rig, WARM_UP_TURNS);
    await conversation.read(graph);
  };
  await repeat(thread, { least: 1, most: Infinity, budgetMs: rig.job.budgetMs });
}

export async function measureLatency(job: LatencyJob): Promise<LatencyResult[]> {
  const traffic = watchTraffic();
  const rig = { job, traffic, backend: await openEmpty(job) };
  await warmUp(rig);
  const results: LatencyResult[] = [];
  // Longest first: Node takes hundreds of turns to optimise LangGraph, and a short thread would be timed before it has.
  for (const { turns, threads } of job.lengths.toReversed()) results.unshift(await measureLength(rig, turns, threads));
  return results;
}
