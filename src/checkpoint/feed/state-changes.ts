import { isDeepStrictEqual } from "node:util";
import { opaqueBlobs } from "../../codec/restore.js";
import { declaredDifferences, type Difference, differences, isDeclared } from "../../delta/compare.js";
import type { Node } from "../../delta/node.js";
import type { RecordSet } from "../../format/record-set.js";
import type { Cell, CheckpointRecord } from "../../format/records.js";
import { ancestryOf } from "../../log/history.js";
import type { Reader } from "../../log/reader.js";

/** One way in which a checkpoint's state differs from its parent's. */
export interface StateChange {
  /**
   * An edit is a `remove` and an `add`. A `DiffChannel` or a `DeltaChannel` has a `write` for each update that its
   * reducer got, and a `snapshot` when it is stored whole, which stands for that step's writes.
   */
  op: "add" | "remove" | "write" | "snapshot";
  /** The channel, then keys and list positions: for a `remove` those in the parent's value. */
  path: (string | number)[];
  value: unknown;
}

/** A checkpoint, with what is stored of its parent. */
export interface Step {
  readonly record: CheckpointRecord;
  readonly parent: RecordSet | undefined;
}

/** Whether a channel is not one of LangGraph's own for routing. */
export const isOfApplication = (channel: string): boolean => !/^(branch:|join:|__pregel_|__no_writes__$)/.test(channel);

export async function stepTo(reader: Reader, record: CheckpointRecord): Promise<Step> {
  const { namespace, parentId } = record;
  return { record, parent: parentId === undefined ? undefined : await reader.find(namespace, parentId) };
}

/** A serde that encrypts never gives the same bytes twice, so what it has loaded is compared again as objects. */
function withoutRepeats(changes: StateChange[]): StateChange[] {
  const removed = new Map<string, StateChange>();
  const repeats = new Set<StateChange>();
  for (const change of changes) {
    const place = JSON.stringify(change.path);
    if (change.op === "remove") removed.set(place, change);
    const old = change.op === "add" ? removed.get(place) : undefined;
    if (old && isDeepStrictEqual(old.value, change.value)) repeats.add(old).add(change);
  }
  return changes.filter((change) => !repeats.has(change));
}

/** Compares checkpoints with their parents as nodes, and builds objects only for what differs. */
export class StateChanges {
  /** The next checkpoint is most likely a child of this one. */
  private last: { readonly record: CheckpointRecord; readonly values: Map<string, Node> } | undefined;

  constructor(
    private readonly reader: Reader,
    private readonly isWanted: (channel: string) => boolean = isOfApplication,
  ) {}

  /** The cells that `of` is likely to open. */
  cellsOf({ record, parent }: Step): Cell[] {
    const writes = parent?.writes.filter(({ channel }) => record.replayed.includes(channel)) ?? [];
    return [...this.valueCells(record), ...writes.filter(({ channel }) => this.isWanted(channel))];
  }

  /** A checkpoint whose parent is not stored is compared with an empty state. */
  async of(step: Step): Promise<StateChange[]> {
    const { record } = step;
    const parent = step.parent?.checkpoint;
    const before = parent ? await this.valuesOf(parent) : new Map<string, Node>();
    const after = await this.valuesOf(record);
    const replayed = new Set(record.replayed.filter(this.isWanted));
    const found: Iterable<Difference>[] = [];
    for (const channel of new Set([...after.keys(), ...replayed, ...before.keys()])) {
      const [old, now, path] = [before.get(channel), after.get(channel), [channel]];
      const wasReplayed = parent?.replayed.includes(channel) === true;
      if (replayed.has(channel)) found.push(await this.writesTo(channel, step, wasReplayed || before.has(channel)));
      else if (isDeclared(now)) found.push(declaredDifferences(old, now, path));
      else if (!wasReplayed && !isDeclared(old)) found.push(differences(old, now, path));
      // What a reducer made of a channel that is declared no more is not known here.
      else found.push([{ op: "remove", path, node: undefined }], differences(undefined, now, path));
    }
    const all = found.flatMap((some) => [...some]);
    const values = await this.reader.thread.keyspace.codec.restore(all.map(({ node }) => node));
    const changes = all.map(({ op, path }, i) => ({ op, path, value: values[i] }));
    return all.some(({ node }) => opaqueBlobs(node).length > 0) ? withoutRepeats(changes) : changes;
  }

  private valueCells({ cells, bundled }: CheckpointRecord): Cell[] {
    return cells.slice(bundled ? 1 : 0).filter(({ channel }) => this.isWanted(channel));
  }

  private async valuesOf(record: CheckpointRecord): Promise<Map<string, Node>> {
    if (this.last?.record === record) return this.last.values;
    const cells = this.valueCells(record);
    const nodes = await this.reader.values(cells, record.namespace);
    this.last = { record, values: new Map(cells.map(({ channel }, i) => [channel, nodes[i]])) };
    return this.last.values;
  }

  /** What a `DeltaChannel` has gained: its parent's writes, or all that it is rebuilt from. */
  private async writesTo(channel: string, { record, parent }: Step, goesOn: boolean): Promise<Difference[]> {
    const { reader } = this;
    const cells = goesOn
      ? parent!.writes.filter((write) => write.channel === channel)
      : await ancestryOf(reader, record.namespace, record.id, [channel]);
    const path = [channel];
    return (await reader.values(cells)).flatMap((node, i): Difference[] => {
      if (cells[i].taskId !== undefined) return [{ op: "write", path, node }];
      return isDeclared(node) ? [...declaredDifferences(undefined, node, path)] : [{ op: "snapshot", path, node }];
    });
  }
}
