import { mkdirSync } from "node:fs";
import { createRequire } from "node:module";
import { availableParallelism, cpus, totalmem } from "node:os";
import { join, relative } from "node:path";
import { fileURLToPath } from "node:url";
import { InvalidArgumentError, Option, program } from "commander";
import type { Flavor } from "../test/support/servers/redis-server.js";
import { FLAVORS } from "../test/support/servers/server-binaries.js";
import { drawCharts } from "./report/draw.js";
import { printReport, writeHeadlines, writeResultsPage } from "./report/output.js";
import { makeReport, type Report } from "./report/report.js";
import { mergeResults, readResults, type Results, writeResults } from "./results.js";
import { compileJobs, Runner } from "./runner.js";
import { SAVER_NAMES, type SaverName } from "./savers/contenders.js";
import type { Section } from "./section.js";
import { QUICK_SECTIONS, SECTIONS } from "./sections.js";
import { redisVersion } from "./servers.js";

const RESULTS = fileURLToPath(new URL("results", import.meta.url));
const FULL = join(RESULTS, "full.json");
const DOCS = fileURLToPath(new URL("../docs", import.meta.url));
const QUICK_SAVERS: SaverName[] = ["ours", "ours-compacted", "memory", "append", "limit"];

interface Flags {
  full?: boolean;
  section?: string[];
  saver?: SaverName[];
  server?: Flavor;
  scale: number;
  profile?: boolean;
  publish?: boolean;
}

function parseScale(text: string): number {
  const scale = Number(text);
  if (!(scale > 0 && scale < Infinity)) throw new InvalidArgumentError("It must be a positive number.");
  return scale;
}

const flags = program
  .name("npm run bench --")
  .description("Measures RedisDeltaSaver beside other savers. The method is in docs/benchmarks.md.")
  .option("--full", "every section and saver; alone or with --section, it also updates results/full.json and docs/")
  .addOption(new Option("--section <names...>", "only these sections").choices(SECTIONS))
  .addOption(new Option("--saver <names...>", "only these savers").choices(SAVER_NAMES))
  .addOption(new Option("--server <flavor>", "the server to run on").choices(Object.keys(FLAVORS)))
  .option("--scale <factor>", "multiply every size, such as 0.1 for a trial", parseScale, 1)
  .option("--profile", "write a CPU profile of each job to benchmarks/results/profiles/")
  .option("--publish", "measure nothing: rewrite docs/ from benchmarks/results/full.json")
  .parse()
  .opts<Flags>();

async function load(name: string): Promise<Section<unknown>> {
  return ((await import(`./sections/${name}.js`)) as { default: Section<unknown> }).default;
}

async function describeSetting(): Promise<string> {
  const langgraph = createRequire(import.meta.url)("@langchain/langgraph/package.json") as { version: string };
  const machine = [cpus()[0]?.model, `${availableParallelism()} cores`, `${Math.round(totalmem() / 2 ** 30)} GiB`];
  const software = [`Node ${process.versions.node}`, `LangGraph.js ${langgraph.version}`];
  return `${machine.join(", ")}, ${process.platform}; ${software.join(", ")}, ${await redisVersion(flags.server)}`;
}

/** Also draws the charts into `directory`. */
async function reportOn(results: Results, directory: string): Promise<Report> {
  const names = SECTIONS.filter((name) => name in results);
  const measured = await Promise.all(names.map(async (name) => ({ section: await load(name), run: results[name]! })));
  const report = makeReport(measured);
  for (const { charts } of report.sections) await drawCharts(directory, charts);
  return report;
}

async function publish(): Promise<void> {
  const results = readResults(FULL);
  if (Object.keys(results).length === 0) throw new Error("There is no full run to publish. Make one with --full.");
  const report = await reportOn(results, join(DOCS, "charts"));
  await writeResultsPage(join(DOCS, "benchmarks.md"), report);
  await writeHeadlines(join(DOCS, "../README.md"), report);
  console.log("Rewrote the figures in docs/ and the README from benchmarks/results/full.json.");
  const missing = SECTIONS.filter((name) => !(name in results));
  if (missing.length > 0) console.log(`Still to run: npm run bench -- --full --section ${missing.join(" ")}`);
}

async function measure({ full = false, section, saver, scale, server, profile }: Flags): Promise<void> {
  const savers = saver ?? (full || section ? SAVER_NAMES : QUICK_SAVERS);
  const publishable = full && !saver && !server && !profile && scale === 1;
  const setting = await describeSetting();
  const results: Results = {};
  mkdirSync(RESULTS, { recursive: true });
  for (const name of section ?? (full ? SECTIONS : QUICK_SECTIONS)) {
    const start = new Date();
    const runner = new Runner(name, { full, scale, savers, server, profile });
    await compileJobs(name);
    const data = await (await load(name)).measure(runner);
    const seconds = Math.round((Date.now() - start.getTime()) / 1000);
    results[name] = { scale, startedAt: start.toISOString(), seconds, setting, notes: [...runner.notes], data };
    // Saved after each section, so that an interrupted run keeps what it has.
    writeResults(join(RESULTS, "latest.json"), results);
    if (runner.failed) process.exitCode = 1;
    else if (publishable) mergeResults(FULL, { [name]: results[name] });
  }
  printReport(await reportOn(results, RESULTS));
  console.log(`Wrote latest.json and any charts to ${relative(".", RESULTS)}/.`);
  if (publishable) await publish();
}

await (flags.publish ? publish() : measure(flags)).catch((error: Error) => program.error(error.message));
