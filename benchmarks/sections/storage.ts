import { availableParallelism } from "node:os";
import { converse, openEmpty, type Subject } from "../measure/subject.js";
import { bytes, count, times } from "../report/units.js";
import type { Backend } from "../savers/backends.js";
import { CONTENDERS, type SaverName } from "../savers/contenders.js";
import { ratio, type Section, table } from "../section.js";
import { type WorkloadName, WORKLOADS } from "../workloads/conversation.js";

const AFTERWARDS = { compact: "compacted", prune: "pruned to one checkpoint and compacted" };

interface Case {
  workload: WorkloadName;
  saver: SaverName;
  turns: number;
  /** A thread this small is weighed as the mean of so many. */
  threads?: number;
  newSaverEachTurn?: boolean;
  afterwards?: keyof typeof AFTERWARDS;
  /** Also weighs a thread of half the turns, to show how memory grows. */
  halved?: boolean;
}

const WARM = { saver: "ours", turns: 200, halved: true } as const;
const COLD = { ...WARM, newSaverEachTurn: true } as const;

/** The slowest come first, so that the cores finish together. */
const CASES: Case[] = [
  { ...COLD, workload: "deep-agent" },
  { ...COLD, workload: "agent" },
  { ...COLD, workload: "subgraph" },
  { ...COLD, workload: "send" },
  { ...COLD, workload: "window" },
  { ...COLD, workload: "plain-chat" },
  { ...WARM, workload: "plain-chat" },
  { ...WARM, workload: "plain-chat", saver: "ours-diff" },
  { ...WARM, workload: "plain-chat", saver: "ours-delta" },
  { workload: "plain-chat", saver: "ours", turns: 500 },
  { workload: "plain-chat", saver: "ours", turns: 500, afterwards: "compact" },
  { workload: "plain-chat", saver: "ours", turns: 500, afterwards: "prune" },
  { workload: "plain-chat", saver: "ours", turns: 1, threads: 200 },
  { workload: "attachment", saver: "ours", turns: 10 },
];

interface Weight {
  storedBytes: number;
  textBytes: number;
}

type Row = Case & Weight & { growth?: number };

/** Resolves to the size of its text. */
async function makeThread(job: Subject & Case, backend: Backend, turns: number): Promise<number> {
  const conversation = converse(job, job.workload);
  const { threadId } = conversation;
  while (conversation.turns < turns) {
    const saver = backend.newSaver!();
    await conversation.talk(await conversation.graphOn(saver), job.newSaverEachTurn ? 1 : turns);
    await saver.end();
  }
  if (job.afterwards === "prune") await backend.newSaver!().prune(threadId, { keepLast: 1 });
  if (job.afterwards) await backend.newSaver!().compact(threadId);
  await conversation.read(await conversation.graphOn(backend.newSaver!()));
  return conversation.prose.written;
}

async function weighThread(job: Subject & Case, backend: Backend, turns: number): Promise<Weight> {
  const { threads = 1 } = job;
  let textBytes = 0;
  for (let made = 0; made < threads; made++) textBytes = await makeThread(job, backend, turns);
  return { textBytes, storedBytes: (await backend.drain())! / threads };
}

export async function measureStorage(job: Subject & Case): Promise<Weight & { growth?: number }> {
  const backend = await openEmpty(job);
  const whole = await weighThread(job, backend, job.turns);
  if (!job.halved) return whole;
  const half = await weighThread(job, backend, Math.ceil(job.turns / 2));
  return { ...whole, growth: whole.storedBytes / half.storedBytes };
}

function titleOf({ saver, workload, newSaverEachTurn, afterwards }: Case): string {
  const channel = { plain: "", diff: "DiffChannel", delta: "DeltaChannel" }[CONTENDERS[saver].channel];
  const details = [channel, newSaverEachTurn && "a new saver each turn", afterwards && AFTERWARDS[afterwards]];
  return [WORKLOADS[workload].title, ...details.filter(Boolean)].join(", ");
}

function multipleOf({ storedBytes, textBytes }: Weight): number {
  return ratio(storedBytes, textBytes);
}

const section: Section<Row[]> = {
  title: "Redis memory by workload",
  method:
    "A new saver each turn starts with an empty cache, as a serverless function would. Nothing is compacted unless the row says so.",
  /** Nothing here is timed, so the jobs run side by side. */
  async measure(bench) {
    const rows: Row[][] = [];
    const waiting = CASES.map((one) => ({ ...one, turns: Math.min(one.turns, bench.size(one.turns)) })).entries();
    const work = async () => {
      for (const [index, one] of waiting) {
        const weight = await bench.run(measureStorage, one.saver, one);
        if (weight) rows[index] = [{ ...one, ...weight }];
      }
    };
    await Promise.all(Array.from({ length: availableParallelism() }, work));
    return rows.flat();
  },
  tables: (rows) => [
    table("", rows, {
      Workload: titleOf,
      Turns: (row) => count(row.turns),
      Text: (row) => bytes(row.textBytes),
      Stored: (row) => bytes(row.storedBytes),
      "Against text": (row) => times(multipleOf(row)),
      "Against half the turns": (row) => times(row.growth),
    }),
  ],
};
export default section;
