// Starts, follows, resumes, cancels and takes over runs, and prints what it saw as JSON.
import { once } from "node:events";
import { Command, interrupt, MessagesAnnotation, START, StateGraph } from "@langchain/langgraph";
import { RedisDeltaSaver } from "langgraph-redis-delta";
import { createRuns, createRunWorker } from "langgraph-redis-delta/runs";
import { chatBuilder, on, textsOf } from "./graphs.mjs";

const [url, prefix] = process.argv.slice(2);
const saver = new RedisDeltaSaver(url, { prefix });
const answer = (content) => ({ messages: [{ role: "assistant", content }] });
const saying = (text) => ({ messages: [{ role: "user", content: text }] });
const graphOf = (node) =>
  new StateGraph(MessagesAnnotation).addNode("reply", node).addEdge(START, "reply").compile({ checkpointer: saver });

let onHeld;
const graphs = {
  chat: chatBuilder().compile({ checkpointer: saver }),
  ask: graphOf(() => answer(interrupt("Go on?"))),
  held: graphOf(async (_, { signal }) => {
    if (!onHeld) return answer("at last");
    onHeld();
    onHeld = undefined;
    await once(signal, "abort");
    throw signal.reason;
  }),
};
const startWorker = () => createRunWorker({ saver, url, graphs, graceMs: 0 });
const runs = createRuns({ saver, url });
let worker = await startWorker();

async function ending(id, { runId }) {
  const { status, error } = await runs.wait(id, runId);
  return { status, error, texts: textsOf((await graphs.chat.getState(on(id))).values) };
}
const run = async (id, options) => ending(id, await runs.start(id, options));

async function hold(id) {
  const held = new Promise((resolve) => (onHeld = resolve));
  const started = await runs.start(id, { graph: "held", input: saying("wait"), streamMode: "values" });
  await held;
  return started;
}

const seen = { events: [] };
const first = await runs.start("chat", { graph: "chat", input: saying("one"), streamMode: ["updates", "messages"] });
for await (const { event } of runs.join("chat", first.runId)) seen.events.push(event);
seen.chat = await run("chat", { graph: "chat", input: saying("two") });

seen.asked = await run("ask", { graph: "ask", input: saying("one") });
seen.resumed = await run("ask", { graph: "ask", input: new Command({ resume: "yes" }) });

const unwanted = await hold("chat");
await runs.cancel("chat", unwanted.runId, { rollback: true });
seen.rolledBack = await ending("chat", unwanted);

const handedBack = await hold("deploy");
await worker.close();
worker = await startWorker();
seen.takenOver = await ending("deploy", handedBack);

await Promise.all([runs.close(), worker.close()]);
await saver.end();
console.log(JSON.stringify(seen));
