import { Annotation, Command, interrupt, START, StateGraph } from "@langchain/langgraph";
import { isDiffChain } from "../../src/delta/write-log.js";
import { ExportWriter } from "../../src/transfer/export.js";
import { readImage, writeImage } from "../../src/transfer/image.js";
import { readExport } from "../../src/transfer/import.js";
import { collect } from "../support/collect.js";
import { comparableTuple } from "../support/comparable.js";
import { threadConfig } from "../support/scripted-thread.js";
import { textOf } from "../support/seeded-random.js";

/** Each turn adds a note in the root graph and one in a subgraph, which first asks for approval if told to. */
export function notesGraph(checkpointer, list) {
  const inner = new StateGraph(Annotation.Root({ ask: Annotation(), answer: Annotation() }))
    .addNode("approve", ({ ask }) => ({ answer: ask ? interrupt("go on?") : "unasked" }))
    .addEdge(START, "approve")
    .compile();
  return new StateGraph(Annotation.Root({ notes: list(), ask: Annotation(), answer: Annotation() }))
    .addNode("inner", inner)
    .addNode("note", ({ notes, answer }) => ({ notes: [`${answer} ${textOf(notes.length)}`] }))
    .addEdge(START, "inner")
    .addEdge("inner", "note")
    .compile({ checkpointer });
}

export const takeTurn = (graph, config, turn, ask = false) =>
  graph.invoke({ notes: [textOf(`turn ${turn}`)], ask }, config);

/** Six turns, a fork from the third, and a last turn that is paused inside the subgraph. */
export async function pausedThread(saver, list, threadId = "t") {
  const [graph, config] = [notesGraph(saver, list), threadConfig(threadId)];
  let third;
  for (let turn = 0; turn < 6; turn++) {
    await takeTurn(graph, config, turn);
    if (turn === 2) third = (await graph.getState(config)).config;
  }
  await takeTurn(graph, third, "fork");
  await takeTurn(graph, config, "paused", true);
}

export const resume = (saver, list, threadId = "t") =>
  notesGraph(saver, list).invoke(new Command({ resume: "yes" }), threadConfig(threadId));

/** A chain refuses to be walked as data. */
function openChain(tuple) {
  const values = tuple.checkpoint.channel_values;
  if (isDiffChain(values.notes)) values.notes = { base: values.notes.base, deltas: values.notes.deltas };
  return tuple;
}

/** Every tuple and every state that the graph makes of one, without the thread's id. */
export async function everything(saver, list, threadId = "t") {
  const config = threadConfig(threadId);
  const tuples = (await collect<any>(saver.list(config))).map(openChain).map(comparableTuple);
  for (const tuple of tuples) for (const place of [tuple.config, tuple.parent]) delete place?.thread_id;
  const states = await collect<any>(notesGraph(saver, list).getStateHistory(config));
  return { tuples, states: states.map(({ values, next }) => ({ values, next })) };
}

export const STAGES = {
  "as written": async () => {},
  compacted: (saver, id = "t") => saver.compact(id),
  pruned: (saver, id = "t") => saver.prune(id, { keepLast: 6 }),
  "pruned and compacted": async (saver, id = "t") => {
    await saver.prune(id, { keepLast: 6 });
    await saver.compact(id);
  },
};

const coldThread = ({ keyspace }, id) => keyspace.coldThread(id, keyspace.operation("test", id, { paged: true }));

export const imageOf = (saver, id = "t") => readImage(coldThread(saver, id));

export async function exportImages(images: Record<string, any>): Promise<string> {
  let text = "";
  const writer = new ExportWriter(async (more) => void (text += more));
  for (const [id, image] of Object.entries(images)) await writer.add(id, image);
  await writer.close();
  return text;
}

export async function exportText(saver, ids = ["t"]): Promise<string> {
  return exportImages(Object.fromEntries(await Promise.all(ids.map(async (id) => [id, await imageOf(saver, id)]))));
}

export async function importText(saver, text: string, { chunk = 65_536, overwrite = false } = {}) {
  const bytes = Buffer.from(text);
  async function* chunks() {
    for (let at = 0; at < bytes.length; at += chunk) yield bytes.subarray(at, at + chunk);
  }
  for await (const { threadId, image } of readExport(chunks(), saver.keyspace)) {
    await writeImage(coldThread(saver, threadId), image, { overwrite });
  }
}
