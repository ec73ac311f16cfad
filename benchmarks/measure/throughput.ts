import { Prose } from "../workloads/prose.js";
import { MESSAGE_LENGTH } from "../workloads/workload.js";
import { percentile, repeat, time } from "./sampling.js";
import { converse, openEmpty, type Target } from "./target.js";
import { giveWay } from "./turnstile.js";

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

const MAX_WARM_UPS = 6;
const MAX_ROUNDS = 9;

/** The median of whole rounds, each from an empty store, after some to warm up. `round` returns its time. */
export async function rate(job: ThroughputJob, round: (turns: number) => Promise<number>): Promise<Throughput> {
  // Node takes a few thousand turns to optimise LangGraph and a saver.
  await repeat(() => round(Math.ceil(job.turns / 2)), { least: 1, most: MAX_WARM_UPS, budgetMs: job.budgetMs / 2 });
  const times: number[] = [];
  for (let spent = 0; times.length < MAX_ROUNDS && spent <= job.budgetMs; spent += times.at(-1)!) {
    await giveWay();
    times.push(await round(job.turns));
  }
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
