// A DeltaChannel is rebuilt from its ancestors' writes, so a thread that has lost old checkpoints cannot be copied as listed.
import type { CheckpointTuple } from "@langchain/langgraph-checkpoint";
import { deltaHistories } from "../checkpoint/tuples.js";
import { quote, RedisDeltaError } from "../errors.js";
import { addressName } from "../format/address.js";
import { read } from "../log/reader.js";
import { groupBy } from "../group-by.js";
import type { DeltaChannelHistory } from "../langgraph.js";
import { namesOf, newestOf, oldestFirst, parentName, parentsMissing } from "./history.js";
import { cannotMigrate, configAt, type Listed, type Reader, readListed, type Terms } from "./reader.js";
import { migratorOf, type Source } from "./sides.js";

/** A stand-in's writes are all of one task, because some savers order writes by task id. */
const HISTORY_TASK = "00000000-0000-0000-0000-000000000001";

type Histories = Record<string, DeltaChannelHistory>;

const deltaChannelsOf = ({ metadata }: CheckpointTuple): string[] =>
  Object.keys(metadata?.counters_since_delta_snapshot ?? {});

/** The channels whose value at this checkpoint comes from its ancestors. */
function replayedAt(tuple: CheckpointTuple): string[] {
  const { channel_versions: versions, channel_values: values } = tuple.checkpoint;
  return deltaChannelsOf(tuple).filter((name) => Object.hasOwn(versions, name) && !Object.hasOwn(values, name));
}

/** The checkpoints that a next run starts from: the root's, a paused subgraph's, and that of one with its own memory. */
function headsOf(listed: readonly Listed[]): Listed[] {
  const newest = [...groupBy(listed, (at) => at.namespace).values()].map(newestOf);
  const root = newest.find((at) => at.namespace === "");
  return newest.filter((at) => !at.namespace.includes(":") || at.id > (root?.id ?? ""));
}

/** A parent that holds only what its children's `DeltaChannel`s are rebuilt from. */
function standIn(threadId: string, child: Listed, tuple: CheckpointTuple, histories: Histories): CheckpointTuple {
  const [id, entries] = [child.parentId!, Object.entries(histories)];
  const seeds = entries.filter(([, { seed }]) => seed !== undefined).map(([channel, { seed }]) => [channel, seed]);
  const { step = 0, parents = {} } = tuple.metadata ?? {};
  const parts = { channel_values: Object.fromEntries(seeds), channel_versions: {}, versions_seen: {} };
  return {
    config: configAt(threadId, child.namespace, id),
    checkpoint: { v: tuple.checkpoint.v, id, ts: tuple.checkpoint.ts, ...parts },
    metadata: { source: "update", step: step - 1, parents },
    pendingWrites: entries.flatMap(([channel, { writes }]) =>
      writes.map(([, , value]): [string, string, unknown] => [HISTORY_TASK, channel, value]),
    ),
  };
}

/** What a thread's missing checkpoints mean for its migration. */
export class Gaps {
  /** The source without the checkpoints that cannot be rebuilt. This is what to compare with the target. */
  readonly readable: Source;
  /** A head that cannot be rebuilt. The source reads it with only the writes that it still has. */
  private readonly lostHead: Listed | undefined;

  private constructor(
    private readonly threadId: string,
    private readonly source: Source,
    private readonly held: readonly Listed[],
    /** For each checkpoint that cannot be rebuilt, the channels at fault. */
    private readonly broken: ReadonlyMap<string, string[]>,
  ) {
    const isBroken = (at: Listed): boolean => broken.has(addressName(at));
    this.lostHead = broken.size > 0 ? headsOf(source.listed).find(isBroken) : undefined;
    this.readable = this.lostHead ? source : { ...source, listed: source.listed.filter((at) => !isBroken(at)) };
  }

  /** `held` is what the target has and will keep. A thread that has all its parents costs no read. */
  static async find(threadId: string, source: Source, held: readonly Listed[] = []): Promise<Gaps> {
    const broken = new Map<string, string[]>();
    // Our own prune keeps what later checkpoints are rebuilt from.
    const orphans = namesOf(migratorOf(source.saver) ? [] : orphansOf(source.listed, held));
    for (const at of orphans.size > 0 ? oldestFirst(source.listed) : []) {
      const inherited = broken.get(parentName(at) ?? "");
      if (!inherited && !orphans.has(addressName(at))) continue;
      const tuple = await readListed(source.reader, threadId, at);
      const values = tuple.checkpoint.channel_values;
      const channels = inherited?.filter((name) => !Object.hasOwn(values, name)) ?? replayedAt(tuple);
      if (channels.length > 0) broken.set(addressName(at), channels);
    }
    return new Gaps(threadId, source, held, broken);
  }

  /** The thread as it is to be written, in which no `DeltaChannel` depends on a checkpoint that the target will lack. */
  async mended({ acceptLoss }: Terms): Promise<Source> {
    if (this.lostHead && !acceptLoss) throw this.refusal(this.lostHead);
    const { threadId, source, readable } = this;
    const inSource = namesOf(source.listed);
    const standIns = new Map<string, CheckpointTuple>();
    const [added, cut] = [[] as Listed[], new Set<Listed>()];
    for (const [parent, children] of groupBy(orphansOf(readable.listed, this.held), (at) => parentName(at)!)) {
      const tuples = await Promise.all(children.map((at) => readListed(source.reader, threadId, at)));
      const channels = this.lostHead ? [] : [...new Set(tuples.flatMap(replayedAt))];
      if (channels.length > 0) {
        standIns.set(parent, standIn(threadId, children[0], tuples[0], await this.history(children[0], channels)));
        added.push({ namespace: children[0].namespace, id: children[0].parentId!, parentId: undefined });
      } else if (inSource.has(parent) || tuples.some((tuple) => deltaChannelsOf(tuple).length > 0)) {
        // A channel that is first written later walks back to here, and must find a start instead of a missing parent.
        for (const at of children) cut.add(at);
      }
    }
    const reader: Reader = {
      threadIds: () => source.reader.threadIds(),
      list: (id) => source.reader.list(id),
      tuple: async (id, at) => standIns.get(addressName(at)) ?? source.reader.tuple(id, at),
    };
    const listed = readable.listed.map((at) => (cut.has(at) ? { ...at, parentId: undefined } : at));
    return { saver: source.saver, reader, listed: [...added, ...listed] };
  }

  /** To call once the thread is written. */
  report({ onWarning = (warning) => process.emitWarning(warning) }: Terms): void {
    const { broken, threadId } = this;
    if (broken.size === 0) return;
    const [channel] = [...broken.values()][0];
    const ids = this.source.listed.filter((at) => broken.has(addressName(at))).map((at) => at.id);
    const which = `${ids.length} of its checkpoints, up to ${quote(ids.toSorted().at(-1)!)}`;
    const outcome = this.lostHead
      ? `${which}, now read as they do in the source, with only the writes that are left`
      : `${which}, cannot be rebuilt and were left out`;
    const message = `The thread was migrated, but the source has lost writes of a DeltaChannel: ${outcome}.`;
    onWarning(new RedisDeltaError("ANCESTOR_MISSING", message, { threadId, channel }), this.lostHead ? 0 : ids.length);
  }

  private refusal(head: Listed): RedisDeltaError {
    const problem =
      `A DeltaChannel of the latest checkpoint, ${quote(head.id)}, is rebuilt from checkpoints that the source has ` +
      "lost, so it reads only part of the value";
    const next = "Nothing was written. To keep that part, migrate with acceptLoss.";
    return cannotMigrate(problem, next, { channel: this.broken.get(addressName(head))![0] });
  }

  private async history(child: Listed, channels: string[]): Promise<Histories> {
    const { threadId, source } = this;
    const own = migratorOf(source.saver);
    if (own)
      return read(own.thread(threadId), (reader) =>
        deltaHistories(reader, { namespace: child.namespace, id: child.id, channels }),
      );
    const byName = new Map(source.listed.map((at) => [addressName(at), at]));
    const open = new Map<string, DeltaChannelHistory>(channels.map((channel) => [channel, { writes: [] }]));
    const histories = Object.fromEntries(open);
    for (let at = byName.get(parentName(child)!); at && open.size > 0; at = byName.get(parentName(at) ?? "")) {
      byName.delete(addressName(at));
      const { checkpoint, pendingWrites = [] } = await readListed(source.reader, threadId, at);
      for (const write of pendingWrites.toReversed()) open.get(write[1])?.writes.push(write);
      for (const [channel, seed] of Object.entries(checkpoint.channel_values)) {
        if (open.delete(channel)) histories[channel].seed = seed;
      }
    }
    for (const { writes } of Object.values(histories)) writes.reverse();
    return histories;
  }
}

function orphansOf(listed: readonly Listed[], held: readonly Listed[]): Listed[] {
  const present = namesOf(held);
  return parentsMissing(listed).filter((at) => !present.has(parentName(at)!));
}
