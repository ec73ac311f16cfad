import { type LatencyRow, measureLatency } from "../measure/latency.js";
import { growthChart, latencyChart } from "../report/chat-charts.js";
import { LATENCY_COLUMNS } from "../report/latency-columns.js";
import { bytes, count, ms, number } from "../report/units.js";
import { isPeer, SAVER_NAMES, type SaverName, saverTitle } from "../savers/contenders.js";
import { atLeast, atMost, ratio, type Section, type Table, table, type Target } from "../section.js";

export { measureLatency };

interface Chat {
  /** The short, middle and long threads' turns. */
  lengths: number[];
  rows: LatencyRow[];
  /** The long thread again, with answers that carry no metadata. */
  plain: LatencyRow[];
}

/** Seconds for each length, of which the rows that a target compares get the most. A length with none is not run. */
const SECONDS: Record<SaverName, (number | undefined)[]> = {
  ours: [4, 0.7, 12],
  "ours-compacted": [undefined, undefined, 4],
  "ours-two-workers": [undefined, undefined, 10],
  "ours-diff": [undefined, undefined, 2],
  "ours-delta": [undefined, undefined, 2],
  memory: [4, 0, 0],
  "memory-delta": [0.7, 0, 0],
  postgres: [0.7, 0, 0],
  official: [0.7, 0, 0],
  append: [4, 0.7, 8],
  limit: [0.7, 0.7, 2],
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

function targets({ lengths, rows }: Chat): Target[] {
  const [short, long] = [lengths[0], lengths.at(-1)];
  const rowOf = (saver: SaverName, turns = long) => rows.find((row) => row.saver === saver && row.turns === turns);
  const turn = (saver: SaverName, turns = long) => rowOf(saver, turns)?.turn.median;
  const peers = rows.filter((row) => isPeer(row.saver) && row.turns === long);
  const overPeers = (measure: "turn" | "warmRead") =>
    ratio(peers.map((row) => row[measure].median).toSorted((a, b) => a - b)[0], rowOf("ours")?.[measure].median);
  const cpu = ratio(rowOf("ours")?.redisCpuMs, rowOf("append")?.redisCpuMs);
  return [
    atMost(1.8, `Redis CPU for turn ${long}, against the append limit`, cpu),
    atMost(0.85, `Turn ${short}, time against MemorySaver`, ratio(turn("ours", short), turn("memory", short))),
    atMost(1.9, `Turn ${long}, time against the append limit`, ratio(turn("ours"), turn("append"))),
    atLeast(12, `Turn ${long}, speed against the fastest peer`, overPeers("turn")),
    atMost(1.2, `Turn ${long} with two workers, time against one`, ratio(turn("ours-two-workers"), turn("ours"))),
    atLeast(40, "Warm getState, speed against the fastest peer", overPeers("warmRead")),
  ];
}

const section: Section<Chat> = {
  title: "Chat",
  method: "Each turn is a question and an answer, on `MessagesAnnotation` unless the row names a channel.",
  async measure(bench) {
    // At a tiny scale the sizes would otherwise come out equal.
    const lengths = [10, 100, 500].map((turns, index) => Math.max(bench.size(turns), index + 2));
    const runs = await bench.inTurns(measureLatency, SAVER_NAMES, (saver) => ({
      workload: "chat" as const,
      lengths: SECONDS[saver].flatMap((seconds, index) =>
        seconds === undefined ? [] : [{ turns: lengths[index]!, budgetMs: bench.budgetMs(seconds) }],
      ),
      warmUpMs: bench.budgetMs(0.5),
    }));
    const plain = await bench.inTurns(measureLatency, ["ours", "ours-compacted", "append"], (saver) => ({
      workload: "plain-chat" as const,
      lengths: [{ turns: lengths.at(-1)!, budgetMs: bench.budgetMs(SECONDS[saver].at(-1)!) }],
      warmUpMs: bench.budgetMs(0.5),
    }));
    const rowsOf = (all: typeof runs) => all.flatMap(({ saver, result }) => result.map((row) => ({ saver, ...row })));
    return { lengths, rows: rowsOf(runs), plain: rowsOf(plain) };
  },
  tables,
  targets,
  headline,
  charts: ({ lengths, rows }) => ({
    growth: growthChart(rows),
    latency: latencyChart(rows.filter((row) => row.turns === lengths.at(-1))),
  }),
};
export default section;
