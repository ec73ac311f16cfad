import { Prose } from "../workloads/prose.js";
import { MESSAGE_LENGTH } from "../workloads/workload.js";
import { percentile, repeat, time } from "./sampling.js";
import { converse, openEmpty, type Target } from "./target.js";

export interface ThroughputJob extends Target {
  conversations: number;
  turns: number;
  budgetMs: number;
}

export interface Throughput {
  turnsPerSecond: number;
  rounds: number;
}

/** Text that no other conversation of the round uses, from `turn` on. */
export function proseFor(job: ThroughputJob, conversation: number, turn = 0): Prose {
  return new Prose((conversation * job.turns + turn) * 2 * MESSAGE_LENGTH);
}

/** The median of whole rounds, each from an empty store, after a shorter one to warm up. `round` returns its time. */
export async function rate(job: ThroughputJob, round: (turns: number) => Promise<number>): Promise<Throughput> {
  await round(Math.ceil(job.turns / 3));
  const times = await repeat(() => round(job.turns), { least: 1, most: 9, budgetMs: job.budgetMs });
  return { turnsPerSecond: (1000 * job.conversations * job.turns) / percentile(times, 0.5), rounds: times.length };
}

export async function measureThroughput(job: ThroughputJob): Promise<Throughput> {
  const store = await openEmpty(job);
  return rate(job, async (turns) => {
    await store.drain();
    const talks = await Promise.all(
      Array.from({ length: job.conversations }, async (_, index) => {
        const conversation = converse(job, "chat", { prose: proseFor(job, index) });
        const graph = await conversation.graphOn(store.saver);
        return () => conversation.talk(graph, turns);
      }),
    );
    return time(() => Promise.all(talks.map((talk) => talk())));
  });
}
