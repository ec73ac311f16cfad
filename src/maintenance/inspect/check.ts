import { isSealed } from "../../codec/codec.js";
import { damaged, isError, messageOf } from "../../errors.js";
import { addressName, newestFirst } from "../../format/address.js";
import { boundsOf, mayHold } from "../../format/directory.js";
import { checkBlock, type Image, packedOf } from "../../format/image.js";
import { type RecordSet, recordSetsOf } from "../../format/record-set.js";
import { type Cell, linksOf } from "../../format/records.js";
import { groupBy } from "../../group-by.js";
import type { Block } from "../../log/block.js";
import { Reader } from "../../log/reader.js";
import { Thread, ThreadCache } from "../../log/thread.js";
import { headAfter, View } from "../../log/view.js";

export interface Findings {
  /** What is wrong with the stored bytes, each thing once. */
  readonly errors: unknown[];
  /** The checkpoints that read back whole, newest first. */
  readonly good: RecordSet[];
  readonly notes: string[];
}

type Report = (error: unknown) => void;

const CACHE_BYTES = 64 * 1024 * 1024;

/** The blocks that cannot be opened, or hold other records than their rows say. */
async function badBlocks(reader: Reader, report: Report): Promise<Set<Block>> {
  const bad = new Set<Block>();
  for (const [i, block] of reader.blocks.entries()) {
    try {
      if (!block.bytes) await reader.fetchOnward(i);
      const { low, high, namespaces } = boundsOf(block.records());
      const { row } = block;
      const fits = low === row.low && high === row.high && namespaces.every((hash) => row.namespaces.includes(hash));
      if (!fits) throw damaged("a block does not fit its row");
    } catch (error) {
      if (!isError(error, "DATA_DAMAGED")) throw error;
      report(error);
      bad.add(block);
    }
  }
  return bad;
}

/** The deltas whose chains are not whole. It needs no serde. */
function badDeltas(reader: Reader, blocks: ReadonlySet<Block>, report: Report): Set<number> {
  const bad = new Set<number>();
  for (let number = 1; number <= reader.version.deltas; number++) {
    const block = reader.blockOf(number);
    try {
      if ((block && blocks.has(block)) || reader.delta(number)!.links.some((link) => bad.has(link))) bad.add(number);
    } catch (error) {
      report(error);
      bad.add(number);
    }
    if (number === block?.row.deltas) block.closeContent();
  }
  return bad;
}

/** A checkpoint with `DeltaChannel`s is only as good as the ancestors that they are rebuilt from. */
function breakDependants(
  recordSets: readonly RecordSet[],
  broken: Set<RecordSet>,
  report: (error: unknown) => void,
): void {
  const parentOf = ({ namespace, checkpoint }: RecordSet): string | undefined =>
    checkpoint?.replayed.length && checkpoint.parentId !== undefined
      ? addressName({ namespace, id: checkpoint.parentId })
      : undefined;
  const dependants = groupBy(recordSets, parentOf);
  const stored = new Set(recordSets.filter((recordSet) => recordSet.checkpoint ?? recordSet.history).map(addressName));
  for (const [parent, children] of dependants) {
    if (parent === undefined || stored.has(parent)) continue;
    report(damaged("a checkpoint that a DeltaChannel is rebuilt from is missing"));
    for (const child of children) broken.add(child);
  }
  for (const recordSet of broken) for (const child of dependants.get(addressName(recordSet)) ?? []) broken.add(child);
}

/** Checks every checksum and link of a log, and applies every patch that a record uses. */
export async function check(reader: Reader): Promise<Findings> {
  const errors = new Map<string, unknown>();
  const notes = new Set<string>();
  const report: Report = (error) => void errors.set(problemOf(error), error);
  const blocks = await badBlocks(reader, report);
  const deltas = badDeltas(reader, blocks, report);
  const records = [
    ...reader.blocks.flatMap((block) => (blocks.has(block) ? [] : block.records())),
    ...reader.tail.flatMap((event) => event.records),
  ];
  const recordSets = recordSetsOf(records);
  const checkpoints = recordSets.filter((recordSet) => recordSet.checkpoint).toSorted(newestFirst);
  if (
    blocks.size === 0 &&
    (checkpoints.length !== reader.version.checkpoints || headAfter(undefined, records) !== reader.head)
  ) {
    report(damaged("the thread's counts do not fit its records"));
  }

  async function isWhole({ namespace, id, records: own, checkpoint }: RecordSet): Promise<boolean> {
    const cells = own.flatMap((record): readonly Cell[] => record.cells);
    const links = linksOf(cells);
    if (links.some((link) => deltas.has(link)) || [...blocks].some(({ row }) => mayHold(namespace, id)(row)))
      return false;
    links.forEach((link) => reader.blockOf(link));
    if (checkpoint) cells.push({ channel: "", links: [], piece: checkpoint.metadata });
    if (notes.size > 0 && (links.length > 0 || cells.some(({ piece }) => isSealed(piece)))) return true;
    await reader.values(cells, namespace).catch((error: unknown) => {
      if (!isError(error, "SERDE_REQUIRED")) throw error;
      notes.add("The thread uses a custom serde, which was not given, so only its checksums and links were checked.");
    });
    reader.thread.cache.shrinkTo(CACHE_BYTES);
    return true;
  }

  const broken = new Set<RecordSet>();
  for (const recordSet of recordSets) {
    if (!(await isWhole(recordSet).catch((error: unknown) => report(error)))) broken.add(recordSet);
  }
  breakDependants(recordSets, broken, report);
  return {
    errors: [...errors.values()],
    good: checkpoints.filter((recordSet) => !broken.has(recordSet)),
    notes: [...notes],
  };
}

/** Throws unless every checkpoint of an image reads back whole. `thread` gives only the codec. */
export async function assertSound({ keyspace, id, operation, keys }: Thread, image: Image): Promise<void> {
  packedOf(image).forEach(checkBlock);
  const thread = new Thread(keyspace, id, operation, new ThreadCache(keys));
  const { errors } = await check(new Reader(thread, (thread.cache.view = View.of(image))));
  if (errors.length > 0) throw errors[0];
}

/** The first sentence of an error: the others say to run this check. */
export function problemOf(error: unknown): string {
  return isError(error) ? error.reason.replace(/(?<=\.) verify\(\).*/, "") : messageOf(error);
}
