// Prints, as JSON, the optional parts that the process has loaded after each thing that it does.
import { mkdirSync, readFileSync } from "node:fs";
import { Session } from "node:inspector";
import { createRequire } from "node:module";
import { fileURLToPath } from "node:url";

const [format, url, prefix] = process.argv.slice(2);
const load = format === "cjs" ? createRequire(import.meta.url) : (name) => import(name);
const OPTIONAL =
  /(?<=node_modules\/)(bullmq|pino|prom-client|commander|fastq|@aws-sdk)(?=\/)|(?<=dist\/cjs\/|^\/\/ src\/)(legacy|maintenance|transfer|worker|runs|store|cli)(?=\/)/gm;

/** A debugger is told of every script so far. A file of the ESM build names its sources in comments. */
function loaded() {
  const [session, parts] = [new Session(), new Set()];
  session.connect();
  session.on("Debugger.scriptParsed", ({ params: { url: file } }) => {
    const isBundled = file.includes("langgraph-redis-delta/dist/esm/");
    const text = isBundled ? readFileSync(fileURLToPath(file), "utf8") : file;
    for (const part of text.match(OPTIONAL) ?? []) parts.add(part);
  });
  session.post("Debugger.enable");
  session.disconnect();
  return [...parts];
}

const { RedisDeltaSaver } = await load("langgraph-redis-delta");
const { MessagesAnnotation, START, StateGraph } = await load("@langchain/langgraph");
const objects = new URL("objects", import.meta.url);
mkdirSync(objects, { recursive: true });
const saver = new RedisDeltaSaver(url, { prefix, offload: { url: objects } });
await new StateGraph(MessagesAnnotation)
  .addNode("reply", () => ({ messages: ["Hello."] }))
  .addEdge(START, "reply")
  .compile({ checkpointer: saver })
  .invoke({ messages: ["Hi."] }, { configurable: { thread_id: "t" } });

const seen = { turn: loaded() };
seen.compact = await saver.compact("t").then(loaded);
seen.offload = await saver.offload("t").then(loaded);
await load("langgraph-redis-delta/runs");
seen.runs = loaded();
await saver.end();
console.log(JSON.stringify(seen));
