import { type LatencyRow, measureLatency } from "../measure/latency.js";
import { LATENCY_COLUMNS } from "../report/latency-columns.js";
import { bytes } from "../report/units.js";
import { isPeer, type SaverName, saverTitle } from "../savers/contenders.js";
import { type Section, table } from "../section.js";
import { type WorkloadName, WORKLOADS } from "../workloads/conversation.js";

export { measureLatency };

type Agents = { workload: WorkloadName; rows: LatencyRow[] }[];

/** The peers that need a server would take most of a minute to grow the deep agent's threads. */
const SAVERS = { agent: ["ours", "memory", "postgres", "official"], "deep-agent": ["ours", "memory"] } satisfies Record<
  string,
  SaverName[]
>;

const section: Section<Agents> = {
  title: "Prebuilt agents",
  method:
    "Each turn is a question, a tool call, its result and an answer. The deep agent's tool writes a new file, and its history is never summarised.",
  async measure(bench) {
    const agents: Agents = [];
    for (const workload of ["agent", "deep-agent"] as const) {
      const runs = await bench.inTurns(measureLatency, SAVERS[workload], (saver) => ({
        workload,
        lengths: [{ turns: bench.size(50), threads: isPeer(saver) ? 2 : bench.size(6) }],
        budgetMs: bench.budgetMs(0.5),
      }));
      agents.push({ workload, rows: runs.map(({ saver, result }) => ({ saver, ...result[0]! })) });
    }
    return agents;
  },
  tables: (agents) =>
    agents.map(({ workload, rows }) =>
      table(`${WORKLOADS[workload].title}: ${rows[0]?.turns} turns, ${bytes(rows[0]?.textBytes)} of text`, rows, {
        Saver: saverTitle,
        ...LATENCY_COLUMNS,
      }),
    ),
};
export default section;
