import { randomUUID } from "node:crypto";
import { CONTENDERS } from "../savers/contenders.js";
import { openStore, type Store } from "../savers/stores.js";
import { JobProcess } from "./job-process.js";
import { time } from "./sampling.js";
import { converse, openEmpty } from "./target.js";
import { proseFor, rate, type Throughput, type ThroughputJob } from "./throughput.js";

export interface ProcessesJob extends ThroughputJob {
  processes: number;
}

interface TurnJob extends ThroughputJob {
  threadId: string;
  index: number;
  turn: number;
}

let served: Promise<Store> | undefined;

/** One turn, as a stateless server behind a load balancer would run it. */
export async function serveTurn(job: TurnJob): Promise<void> {
  const { saver } = await (served ??= openStore(CONTENDERS[job.saver].store, job.url));
  const conversation = converse(job, "chat", { threadId: job.threadId, prose: proseFor(job, job.index, job.turn) });
  conversation.turns = job.turn;
  await conversation.talk(await conversation.graphOn(saver));
}

/** Each turn of a conversation goes to the next process, so with several no cache is ever up to date. */
export async function measureProcesses(job: ProcessesJob): Promise<Throughput> {
  const store = await openEmpty(job);
  const servers = Array.from({ length: job.processes }, () => new JobProcess(process.argv[1]!));
  const talk = async (index: number, turns: number) => {
    const threadId = randomUUID();
    for (let turn = 0; turn < turns; turn++) {
      await servers[(index + turn) % servers.length]!.run("turn", { ...job, threadId, index, turn });
    }
  };
  return rate(job, async (turns) => {
    await store.drain();
    return time(() => Promise.all(Array.from({ length: job.conversations }, (_, index) => talk(index, turns))));
  });
}
