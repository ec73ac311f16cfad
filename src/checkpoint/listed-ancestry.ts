import type { DeltaChannelHistory } from "@langchain/langgraph-checkpoint";
import type { Codec } from "../codec/codec.js";
import type { Node } from "../delta/node.js";
import { isError } from "../errors.js";
import { Ancestry } from "../format/ancestry.js";
import type { CheckpointRecord, TaskCell } from "../format/records.js";
import { groupBy } from "../group-by.js";
import { walk } from "../log/history.js";
import type { Reader } from "../log/reader.js";
import { type HistoryRequest, historiesOf } from "./tuples.js";

/** The listing that is waiting at a tuple, by that tuple's `config`, which LangGraph hands back as it is. */
export const listings = new WeakMap<object, ListedAncestry>();

/**
 * What the `DeltaChannel`s of a listed checkpoint are rebuilt from. `getStateHistory` asks for that only once it has the
 * tuple, when the checkpoint can no longer be left out. So it is loaded before, and no prune or deletion comes between.
 */
export class ListedAncestry {
  private reader: Reader | undefined;
  private checkpoint: CheckpointRecord | undefined;
  /** Each channel's seed and writes, oldest first. They serve the checkpoint's ancestors too, back to the seed. */
  private parts = new Map<string, { cell: TaskCell; node: Node }[]>();
  /** For each checkpoint that they serve, how many of each channel's writes came after it. */
  private later = new Map<string, ReadonlyMap<string, number>>();
  /** A record names only the channels that LangGraph counted in its metadata, and the graph may ask for others. */
  private readonly asked = new Set<string>();

  constructor(private readonly codec: Codec) {}

  /** To call before `checkpoint` is given out. All the checkpoints of a listing are of one namespace. */
  async load(reader: Reader, checkpoint: CheckpointRecord): Promise<void> {
    // The listing has been overtaken, perhaps by a rewrite.
    if (reader !== this.reader) this.later.clear();
    this.reader = reader;
    this.checkpoint = checkpoint;
    const lacking = [...this.asked].filter((name) => !checkpoint.cells.some(({ channel }) => channel === name));
    const channels = [...checkpoint.replayed, ...lacking];
    if (this.covers(channels)) return;
    const incomplete = new Set<string>();
    const ancestry = new Ancestry(channels, checkpoint.parentId, (_, channel) => incomplete.add(channel));
    const later = new Map([[checkpoint.id, ancestry.progress()]]);
    try {
      await walk(reader, checkpoint.namespace, ancestry, (id) => later.set(id, ancestry.progress()));
      const cells = ancestry.cells();
      const nodes = await reader.values(cells);
      const parts = groupBy(
        cells.map((cell, i) => ({ cell, node: nodes[i] })),
        ({ cell }) => cell.channel,
      );
      this.parts = new Map(channels.flatMap((name) => (incomplete.has(name) ? [] : [[name, parts.get(name) ?? []]])));
      this.later = later;
    } catch (error) {
      // The tuple itself is sound, so this is reported only to a caller that asks for the history.
      if (!isError(error, "DATA_DAMAGED", "SERDE_REQUIRED", "SERDE_FAILED")) throw error;
    }
  }

  /** Nothing when it has not loaded all that is asked for. */
  histories({ namespace, id, channels }: HistoryRequest): Promise<Record<string, DeltaChannelHistory>> | undefined {
    if (id === undefined || id !== this.checkpoint?.id || namespace !== this.checkpoint.namespace) return undefined;
    for (const channel of channels) this.asked.add(channel);
    if (!this.covers(channels) || !channels.every((channel) => this.parts.has(channel))) return undefined;
    const parts = [...new Set(channels)].flatMap((channel) =>
      this.parts.get(channel)!.slice(0, -this.later.get(id)!.get(channel)! || undefined),
    );
    const [cells, nodes] = [parts.map(({ cell }) => cell), parts.map(({ node }) => node)];
    return historiesOf(this.codec, channels, cells, nodes);
  }

  private covers(channels: readonly string[]): boolean {
    const later = this.later.get(this.checkpoint!.id);
    return channels.every((channel) => later?.has(channel));
  }
}
