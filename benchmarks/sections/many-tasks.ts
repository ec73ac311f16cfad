import { Send } from "@langchain/langgraph";
import { emptyCheckpoint, TASKS, uuid5, uuid6 } from "@langchain/langgraph-checkpoint";
import { percentile } from "../measure/sampling.js";
import { openEmpty, type Subject } from "../measure/subject.js";
import { giveWay } from "../measure/turnstile.js";
import { count, ms, times } from "../report/units.js";
import type { Backend } from "../savers/backends.js";
import { type SaverName, saverTitle } from "../savers/contenders.js";
import { ratio, type Section, table } from "../section.js";

/** The saver's calls for one step of `Send`s, without LangGraph, whose own time for so many would fill the run. */
async function runStep(backend: Backend, tasks: number): Promise<number> {
  await backend.drain();
  const { saver } = backend;
  const thread = { configurable: { thread_id: uuid6(0) } };
  const put = (parent: object, step: number, channel: string, value: unknown) => {
    const versions = { [channel]: step + 1 };
    const checkpoint = { ...emptyCheckpoint(), channel_values: { [channel]: value }, channel_versions: versions };
    return saver.put(parent, checkpoint, { source: "loop", step, parents: {} }, versions);
  };
  const items = Array.from({ length: tasks }, (_, item) => item);
  const before = await backend.cpuMs!();
  const sends = items.map((item) => new Send("work", { item }));
  const step = await put(thread, 0, TASKS, sends);
  for (const item of items) {
    await saver.putWrites(step, [["results", [item]]], uuid5(String(item), step.configurable!.checkpoint_id));
  }
  await put(step, 1, "results", items);
  const cpuMs = (await backend.cpuMs!()) - before;
  const kept = (await saver.getTuple(step))?.pendingWrites?.length;
  if (kept !== tasks) throw new Error(`${kept} writes were kept, not ${tasks}.`);
  return cpuMs;
}

export async function measureTasks(job: Subject & { sizes: number[]; rounds: number }): Promise<number[]> {
  const backend = await openEmpty(job);
  const samples = job.sizes.map((): number[] => []);
  for (let round = 0; round < job.rounds; round++) {
    await giveWay();
    for (const [index, tasks] of job.sizes.entries()) samples[index]!.push(await runStep(backend, tasks));
  }
  return samples.map((cpuMs) => percentile(cpuMs, 0.5));
}

const section: Section<{ sizes: number[]; rows: { saver: SaverName; result: number[] }[] }> = {
  title: "Many tasks in one step",
  method:
    "The tasks of one step finish one by one, so each `putWrites` is a call of its own. The figures are Redis's CPU time for the whole step.",
  async measure(bench) {
    const sizes = [bench.size(1000), bench.size(4000)];
    const input = () => ({ sizes, rounds: 3 });
    return { sizes, rows: await bench.inTurns(measureTasks, ["ours"], input) };
  },
  tables: ({ sizes: [few, many], rows }) => [
    table("", rows, {
      Saver: saverTitle,
      [`${count(few)} tasks`]: ({ result }) => ms(result[0]),
      [`${count(many)} tasks`]: ({ result }) => ms(result[1]),
      Ratio: ({ result }) => times(ratio(result[1], result[0])),
    }),
  ],
};
export default section;
