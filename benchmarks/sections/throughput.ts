import { percentile, repeat, time } from "../measure/sampling.js";
import { converse, openEmpty, type Subject } from "../measure/subject.js";
import { giveWay } from "../measure/turnstile.js";
import { ms, number } from "../report/units.js";
import type { Backend } from "../savers/backends.js";
import { type SaverName, saverTitle } from "../savers/contenders.js";
import { ratio, type Section, table } from "../section.js";
import { Prose } from "../workloads/prose.js";
import { MESSAGE_LENGTH } from "../workloads/workload.js";

const CONVERSATIONS = 32;
const MAX_WARM_UPS = 6;
const MAX_ROUNDS = 9;
const SECONDS = { ours: 10, memory: 3, postgres: 0, official: 3, append: 10, limit: 3 };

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

export async function measureThroughput(job: Subject & { turns: number; budgetMs: number }): Promise<Throughput> {
  const backend = await openEmpty(job);
  // Node takes a few thousand turns to optimise LangGraph and a saver.
  const warmUp = () => runRound(job, backend, Math.ceil(job.turns / 2));
  await repeat(warmUp, { least: 1, most: MAX_WARM_UPS, budgetMs: job.budgetMs / 2 });
  const rounds: { wallMs: number; cpuMs: number }[] = [];
  for (let spent = 0; rounds.length < MAX_ROUNDS && spent <= job.budgetMs; spent += rounds.at(-1)!.wallMs) {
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
    "One process runs all the chats at once, from an empty server. Figures are medians of up to nine rounds. What one Redis core can carry is worked out from Redis's CPU time for a turn; it would take several application processes to get there.",
  async measure(bench) {
    const turns = bench.size(20);
    const input = (saver: SaverName) => ({ turns, budgetMs: bench.budgetMs(SECONDS[saver as keyof typeof SECONDS]) });
    return { turns, rows: await bench.inTurns(measureThroughput, Object.keys(SECONDS) as SaverName[], input) };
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
