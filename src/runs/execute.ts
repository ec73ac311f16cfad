import type { StoredRecord } from "../format/records.js";
import { readMark, recordsSince } from "../log/mark.js";
import { Reader } from "../log/reader.js";
import { sync } from "../log/sync.js";
import type { Thread } from "../log/thread.js";
import { untilSettled } from "../log/until-settled.js";
import { unescape } from "../format/keys.js";
import type { EventWriter, Held } from "./event-writer.js";
import { isRootCheckpoint, type Opening, openingOf, type Situation, stateOf } from "./opening.js";
import { configurableOf } from "./request.js";

type ProtocolEvent = Parameters<EventWriter["addProtocolEvent"]>[0];
type Chunk = [namespace: string[] | undefined, mode: string, data: unknown];

/** What the run's earlier attempts have stored. */
function storedByRun(thread: Thread): Promise<StoredRecord[]> {
  return untilSettled(async () => {
    const mark = await readMark(thread);
    return mark === "" ? [] : recordsSince(new Reader(thread, await sync(thread)), mark);
  });
}

async function stream(
  { graph, request }: Omit<Situation, "stored">,
  { input, configurable }: Opening,
  runId: string,
  writer: EventWriter,
  signal: AbortSignal,
): Promise<void> {
  const { version, streamMode = ["updates"], subgraphs = false, ...given } = request.config;
  const defined = Object.entries(given).filter(([, value]) => value !== undefined);
  // With "sync", no node starts before the last step is stored, and a refused write stops the run.
  const fixed = { configurable, metadata: { ...given.metadata, run_id: runId }, signal, durability: "sync" };
  const config = { ...Object.fromEntries(defined), ...fixed };
  const chunks = await (version
    ? graph.streamEvents(input, { ...config, version })
    : graph.stream(input, { ...config, streamMode, subgraphs }));
  const log = (chunk: unknown): Promise<void> | undefined => {
    if (version) return writer.addProtocolEvent(chunk as ProtocolEvent);
    const [namespace, mode, data] = (subgraphs ? chunk : [undefined, ...(chunk as unknown[])]) as Chunk;
    return writer.add(mode, data, namespace);
  };
  for await (const chunk of chunks as AsyncIterable<unknown>) {
    signal.throwIfAborted();
    const backlog = log(chunk);
    if (backlog) await backlog;
  }
}

/** Takes a run as far as it goes, from wherever its earlier attempts left it. */
export async function execute(
  { thread, record }: Held,
  situation: Omit<Situation, "stored">,
  writer: EventWriter,
  signal: AbortSignal,
): Promise<"done" | "interrupted"> {
  const isRetry = record.attempts > 1;
  if (isRetry) await writer.add("attempt", { attempt: record.attempts });
  const opening = await openingOf({ ...situation, stored: isRetry ? await storedByRun(thread) : [] });
  signal.throwIfAborted();
  if (opening) await stream(situation, opening, unescape(record.id), writer, signal);
  // A run from a named checkpoint that has made no other has stopped there, and not at the head.
  const { request, graph } = situation;
  const hasStayed =
    Boolean(request.config.configurable?.checkpoint_id) && !(await storedByRun(thread)).some(isRootCheckpoint);
  const { tasks } = await stateOf(graph, { configurable: configurableOf(request, thread.id, hasStayed) });
  return tasks.length > 0 ? "interrupted" : "done";
}
