import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { JobProcess } from "../measure/job-process.js";
import { summarise, time, type Timing } from "../measure/sampling.js";
import { converse, openEmpty, type Subject } from "../measure/subject.js";
import { giveWay } from "../measure/turnstile.js";
import { bytes, count, ms, number } from "../report/units.js";
import { openBackend } from "../savers/backends.js";
import { CONTENDERS, type SaverName, saverTitle } from "../savers/contenders.js";
import { type Section, table } from "../section.js";
import { Prose } from "../workloads/prose.js";
import type { Graph } from "../workloads/workload.js";

const WORKERS = 3;
const AT_ONCE = 6;
/** By then the workers have sealed every thread, which counts as part of a turn's cost. */
const SEALED_MS = 1500;
/** The turns of successive threads. */
const LENGTHS = [1, 2, 1, 3, 1];

interface Service {
  saver: SaverName;
  threads: number;
  turns: number;
  turnsPerSecond: number;
  turn: Timing;
  /** For one turn. */
  redisCpuMs: number;
  /** For one thread. */
  storedBytes: number | undefined;
}

let served: Promise<{ graph: Graph; prose: Prose }> | undefined;

async function startServing(job: Subject): Promise<{ graph: Graph; prose: Prose }> {
  const { saver } = await openBackend(CONTENDERS[job.saver].backend, job.url);
  const prose = new Prose();
  return { prose, graph: await converse(job, "agent", { prose }).graphOn(saver) };
}

/** One turn and its time, as a stateless worker behind a load balancer would run it. */
export async function serveTurn(job: Subject & { threadId: string; turn: number }): Promise<number> {
  const { graph, prose } = await (served ??= startServing(job));
  const conversation = converse(job, "agent", { threadId: job.threadId, prose });
  conversation.turns = job.turn;
  return time(() => conversation.talk(graph));
}

/**
 * Each turn of a thread goes to the next worker, so none finds the thread up to date in its cache. The append limit cannot
 * read a thread back, so there each thread stays with one worker.
 */
async function runThreads(job: Subject, workers: JobProcess[], threads: number): Promise<number[]> {
  const times: number[] = [];
  const waiting = Array.from({ length: threads }).keys();
  const user = async () => {
    for (const index of waiting) {
      const threadId = randomUUID();
      for (let turn = 0; turn < LENGTHS[index % LENGTHS.length]!; turn++) {
        const worker = workers[(index + (job.saver === "append" ? 0 : turn)) % workers.length]!;
        times.push(await worker.run<number>("serveTurn", { ...job, threadId, turn }));
      }
    }
  };
  await Promise.all(Array.from({ length: AT_ONCE }, user));
  return times;
}

export async function measureService(job: Subject & { threads: number }): Promise<Service> {
  const backend = await openEmpty(job);
  const workers = Array.from({ length: WORKERS }, () => new JobProcess(process.argv[1]!));
  await runThreads(job, workers, Math.max(WORKERS, Math.ceil(job.threads / 4)));
  await sleep(SEALED_MS);
  await backend.drain();

  await giveWay();
  let times: number[] = [];
  const before = await backend.cpuMs!();
  const wallMs = await time(async () => (times = await runThreads(job, workers, job.threads)));
  await sleep(SEALED_MS);
  const cpuMs = (await backend.cpuMs!()) - before;
  await Promise.all(workers.map((worker) => worker.close()));
  const storedBytes = await backend.drain();
  return {
    saver: job.saver,
    threads: job.threads,
    turns: times.length,
    turnsPerSecond: (1000 * times.length) / wallMs,
    turn: summarise(times),
    redisCpuMs: cpuMs / times.length,
    storedBytes: storedBytes && storedBytes / job.threads,
  };
}

const section: Section<Service[]> = {
  title: "A service's mix",
  method: `Threads of one to three turns run on \`createAgent\`, with a tool call in each turn. ${AT_ONCE} turns are in progress at a time, and each turn of a thread goes to the next of ${WORKERS} worker processes. The workers share the machine's cores with Redis, so a turn's time includes waiting for a core.`,
  async measure(bench) {
    const runs = await bench.inRuns(measureService, ["ours", "append"], () => ({ threads: bench.size(600) }));
    return runs.map(({ result }) => result);
  },
  tables: (rows) => [
    table("", rows, {
      Saver: saverTitle,
      Turns: (row) => count(row.turns),
      "Turns a second": (row) => number(row.turnsPerSecond),
      Turn: (row) => ms(row.turn.median),
      p99: (row) => ms(row.turn.p99),
      "Stored for a thread": (row) => bytes(row.storedBytes),
      "Redis CPU a turn": (row) => ms(row.redisCpuMs),
    }),
  ],
};
export default section;
