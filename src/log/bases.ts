// Storage stays linear only if a write finds what it builds on. A process that has just read the head has nearly all of it.
import { nextDelta } from "../delta/chain.js";
import { Branch, isMessage, Kind, type Node, sizeOf } from "../delta/node.js";
import { isError } from "../errors.js";
import { addressName } from "../format/address.js";
import { cellsOf } from "../format/record-set.js";
import { type Cell, WHOLE_LINK } from "../format/records.js";
import type { Change, ChannelValue } from "./change.js";
import { ancestryOf, recordSetAt } from "./history.js";
import { isLarge, locationOf } from "./plan.js";
import type { Reader } from "./reader.js";
import type { Values } from "./values.js";
import { isWide } from "./wide.js";

/** A smaller value is not worth a search through recent history, nor is a patch smaller than this. */
const [WORTH_SEARCHING, WORTH_SAVING] = [2048, 256];
/** How many recent values are looked at in the channel that is written, and in each of some others. */
const [OWN_VALUES, OTHER_VALUES, MAX_VALUES] = [6, 2, 32];
/** They are looked for in the tail, and in this many blocks. */
const RECENT_BLOCKS = 3;
const INPUT = "__start__";

/** A conversation builds on itself, and what is new in it is new. */
function isConversation(node: Node): boolean {
  if (!(node instanceof Branch)) return false;
  return isMessage(node) || node.kind === Kind.DiffChain || (node.kind === Kind.List && isMessage(node.items[0]));
}

function isUnchecked({ checked }: Values, { channel, node }: ChannelValue): boolean {
  return checked !== undefined && sizeOf(node) >= WORTH_SEARCHING && !checked.has(channel) && !isConversation(node);
}

/** Whether the process may lack a value that the changes would build on. */
export function lacksBases(values: Values, changes: readonly Change[]): boolean {
  const lacks = (value: ChannelValue): boolean => (values.isPrimed ? isUnchecked(values, value) : isLarge(value.node));
  return changes.some((change) => change.values.some(lacks) || (!values.isPrimed && isWide(change)));
}

/** Reads the head, and the checkpoints that the changes go on from. */
async function readParents(reader: Reader, changes: readonly Change[]): Promise<void> {
  const wanted = new Map<string, [string, string | undefined]>([["", ["", undefined]]]);
  for (const change of changes) {
    const id = change.kind === "checkpoint" ? change.header.parentId : change.id;
    if (change.namespace !== "") wanted.set(`${change.namespace} newest`, [change.namespace, undefined]);
    if (id !== undefined) wanted.set(addressName({ namespace: change.namespace, id }), [change.namespace, id]);
  }
  for (const [namespace, id] of wanted.values()) {
    const recordSet = await recordSetAt(reader, namespace, id);
    if (!recordSet?.checkpoint) continue;
    const { replayed } = recordSet.checkpoint;
    // Only bases are wanted here. Whether the write itself lacks an ancestor is checked apart.
    const ancestors = await ancestryOf(reader, namespace, recordSet.id, replayed).catch((error: unknown) => {
      if (!isError(error, "ANCESTOR_MISSING")) throw error;
      return [];
    });
    await reader.values([...ancestors, ...cellsOf(recordSet)], namespace);
  }
}

/** Reads what was stored lately where the head does not lead, such as a subgraph's input. */
async function readRecent(reader: Reader, channels: ReadonlySet<string>): Promise<void> {
  const { catalog } = reader.view.values;
  const blocks = reader.blocks.filter(({ row }) => row.low <= row.high).slice(-RECENT_BLOCKS);
  await reader.fetch(blocks.filter((block) => !block.hasRecords));
  const records = [...blocks.flatMap((block) => block.records()), ...reader.tail.flatMap((event) => event.records)];
  const found = new Set<number>();
  const counts = new Map<string, number>();
  for (const { channel, links, piece } of records.flatMap((record): readonly Cell[] => record.cells).toReversed()) {
    const most = channels.has(channel) ? OWN_VALUES : catalog.baseOf("", channel) ? 0 : OTHER_VALUES;
    const count = counts.get(channel) ?? 0;
    if (piece !== WHOLE_LINK || found.has(links[0]) || count >= most || found.size >= MAX_VALUES) continue;
    counts.set(channel, count + 1);
    found.add(links[0]);
  }
  for (const stored of await reader.stored([...found].toSorted((a, b) => a - b))) catalog.touch(stored);
  // The head holds no input, so the last one that this process knows may be some turns old.
  for (const { kind, namespace, cells } of channels.has(INPUT) ? records : []) {
    const cell = kind === "checkpoint" && cells.find(({ channel, piece }) => channel === INPUT && piece === WHOLE_LINK);
    const stored = cell && reader.view.values.get(cell.links[0]);
    if (stored) catalog.setLatest(namespace, INPUT, stored);
  }
}

/** Gets the values that the changes will build on into the catalog. */
export async function readBases(reader: Reader, changes: readonly Change[]): Promise<void> {
  const { values } = reader.view;
  if (!values.isPrimed) await readParents(reader, changes);
  values.isPrimed = true;
  const lacking = new Set<string>();
  const checked: string[] = [];
  for (const change of changes) {
    for (const value of change.values) {
      const { channel, node } = value;
      if (!isUnchecked(values, value) || node === values.catalog.baseOf(change.namespace, channel)?.node) continue;
      checked.push(channel);
      const where = locationOf(change, channel, reader.thread.keyspace.codec.sealed);
      if (nextDelta(node, values.catalog, where).size >= WORTH_SAVING) lacking.add(channel);
    }
  }
  if (lacking.size > 0) await readRecent(reader, lacking);
  for (const channel of checked) values.checked?.add(channel);
}
