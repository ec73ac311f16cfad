import { INTERRUPT } from "@langchain/langgraph-checkpoint";
import { BUNDLE, bundleOf, NAMES, SEEN, VALUES, VERSIONS } from "../delta/bundle.js";
import { Branch, Kind, type Node, same, sizeOf } from "../delta/node.js";
import { cellInBundle, type CheckpointRecord, type Versions } from "../format/records.js";
import type { Change, ChannelValue, CheckpointChange } from "./change.js";

/** A smaller value is not worth building on, and stays in its record. */
export const INLINE_BYTES = 128;
/** About what a record spends on a channel besides a small value, on a link, and on a version. */
const [CELL_BYTES, LINK_BYTES, VERSION_BYTES] = [3, 12, 8];
/** Compression takes care of a record with fewer rows or bytes than this. */
const [MIN_ROWS, MIN_BYTES] = [128, 2048];
/** At most this many values are large enough to keep a chain of their own, as a conversation should. */
const MAX_APART = 16;
const MIN_APART = 1024;

/** Whether a change is a checkpoint whose record would be mostly rows that its parent's has too. */
export function isWide(change: Change): boolean {
  if (change.kind !== "checkpoint" || change.header.parentId === undefined) return false;
  const { values, header } = change;
  let versions = Object.keys(header.versions).length;
  // After an interrupt, LangGraph repeats every version under that name, in any graph.
  for (const node of Object.keys(header.seen))
    if (node !== INTERRUPT) versions += Object.keys(header.seen[node]).length;
  if (versions + values.length < MIN_ROWS || values.some(({ channel }) => channel === BUNDLE)) return false;
  const bytesOf = (size: number): number => CELL_BYTES + (size < INLINE_BYTES ? size : LINK_BYTES);
  return values.reduce((sum, { node }) => sum + bytesOf(sizeOf(node)), VERSION_BYTES * versions) >= MIN_BYTES;
}

function fitsBundle(node: Node, sealed: boolean): boolean {
  // A serde may know a class only when it is handed an instance by itself.
  if (sealed && node instanceof Branch) return node.kind === Kind.List || node.kind === Kind.Record;
  if (sealed) return node === null || (node !== undefined && typeof node !== "object");
  // A declared channel keeps a chain of its own.
  return !(node instanceof Branch) || (node.kind !== Kind.DiffChain && node.kind !== Kind.DeltaSnapshot);
}

function recordOf<Item>(fields: Record<string, Item>, nodeOf: (item: Item) => Node): Branch {
  const items: Node[] = [];
  for (const name of Object.keys(fields)) items.push(name, nodeOf(fields[name]));
  return new Branch(Kind.Record, items);
}

/** For a wide checkpoint, the values to store in place of its own: the bundle, and then those that stay out of it. */
export function bundledValues(change: Change, sealed: boolean): ChannelValue[] | undefined {
  if (change.kind !== "checkpoint" || !isWide(change)) return undefined;
  const sizes = change.values.map(({ node }) => sizeOf(node)).toSorted((a, b) => b - a);
  // A value must double to leave, so values of like size do not change places at every step.
  const limit = Math.max(MIN_APART, 2 * (sizes[MAX_APART] ?? 0));
  const isInside = ({ node }: ChannelValue): boolean => sizeOf(node) < limit && fitsBundle(node, sealed);
  const inside = change.values.filter(isInside);
  const versionsOf = (versions: Versions): Node => recordOf(versions, (version) => version);
  const node = bundleOf(
    versionsOf(change.header.versions),
    recordOf(change.header.seen, versionsOf),
    inside.map((value) => value.channel),
    inside.map((value) => value.node),
  );
  return [{ channel: BUNDLE, node }, ...change.values.filter((value) => !isInside(value))];
}

/** Whether what a serde gave back for a bundle has the same versions, and a value for each channel. */
export function isIntactBundle(written: Node, stored: Node): boolean {
  const { items } = written as Branch;
  if (!(stored instanceof Branch) || stored.kind !== Kind.List || stored.length !== items.length) return false;
  const values = stored.items[VALUES];
  const isList = values instanceof Branch && values.kind === Kind.List;
  const hasAll = isList && values.length === (items[VALUES] as Branch).length;
  return hasAll && [VERSIONS, SEEN, NAMES].every((i) => same(items[i], stored.items[i]));
}

const INPUT = "__start__";

function pick(versions: Versions, keeps: (channel: string) => boolean): Versions {
  return Object.fromEntries(Object.entries(versions).filter(([channel]) => keeps(channel)));
}

/**
 * Completes the record of a checkpoint whose cells are those of `bundledValues`. It gets a cell for every channel, and
 * keeps only the versions that pruning goes by, which has no serde to open the bundle with.
 */
export function bundledRecord(record: CheckpointRecord, { values }: CheckpointChange): CheckpointRecord {
  const [bundle, ...own] = record.cells;
  const apart = new Map(own.map((cell) => [cell.channel, cell]));
  let position = 0;
  const cells = values.map(({ channel }) => apart.get(channel) ?? cellInBundle(channel, bundle, position++));
  const valued = new Set(values.map(({ channel }) => channel));
  const seen = Object.entries(record.seen).flatMap(([node, versions]): [string, Versions][] => {
    if (node !== INTERRUPT) return Object.hasOwn(versions, INPUT) ? [[node, { [INPUT]: versions[INPUT] }]] : [];
    return [
      [
        node,
        Object.fromEntries(
          Object.entries(versions)
            .toSorted(([, a], [, b]) => (a < b ? -1 : 1))
            .slice(-1),
        ),
      ],
    ];
  });
  const versions = pick(record.versions, (channel) => channel === INPUT || !valued.has(channel));
  return { ...record, versions, seen: Object.fromEntries(seen), cells: [bundle, ...cells] };
}
