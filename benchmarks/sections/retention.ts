import { percentile, repeat, time } from "../measure/sampling.js";
import { converse, openEmpty, type Subject } from "../measure/subject.js";
import { bytes, count, ms } from "../report/units.js";
import type { Backend } from "../savers/backends.js";
import { type Section, table } from "../section.js";

const KEEP_TURNS = 2;
const POLICIES = { "All history": {}, [`\`keepTurns: ${KEEP_TURNS}\``]: { retention: { keepTurns: KEEP_TURNS } } };

interface Row {
  policy: string;
  medianMs: number;
  /** With no pause between turns, so this includes all the work of pruning. */
  meanMs: number;
  mostCheckpoints: number;
  storedBytes: number;
}

async function chat(job: Subject, backend: Backend, options: object, turns: number, counts: boolean) {
  const saver = backend.newSaver!(options);
  const conversation = converse(job, "chat");
  const graph = await conversation.graphOn(saver);
  const turnsMs: number[] = [];
  let mostCheckpoints = 0;
  while (conversation.turns < turns) {
    turnsMs.push(await time(() => conversation.talk(graph)));
    const thread = counts ? (await saver.listThreads().next()).value : undefined;
    mostCheckpoints = Math.max(mostCheckpoints, thread?.checkpoints ?? 0);
  }
  await saver.end();
  await conversation.read(await conversation.graphOn(backend.newSaver!()));
  const meanMs = turnsMs.reduce((sum, turn) => sum + turn) / turns;
  return { medianMs: percentile(turnsMs, 0.5), meanMs, mostCheckpoints, storedBytes: (await backend.drain())! };
}

export async function measureRetention(job: Subject & { turns: number; budgetMs: number }): Promise<Row[]> {
  const backend = await openEmpty(job);
  const round = async (counts: boolean) => {
    const chats = [];
    for (const options of Object.values(POLICIES)) chats.push(await chat(job, backend, options, job.turns, counts));
    return chats;
  };
  // Counting takes a call after each turn, so it has a round of its own, which is also the warm-up.
  const counted = await round(true);
  const rounds = await repeat(() => round(false), { least: 3, most: 15, budgetMs: job.budgetMs });
  return Object.keys(POLICIES).map((policy, i) => {
    const median = (figure: "medianMs" | "meanMs") =>
      percentile(
        rounds.map((chats) => chats[i]![figure]),
        0.5,
      );
    return { policy, ...counted[i]!, medianMs: median("medianMs"), meanMs: median("meanMs") };
  });
}

const section: Section<{ turns: number; rows: Row[] }> = {
  title: "Retention without a worker",
  method:
    "Chats with and without the saver's `retention` take turns. There is no pause between a chat's turns, so the mean turn includes all the work of pruning, which a real service does while it waits for its model.",
  async measure(bench) {
    const turns = bench.size(200);
    return { turns, rows: (await bench.run(measureRetention, "ours", { turns, budgetMs: bench.budgetMs(15) })) ?? [] };
  },
  tables: ({ turns, rows }) => [
    table("", rows, {
      [`A chat of ${count(turns)} turns`]: (row) => row.policy,
      "Most checkpoints": (row) => count(row.mostCheckpoints),
      "Stored at the end": (row) => bytes(row.storedBytes),
      "Median turn": (row) => ms(row.medianMs),
      "Mean turn": (row) => ms(row.meanMs),
    }),
  ],
};
export default section;
