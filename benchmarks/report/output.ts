import { readFileSync, writeFileSync } from "node:fs";
import CliTable from "cli-table3";
import { format, resolveConfig } from "prettier";
import type { Results } from "../results.js";
import { measurementTables, type Table, targetTable } from "./tables.js";
import { targetsOf } from "./targets.js";

const GENERATED = /(?<=<!-- results:start -->\n)[^]*(?=<!-- results:end -->)/;

function describeRun({ plan, startedAt, seconds, machine, versions }: Results): string {
  const software = Object.entries(versions).map((entry) => entry.join(" "));
  return `One ${plan.mode} run of ${seconds} s on ${startedAt.slice(0, 10)}: ${machine}; ${software.join(", ")}.`;
}

export function printResults(results: Results): void {
  for (const { title, head, rows } of [...measurementTables(results), targetTable(results)]) {
    if (rows.length === 0) continue;
    const table = new CliTable({ head, style: { compact: true, head: [], border: [] } });
    table.push(...rows);
    console.log(`\n${title}\n${table.toString()}`);
  }
  const partial = results.plan.mode === "quick" || targetsOf(results).some(({ value }) => Number.isNaN(value));
  const rest = partial ? ["Some targets were not measured; `npm run bench -- --full` measures all."] : [];
  console.log(["", describeRun(results), ...results.notes, ...rest].join("\n"));
}

function markdown({ title, head, rows }: Table): string {
  const lines = [head, head.map(() => "---"), ...rows].map((cells) => `| ${cells.join(" | ")} |`);
  return `### ${title}\n\n${lines.join("\n")}`;
}

/** Replaces what stands between the page's two markers, so that no figure on it is typed by hand. */
export async function writeResultsPage(path: string, results: Results): Promise<void> {
  const page = readFileSync(path, "utf8").replaceAll("\r\n", "\n");
  if (!GENERATED.test(page)) throw new Error(`${path} lacks its results:start and results:end markers.`);
  const blocks = [
    [describeRun(results), ...results.notes].join(" "),
    "![Bytes stored and turn time against the length of a chat](charts/growth.svg)",
    "![Turn, warm read and cold read times of each saver](charts/latency.svg)",
    ...[targetTable(results), ...measurementTables(results)].map(markdown),
  ];
  const text = page.replace(GENERATED, () => `\n${blocks.join("\n\n")}\n\n`);
  writeFileSync(path, await format(text, { ...(await resolveConfig(path)), filepath: path }));
}
