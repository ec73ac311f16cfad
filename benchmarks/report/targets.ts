import { CONVERSATIONS } from "../plan.js";
import type { LatencyRow, Results, StorageRow } from "../results.js";
import { CONTENDERS, isPeer, type SaverName } from "../savers/contenders.js";
import { UPKEEP } from "../upkeep.js";
import { WORKLOADS, type WorkloadName } from "../workloads/conversation.js";
import { count, ms, percent, times } from "./units.js";

export interface Target {
  measure: string;
  bound: "at most" | "at least";
  limit: number;
  /** NaN when something that it is worked out from was not measured. */
  value: number;
  unit: typeof times;
  /** A hope beyond the requirements. */
  aim?: boolean;
}

const TEXT_MULTIPLES: Partial<Record<WorkloadName, number>> = {
  chat: 4,
  agent: 6,
  subgraph: 6,
  send: 6,
  window: 6,
  "deep-agent": 10,
};
const DOUBLING = 2.2;

const atMost = (limit: number, measure: string, value = NaN, unit = times): Target => ({
  measure,
  bound: "at most",
  limit,
  value,
  unit,
});
const atLeast = (limit: number, measure: string, value = NaN, unit = times): Target => ({
  measure,
  bound: "at least",
  limit,
  value,
  unit,
});
const aim = (target: Target): Target => ({ ...target, aim: true });
const ratio = (a = NaN, b = NaN) => a / b;

function speedTargets({ chat, throughput, plan: { sizes } }: Results): Target[] {
  type Measure = "turn" | "warmRead" | "coldRead";
  const of = (saver: SaverName, measure: Measure, turns = sizes.headline) =>
    chat.find((row) => row.saver === saver && row.turns === turns)?.[measure].median;
  const peers = chat.filter((row) => isPeer(row.saver) && row.turns === sizes.headline);
  const fastestPeer = (measure: Measure) => peers.map((row) => row[measure].median).toSorted((a, b) => a - b)[0];
  const overPeers = (saver: SaverName, measure: Measure) => ratio(fastestPeer(measure), of(saver, measure));
  const overMemory = (saver: SaverName, measure: Measure) => ratio(of("memory", measure), of(saver, measure));
  const rate = (saver: SaverName) => throughput.find((row) => row.saver === saver)?.turnsPerSecond;
  const [at, first] = [`at ${sizes.headline} turns`, sizes.short[0]];
  const overLimit = ratio(of("ours", "turn"), of("limit", "turn"));
  return [
    atMost(2.5, `Turn ${at}, time against the limit`, overLimit),
    aim(atMost(1.5, `Turn ${at}, time against the limit`, overLimit)),
    atLeast(15, `Turn ${at}, speed against the fastest peer`, overPeers("ours", "turn")),
    atLeast(15, `Turn ${at}, speed against MemorySaver`, overMemory("ours", "turn")),
    atMost(
      1,
      `Turn at ${first} turns, time against MemorySaver`,
      ratio(of("ours", "turn", first), of("memory", "turn", first)),
    ),
    atLeast(40, "Warm getState, speed against the fastest peer", overPeers("ours", "warmRead")),
    atLeast(15, "Warm getState, speed against MemorySaver", overMemory("ours", "warmRead")),
    atLeast(8, "Cold getState, speed against the fastest peer", overPeers("ours", "coldRead")),
    atLeast(
      15,
      "Cold getState after compaction, speed against the fastest peer",
      overPeers("ours-compacted", "coldRead"),
    ),
    atLeast(3, "Cold getState with DiffChannel, speed against MemorySaver", overMemory("ours-diff", "coldRead")),
    atLeast(3, "Cold getState with DeltaChannel, speed against MemorySaver", overMemory("ours-delta", "coldRead")),
    atLeast(
      0.65,
      `Throughput of ${CONVERSATIONS} conversations, against the limit`,
      ratio(rate("ours"), rate("limit")),
      percent,
    ),
  ];
}

function longThreadTargets({ long, worker, plan: { sizes } }: Results): Target[] {
  const growth = (read: (row: LatencyRow) => number | undefined) => {
    const [from, to] = long.map(read);
    return ratio(to, from);
  };
  const span = `from ${count(sizes.headline)} to ${count(sizes.long)} turns`;
  const longest = worker[1] && (worker[1].longest[0]?.ms ?? 0);
  return [
    atMost(
      1.25,
      `Wire bytes per turn, ${span}`,
      growth((row) => row.bytesSent + row.bytesReceived),
    ),
    atMost(
      1.5,
      `Redis CPU per turn, ${span}`,
      growth((row) => row.redisCpuMs),
    ),
    atMost(1.5, `Redis CPU per turn, ${span}, at one pace`, ratio(long[1]?.redisCpuMs, long[2]?.redisCpuMs)),
    atMost(
      10,
      `Turn time, ${span}`,
      growth((row) => row.turn.median),
    ),
    atMost(11, `Memory with the worker running, ${span}`, ratio(worker[1]?.storedBytes, worker[0]?.storedBytes)),
    aim(atMost(10, `Longest script in ${count(sizes.long)} turns with the worker`, longest, ms)),
  ];
}

export function storageTitle({ saver, workload, newSaverEachTurn, upkeep }: StorageRow): string {
  const channel = { plain: "", diff: "DiffChannel", delta: "DeltaChannel" }[CONTENDERS[saver].channel];
  const details = [channel, newSaverEachTurn && "a new saver each turn", upkeep !== "none" && UPKEEP[upkeep]];
  return [WORKLOADS[workload].title, ...details.filter(Boolean)].join(", ");
}

function textMultipleAllowed({ saver, workload, upkeep }: StorageRow): number | undefined {
  if (upkeep !== "none") return { compact: 1.5, prune: 0.7, "compact-often": undefined }[upkeep];
  return saver === "ours" || workload === "chat" ? TEXT_MULTIPLES[workload] : undefined;
}

function storageTargets(row: StorageRow): Target[] {
  const [{ turns, storedBytes, textBytes }, doubled] = [row.weights[0]!, row.weights[1]];
  const [title, allowed] = [storageTitle(row), textMultipleAllowed(row)];
  const size = (limit: number) =>
    atMost(limit, `${title}: memory against text at ${turns} turns`, storedBytes / textBytes);
  const plainChat = row.saver === "ours" && row.workload === "chat" && row.upkeep === "none" && !row.newSaverEachTurn;
  return [
    ...(allowed ? [size(allowed)] : []),
    ...(plainChat ? [aim(size(2))] : []),
    ...(doubled
      ? [atMost(DOUBLING, `${title}: growth to ${doubled.turns} turns`, doubled.storedBytes / storedBytes)]
      : []),
  ];
}

function otherMemoryTargets({ workloads, processMemory, plan: { sizes } }: Results): Target[] {
  const attached = workloads.find((row) => row.saver === "ours" && row.workload === "attachment");
  const [half, end] = [processMemory[Math.floor(processMemory.length / 2) - 1], processMemory.at(-1)];
  const lateGrowth = (end?.growthBytes ?? NaN) - (half?.growthBytes ?? NaN);
  const threads = `${count(sizes.threads)} threads`;
  return [
    aim(
      atMost(
        1.5,
        `${WORKLOADS.attachment.title}: memory against text`,
        ratio(attached?.storedBytes, attached?.textBytes),
      ),
    ),
    atMost(
      1.25,
      `Process memory gained over ${threads}, against the cache bound`,
      ratio(end?.growthBytes, sizes.cacheBytes),
    ),
    atMost(
      0.1,
      `Process memory gained over the second half of them, against the cache bound`,
      lateGrowth / sizes.cacheBytes,
      percent,
    ),
  ];
}

export function targetsOf(results: Results): Target[] {
  return [
    ...speedTargets(results),
    ...longThreadTargets(results),
    ...results.storage.flatMap(storageTargets),
    ...otherMemoryTargets(results),
  ];
}

export function isMet({ bound, limit, value }: Target): boolean {
  return bound === "at most" ? value <= limit : value >= limit;
}
