import { availableParallelism } from "node:os";
import { delayed, measureAddedDelay } from "./delay-proxy.js";
import type { StorageCase } from "./measure/storage.js";
import { Turnstile } from "./measure/turnstile.js";
import { CONVERSATIONS, type Plan, type Section } from "./plan.js";
import type { LatencyRow } from "./results.js";
import type { Runner } from "./runner.js";
import { CONTENDERS, isLimit, isPeer, SAVER_NAMES, type SaverName } from "./savers/contenders.js";
import type { WorkloadName } from "./workloads/conversation.js";

const UNCOMPACTED = SAVER_NAMES.filter((saver) => !CONTENDERS[saver].compacted);
const PLAIN = UNCOMPACTED.filter((saver) => CONTENDERS[saver].channel === "plain");

/** How long a measurement is repeated for. The savers and lengths that the targets compare get the most. */
function budgetMs({ mode, scale }: Plan, weight: number): number {
  return weight * Math.min(scale, 1) * (mode === "full" ? 1000 : 500);
}

/** Runs a job for each saver, taking turns. PostgreSQL goes on working when it is not asked to, so it comes after. */
async function inTurns<Row>(
  savers: SaverName[],
  job: (saver: SaverName, turnstile: Turnstile) => Promise<Row[]>,
): Promise<Row[]> {
  const turnstile = new Turnstile();
  const together = savers.filter((saver) => CONTENDERS[saver].store !== "postgres");
  const rows = new Map(await Promise.all(together.map(async (saver) => [saver, await job(saver, turnstile)] as const)));
  for (const saver of savers) if (!rows.has(saver)) rows.set(saver, await job(saver, turnstile));
  return savers.flatMap((saver) => rows.get(saver)!);
}

interface Latency {
  workload: WorkloadName;
  lengths: [turns: number, weight: number][];
  via?: (url: string) => Promise<string>;
  paceMs?: number;
  turnstile?: Turnstile;
}

async function latency(
  runner: Runner,
  section: Section,
  saver: SaverName,
  { workload, lengths, via, paceMs, turnstile }: Latency,
): Promise<LatencyRow[]> {
  const { plan } = runner.results;
  const describe = async (url: string) => ({
    url: via ? await via(url) : url,
    meterUrl: url,
    workload,
    lengths: lengths.map(([turns, weight]) => ({ turns, budgetMs: budgetMs(plan, weight) })),
    warmUpMs: budgetMs(plan, 0.5),
    paceMs,
  });
  const rows = await runner.run("latency", saver, section === "workloads" ? workload : section, describe, turnstile);
  return (rows ?? []).map((row) => ({ saver, workload, ...row }));
}

async function chat(runner: Runner): Promise<void> {
  const { short, headline } = runner.results.plan.sizes;
  runner.results.chat = await inTurns(SAVER_NAMES, (saver, turnstile) => {
    const { store, channel, compacted } = CONTENDERS[saver];
    const lengths: Latency["lengths"] = compacted
      ? []
      : short.map((turns, i) => [turns, i === 0 && (saver === "ours" || saver === "memory") ? 10 : 0.7]);
    lengths.push([
      headline,
      isLimit(saver) || (store === "ours" && channel === "plain") ? 25 : store === "ours" ? 6 : 0,
    ]);
    return latency(runner, "chat", saver, { workload: "chat", lengths, turnstile });
  });
}

async function workloads(runner: Runner): Promise<void> {
  const { sizes } = runner.results.plan;
  for (const workload of ["agent", "subgraph", "deep-agent", "attachment"] as const) {
    const turns = workload === "attachment" ? sizes.attachment : sizes.workloads;
    const rows = await inTurns(
      PLAIN.filter((saver) => saver !== "pings"),
      (saver, turnstile) =>
        latency(runner, "workloads", saver, { workload, lengths: [[turns, isPeer(saver) ? 1 : 4]], turnstile }),
    );
    runner.results.workloads.push(...rows);
  }
}

async function delay(runner: Runner): Promise<void> {
  const { results } = runner;
  for (const saver of UNCOMPACTED) {
    const { store } = CONTENDERS[saver];
    if (store === "memory" || store === "limit") continue;
    const via = async (url: string) => {
      if (store !== "postgres") results.addedDelayMs ??= await measureAddedDelay(url);
      return delayed(url);
    };
    results.delay.push(
      ...(await latency(runner, "delay", saver, { workload: "chat", lengths: [[results.plan.sizes.delay, 1]], via })),
    );
  }
}

async function long(runner: Runner): Promise<void> {
  const { headline, long } = runner.results.plan.sizes;
  const short: Latency["lengths"] = [[headline, 4]];
  const rows = await latency(runner, "long", "ours", { workload: "chat", lengths: [...short, [long, 4]] });
  if (rows.length === 0) return;
  // A server that has waited longer for a call spends more on it, whatever the call, as its caches have gone cold.
  const paceMs = (rows[1]!.turn.median - rows[0]!.turn.median) / rows[0]!.roundTrips;
  const paced = await latency(runner, "long", "ours", { workload: "chat", lengths: short, paceMs });
  runner.results.long = [...rows, ...paced.map((row) => ({ ...row, paced: true }))];
}

function storageCases({ mode, sizes }: Plan): (StorageCase & { saver: SaverName; lengths: number[] })[] {
  const full = mode === "full";
  const lengths = full ? [sizes.storage, 2 * sizes.storage] : [sizes.storage];
  const hot = (saver: SaverName, workload: WorkloadName, newSaverEachTurn: boolean) =>
    ({ saver, workload, newSaverEachTurn, upkeep: "none", lengths }) as const;
  const ordinary = ["deep-agent", "agent", "subgraph", "send", "window", "chat"] as const;
  return [
    ...ordinary.flatMap((workload) => [hot("ours", workload, false), ...(full ? [hot("ours", workload, true)] : [])]),
    ...(["ours-diff", "ours-delta"] as const).flatMap((saver) => [
      hot(saver, "chat", false),
      hot(saver, "subgraph", true),
      hot(saver, "send", true),
    ]),
    ...(full ? [{ ...hot("ours", "chat", true), upkeep: "compact-often" as const }] : []),
    ...(["compact", "prune"] as const).map((upkeep) => ({
      ...hot("ours", "chat", false),
      upkeep,
      lengths: [sizes.headline],
    })),
  ];
}

/** Nothing here is timed, so the jobs run side by side. */
async function storage(runner: Runner): Promise<void> {
  const cases = storageCases(runner.results.plan);
  const rows: (typeof runner.results.storage)[] = [];
  const waiting = cases.entries();
  const work = async () => {
    for (const [index, { saver, lengths, ...rest }] of waiting) {
      const label = `storage, ${rest.workload}${rest.newSaverEachTurn ? ", new savers" : ""}, upkeep ${rest.upkeep}`;
      const weights = await runner.run("storage", saver, label, (url) => ({ url, lengths, ...rest }));
      if (weights) rows[index] = [{ saver, ...rest, weights }];
    }
  };
  await Promise.all(Array.from({ length: availableParallelism() }, work));
  runner.results.storage = rows.flat();
}

function load(plan: Plan, url: string, weight: number) {
  return { url, conversations: CONVERSATIONS, turns: plan.sizes.throughput, budgetMs: budgetMs(plan, weight) };
}

async function throughput(runner: Runner): Promise<void> {
  const { results } = runner;
  results.throughput = await inTurns(UNCOMPACTED, async (saver, turnstile) => {
    const describe = (url: string) => load(results.plan, url, saver === "ours" || isLimit(saver) ? 16 : 3);
    const rate = await runner.run("throughput", saver, "throughput", describe, turnstile);
    return rate ? [{ saver, ...rate }] : [];
  });
}

async function processes(runner: Runner): Promise<void> {
  const { results } = runner;
  const runs = [
    ["ours", 1],
    ["ours", 2],
    ["ours", 4],
    ["postgres", 2],
    ["official", 2],
  ] as const;
  for (const [saver, processes] of runs) {
    const describe = (url: string) => ({ ...load(results.plan, url, 3), processes });
    const rate = await runner.run("processes", saver, `processes (${processes})`, describe);
    if (rate) results.processes.push({ saver, processes, ...rate });
  }
}

async function worker(runner: Runner): Promise<void> {
  const { headline, long } = runner.results.plan.sizes;
  runner.results.worker =
    (await runner.run("worker", "ours", "worker", (url) => ({ url, lengths: [headline, long] }))) ?? [];
}

async function processMemory(runner: Runner): Promise<void> {
  const { threads, cacheBytes } = runner.results.plan.sizes;
  const describe = (url: string) => ({ url, threads, cacheBytes });
  runner.results.processMemory = (await runner.run("process-memory", "ours", "process memory", describe)) ?? [];
}

export const RUN_SECTION: Record<Section, (runner: Runner) => Promise<void>> = {
  chat,
  storage,
  throughput,
  workloads,
  delay,
  processes,
  long,
  worker,
  "process-memory": processMemory,
};
