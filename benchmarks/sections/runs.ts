import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { SimpleChatModel } from "@langchain/core/language_models/chat_models";
import type { CallbackManagerForLLMRun } from "@langchain/core/callbacks/manager";
import { AIMessageChunk, type BaseMessage } from "@langchain/core/messages";
import { ChatGenerationChunk } from "@langchain/core/outputs";
import { type LangGraphRunnableConfig, MessagesAnnotation, START, StateGraph } from "@langchain/langgraph";
import { RedisDeltaSaver } from "langgraph-redis-delta";
import { createRuns, createRunWorker } from "langgraph-redis-delta/runs";
import { JobProcess } from "../measure/job-process.js";
import { percentile, repeat } from "../measure/sampling.js";
import { openEmpty, type Subject } from "../measure/subject.js";
import { count, ms, number, percent } from "../report/units.js";
import { ratio, type Section, table } from "../section.js";

const TOKENS_PER_SECOND = 50;
const TOKEN_MS = 1000 / TOKENS_PER_SECOND;
const WARM_UPS = 100;

/** In ms, by a clock that all the machine's processes share. */
const now = (): number => Number(process.hrtime.bigint() / 1000n) / 1000;

/** Each token is the time at which it was made. A model that has fallen behind its pace catches up. */
class Clock extends SimpleChatModel {
  constructor(private readonly tokens: number) {
    super({});
  }

  _llmType(): string {
    return "clock";
  }

  async _call(): Promise<string> {
    throw new Error("This model only streams.");
  }

  override async *_streamResponseChunks(_: BaseMessage[], __: unknown, run?: CallbackManagerForLLMRun) {
    for (let i = 0, start = now(); i < this.tokens; i++) {
      await sleep(Math.max(0, start + i * TOKEN_MS - now()));
      const text = `${now()} `;
      const chunk = new ChatGenerationChunk({ text, message: new AIMessageChunk(text) });
      yield chunk;
      await run?.handleLLMNewToken(text, undefined, undefined, undefined, undefined, { chunk });
    }
  }
}

/** Its node says when it began, and then streams `tokens`; with none it waits to be aborted. */
function graphOn(checkpointer: RedisDeltaSaver) {
  async function answer({ messages }: typeof MessagesAnnotation.State, config: LangGraphRunnableConfig) {
    config.writer!(now());
    const { tokens } = config.configurable as { tokens: number };
    if (tokens > 0) return { messages: [await new Clock(tokens).invoke(messages)] };
    await once(config.signal!, "abort");
    throw config.signal!.reason;
  }
  return new StateGraph(MessagesAnnotation)
    .addNode("answer", answer)
    .addEdge(START, "answer")
    .compile({ checkpointer });
}

/** One run of the graph: its chunks, and the means to stop it. */
type Open = (tokens: number) => Promise<{ chunks: AsyncIterable<[string, unknown]>; stop: () => unknown }>;

const input = { messages: [{ role: "user", content: "What time is it?" }] };
const streamMode = ["custom", "messages"] as ["custom", "messages"];

function inProcess(saver: RedisDeltaSaver): Open {
  const graph = graphOn(saver);
  return async (tokens) => {
    const stop = new AbortController();
    const config = { configurable: { thread_id: crypto.randomUUID(), tokens }, streamMode, signal: stop.signal };
    return { chunks: await graph.stream(input, config), stop: () => stop.abort() };
  };
}

function asRuns(saver: RedisDeltaSaver, url: string): Open {
  const runs = createRuns({ saver, url });
  return async (tokens) => {
    const request = { graph: "clock", input, configurable: { tokens }, streamMode };
    const { threadId, runId } = await runs.start(crypto.randomUUID(), request);
    async function* chunks(): AsyncGenerator<[string, unknown]> {
      for await (const { event, data } of runs.join(threadId, runId)) yield [event, data];
    }
    return { chunks: chunks(), stop: () => runs.cancel(threadId, runId) };
  };
}

async function watch(open: Open, tokens: number): Promise<{ startMs: number; tokenMs: number[] }> {
  const [asked, tokenMs] = [now(), [] as number[]];
  let startMs = NaN;
  for await (const [mode, data] of (await open(tokens)).chunks) {
    if (mode === "custom") startMs = (data as number) - asked;
    if (mode === "messages") tokenMs.push(now() - Number((data as [BaseMessage])[0].content));
  }
  if (tokenMs.length !== tokens) throw new Error(`A watcher got ${tokenMs.length} of ${tokens} tokens.`);
  return { startMs, tokenMs };
}

/** Until the watcher knows that the run is over. */
async function cancelMs(open: Open): Promise<number> {
  const { chunks, stop } = await open(0);
  let asked = NaN;
  try {
    for await (const [mode] of chunks) {
      if (mode !== "custom") continue;
      asked = now();
      await stop();
    }
  } catch (error) {
    if (Number.isNaN(asked)) throw error;
  }
  return now() - asked;
}

interface Sizes {
  runs: number;
  tokens: number;
  warmUps: number;
  budgetMs: number;
}

interface Row {
  way: string;
  startMs: number;
  tokenMs: number;
  cancelMs: number;
  /** With all the runs at once. */
  loadedTokenMs: number;
  /** The time that the tokens are paced to take, as a share of the time that all the runs took. */
  pace: number;
  redisCpuMsPerToken: number;
  /** In all processes, LangGraph's own work included. */
  nodeCpuMsPerToken: number;
}

export async function serveRuns({ url, runs }: Subject & Sizes): Promise<void> {
  const saver = await RedisDeltaSaver.fromUrl(url);
  await createRunWorker({ saver, url, graphs: { clock: graphOn(saver) }, concurrency: runs });
}

export async function processCpuMs(): Promise<number> {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1000;
}

export async function measureRuns(job: Subject & Sizes): Promise<Row[]> {
  const backend = await openEmpty(job);
  const worker = new JobProcess(process.argv[1]!);
  await worker.run(serveRuns.name, job);
  const ways = {
    "Streamed in one process": inProcess(backend.newSaver!()),
    "As a run, watched from another process": asRuns(backend.newSaver!(), job.url),
  };
  const cpuMs = () => Promise.all([backend.cpuMs!(), processCpuMs(), worker.run<number>(processCpuMs.name, {})]);
  const rows: Row[] = [];
  for (const [way, open] of Object.entries(ways)) {
    for (let i = 0; i < job.warmUps; i++) await Promise.all([watch(open, 2), cancelMs(open)]);
    const limits = { least: 5, most: 200, budgetMs: job.budgetMs };
    const alone = await repeat(() => watch(open, 5), limits);
    const cancels = await repeat(() => cancelMs(open), limits);
    const [cpuBefore, started] = [await cpuMs(), now()];
    const together = await Promise.all(Array.from({ length: job.runs }, () => watch(open, job.tokens)));
    const pace = ((job.tokens - 1) * TOKEN_MS) / (now() - started);
    const [redis, own, workers] = (await cpuMs()).map((used, i) => (used - cpuBefore[i]!) / (job.runs * job.tokens));
    const median = (samples: number[]): number => percentile(samples, 0.5);
    rows.push({
      way,
      startMs: median(alone.map(({ startMs }) => startMs)),
      tokenMs: median(alone.flatMap(({ tokenMs }) => tokenMs)),
      cancelMs: median(cancels),
      loadedTokenMs: median(together.flatMap(({ tokenMs }) => tokenMs)),
      pace,
      redisCpuMsPerToken: redis!,
      nodeCpuMsPerToken: own! + workers!,
    });
  }
  await worker.close();
  return rows;
}

const section: Section<{ runs: number; rows: Row[] }> = {
  title: "Runs",
  method:
    "A graph of one node streams tokens from a model that only keeps time. As a run, it is started and watched in one process, and executed in another. Times are medians, and what one Redis core carries is worked out from Redis's CPU time for a token.",
  async measure(bench) {
    const [runs, tokens, warmUps] = [100, 1000, WARM_UPS].map((size) => bench.size(size)) as [number, number, number];
    const rows = await bench.run(measureRuns, "ours", { runs, tokens, warmUps, budgetMs: bench.budgetMs(5) });
    return { runs, rows: rows ?? [] };
  },
  tables: ({ runs, rows }) => [
    table("One run at a time", rows, {
      "": (row) => row.way,
      "Start to first node": (row) => ms(row.startMs),
      "Token to watcher": (row) => ms(row.tokenMs),
      "Cancel to end": (row) => ms(row.cancelMs),
    }),
    table(`${count(runs)} runs of ${TOKENS_PER_SECOND} tokens a second`, rows, {
      "": (row) => row.way,
      "Pace kept": (row) => percent(row.pace),
      "Token to watcher": (row) => ms(row.loadedTokenMs),
      "Node's CPU a token": (row) => ms(row.nodeCpuMsPerToken),
      "Tokens a second for one Redis core": (row) =>
        number(row === rows[0] ? undefined : ratio(1000, row.redisCpuMsPerToken)),
    }),
  ],
};
export default section;
