import { type Directory, encodeDirectory, mayHold, pageNames, type Row, sealedText } from "../format/directory.js";
import { type Image, type Packed, pagesOf } from "../format/image.js";
import { cellsOf } from "../format/record-set.js";
import { linksOf } from "../format/records.js";
import { isSameEdition, type Version, versionText } from "../format/version.js";
import { recordSetAt } from "./history.js";
import { BLOCK_BYTES, groupsOf, packParts, type Part, rawBytesOf } from "./pack.js";
import { Reader } from "./reader.js";
import { outcomeOf, ThreadChanged } from "./refusals.js";
import { snapshotOf } from "./snapshot.js";
import { markHot } from "./spans.js";
import { Stage } from "./stage.js";
import { sync } from "./sync.js";
import { headAfter } from "./view.js";

/** Deflate finds a repeat only within 32 KiB. */
const SNAPSHOT_BYTES = 30 * 1024;
const MAX_ATTEMPTS = 8;
/** A step with very many tasks fills more blocks than this, and to open them all for each seal would cost their square. */
const MAX_HEAD_BLOCKS = 8;

/** New blocks for the events from `firstEvent` on. */
export interface Sealing {
  readonly firstEvent: number;
  /** One that has no bytes is stored already, and only its row changes. */
  readonly blocks: readonly (Pick<Packed, "row"> & Partial<Packed>)[];
  /** For a compaction, how many of the log's checkpoints it has dealt with. */
  readonly compacted?: number | undefined;
  /** It is left undone if the log has more events than this by then. */
  readonly mostEvents?: number | undefined;
}

/** The marks are only a hint, and stay as they are where the process cannot readily tell. */
async function withHotMarked(reader: Reader, rows: Row[]): Promise<Row[]> {
  if (rows.filter(mayHold("", reader.head ?? "")).length > MAX_HEAD_BLOCKS) return rows;
  const head = await recordSetAt(reader, "");
  const chains = linksOf(head ? cellsOf(head) : []).map((link) => reader.view.values.get(link)?.spans);
  return chains.every((spans) => spans !== undefined) ? markHot(rows, reader.head, chains) : rows;
}

/** The directory with the new blocks in it. Throws `ThreadChanged` if they no longer fit between the others. */
async function directoryWith(reader: Reader, { firstEvent, blocks, compacted }: Sealing): Promise<Directory> {
  const old = reader.directory;
  const lastEvent = blocks.at(-1)?.row.events ?? firstEvent - 1;
  const endsAt = (events: number): boolean => events === 0 || old.rows.some((row) => row.events === events);
  const events = reader.tail.filter(({ version }) => version.events <= lastEvent);
  const end = events.at(-1)?.version;
  if (!endsAt(firstEvent - 1) || !(endsAt(lastEvent) || end?.events === lastEvent)) throw new ThreadChanged();
  // What is sealed already is packed again only by a compaction.
  if (!end && blocks.some(({ row }) => !row.compacted)) throw new ThreadChanged();
  const rows = [
    ...old.rows.filter((row) => row.events < firstEvent),
    ...blocks.map(({ row }) => row),
    ...old.rows.filter((row) => row.events > lastEvent),
  ];
  return {
    ...old,
    version: end ?? old.version,
    head: events.reduce((id, event) => headAfter(id, event.records), old.head),
    rows: await withHotMarked(reader, rows),
    compacted: Math.max(compacted ?? 0, old.compacted),
  };
}

async function commitOnce(reader: Reader, sealing: Sealing, stage: Stage): Promise<void> {
  const { thread, view, directory: old, sealed: expected } = reader;
  const directory = await directoryWith(reader, sealing);
  const bytes = encodeDirectory(directory);
  const sealed = sealedText(directory, bytes);
  const [had, has] = [old, directory].map(({ rows }) => new Set(rows.flatMap(pageNames)));
  const dropped = [...had].filter((name) => !has.has(name));
  const added = sealing.blocks
    .flatMap(({ row, bytes: own }) => (own ? pagesOf({ row, bytes: own }) : []))
    .filter(([name]) => !had.has(name));
  // A block that was to stay has been replaced by another seal.
  if (had.size + added.length < has.size + dropped.length) throw new ThreadChanged();
  const names = dropped.join(" ");
  const pages = await stage.prepare(added, bytes.length + names.length);
  const args = [
    expected,
    sealed,
    bytes,
    versionText(directory.version),
    sealing.mostEvents ?? "",
    names,
    stage.isUsed ? stage.token : "",
    ...pages,
  ];
  if (outcomeOf(await thread.send("seal", args, { moreKeys: [thread.keys.stage] })) === "behind") {
    return stage.isUsed ? stage.release() : undefined;
  }
  // A read may have brought this directory already, or a later one.
  if (view.sealed !== expected) return;
  const blocks = view.blocksOf(directory.rows);
  const packed = new Map(sealing.blocks.map((block) => [block.row.events, block.bytes]));
  for (const block of blocks) block.bytes ??= packed.get(block.row.events);
  view.adopt(directory, sealed, blocks);
}

/** Puts new blocks in the place of what they hold, beside any writer. Throws `ThreadChanged` if another seal has that. */
export async function commitSeal({ thread, view, version }: Reader, sealing: Sealing): Promise<void> {
  const stage = new Stage(thread, true);
  const isCurrent = (now: Version): boolean => isSameEdition(now, version) && !thread.cache.shelved;
  for (let attempt = 1; ; attempt++) {
    try {
      return await commitOnce(new Reader(thread, view), sealing, stage);
    } catch (error) {
      const { sealed } = view;
      const mayRetry = error instanceof ThreadChanged && attempt < MAX_ATTEMPTS && (await sync(thread)) === view;
      if (mayRetry && isCurrent(view.version) && view.sealed !== sealed) continue;
      if (stage.isUsed) await stage.release(error);
      throw error;
    }
  }
}

/** The tail as blocks, together with the last block if that has room. */
async function packTail(reader: Reader): Promise<{ firstEvent: number; blocks: Packed[] }> {
  const last = reader.blocks.at(-1);
  const isOpen = last && last.row.rawBytes < BLOCK_BYTES && rawBytesOf(reader.tail[0]) < 2 * BLOCK_BYTES;
  if (isOpen) await reader.fetch([last]);
  const groups = groupsOf<Part>(isOpen ? [last, ...reader.tail] : reader.tail, BLOCK_BYTES);
  const blocks: Packed[] = [];
  for (const parts of groups) {
    const isFull = parts.reduce((sum, part) => sum + rawBytesOf(part), 0) >= BLOCK_BYTES;
    const standIns = isFull && blocks.length === 0 ? await snapshotOf(reader, parts, SNAPSHOT_BYTES) : [];
    blocks.push(await packParts(parts, standIns, "quick"));
  }
  return { firstEvent: isOpen ? last.firstEvent : reader.tail[0].version.events, blocks };
}

/** Packs the tail into blocks, unless the log has more than `mostEvents` by then. */
export async function seal(reader: Reader, mostEvents?: number): Promise<void> {
  if (reader.tail.length > 0) await commitSeal(reader, { ...(await packTail(reader)), mostEvents });
}

/** The whole log as the reader has it, sealed in memory. */
export async function imageOf(reader: Reader): Promise<Image> {
  await reader.fetch(reader.blocks);
  if (reader.tail.length === 0)
    return { directory: reader.directory, blocks: reader.blocks.map((block) => block.bytes!) };
  const sealing = await packTail(reader);
  const kept = reader.blocks.filter(({ row }) => row.events < sealing.firstEvent);
  const blocks = [...kept.map((block) => block.bytes!), ...sealing.blocks.map((block) => block.bytes)];
  return { directory: await directoryWith(reader, sealing), blocks };
}
