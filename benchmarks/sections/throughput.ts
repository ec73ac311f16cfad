import { percentile, time } from "../measure/sampling.js";
import { converse, openEmpty, type Subject } from "../measure/subject.js";
import { giveWay } from "../measure/turnstile.js";
import { ms, number } from "../report/units.js";
import type { Backend } from "../savers/backends.js";
import { type SaverName, saverTitle } from "../savers/contenders.js";
import { ratio, type Section, table } from "../section.js";
import { Prose } from "../workloads/prose.js";
import { MESSAGE_LENGTH } from "../workloads/workload.js";

const CONVERSATIONS = 32;
/** How many rounds warm a saver up, and how many are timed. Node takes a few thousand turns to optimise it. */
const ROUNDS = { ours: 5, memory: 1, postgres: 1, official: 1, append: 5, limit: 3 };

interface Throughput {
  turnsPerSecond: number;
  /** For one turn. */
  redisCpuMs: number | undefined;
}

async function runRound(job: Subject, backend: Backend, turns: number): Promise<{ wallMs: number; cpuMs: number }> {
  await backend.drain();
  const talks = await Promise.all(
    Array.from({ length: CONVERSATIONS }, async (_, index) => {
      const conversation = converse(job, "chat", { prose: new Prose(index * turns * 2 * MESSAGE_LENGTH) });
      const graph = await conversation.graphOn(backend.saver);
      return () => conversation.talk(graph, turns);
    }),
  );
  const before = (await backend.cpuMs?.()) ?? NaN;
  const wallMs = await time(() => Promise.all(talks.map((talk) => talk())));
  return { wallMs, cpuMs: ((await backend.cpuMs?.()) ?? NaN) - before };
}

export async function measureThroughput(job: Subject & { turns: number; rounds: number }): Promise<Throughput> {
  const backend = await openEmpty(job);
  for (let i = 0; i < job.rounds; i++) await runRound(job, backend, job.turns);
  const rounds: { wallMs: number; cpuMs: number }[] = [];
  while (rounds.length < job.rounds) {
    await giveWay();
    rounds.push(await runRound(job, backend, job.turns));
  }
  const perTurn = (name: "wallMs" | "cpuMs") => {
    const samples = rounds.map((round) => round[name]);
    return percentile(samples, 0.5) / (CONVERSATIONS * job.turns);
  };
  return { turnsPerSecond: 1000 / perTurn("wallMs"), redisCpuMs: backend.cpuMs && perTurn("cpuMs") };
}

const section: Section<{ turns: number; rows: { saver: SaverName; result: Throughput }[] }> = {
  title: "Throughput",
  method:
    "One process runs all the chats at once, from an empty server. What one Redis core can carry is worked out from Redis's CPU time for a turn; it would take several application processes to get there.",
  async measure(bench) {
    const turns = bench.size(20);
    const input = (saver: SaverName) => ({ turns, rounds: ROUNDS[saver as keyof typeof ROUNDS] });
    return { turns, rows: await bench.inRuns(measureThroughput, Object.keys(ROUNDS) as SaverName[], input) };
  },
  tables: ({ turns, rows }) => [
    table(`${CONVERSATIONS} conversations of ${turns} turns`, rows, {
      Saver: saverTitle,
      "Turns a second": ({ result }) => number(result.turnsPerSecond),
      "Redis CPU a turn": ({ result }) => ms(result.redisCpuMs),
      "Turns a second for one Redis core": ({ result }) => number(ratio(1000, result.redisCpuMs)),
    }),
  ],
};
export default section;
