// Writes the stored form of runs, for a new frozen fixture: npx tsx test/runs/freeze.ts test/fixtures/runs-N.jsonl
import { writeFileSync } from "node:fs";
import { Redis } from "ioredis";
import { RedisDeltaSaver } from "../../src/index.js";
import { createRuns, createRunWorker } from "../../src/runs/index.js";
import { collect } from "../support/collect.js";
import { encryptingSerde } from "../support/encrypting-serde.js";
import { startRedis } from "../support/servers/redis-server.js";
import { dump, objectStore, readings } from "./frozen.js";
import { go, mortal, resume, silent, talker } from "./graphs.js";

const A_CENTURY = 100 * 365 * 24 * 60;
const server = await startRedis();
const client = new Redis(server.url);

async function freeze(prefix: string, serde?) {
  const objects = {};
  const saver = new RedisDeltaSaver(client, {
    prefix,
    serde,
    ownerKey: "user",
    offload: { url: objectStore(objects) },
  });
  const runs = createRuns({ saver, client });
  let reached;
  const isHeld = new Promise((resolve) => (reached = resolve));
  async function visit(name, { configurable: { thread_id: id }, signal }) {
    if (id === "failed") throw new RangeError("out of range");
    if (id === "handed back" && name === "b")
      await new Promise((_, reject) => (signal.addEventListener("abort", reject), reached()));
  }
  const graphs = { ...mortal(saver, visit), chat: talker(saver) };
  const worker = await createRunWorker({
    saver,
    client,
    graphs,
    graceMs: 0,
    events: { keepFor: A_CENTURY },
    logger: silent,
  });
  const names = [];
  async function start(id, runId, options) {
    names.push([id, runId]);
    await runs.start(id, { ...options, runId });
  }
  const finish = async (id, runId, options) => (await start(id, runId, options), collect(runs.join(id, runId)));
  const messages = [{ role: "user", content: "a long question ".repeat(200) }];
  await finish("chat", "1", {
    graph: "chat",
    input: { messages },
    streamMode: ["messages", "values"],
    configurable: { user: "ann" },
  });
  await finish("chat", "2", { graph: "chat", input: { messages }, version: "v3" });
  await finish("failed", "1", go());
  await finish("waiting", "1", go("in", { graph: "asking" }));
  await finish("offloaded", "1", go("in", { subgraphs: true }));
  await finish("offloaded", "2", go());
  const read = await readings(runs, names);
  await saver.offload("offloaded");
  await start("handed back", "1", go());
  await isHeld;
  await worker.close();
  await start("waiting", "2", resume("yes", { graph: "asking" }));
  await runs.close();
  await saver.end();
  return { prefix, isEncrypted: Boolean(serde), keys: await dump(client, prefix), objects, read };
}

const frozen = [await freeze("plain"), await freeze("sealed", encryptingSerde())];
writeFileSync(process.argv[2], frozen.map((one) => `${JSON.stringify(one)}\n`).join(""), { flag: "wx" });
client.disconnect();
await server.stop();
