import type { Node } from "../delta/node.js";
import { NO_BYTES } from "./bytes.js";
import type { Argument } from "./connection.js";
import { Claim, findIn, HOLDINGS, linkMissing } from "./fetch.js";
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

/** Reads a checkpoint, the newest of its namespace when no `id` is given, with its pending writes and whole chains. */
export async function readCheckpoint(thread: Thread, namespace: string, id?: string): Promise<Loaded | undefined> {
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
    const cells = slot.checkpoint || !slot.history ? cellsOf(slot) : [];
    const result = await resolve(linksOf(cells), find, thread.cache, codec);
    if (!isResolved(result)) {
      if (claim.empty) throw linkMissing(answer, result);
      continue;
    }
    adopt(thread, namespace, cells, result, answer.era);
    if (!slot.checkpoint) break;
    thread.cache.primed ||= namespace === "";
    return { slot, checkpoint: slot.checkpoint, nodes: await valuesOf(cells, result, codec) };
  }
  return undefined;
}

/** Loads a slot that a listing gave: from what is at hand if that is enough, else from Redis. */
export async function loadSlot(thread: Thread, slot: Slot): Promise<Loaded | undefined> {
  const { codec } = thread.store;
  const cells = cellsOf(slot);
  const find = findIn([...thread.cache.segments.values()]);
  const result = thread.cache.state?.torn ? undefined : await resolve(linksOf(cells), find, thread.cache, codec);
  if (!result || !isResolved(result)) return readCheckpoint(thread, slot.namespace, slot.id);
  return { slot, checkpoint: slot.checkpoint!, nodes: await valuesOf(cells, result, codec) };
}
