import type { RunnableConfig } from "@langchain/core/runnables";
import {
  type ChannelVersions,
  type Checkpoint,
  type CheckpointMetadata,
  type PendingWrite,
  WRITES_IDX_MAP,
} from "@langchain/langgraph-checkpoint";
import type { Captures, Codec } from "../codec/codec.js";
import { setOwn } from "../codec/set-own.js";
import type { Catalog } from "../delta/catalog.js";
import type { Node } from "../delta/node.js";
import { handleFor, isDiffChain } from "../delta/write-log.js";
import { locate, RedisDeltaError } from "../errors.js";
import type { CheckpointHeader, Versions } from "../format/records.js";
import type { Change, CheckpointChange } from "../log/change.js";
import type { Stored } from "../log/evaluate.js";
import { Hints } from "../log/hints.js";
import type { Ids } from "./ids.js";

/** The checkpoint of the innermost graph around a subgraph. Pruning needs it, and cannot read encrypted metadata. */
function callerOf(namespace: string, metadata: CheckpointMetadata | undefined): string | undefined {
  if (namespace === "") return undefined;
  const depth = (name: string): number => (name === "" ? 0 : name.split("|").length);
  const outer = Object.entries(metadata?.parents ?? {}).filter(([name]) => depth(name) < depth(namespace));
  const id: unknown = outer.toSorted(([a], [b]) => depth(a) - depth(b)).at(-1)?.[1];
  return typeof id === "string" ? id : undefined;
}

/** Captures the arguments of one `put` or `putWrites`, before the caller can mutate them. */
export class ChangeCapture {
  private readonly captures: Captures;
  private readonly namespace: string;
  private readonly hints: Hints;

  constructor(
    codec: Codec,
    catalog: Catalog<Stored> | undefined,
    private readonly ids: Ids,
    private readonly config: RunnableConfig,
  ) {
    this.namespace = ids.namespace(config);
    this.hints = new Hints(catalog, this.namespace);
    this.captures = codec.capturing((first) => this.hints.listStartingWith(first));
  }

  settled(): Promise<unknown> | undefined {
    return this.captures.settled();
  }

  checkpoint(
    checkpoint: Checkpoint,
    metadata: CheckpointMetadata,
    newVersions: ChannelVersions | undefined,
  ): CheckpointChange {
    const { ids, namespace } = this;
    const id = ids.required("checkpoint.id", checkpoint.id);
    const header = this.header(checkpoint, metadata);
    const source = metadata?.source;
    // LangGraph's contract for a thread's first checkpoint. Elsewhere `newVersions` does not list all that has changed.
    const isFirst = header.parentId === undefined && source === "input" && newVersions !== undefined;
    const isUnwritten = (channel: string): boolean =>
      isFirst && Object.hasOwn(header.versions, channel) && !Object.hasOwn(newVersions, channel);
    // These copy a loaded checkpoint without passing it through the channels. In any other, a plain reducer holds the
    // chain.
    const isCopy = source === "fork" || source === "update";
    const values = Object.entries(checkpoint.channel_values ?? {})
      .filter(([channel]) => !isUnwritten(channel))
      .map(([channel, value]) => {
        const stored = isCopy && isDiffChain(value) ? handleFor(value) : value;
        return { channel, node: this.value(channel, stored) };
      });
    const { signal } = this.config;
    return { kind: "checkpoint", namespace, id, signal, header, metadata: this.captures.value(metadata), values };
  }

  writes(writes: readonly PendingWrite[], taskId: string, taskPath: string | undefined): Change {
    const { ids, namespace } = this;
    return {
      kind: "writes",
      namespace,
      id: ids.required("checkpoint_id", ids.checkpoint(this.config)),
      signal: this.config.signal,
      taskId: ids.text("taskId", taskId),
      taskPath: ids.text("taskPath", taskPath ?? ""),
      values: writes.map(([channel, value], i) => {
        const index = Object.hasOwn(WRITES_IDX_MAP, channel) ? WRITES_IDX_MAP[channel] : i;
        return { channel, index, node: this.value(channel, value) };
      }),
    };
  }

  private header(checkpoint: Checkpoint, metadata: CheckpointMetadata | undefined): CheckpointHeader {
    const versions = this.versions(checkpoint.channel_versions);
    const seen: Record<string, Versions> = {};
    for (const [node, channels] of Object.entries(checkpoint.versions_seen ?? {})) {
      setOwn(seen, this.ids.text("A node name", node), this.versions(channels));
    }
    const replayed = Object.keys(metadata?.counters_since_delta_snapshot ?? {}).filter(
      (channel) => Object.hasOwn(versions, channel) && !Object.hasOwn(checkpoint.channel_values ?? {}, channel),
    );
    const ts = this.ids.text("checkpoint.ts", checkpoint.ts);
    if (typeof checkpoint.v !== "number")
      throw new RedisDeltaError("INVALID_ARGUMENT", "checkpoint.v must be a number.");
    const time = Date.parse(ts);
    const parentId = this.ids.checkpoint(this.config);
    const callerId = callerOf(this.namespace, metadata);
    return {
      parentId,
      callerId,
      v: checkpoint.v,
      ts,
      time: Number.isNaN(time) ? Date.now() : time,
      versions,
      seen,
      replayed,
    };
  }

  private versions(given: ChannelVersions | undefined): Versions {
    const versions = { ...given };
    for (const [channel, version] of Object.entries(versions)) {
      this.ids.text("A channel name", channel);
      if (typeof version !== "number" && version !== undefined) this.ids.text("A channel's version", version);
    }
    return versions;
  }

  private value(channel: string, value: unknown): Node {
    this.ids.text("A channel name", channel);
    try {
      return this.captures.value(value, this.hints.valueOf(channel));
    } catch (error) {
      throw locate(error, { channel });
    }
  }
}
