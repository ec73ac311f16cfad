import type { Piece } from "../codec/codec.js";
import { setOwn } from "../codec/set-own.js";
import { fromWire, unpack, type Wire } from "../codec/wire.js";
import { damaged } from "../errors.js";
import {
  type Cell,
  cellInBundle,
  type CheckpointRecord,
  type HistoryRecord,
  type StoredRecord,
  type Versions,
  WHOLE_LINK,
  type WritesRecord,
} from "../format/records.js";
import { uuidOf } from "../format/keys.js";
import { Cursor, readId } from "./bytes.js";
import { type Link, readLink } from "./entry.js";
import type { RawRecord } from "./member.js";

const [CHECKPOINT, WRITES, HISTORY] = [1, 2, 3];

/** The path of a task that runs a node is stored as the number of the node's name, which follows this. */
const NODE_PATH = "~__pregel_pull, ";

const idOf = (wire: Wire): string => (Buffer.isBuffer(wire) ? uuidOf(wire) : (fromWire(wire) as string));

function rowsOf(flat: readonly Wire[], width: number): Wire[][] {
  return Array.from({ length: flat.length / width }, (_, row) => flat.slice(row * width, (row + 1) * width));
}

/** Reads one record. Its links come first, so that the deltas which it needs are known before they have numbers. */
export class RecordReader {
  readonly links: readonly Link[];
  private readonly cursor: Cursor;
  private readonly kind: number;
  private numbers: readonly number[] = [];
  private taken = 0;

  /** A record gives a channel or a node by its position in `names`. */
  constructor(
    readonly raw: RawRecord,
    private readonly names: readonly string[],
  ) {
    const cursor = (this.cursor = new Cursor(raw.bytes));
    this.kind = cursor.byte();
    this.links = cursor.list(() => {
      const link = readLink(cursor, raw.seq);
      cursor.varint();
      return link;
    });
  }

  /** `numbers` has the number of the delta that each of `links` has become. */
  read(numbers: readonly number[]): StoredRecord {
    this.numbers = numbers;
    if (this.kind === CHECKPOINT) return this.checkpoint();
    if (this.kind === WRITES) return this.writes();
    if (this.kind === HISTORY) return this.history();
    throw damaged("a record is of no known kind");
  }

  private checkpoint(): CheckpointRecord {
    const { cursor, raw } = this;
    const parent = cursor.take(cursor.varint());
    const channels = cursor.list(() => cursor.varint());
    type Body = [number, number, Wire, Wire[] | null, number[], Wire[], number[], Wire, Piece, ...Wire[]];
    const [v, time, ts, table, versions, seen, replayed, caller, metadata, ...wires] = this.body() as Body;
    const cells = wires.map((wire, i) => this.cell(channels[i], wire));
    return {
      kind: "checkpoint",
      namespace: raw.namespace,
      id: raw.id,
      parentId: parent.length > 0 ? readId(new Cursor(parent)) : undefined,
      callerId: caller === null ? undefined : idOf(caller),
      v,
      time,
      ts: ts === null ? new Date(time).toISOString() : (fromWire(ts) as string),
      replayed: replayed.map((number) => this.name(number)),
      metadata,
      ...(table ? { cells, ...this.versions(table, versions, seen) } : this.bundled(cells, versions, seen as number[])),
    };
  }

  /** Each version stands once, in `table`. The lists pair a name with a position there. */
  private versions(table: Wire[], own: Wire[], seen: Wire[]): Pick<CheckpointRecord, "versions" | "seen"> {
    const byName = <Value>(pairs: Wire, read: (wire: Wire) => Value): Record<string, Value> => {
      const result: Record<string, Value> = {};
      for (const [name, wire] of rowsOf(pairs as Wire[], 2)) setOwn(result, this.name(name), read(wire));
      return result;
    };
    const versionsOf = (pairs: Wire): Versions =>
      byName(pairs, (at) => fromWire(table[at as number]) as number | string);
    return { versions: versionsOf(own), seen: byName(seen, versionsOf) };
  }

  /** The bundle holds the versions, so the record only lists the channels that have one, and those that have a value. */
  private bundled(
    [bundle, ...own]: Cell[],
    versioned: number[],
    valued: number[],
  ): Pick<CheckpointRecord, "versions" | "seen" | "cells" | "bundled"> {
    if (bundle?.links.length !== 1) throw damaged("a checkpoint lacks its bundle");
    const apart = new Map(own.map((cell) => [cell.channel, cell]));
    let position = 0;
    const cells = this.runs(valued).map((channel) => apart.get(channel) ?? cellInBundle(channel, bundle, position++));
    const versions = Object.fromEntries(this.runs(versioned).map((name) => [name, 0]));
    return { versions, seen: {}, cells: [bundle, ...cells], bundled: true };
  }

  private writes(): WritesRecord {
    const { namespace, id } = this.raw;
    const [task, path, ...flat] = this.body();
    const taskPath = typeof path === "number" ? NODE_PATH + this.name(path) : (fromWire(path) as string);
    const cells = rowsOf(flat, 3).map(([name, index, wire]) => ({ ...this.cell(name, wire), index: index as number }));
    return { kind: "writes", namespace, id, taskId: idOf(task), taskPath, cells };
  }

  private history(): HistoryRecord {
    const { namespace, id } = this.raw;
    const [dropped, ...flat] = this.body();
    const cells = rowsOf(flat, 3).map(([name, task, wire]) => ({
      ...this.cell(name, wire),
      taskId: task === null ? undefined : idOf(task),
    }));
    return { kind: "history", namespace, id, dropped: (dropped as Wire[]).map((name) => this.name(name)), cells };
  }

  /** A cell is nil for the value of the next link, `[true, n, piece]` for a patch on the next n, or else a piece. */
  private cell(name: Wire, wire: Wire): Cell {
    const [isLinked, count, piece] = (wire ?? [true, 1, WHOLE_LINK]) as [unknown, number, Piece];
    const channel = this.name(name);
    if (isLinked !== true) return { channel, links: [], piece: wire as Piece };
    return { channel, links: this.numbers.slice(this.taken, (this.taken += count)), piece };
  }

  /** Names by their numbers, where `-n` stands for the `n` numbers that follow the one before. */
  private runs(runs: readonly number[]): string[] {
    const names: string[] = [];
    let next = 0;
    for (const run of runs) {
      if (run >= 0) next = run;
      for (let left = run < 0 ? -run : 1; left > 0; left--) names.push(this.name(next++));
    }
    return names;
  }

  private name(number: Wire): string {
    const name = this.names[number as number];
    if (name === undefined) throw damaged("a record names a channel that the thread does not have");
    return name;
  }

  private body(): Wire[] {
    return unpack(this.cursor.bytes.subarray(this.cursor.at)) as Wire[];
  }
}
