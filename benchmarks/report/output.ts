import { readFileSync, writeFileSync } from "node:fs";
import CliTable from "cli-table3";
import { format, resolveConfig } from "prettier";
import type { Table } from "../section.js";
import type { Report } from "./report.js";

const GENERATED = /(?<=<!-- results:start -->\n)[^]*(?=<!-- results:end -->)/;

function printTable({ title, head, rows }: Table, sectionTitle = ""): void {
  const table = new CliTable({ head, style: { compact: true, head: [], border: [] } });
  table.push(...rows);
  console.log(`\n${[sectionTitle, title].filter(Boolean).join(": ")}\n${table.toString()}`);
}

export function printReport({ summary, sections }: Report): void {
  for (const { title, tables } of sections) for (const table of tables) printTable(table, title);
  console.log(["", ...summary].join("\n"));
}

function markdown({ head, rows }: Table): string {
  return [head, head.map(() => "---"), ...rows].map((cells) => `| ${cells.join(" | ")} |`).join("\n");
}

/** Replaces what stands between the page's two markers, so that no figure on it is typed by hand. */
async function writeBetweenMarkers(path: string, blocks: string[]): Promise<void> {
  const page = readFileSync(path, "utf8").replaceAll("\r\n", "\n");
  if (!GENERATED.test(page)) throw new Error(`${path} lacks its results:start and results:end markers.`);
  const text = page.replace(GENERATED, () => `\n${blocks.join("\n\n")}\n\n`);
  writeFileSync(path, await format(text, { ...(await resolveConfig(path)), filepath: path }));
}

export async function writeHeadlines(path: string, { headlines }: Report): Promise<void> {
  if (headlines.length > 0) await writeBetweenMarkers(path, headlines.map(markdown));
}

export async function writeResultsPage(path: string, { summary, sections }: Report): Promise<void> {
  const blocks = [
    summary.join(" "),
    ...sections.flatMap(({ title, method, tables, charts }) => [
      `### ${title}`,
      method,
      ...Object.entries(charts).map(([name, { description }]) => `![${description}](charts/${name}.svg)`),
      ...tables.flatMap((table) => [...(table.title ? [`#### ${table.title}`] : []), markdown(table)]),
    ]),
  ];
  await writeBetweenMarkers(path, blocks);
}
