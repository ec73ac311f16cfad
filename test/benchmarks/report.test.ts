import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { writeHeadlines, writeResultsPage } from "../../benchmarks/report/output.js";
import { makeReport } from "../../benchmarks/report/report.js";
import { mergeResults, readResults } from "../../benchmarks/results.js";
import { table } from "../../benchmarks/section.js";

const section = {
  title: "Turns",
  method: "Each is timed.",
  tables: (data) => [table("", [data], { Ours: ({ ours }) => String(ours) }), table("Not measured", [], {})],
};
const run = { scale: 1, startedAt: "2026-01-02T03:04", seconds: 5, setting: "a laptop", notes: [] };
const measured = (changes) => ({ section, run: { ...run, data: { ours: 10, peer: 5 }, ...changes } });

function scratchFile(name) {
  const directory = mkdtempSync(join(tmpdir(), "benchmark-"));
  onTestFinished(() => rmSync(directory, { recursive: true }));
  return join(directory, name);
}

it("says so when sections were measured on different machines", () => {
  expect(makeReport([measured(), measured()]).summary).toEqual(["Measured in 10 s on 2026-01-02: a laptop."]);
  expect(makeReport([measured(), measured({ setting: "a server" })]).summary).toHaveLength(2);
});

it("merges a run section by section, and drops sections that no longer exist", () => {
  const path = scratchFile("full.json");
  mergeResults(path, { throughput: { data: 1 }, chat: { data: 2 }, retired: { data: 3 } });
  mergeResults(path, { chat: { data: 4 } });
  expect(Object.entries(readResults(path))).toEqual([
    ["chat", { data: 4 }],
    ["throughput", { data: 1 }],
  ]);
});

it("rewrites only what stands between the page's markers", async () => {
  const path = scratchFile("page.md");
  writeFileSync(path, "Before\n\n<!-- results:start -->\nStale\n<!-- results:end -->\n\nAfter\n");
  await writeResultsPage(path, makeReport([measured()]));
  const page = readFileSync(path, "utf8");
  expect(page).toMatch(/^Before\n[^]*### Turns\n\nEach is timed\.\n\n\| Ours \|[^]*After\n$/);
  expect(page).not.toMatch(/Stale|Not measured/);
});

it("fills the README's table, and leaves it alone when no section that ran has one", async () => {
  const path = scratchFile("README.md");
  const readme = readFileSync(new URL("../../README.md", import.meta.url), "utf8");
  writeFileSync(path, readme);
  await writeHeadlines(path, makeReport([measured()]));
  expect(readFileSync(path, "utf8")).toBe(readme);
  const headline = (data) => section.tables(data)[0];
  await writeHeadlines(path, makeReport([{ ...measured(), section: { ...section, headline } }]));
  expect(readFileSync(path, "utf8")).toContain("<!-- results:start -->\n\n| Ours |\n| ---- |\n| 10   |\n\n<!--");
});
