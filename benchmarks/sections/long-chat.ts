import { createHash } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { Redis } from "ioredis";
import type { RedisDeltaSaver } from "langgraph-redis-delta";
import { SCRIPTS } from "../../src/redis/scripts.generated.js";
import { percentile, repeat, time } from "../measure/sampling.js";
import { type SlowCall, watchSlowLog } from "../measure/slow-log.js";
import { converse, openEmpty, type Subject } from "../measure/subject.js";
import { type Traffic, watchTraffic } from "../measure/traffic.js";
import { bytes, count, ms, times } from "../report/units.js";
import type { Backend } from "../savers/backends.js";
import { type Section, table } from "../section.js";
import type { Conversation } from "../workloads/conversation.js";
import type { Graph } from "../workloads/workload.js";

const PREFIX = "langgraph";
const DUE_AFTER = 200;
const COLD_READ_EVERY = 250;
const TIMED_TURNS = 25;
const COLD_READS = 5;
const CATCH_UP_MS = 120_000;
const LOGGED_FROM_MICROSECONDS = 200;

interface LongChat {
  turns: number;
  textBytes: number;
  storedBytes: number;
  turnMs: number;
  coldReadMs: number;
  /** Sent and received for one turn. */
  wireBytes: number;
  /** The longest run of each script that SLOWLOG saw, longest first. */
  longest: { script: string; ms: number }[];
}

function longestScripts(calls: SlowCall[]): LongChat["longest"] {
  const names = new Map(
    Object.entries(SCRIPTS).map(([name, lua]) => [createHash("sha1").update(lua).digest("hex"), name]),
  );
  const longest = new Map<string, number>();
  for (const { script, ms } of calls) {
    if (script === undefined) continue;
    const name = names.get(script) ?? "BullMQ's or unnamed";
    if (!longest.has(name)) longest.set(name, ms);
  }
  return [...longest].map(([script, ms]) => ({ script, ms }));
}

async function waitUntilNothingIsDue(saver: RedisDeltaSaver): Promise<void> {
  const deadline = performance.now() + CATCH_UP_MS;
  while (performance.now() < deadline) {
    const { value: thread } = await saver.listThreads().next();
    if (thread!.uncompacted < DUE_AFTER) return;
    await sleep(100);
  }
  throw new Error("The worker left the thread uncompacted.");
}

async function readCold(backend: Backend, conversation: Conversation): Promise<number> {
  const graph = await conversation.graphOn(backend.newSaver!({ prefix: PREFIX }));
  return time(() => conversation.read(graph));
}

async function chatBesideWorker(
  url: string,
  backend: Backend,
  conversation: Conversation,
  turns: number,
): Promise<void> {
  const { createCompactionQueue, createCompactionWorker } = await import("langgraph-redis-delta/worker");
  const queue = createCompactionQueue({ url, prefix: PREFIX });
  const worker = await createCompactionWorker({ url, prefix: PREFIX });
  const saver = backend.newSaver!({ prefix: PREFIX, compaction: { queue, after: DUE_AFTER } });
  const graph = await conversation.graphOn(saver);
  while (conversation.turns < turns) {
    await conversation.talk(graph, Math.min(COLD_READ_EVERY, turns - conversation.turns));
    // A cold read is the longest script that an application runs, so the log must see some.
    await readCold(backend, conversation);
  }
  await waitUntilNothingIsDue(saver);
  await worker.close();
  await queue.close();
}

async function medianOf(samples: number, take: () => Promise<number>): Promise<number> {
  return percentile(await repeat(take, { least: samples, most: samples, budgetMs: 0 }), 0.5);
}

async function timeTurns(conversation: Conversation, graph: Graph, turns: number, traffic: () => Traffic) {
  const wire = () => traffic().bytesSent + traffic().bytesReceived;
  await conversation.read(graph);
  const before = wire();
  const turnMs = await medianOf(turns, () => time(() => conversation.talk(graph)));
  return { turnMs, wireBytes: (wire() - before) / turns };
}

export async function measureLongChats(job: Subject & { lengths: number[] }): Promise<LongChat[]> {
  const traffic = watchTraffic();
  const backend = await openEmpty(job);
  const admin = new Redis(job.url);
  const chats: LongChat[] = [];
  // Longest first, so that the shorter is timed on optimised code too.
  for (const turns of job.lengths.toReversed()) {
    const slowCalls = await watchSlowLog(admin, LOGGED_FROM_MICROSECONDS);
    const conversation = converse(job, "chat");
    const timed = Math.min(TIMED_TURNS, Math.floor(turns / 2));
    await chatBesideWorker(job.url, backend, conversation, turns - timed);
    const graph = await conversation.graphOn(backend.newSaver!({ prefix: PREFIX }));
    chats.unshift({
      turns,
      ...(await timeTurns(conversation, graph, timed, traffic)),
      coldReadMs: await medianOf(COLD_READS, () => readCold(backend, conversation)),
      textBytes: conversation.prose.written,
      longest: longestScripts(await slowCalls()),
      storedBytes: (await backend.drain())!,
    });
  }
  return chats;
}

const section: Section<LongChat[]> = {
  title: "A long chat with the worker running",
  method: `The compaction worker runs until the last ${TIMED_TURNS} turns, which are the timed ones, and the thread is read cold every ${COLD_READ_EVERY} turns. Stored bytes include BullMQ's keys. Script times come from \`SLOWLOG\`, which also counts any time that Redis waited for a core.`,
  async measure(bench) {
    return (await bench.run(measureLongChats, "ours", { lengths: [bench.size(500), bench.size(5000)] })) ?? [];
  },
  tables: (chats) => [
    table("", chats, {
      Turns: (chat) => count(chat.turns),
      Stored: (chat) => bytes(chat.storedBytes),
      "Against text": (chat) => times(chat.storedBytes / chat.textBytes),
      Turn: (chat) => ms(chat.turnMs),
      "Sent and received": (chat) => bytes(chat.wireBytes),
      "Cold read": (chat) => ms(chat.coldReadMs),
      "Longest scripts": (chat) =>
        chat.longest
          .slice(0, 3)
          .map((run) => `${ms(run.ms)} (${run.script})`)
          .join(", "),
    }),
  ],
};
export default section;
