// `npm run demo`: an agent checkpointing to a private Redis. It needs no API key. `-- --turns 50` makes it shorter.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { fileURLToPath } from "node:url";
import type { BaseMessage } from "@langchain/core/messages";
import type { RunnableConfig } from "@langchain/core/runnables";
import { Presets, SingleBar } from "cli-progress";
import { InvalidArgumentError, program } from "commander";
import { RedisDeltaSaver } from "langgraph-redis-delta";
import { Prose } from "../../benchmarks/workloads/prose.js";
import { startRedis } from "../../test/support/servers/redis-server.js";
import { type Archivist, archivist, question, THREAD, THREAD_ID } from "./agent.js";
import { goOutAndComeBack } from "./out-and-back.js";
import { runWorker } from "./run-worker.js";
import { wholeCopyBytes } from "./whole-copies.js";

function parseTurns(text: string): number {
  if (!/^[1-9]\d*$/.test(text)) throw new InvalidArgumentError("It must be a whole number, 1 or more.");
  return Number(text);
}

const megabytes = (bytes: number) => `${(bytes / 1e6).toFixed(2)} MB`.padStart(10);

/** Returns the address of the checkpoint that ended the first turn. */
async function talk(agent: Archivist, prose: Prose, turns: number): Promise<RunnableConfig> {
  const format = "   {bar} {value}/{total} turns, the last in {ms} ms";
  const bar = new SingleBar({ format, stream: process.stdout, noTTYOutput: true }, Presets.shades_classic);
  bar.start(turns, 0, { ms: "–" });
  let firstTurn: RunnableConfig | undefined;
  for (let turn = 0; turn < turns; turn++) {
    const start = performance.now();
    await agent.invoke(question(prose.next(400)), THREAD);
    bar.increment({ ms: Math.round(performance.now() - start) });
    firstTurn ??= (await agent.graph.getState(THREAD)).config;
  }
  bar.stop();
  return firstTurn!;
}

function continueInAnotherProcess(url: string): void {
  const script = fileURLToPath(new URL("second-process.ts", import.meta.url));
  execFileSync(process.execPath, [...process.execArgv, script, url], { stdio: "inherit" });
}

/** Goes back to a checkpoint and asks something else. Returns the head of the original branch. */
async function fork(agent: Archivist, checkpoint: RunnableConfig) {
  const head = await agent.graph.getState(THREAD);
  const branch = await agent.invoke(question("Let us start on another subject."), checkpoint);
  console.log(`   The new branch has ${branch.messages.length} messages.`);
  const { messages } = (await agent.graph.getState(head.config)).values;
  console.log(`   The original still has ${messages.length}.`);
  return { original: head.config, messages };
}

async function threadSize(saver: RedisDeltaSaver): Promise<{ bytes: number; checkpoints: number }> {
  for await (const thread of saver.listThreads()) if (thread.threadId === THREAD_ID) return thread;
  throw new Error("The demo's thread is missing.");
}

/** Reads through a new saver, so that nothing comes from a cache. */
async function readBack(url: string, checkpoint: RunnableConfig): Promise<BaseMessage[]> {
  const saver = await RedisDeltaSaver.fromUrl(url);
  const { values } = await archivist(saver, new Prose()).graph.getState(checkpoint);
  await saver.end();
  return values.messages;
}

async function demo(url: string, turns: number): Promise<void> {
  const saver = await RedisDeltaSaver.fromUrl(url);
  const prose = new Prose();
  const agent = archivist(saver, prose);

  console.log(`1. A tool-calling agent talks for ${turns} turns in process ${process.pid}, checkpointing to ${url}.`);
  const firstTurn = await talk(agent, prose, turns);

  console.log("\n2. A second process continues the thread.");
  continueInAnotherProcess(url);

  console.log("\n3. The thread is forked at the end of its first turn.");
  const { original, messages } = await fork(agent, firstTurn);

  const { bytes, checkpoints } = await threadSize(saver);
  const whole = await wholeCopyBytes(messages);
  console.log(
    `\n4. All ${checkpoints} checkpoints can still be read. The saver has stored what changed, and compressed it as it went.`,
  );
  console.log(`   The text itself    ${megabytes(prose.written)}`);
  console.log(`   In Redis           ${megabytes(bytes)}`);
  console.log(`   As whole copies    ${megabytes(whole)}, ${(whole / bytes).toFixed(1)} times as much`);

  console.log("\n5. The worker finds the thread and compresses it harder, keeping all its history.");
  await runWorker(url);
  const after = await threadSize(saver);
  const shrunk = `${Math.round(100 * (1 - after.bytes / bytes))}% less, with ${after.checkpoints} checkpoints`;
  console.log(`   In Redis           ${megabytes(after.bytes)}, ${shrunk}`);
  assert.deepEqual(await readBack(url, original), messages);
  console.log(`   The original branch reads back with the same ${messages.length} messages.`);
  await saver.end();

  console.log("\n6. The thread has gone idle, and is offloaded.");
  await goOutAndComeBack(url);
}

const { turns } = program
  .name("npm run demo --")
  .option("--turns <count>", "how long the agent talks", parseTurns, 300)
  .parse()
  .opts<{ turns: number }>();
const server = await startRedis().catch((error: Error) => program.error(error.message));
await demo(server.url, turns).finally(() => server.stop());
