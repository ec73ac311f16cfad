// Records as MessagePack. Each stands alone, with its names spelled out: a block's compression finds what they repeat.
import type { Piece } from "../codec/codec.js";
import { setOwn } from "../codec/set-own.js";
import { fromWire, toWire, type Wire } from "../codec/wire.js";
import { VALUES } from "../delta/bundle.js";
import { Op } from "../delta/patch.js";
import { damaged } from "../errors.js";
import type { Address } from "./address.js";
import {
  type Cell,
  cellInBundle,
  type CheckpointRecord,
  type StoredRecord,
  type TaskCell,
  type Versions,
  WHOLE_LINK,
  type WriteCell,
} from "./records.js";

const [CHECKPOINT, WRITES, HISTORY, ABORTED_WRITES] = [0, 1, 2, 3];
const [BUNDLED, ABORTED] = [1, 2];

const text = (wire: Wire): string => fromWire(wire) as string;
const optional = (wire: Wire): string | undefined => (wire === null ? undefined : text(wire));

function cellToWire({ links, piece }: Cell): Wire {
  return piece === WHOLE_LINK ? links[0] : [piece, ...links];
}

function cellFromWire(name: Wire, wire: Wire): Cell {
  if (typeof wire === "number") return { channel: text(name), links: [wire], piece: WHOLE_LINK };
  return { channel: text(name), links: (wire as number[]).slice(1), piece: (wire as Piece[])[0] };
}

function versionsToWire(versions: Versions): Wire {
  const flat: Wire[] = [];
  for (const name of Object.keys(versions)) flat.push(toWire(name), toWire(versions[name]));
  return flat;
}

function versionsFromWire(wire: Wire): Versions {
  const flat = wire as Wire[];
  const versions: Versions = {};
  for (let i = 0; i < flat.length; i += 2) setOwn(versions, text(flat[i]), fromWire(flat[i + 1]) as number | string);
  return versions;
}

function isInBundle({ links, piece }: Cell, bundle: Cell, position: number): boolean {
  return links[0] === bundle.links[0] && String(piece) === `${Op.Take},0,${VALUES},${position}`;
}

function checkpointToWire(record: CheckpointRecord): Wire[] {
  const seen: Wire[] = [];
  for (const node of Object.keys(record.seen)) seen.push(toWire(node), versionsToWire(record.seen[node]));
  const cells: Wire[] = [];
  let position = 0;
  for (const cell of record.cells) {
    const isInside = record.bundled && isInBundle(cell, record.cells[0], position);
    if (isInside) position++;
    cells.push(toWire(cell.channel), isInside ? null : cellToWire(cell));
  }
  return [
    CHECKPOINT,
    toWire(record.namespace),
    toWire(record.id),
    toWire(record.parentId ?? null),
    toWire(record.ts),
    record.time === Date.parse(record.ts) ? null : record.time,
    record.v,
    (record.bundled ? BUNDLED : 0) | (record.aborted ? ABORTED : 0),
    toWire(record.callerId ?? null),
    record.replayed.map(toWire),
    record.metadata,
    versionsToWire(record.versions),
    seen,
    cells,
  ];
}

function checkpointFromWire({ namespace, id }: Address, wire: Wire[]): CheckpointRecord {
  type Rest = [Wire, Wire, number | null, number, number, Wire, Wire[], Piece, Wire, Wire[], Wire[]];
  const [parent, ts, time, v, flags, caller, replayed, metadata, versions, flatSeen, flatCells] = wire as Rest;
  const seen: Record<string, Versions> = {};
  for (let i = 0; i < flatSeen.length; i += 2) setOwn(seen, text(flatSeen[i]), versionsFromWire(flatSeen[i + 1]));
  const cells: Cell[] = [];
  for (let i = 0, position = 0; i < flatCells.length; i += 2) {
    const [name, cell] = [flatCells[i], flatCells[i + 1]];
    cells.push(cell === null ? cellInBundle(text(name), cells[0], position++) : cellFromWire(name, cell));
  }
  return {
    kind: "checkpoint",
    namespace,
    id,
    parentId: optional(parent),
    callerId: optional(caller),
    v,
    ts: text(ts),
    time: time ?? Date.parse(text(ts)),
    versions: versionsFromWire(versions),
    seen,
    replayed: replayed.map(text),
    metadata,
    cells,
    bundled: (flags & BUNDLED) !== 0,
    aborted: (flags & ABORTED) !== 0,
  };
}

export function recordToWire(record: StoredRecord): Wire {
  if (record.kind === "checkpoint") return checkpointToWire(record);
  const kind = record.kind === "history" ? HISTORY : record.aborted ? ABORTED_WRITES : WRITES;
  const wire = [kind, toWire(record.namespace), toWire(record.id)];
  if (record.kind === "writes") {
    wire.push(toWire(record.taskId), toWire(record.taskPath));
    for (const cell of record.cells) wire.push(toWire(cell.channel), cell.index, cellToWire(cell));
  } else {
    wire.push(record.dropped.map(toWire));
    for (const cell of record.cells) wire.push(toWire(cell.channel), toWire(cell.taskId ?? null), cellToWire(cell));
  }
  return wire;
}

export function recordFromWire(stored: Wire): StoredRecord {
  const wire = stored as Wire[];
  const [namespace, id] = [text(wire[1]), text(wire[2])];
  if (wire[0] === CHECKPOINT) return checkpointFromWire({ namespace, id }, wire.slice(3));
  if (wire[0] === WRITES || wire[0] === ABORTED_WRITES) {
    const cells: WriteCell[] = [];
    for (let i = 5; i < wire.length; i += 3) {
      const { channel, links, piece } = cellFromWire(wire[i], wire[i + 2]);
      cells.push({ channel, links, piece, index: wire[i + 1] as number });
    }
    const aborted = wire[0] === ABORTED_WRITES;
    return { kind: "writes", namespace, id, taskId: text(wire[3]), taskPath: text(wire[4]), cells, aborted };
  }
  if (wire[0] !== HISTORY) throw damaged("a record is of no known kind");
  const cells: TaskCell[] = [];
  for (let i = 4; i < wire.length; i += 3) {
    cells.push({ ...cellFromWire(wire[i], wire[i + 2]), taskId: optional(wire[i + 1]) });
  }
  return { kind: "history", namespace, id, dropped: (wire[3] as Wire[]).map(text), cells };
}
