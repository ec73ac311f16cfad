import type { Node } from "../delta/node.js";
import { isError } from "../errors.js";
import { NO_BYTES } from "./bytes.js";
import type { Argument } from "./connection.js";
import { Claim, fetchValues, findIn, HOLDINGS, linkMissing } from "./fetch.js";
import { type Cell, type CheckpointRecord, WHOLE_LINK } from "./records.js";
import { isResolved, linksOf, resolve, type Resolved, valuesOf } from "./resolve.js";
import { decodeId, encodeId, encodeNamespace } from "./slot-key.js";
import { parseMember, Slot } from "./slot.js";
import type { Thread } from "./thread.js";

/** A checkpoint with the values of its cells: first its channels', then its pending writes'. */
export interface Loaded {
  readonly slot: Slot;
  readonly checkpoint: CheckpointRecord;
  readonly nodes: readonly Node[];
}

export function cellsOf(slot: Slot): Cell[] {
  return [...(slot.checkpoint?.cells ?? []), ...slot.writes];
}

/** Notes what Redis has just shown that it holds, for the next writes to build on. */
export function adopt(
  thread: Thread,
  namespace: string,
  cells: readonly Cell[],
  resolved: Resolved,
  era: number,
): void {
  const { catalog } = thread.cache;
  for (const cell of cells) {
    for (const link of cell.links) {
      const stored = resolved.get(link.seq)!;
      stored.era = era;
      catalog.touch(stored);
      const isValue = !("taskId" in cell) || cell.taskId === undefined;
      if (isValue && cell.piece === WHOLE_LINK) catalog.setLatest(namespace, cell.channel, stored);
    }
  }
}

type Parts = [
  id: Buffer,
  members: Buffer[],
  passed: Buffer[],
  holders: Buffer[],
  entries: Buffer[],
  segments: Buffer[],
];

/** Reads a slot, which may hold only pending writes, with its whole chains. */
export async function readSlot(
  thread: Thread,
  namespace: string,
  id?: string,
): Promise<Omit<Loaded, "checkpoint"> | undefined> {
  const address = [encodeNamespace(namespace), id === undefined ? NO_BYTES : encodeId(id)];
  const { codec } = thread.store;
  for (const holding of HOLDINGS) {
    const claim = new Claim(thread, holding);
    const answer = await thread.call<Parts>("read-checkpoint", (): Argument[] => [...claim.args(), ...address]);
    if (!answer) break;
    const [found, live, passed, holders, entries, segments] = answer.parts;
    // Damage could make a checkpoint look like pending writes, and its parent like the newest.
    passed.forEach(parseMember);
    const find = await claim.receive(answer, entries, segments);
    const members = live.map(parseMember);
    if (holders.length > 0) {
      const foundId = decodeId(found);
      const packed = holders.flatMap((holder) => claim.segments.get(holder.toString("hex"))!.members);
      members.push(...packed.filter((member) => member.id === foundId && member.namespace === namespace));
      claim.keepSegments(answer);
    }
    if (members.length === 0) break;

    const slot = new Slot(members, answer.layout);
    const cells = cellsOf(slot);
    const result = await resolve(linksOf(cells), find, thread.cache, codec);
    if (!isResolved(result)) {
      if (claim.empty) throw linkMissing(answer, result);
      continue;
    }
    adopt(thread, namespace, cells, result, answer.era);
    thread.cache.primed ||= namespace === "" && slot.checkpoint !== undefined;
    return { slot, nodes: await valuesOf(cells, result, codec) };
  }
  return undefined;
}

/** Reads a checkpoint, the newest of its namespace when no `id` is given. */
export async function readCheckpoint(thread: Thread, namespace: string, id?: string): Promise<Loaded | undefined> {
  const read = await readSlot(thread, namespace, id);
  return read?.slot.checkpoint && { slot: read.slot, checkpoint: read.slot.checkpoint, nodes: read.nodes };
}

/** Loads slots that a listing gave: from what is at hand if that is enough, else with one call for them all. */
export async function* loadSlots(thread: Thread, slots: readonly Slot[]): AsyncGenerator<Loaded> {
  const { codec } = thread.store;
  const links = linksOf(slots.flatMap(cellsOf));
  const resolved = await (async (): Promise<Resolved | undefined> => {
    const result = await resolve(links, findIn([...thread.cache.segments.values()]), thread.cache, codec);
    return isResolved(result) ? result : fetchValues(thread, links);
  })().catch((error: unknown) => {
    if (!isError(error, "DATA_DAMAGED", "THREAD_TORN")) throw error;
  });
  for (const slot of slots) {
    // Some have been pruned since they were listed, or some are damaged. A read of each tells which.
    const loaded = resolved
      ? { slot, checkpoint: slot.checkpoint!, nodes: await valuesOf(cellsOf(slot), resolved, codec) }
      : await readCheckpoint(thread, slot.namespace, slot.id);
    if (loaded) yield loaded;
  }
}
