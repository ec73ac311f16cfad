import { isDeepStrictEqual } from "node:util";
import {
  type Checkpoint,
  type CheckpointMetadata,
  type CheckpointTuple,
  type DeltaChannelHistory,
  maxChannelVersion,
  TASKS,
} from "@langchain/langgraph-checkpoint";
import type { Codec } from "../codec/codec.js";
import type { HeadStart } from "../codec/restore.js";
import { setOwn } from "../codec/set-own.js";
import { NAMES } from "../delta/bundle.js";
import { Branch, Kind, type Node } from "../delta/node.js";
import type { RecordSet } from "../format/record-set.js";
import { type CheckpointRecord, metadataCell, type TaskCell, type Versions } from "../format/records.js";
import { ancestryOf } from "../log/history.js";
import type { Reader } from "../log/reader.js";
import { configOf } from "./ids.js";

export async function metadataOf(reader: Reader, record: CheckpointRecord): Promise<CheckpointMetadata> {
  const [metadata] = await reader.thread.keyspace.codec.restore(await reader.values([metadataCell(record)]));
  return metadata as CheckpointMetadata;
}

export async function matchesFilter(
  reader: Reader,
  record: CheckpointRecord,
  filter: object | undefined,
): Promise<boolean> {
  const wanted = Object.entries(filter ?? {});
  if (wanted.length === 0) return true;
  const metadata = new Map(Object.entries((await metadataOf(reader, record)) ?? {}));
  return wanted.every(([key, value]) => isDeepStrictEqual(metadata.get(key), value));
}

/** Before version 4, a checkpoint's `Send`s were kept only among its parent's pending writes. */
async function addPendingSends(
  reader: Reader,
  checkpoint: Checkpoint,
  namespace: string,
  parentId: string,
): Promise<void> {
  const writes = (await reader.find(namespace, parentId))?.writes ?? [];
  const sends = await reader.values(writes.filter((write) => write.channel === TASKS));
  const versions = Object.values(checkpoint.channel_versions);
  checkpoint.channel_values[TASKS] = await reader.thread.keyspace.codec.restore(sends);
  checkpoint.channel_versions[TASKS] = versions.length > 0 ? maxChannelVersion(...versions) : 1;
}

function versionsOf({ versions, seen }: CheckpointRecord): [Versions, Record<string, Versions>] {
  const copies: Record<string, Versions> = {};
  for (const node of Object.keys(seen)) setOwn(copies, node, { ...seen[node] });
  return [{ ...versions }, copies];
}

/** Says that a run may go on from the checkpoint, so that its writes build on these values. */
export interface Continuing {
  readonly headStart?: HeadStart | undefined;
}

/** A checkpoint as LangGraph takes it, in objects that belong to the caller. */
export async function toTuple(
  reader: Reader,
  threadId: unknown,
  recordSet: RecordSet | undefined,
  continuing?: Continuing,
): Promise<CheckpointTuple | undefined> {
  const record = recordSet?.checkpoint;
  if (!record) return undefined;
  const { namespace, id, cells, bundled, parentId } = record;
  const nodes = await reader.values([...cells, ...recordSet.writes, metadataCell(record)], continuing && namespace);
  if (continuing && namespace === "") {
    reader.view.values.isPrimed = true;
    if (id === reader.head) reader.view.values.head = nodes.slice(0, cells.length);
  }
  // Of a bundle only the versions are wanted here, since each of its values has a cell.
  if (bundled) nodes[0] = new Branch(Kind.List, (nodes[0] as Branch).items, NAMES);
  const values = await reader.thread.keyspace.codec.restore(nodes, continuing?.headStart);
  const [versions, seen] = bundled ? (values[0] as ReturnType<typeof versionsOf>) : versionsOf(record);
  const checkpoint: Checkpoint = {
    v: record.v,
    id,
    ts: record.ts,
    channel_values: {},
    channel_versions: versions,
    versions_seen: seen,
  };
  for (let i = bundled ? 1 : 0; i < cells.length; i++) setOwn(checkpoint.channel_values, cells[i].channel, values[i]);
  const tuple: CheckpointTuple = {
    config: configOf(threadId, namespace, id),
    checkpoint,
    metadata: values.at(-1) as CheckpointMetadata,
    pendingWrites: recordSet.writes.map(({ taskId, channel }, i) => [taskId, channel, values[cells.length + i]]),
  };
  if (parentId === undefined) return tuple;
  if (record.v < 4) await addPendingSends(reader, checkpoint, namespace, parentId);
  tuple.parentConfig = configOf(threadId, namespace, parentId);
  return tuple;
}

export interface HistoryRequest {
  readonly namespace: string;
  readonly id: string | undefined;
  readonly channels: readonly string[];
}

const emptyHistories = (channels: readonly string[]): Record<string, DeltaChannelHistory> =>
  Object.fromEntries(channels.map((channel) => [channel, { writes: [] }]));

/** `cells` are as `Ancestry` gives them, and `nodes` are their values. */
export async function historiesOf(
  codec: Codec,
  channels: readonly string[],
  cells: readonly TaskCell[],
  nodes: Node[],
): Promise<Record<string, DeltaChannelHistory>> {
  const histories = emptyHistories(channels);
  const values = await codec.restore(nodes);
  cells.forEach(({ channel, taskId }, i) => {
    if (taskId === undefined) histories[channel].seed = values[i];
    else histories[channel].writes.push([taskId, channel, values[i]]);
  });
  return histories;
}

export async function deltaHistories(
  reader: Reader | undefined,
  { namespace, id, channels }: HistoryRequest,
): Promise<Record<string, DeltaChannelHistory>> {
  if (!reader?.view.exists || channels.length === 0) return emptyHistories(channels);
  const cells = await ancestryOf(reader, namespace, id, channels);
  return historiesOf(reader.thread.keyspace.codec, channels, cells, await reader.values(cells, namespace));
}
