import { execFileSync } from "node:child_process";
import { percentile } from "../measure/sampling.js";
import type { Subject } from "../measure/subject.js";
import { giveWay } from "../measure/turnstile.js";
import { ms, times } from "../report/units.js";
import { type SaverName, saverTitle } from "../savers/contenders.js";
import { ratio, type Section, table } from "../section.js";

interface Start {
  langgraph: number;
  package: number;
  firstCall: number;
}

const PROGRAM = `
  const [langgraph, ours, url] = process.argv.slice(1);
  const times = {};
  async function time(name, work) {
    const before = process.cpuUsage();
    const result = await work();
    const { user, system } = process.cpuUsage(before);
    times[name] = (user + system) / 1000;
    return result;
  }
  await time("langgraph", () => import(langgraph));
  const { RedisDeltaSaver } = await time("package", () => import(ours));
  await time("firstCall", async () => {
    const saver = await RedisDeltaSaver.fromUrl(url);
    await saver.getTuple({ configurable: { thread_id: "t" } });
    await saver.end();
  });
  console.log(JSON.stringify(times));`;

export async function measureStart({ url, starts }: Subject & { starts: number }): Promise<Start> {
  const ours = import.meta.resolve("langgraph-redis-delta");
  const args = ["--input-type=module", "--eval", PROGRAM, import.meta.resolve("@langchain/langgraph"), ours, url];
  const samples: Start[] = [];
  while (samples.length < starts) {
    await giveWay();
    samples.push(JSON.parse(execFileSync(process.execPath, args, { encoding: "utf8" })) as Start);
  }
  const median = (part: keyof Start): number =>
    percentile(
      samples.map((sample) => sample[part]),
      0.5,
    );
  return { langgraph: median("langgraph"), package: median("package"), firstCall: median("firstCall") };
}

const section: Section<{ saver: SaverName; result: Start }[]> = {
  title: "Import time",
  method:
    "A new process imports LangGraph, then this package as an ES module, then connects to a URL and reads a thread. The figures are the process's CPU time for each part, as the median of several starts.",
  measure: (bench) => bench.inTurns(measureStart, ["ours"], () => ({ starts: bench.size(9) })),
  tables: (rows) => [
    table("", rows, {
      Saver: saverTitle,
      "Importing LangGraph": ({ result }) => ms(result.langgraph),
      "Then this package": ({ result }) => ms(result.package),
      "Our share": ({ result }) => times(ratio(result.package, result.langgraph)),
      "Connecting and a first read": ({ result }) => ms(result.firstCall),
    }),
  ],
};
export default section;
