import type { CheckpointTuple } from "@langchain/langgraph-checkpoint";
import { isDiffChain } from "../../delta/write-log.js";
import { deltaHistories, toTuple } from "../../checkpoint/tuples.js";
import { isDeltaSnapshot } from "../../langgraph.js";
import { recordSetAt } from "../../log/history.js";
import { read, type Reader } from "../../log/reader.js";
import type { Thread } from "../../log/thread.js";
import { plain } from "./plain.js";

/** A declared channel's value is its reducer's work, and the command has no reducer. It has what that would be given. */
export interface Replay {
  kind: "DiffChannel" | "DeltaChannel";
  /** What the writes apply to; absent for the channel's default. */
  base?: unknown;
  writes: unknown[];
}

export type ChannelView = { kind: "value"; value: unknown } | Replay;

export interface State {
  readonly tuple: CheckpointTuple;
  readonly channels: Map<string, ChannelView>;
}

function replay(kind: Replay["kind"], base: unknown, writes: readonly unknown[]): Replay {
  return { kind, ...(base === undefined ? {} : { base: plain(base) }), writes: writes.map(plain) };
}

function viewOf(value: unknown): ChannelView {
  if (isDiffChain(value)) return replay("DiffChannel", value.base, value.deltas.flat());
  return isDeltaSnapshot(value) ? replay("DeltaChannel", value.value, []) : { kind: "value", value: plain(value) };
}

/** A checkpoint, the latest when no `id` is given, with those of its channels that are `wanted`. */
export function readState(
  thread: Thread,
  namespace: string,
  id: string | undefined,
  wanted: (channel: string) => boolean,
): Promise<State | undefined> {
  return read(thread, (reader) => stateIn(reader, namespace, id, wanted));
}

async function stateIn(
  reader: Reader,
  namespace: string,
  id: string | undefined,
  wanted: (channel: string) => boolean,
): Promise<State | undefined> {
  const recordSet = await recordSetAt(reader, namespace, id);
  const tuple = await toTuple(reader, reader.thread.id, recordSet);
  if (!tuple) return undefined;
  const values = Object.entries(tuple.checkpoint.channel_values).filter(([channel]) => wanted(channel));
  const channels = new Map(values.map(([channel, value]) => [channel, viewOf(value)]));
  const request = { namespace, id: tuple.checkpoint.id, channels: recordSet!.checkpoint!.replayed.filter(wanted) };
  for (const [channel, { seed, writes }] of Object.entries(await deltaHistories(reader, request))) {
    const start = seed === undefined ? replay("DeltaChannel", seed, []) : viewOf(seed);
    const since = writes.map(([, , value]) => plain(value));
    if (start.kind === "value") channels.set(channel, { kind: "DeltaChannel", base: start.value, writes: since });
    else channels.set(channel, { ...start, kind: "DeltaChannel", writes: [...start.writes, ...since] });
  }
  return { tuple, channels };
}
