import { INTERRUPT, TASKS } from "@langchain/langgraph-checkpoint";
import type { Codec } from "../../codec/codec.js";
import { NAMES } from "../../delta/bundle.js";
import { Branch, Kind, type Node } from "../../delta/node.js";
import { locate } from "../../errors.js";
import type { Image } from "../../format/image.js";
import {
  type Cell,
  type CheckpointRecord,
  type HistoryRecord,
  metadataCell,
  type StoredRecord,
  type Versions,
  type WritesRecord,
} from "../../format/records.js";
import { reworded, successorOf, type Version } from "../../format/version.js";
import { LogBuilder } from "../../log/builder.js";
import type { ChannelValue } from "../../log/change.js";
import { inGroups } from "../../log/groups.js";
import type { Reader } from "../../log/reader.js";
import { LogWriter } from "../../log/writer.js";
import { Losses } from "./losses.js";
import { Mapper } from "./mapper.js";
import type { MapText } from "./objects.js";

export interface Rewording {
  readonly text?: MapText | undefined;
  readonly acceptLoss: boolean;
  readonly signal?: AbortSignal | undefined;
}

/** What LangGraph goes by to run a graph is not the application's text: ids, and the names of nodes. */
const KEPT_METADATA = ["source", "parents", "thread_id"];
const KEPT_FIELDS = new Map([
  [INTERRUPT, ["id"]],
  [TASKS, ["node"]],
]);
const NAMES_NODES = /^(?:branch:|join:|__error_source_node__$)/;

/** Builds a new log from the records of an old one, as if the calls that stored them were made again. */
export class Rewriter {
  private readonly writer: LogWriter;
  private readonly losses: Losses | undefined;
  readonly mapper: Mapper;

  constructor(
    codec: Codec,
    old: Version,
    private readonly terms: Rewording,
  ) {
    this.writer = new LogWriter(codec, new LogBuilder(successorOf(old)));
    this.losses = codec.sealed && !terms.acceptLoss ? new Losses(codec) : undefined;
    this.mapper = new Mapper(codec, terms.text, this.losses?.note ?? (() => {}));
  }

  /** The log so far, with `records` added. */
  async imageWith(reader: Reader, records: readonly StoredRecord[]): Promise<Image> {
    for await (const group of inGroups(reader, records, (record) => record.cells)) {
      for (const record of group) {
        this.terms.signal?.throwIfAborted();
        if (record.kind === "checkpoint") await this.addCheckpoint(reader, record);
        else await (record.kind === "writes" ? this.addWrites(reader, record) : this.addHistory(reader, record));
      }
    }
    // Whether a thread has been pruned decides what a missing ancestor means.
    const { retained, retainedBytes } = reader.directory;
    const { directory, blocks } = await this.writer.builder.finish({ retained, retainedBytes });
    const version = this.mapper.hasChanged ? reworded(directory.version) : directory.version;
    return { directory: { ...directory, version }, blocks };
  }

  private async mapped(cells: readonly Cell[], nodes: readonly Node[]): Promise<ChannelValue[]> {
    const values: ChannelValue[] = [];
    for (const [i, { channel }] of cells.entries()) {
      try {
        const node = NAMES_NODES.test(channel) ? nodes[i] : await this.mapper.map(nodes[i], KEPT_FIELDS.get(channel));
        await this.losses?.check();
        values.push({ channel, node });
      } catch (error) {
        throw locate(error, { channel });
      }
    }
    return values;
  }

  private async addCheckpoint(reader: Reader, record: CheckpointRecord): Promise<void> {
    const { kind, namespace, id } = record;
    const nodes = await reader.values([...record.cells, metadataCell(record)], namespace);
    const metadata = await this.mapper.map(nodes.pop(), KEPT_METADATA);
    await this.losses?.check();
    let header = record;
    if (record.bundled) {
      const ofBundle = new Branch(Kind.List, (nodes.shift() as Branch).items, NAMES);
      const [both] = await reader.thread.keyspace.codec.restore([ofBundle]);
      const [versions, seen] = both as [Versions, Record<string, Versions>];
      header = { ...record, versions, seen };
    }
    const values = await this.mapped(record.cells.slice(record.bundled ? 1 : 0), nodes);
    await this.writer.add({ kind, namespace, id, header, metadata, values }, record.aborted);
    values.forEach(({ channel, node }, i) => {
      if (NAMES_NODES.test(channel) || KEPT_FIELDS.has(channel)) return;
      this.mapper.learn(nodes[i], node, this.writer.catalog.baseOf(namespace, channel)?.node);
    });
  }

  private async addWrites(reader: Reader, { cells, aborted, ...task }: WritesRecord): Promise<void> {
    const values = await this.mapped(cells, await reader.values(cells));
    await this.writer.add(
      { ...task, values: values.map((value, i) => ({ ...value, index: cells[i].index })) },
      aborted,
    );
  }

  private async addHistory(reader: Reader, record: HistoryRecord): Promise<void> {
    await this.writer.addHistory(record, await this.mapped(record.cells, await reader.values(record.cells)));
  }
}
