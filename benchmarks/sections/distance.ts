import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { HumanMessage } from "@langchain/core/messages";
import { tool } from "@langchain/core/tools";
import type { BaseCheckpointSaver } from "@langchain/langgraph";
import type { RedisDeltaSaver } from "langgraph-redis-delta";
import { z } from "zod";
import { distantUrl } from "../measure/distant.js";
import { percentile, time } from "../measure/sampling.js";
import type { Subject } from "../measure/subject.js";
import { ms } from "../report/units.js";
import { openBackend } from "../savers/backends.js";
import { CONTENDERS, type SaverName, saverTitle } from "../savers/contenders.js";
import { type Section, table } from "../section.js";
import { Prose } from "../workloads/prose.js";
import { ScriptedModel } from "../workloads/scripted-model.js";
import { MESSAGE_LENGTH } from "../workloads/workload.js";

const MODEL_MS = 50;
const ROUND_TRIPS_MS = [1, 10];
const WARM_UP_TURNS = 100;
const THREAD_TURNS = 10;

/** The ways in which a turn is run. Only this package has the last two. */
const USES = { plain: "", locked: ", in `withLock`", owned: ", an owned thread's first turn" };
type Use = keyof typeof USES;

interface Row {
  saver: SaverName;
  use: Use;
  /** The median turn less the model's own time, for each round trip. */
  turnsMs: number[];
}

async function medianTurn(
  checkpointer: BaseCheckpointSaver,
  use: Use,
  turns: number,
  modelMs: number,
): Promise<number> {
  const { createAgent } = await import("langchain");
  const prose = new Prose();
  const answer = () => prose.next(MESSAGE_LENGTH);
  const search = tool(answer, { name: "search", description: "Searches.", schema: z.object({ query: z.string() }) });
  let waitedMs = 0;
  const wait = async () => void (waitedMs += modelMs && (await time(() => sleep(modelMs))));
  const model = new ScriptedModel({ toolCall: () => ({ name: "search", args: { query: "archive" } }), answer, wait });
  const agent = createAgent({ model, tools: [search], checkpointer });
  const times: number[] = [];
  for (let thread_id = ""; times.length < turns;) {
    if (use === "owned" || times.length % THREAD_TURNS === 0) thread_id = randomUUID();
    const turn = () =>
      agent.invoke({ messages: [new HumanMessage(answer())] }, { configurable: { thread_id, user_id: "ann" } });
    waitedMs = 0;
    const totalMs = await time(
      use === "locked" ? () => (checkpointer as RedisDeltaSaver).withLock(thread_id, turn) : turn,
    );
    times.push(totalMs - waitedMs);
  }
  return percentile(times, 0.5);
}

export async function measureDistance(job: Subject & { turns: number }): Promise<Row[]> {
  const uses: Use[] = job.saver === "ours" ? ["plain", "locked", "owned"] : ["plain"];
  const rows = uses.map((use): Row => ({ saver: job.saver, use, turnsMs: [] }));
  for (const [i, delayMs] of [0, ...ROUND_TRIPS_MS].entries()) {
    const backend = await openBackend(CONTENDERS[job.saver].backend, job.url && (await distantUrl(job.url, delayMs)));
    for (const { use, turnsMs } of rows) {
      const saver = use === "owned" ? backend.newSaver!({ ownerKey: "user_id" }) : backend.saver;
      if (i === 0) await medianTurn(saver, use, Math.min(WARM_UP_TURNS, 5 * job.turns), 0);
      else turnsMs.push(await medianTurn(saver, use, job.turns, MODEL_MS));
    }
  }
  return rows;
}

const section: Section<Row[]> = {
  title: "With a network and a model",
  method: `A \`createAgent\` turn calls a model that takes ${MODEL_MS} ms, a tool, and the model again, in threads of ${THREAD_TURNS} turns. A proxy delays each request. The figures are what each saver adds to the median turn of the reference limit.`,
  async measure(bench) {
    const runs = await bench.inTurns(measureDistance, ["limit", "ours", "append", "postgres", "official"], () => ({
      turns: bench.size(30),
    }));
    return runs.flatMap(({ result }) => result);
  },
  tables(rows) {
    const base = rows.find(({ saver }) => saver === "limit")?.turnsMs ?? [];
    const added = (delayMs: number, i: number) => [
      `A round trip of ${delayMs} ms`,
      (row: Row) => ms(row.turnsMs[i]! - (base[i] ?? NaN)),
    ];
    return [
      table(
        "",
        rows.filter(({ saver }) => saver !== "limit"),
        {
          Saver: (row) => saverTitle(row) + USES[row.use],
          ...Object.fromEntries(ROUND_TRIPS_MS.map(added)),
        },
      ),
    ];
  },
};
export default section;
