import type { Codec } from "../codec/codec.js";
import { damaged } from "../errors.js";
import { allSegments, type Archive, archiveBytes } from "../format/archive.js";
import { byteCount, randomToken } from "../format/bytes.js";
import { Layout } from "../format/layout.js";
import { contentsOf } from "../maintenance/contents.js";
import { check } from "../maintenance/inspect/check.js";
import { untilSettled } from "../log/until-settled.js";
import { describe, describeWhole, threadNotFound } from "../log/describe.js";
import type { Label } from "../owners/label.js";
import { scan, type Scan } from "../log/scan.js";
import { loadStaged, type Publishing, stageThread, threadExists } from "../log/stage.js";
import type { Thread } from "../log/thread.js";

/**
 * A thread at one moment, exactly as stored, and tied to no id, prefix or server. Nothing in it is decoded, so it is as
 * small as the thread, exact for every kind of channel, and needs no serde.
 */
export interface ThreadImage {
  /** Absent while the thread is in the first format. */
  readonly format?: number | undefined;
  readonly names: readonly string[];
  readonly streams: readonly string[];
  readonly seq: number;
  readonly packed: number;
  readonly uncompacted: number;
  /** The last write, in ms. */
  readonly updated: number;
  /** The thread's own TTL in ms, 0 when it is pinned; absent when it follows the default. */
  readonly ttl?: number | undefined;
  readonly label?: Label | undefined;
  readonly members: readonly Buffer[];
  readonly entries: readonly Buffer[];
  readonly archive: Archive;
}

/** An image that has passed `checkImage`, which counts its checkpoints. */
export interface SoundImage extends ThreadImage {
  readonly checkpoints: number;
}

/** The image as a new life of a thread. */
function revive(image: ThreadImage, checkpoints: number): Scan {
  const { format, seq, packed, uncompacted: fresh, updated, ttl, members, entries, archive } = image;
  const layout = new Layout(randomToken(), image.names, image.streams);
  const bytes = byteCount([...members, ...entries]) + archiveBytes(allSegments(archive));
  const stamp = randomToken();
  const tags = { layout: layout.tag, stamp, epoch: stamp };
  // Redis counts the roots when it stores the image.
  const counts = { streams: layout.streams.length, members: members.length, roots: 0 };
  return {
    state: { ...tags, ...counts, format, seq, packed, checkpoints, fresh, bytes, updated, ttl },
    layout,
    members,
    entries,
    archive,
  };
}

/** Throws unless every checkpoint of the image reads back whole. */
export async function checkImage(image: ThreadImage, codec: Codec): Promise<SoundImage> {
  if (image.members.length === 0) throw damaged("the thread has no records");
  const { errors, good } = await check(revive(image, 0), codec);
  if (errors.length > 0) throw errors[0];
  return { ...image, checkpoints: good.length };
}

/** Throws if the thread is absent, torn or damaged, so that what is read can be stored. Writers may go on meanwhile. */
export function readImage(thread: Thread): Promise<SoundImage> {
  return untilSettled(async () => {
    const described = await describeWhole(thread);
    if (!described) throw threadNotFound();
    const scanned = await scan(thread, described.state, { withSegments: true });
    const { live, markers, liveEntries } = await contentsOf(scanned, false);
    const { format, seq, packed, fresh: uncompacted, updated, ttl } = scanned.state;
    const { names, streams } = scanned.layout;
    const members = [...live.map((member) => member.bytes), ...markers];
    const entries = liveEntries.map((entry) => entry.bytes);
    const { archive } = scanned;
    const image = { format, names, streams, seq, packed, uncompacted, updated, ttl, members, entries, archive };
    return checkImage({ ...image, label: described.label }, thread.keyspace.codec);
  });
}

/** Stores an image as `target`, whole or not at all. */
export async function writeImage(target: Thread, image: SoundImage, publishing: Publishing): Promise<void> {
  if (!publishing.overwrite && (await describe(target))) throw threadExists();
  const revived = revive(image, image.checkpoints);
  await stageThread(target, { ...publishing, label: image.label }, (staging) =>
    loadStaged(staging.coldThread(target.id, target.operation), revived),
  );
}
