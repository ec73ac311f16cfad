import { type LatencyRow, measureLatency } from "../measure/latency.js";
import { growthChart, latencyChart } from "../report/chat-charts.js";
import { LATENCY_COLUMNS } from "../report/latency-columns.js";
import { bytes, count, ms, number } from "../report/units.js";
import { isPeer, SAVER_NAMES, type SaverName, saverTitle } from "../savers/contenders.js";
import { type Section, type Table, table } from "../section.js";
import type { WorkloadName } from "../workloads/conversation.js";

export { measureLatency };

interface Chat {
  /** The short, middle and long threads' turns. */
  lengths: number[];
  rows: LatencyRow[];
  /** The long thread again, with answers that carry no metadata. */
  plain: LatencyRow[];
}

/** Threads of each length in one run, of which the rows that matter most get the most. */
const THREADS: Record<SaverName, number[]> = {
  ours: [60, 2, 2],
  "ours-compacted": [0, 0, 2],
  "ours-two-workers": [0, 0, 2],
  "ours-diff": [0, 0, 2],
  "ours-delta": [0, 0, 2],
  memory: [60, 1, 1],
  "memory-delta": [10, 1, 1],
  postgres: [10, 1, 1],
  official: [10, 1, 1],
  append: [60, 2, 2],
  limit: [60, 2, 2],
};

const HEADLINE = new Set<SaverName>(["ours", "ours-compacted"]);

function tables({ lengths, rows, plain }: Chat): Table[] {
  const long = rows.filter((row) => row.turns === lengths.at(-1));
  const networked = long.filter((row) => row.bytesSent > 0);
  const short = rows.filter((row) => row.turns === lengths[0]);
  const turnAt = (turns: number) => (row: LatencyRow) =>
    ms(rows.find((other) => other.saver === row.saver && other.turns === turns)?.turn.median);
  return [
    table(`${count(lengths.at(-1))} turns, ${bytes(long[0]?.textBytes)} of text`, long, {
      Saver: saverTitle,
      ...LATENCY_COLUMNS,
    }),
    table("The same without a provider's metadata", plain, { Saver: saverTitle, ...LATENCY_COLUMNS }),
    table("What a turn costs, with metadata", networked, {
      Saver: saverTitle,
      "Round trips": (row) => number(row.roundTrips),
      Sent: (row) => bytes(row.bytesSent),
      Received: (row) => bytes(row.bytesReceived),
      "Redis CPU": (row) => ms(row.redisCpuMs),
    }),
    table("Turn time by length", short, {
      Saver: saverTitle,
      ...Object.fromEntries(lengths.map((turns) => [`${count(turns)} turns`, turnAt(turns)])),
    }),
  ];
}

function headline({ lengths, rows }: Chat): Table {
  const shown = rows.filter(({ saver, turns }) => turns === lengths.at(-1) && (isPeer(saver) || HEADLINE.has(saver)));
  return table("", shown, {
    Saver: saverTitle,
    Stored: (row) => bytes(row.storedBytes),
    "One turn": (row) => ms(row.turn.median),
    "`getState`": ({ saver, warmRead, coldRead }) =>
      isPeer(saver) ? ms(warmRead.median) : `${ms(warmRead.median)} warm, ${ms(coldRead.median)} cold`,
  });
}

const section: Section<Chat> = {
  title: "Chat",
  method: "Each turn is a question and an answer, on `MessagesAnnotation` unless the row names a channel.",
  async measure(bench) {
    // At a tiny scale the sizes would otherwise come out equal.
    const lengths = [10, 100, 500].map((turns, index) => Math.max(bench.size(turns), index + 2));
    const job = (workload: WorkloadName, shortest: number) => (saver: SaverName) => ({
      workload,
      lengths: lengths
        .map((turns, index) => ({ turns, threads: THREADS[saver][index]! }))
        .filter(({ turns, threads }) => threads > 0 && turns >= shortest),
      budgetMs: bench.budgetMs(0.4),
    });
    const runs = await bench.inRuns(measureLatency, SAVER_NAMES, job("chat", 0));
    const plain = await bench.inRuns(
      measureLatency,
      ["ours", "ours-compacted", "append"],
      job("plain-chat", lengths.at(-1)!),
    );
    const rowsOf = (all: typeof runs) => all.flatMap(({ saver, result }) => result.map((row) => ({ saver, ...row })));
    return { lengths, rows: rowsOf(runs), plain: rowsOf(plain) };
  },
  tables,
  headline,
  charts: ({ lengths, rows }) => ({
    growth: growthChart(rows),
    latency: latencyChart(rows.filter((row) => row.turns === lengths.at(-1))),
  }),
};
export default section;
