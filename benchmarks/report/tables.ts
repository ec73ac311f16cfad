import { CONVERSATIONS } from "../plan.js";
import type { LatencyRow, Results } from "../results.js";
import { CONTENDERS, isLimit, type SaverName } from "../savers/contenders.js";
import { WORKLOADS } from "../workloads/conversation.js";
import { isMet, storageTitle, targetsOf } from "./targets.js";
import { bytes, count, ms, number, times } from "./units.js";

export interface Table {
  title: string;
  head: string[];
  rows: string[][];
}

function table<Row>(title: string, rows: Row[], columns: Record<string, (row: Row) => string>): Table {
  return {
    title,
    head: Object.keys(columns),
    rows: rows.map((row) => Object.values(columns).map((cell) => cell(row))),
  };
}

const Saver = (row: { saver: SaverName }) => CONTENDERS[row.saver].title;
const Turns = (row: { turns: number }) => count(row.turns);

const LATENCY_COLUMNS: Record<string, (row: LatencyRow) => string> = {
  Stored: (row) => bytes(row.storedBytes),
  Turn: (row) => ms(row.turn.median),
  "p99 (samples)": (row) => `${ms(row.turn.p99)} (${row.turn.samples})`,
  "Warm read": (row) => ms(row.warmRead.median),
  "Cold read": (row) => ms(row.coldRead.median),
  "History page": (row) => ms(row.historyPage?.median),
};

const TRAFFIC_COLUMNS: Record<string, (row: LatencyRow) => string> = {
  "Round trips": (row) => number(row.roundTrips),
  Sent: (row) => bytes(row.bytesSent),
  Received: (row) => bytes(row.bytesReceived),
  "Redis CPU": (row) => ms(row.redisCpuMs),
};

function sideBySide(title: string, rows: LatencyRow[]): Table {
  const size = `${count(rows[0]?.turns)} turns, ${bytes(rows[0]?.textBytes)} of text`;
  return table(`${title}: ${size}`, rows, { Saver, ...LATENCY_COLUMNS });
}

function byLength(title: string, rows: LatencyRow[], cell: (row: LatencyRow) => string): Table {
  const lengths = [...new Set(rows.map((row) => row.turns))];
  const savers = [...new Set(rows.map((row) => row.saver))];
  const line = (saver: SaverName) =>
    lengths.map((turns) => rows.find((row) => row.saver === saver && row.turns === turns));
  return {
    title,
    head: ["Saver", ...lengths.map((turns) => `${turns} turns`)],
    rows: savers.map((saver) => [Saver({ saver }), ...line(saver).map((row) => (row ? cell(row) : "–"))]),
  };
}

function chatTables({ chat, plan }: Results): Table[] {
  const headline = chat.filter((row) => row.turns === plan.sizes.headline);
  const networked = headline.filter((row) => row.bytesSent > 0);
  const series = chat.filter((row) => !CONTENDERS[row.saver].compacted);
  const stored = series.filter((row) => !isLimit(row.saver));
  return [
    sideBySide("Chat", headline),
    table(`The cost of one turn at ${plan.sizes.headline} turns`, networked, { Saver, ...TRAFFIC_COLUMNS }),
    byLength("Turn time by length", series, (row) => ms(row.turn.median)),
    byLength("Bytes stored by length", stored, (row) => bytes(row.storedBytes)),
  ];
}

function storageTable({ storage }: Results): Table {
  const rows = storage.map((row) => ({ title: storageTitle(row), ...row.weights[0]!, doubled: row.weights[1] }));
  return table("Redis memory by workload", rows, {
    Workload: (row) => row.title,
    Turns,
    Text: (row) => bytes(row.textBytes),
    Stored: (row) => bytes(row.storedBytes),
    "At twice the turns": (row) => bytes(row.doubled?.storedBytes),
  });
}

function loadTables({ throughput, processes, delay, addedDelayMs, plan }: Results): Table[] {
  const rate = { "Turns a second": (row: { turnsPerSecond: number }) => number(row.turnsPerSecond) };
  return [
    table(`Throughput: ${CONVERSATIONS} conversations of ${plan.sizes.throughput} turns`, throughput, {
      Saver,
      ...rate,
    }),
    table("Throughput with each turn on another process", processes, {
      Saver,
      Processes: (row) => count(row.processes),
      ...rate,
    }),
    sideBySide(`Chat with ${ms(addedDelayMs)} added to each round trip`, delay),
  ];
}

function enduranceTables({ long, worker, processMemory, plan }: Results): Table[] {
  return [
    table("A long chat", long, {
      Turns: (row) => Turns(row) + (row.paced ? `, at the pace of ${count(plan.sizes.long)}` : ""),
      ...LATENCY_COLUMNS,
      ...TRAFFIC_COLUMNS,
    }),
    table("A long chat with the worker running", worker, {
      Turns,
      Stored: (row) => bytes(row.storedBytes),
      "Against text": (row) => times(row.storedBytes / row.textBytes),
      "Longest scripts": (row) =>
        row.longest
          .slice(0, 3)
          .map((run) => `${ms(run.ms)} (${run.script})`)
          .join(", "),
    }),
    table(`Process memory with the cache bound at ${bytes(plan.sizes.cacheBytes)}`, processMemory, {
      Threads: (row) => count(row.threads),
      "Heap and buffers gained": (row) => bytes(row.growthBytes),
      Resident: (row) => bytes(row.rssBytes),
    }),
  ];
}

export function targetTable(results: Results): Table {
  const measured = targetsOf(results).filter(({ value }) => !Number.isNaN(value));
  return table("Targets", measured, {
    Measure: (target) => target.measure,
    Target: ({ aim, bound, limit, unit }) => `${aim ? "aim: " : ""}${bound} ${unit(limit)}`,
    Measured: ({ value, unit }) => unit(value),
    Result: (target) => (results.plan.scale !== 1 ? "not judged" : isMet(target) ? "met" : "missed"),
  });
}

/** Every table that the run has rows for. */
export function measurementTables(results: Results): Table[] {
  const workloads = Object.entries(WORKLOADS).map(([name, { title }]) =>
    sideBySide(
      title,
      results.workloads.filter((row) => row.workload === name),
    ),
  );
  const tables = [
    ...chatTables(results),
    storageTable(results),
    ...workloads,
    ...loadTables(results),
    ...enduranceTables(results),
  ];
  return tables.filter(({ rows }) => rows.length > 0);
}
