import type { Ids } from "../../checkpoint/ids.js";
import { isError } from "../../errors.js";
import { describe } from "../../log/describe.js";
import type { Thread } from "../../log/thread.js";
import { rewriteInfo } from "../../owners/info.js";
import { ownerOf } from "../../owners/label.js";
import { type Publishing, readImage, writeImage } from "../../transfer/image.js";
import { Gaps } from "../gaps.js";
import type { Terms } from "../reader.js";
import { migratorOf, type OwnSaver, type Source } from "../sides.js";
import { decide, type MigrateInTerms } from "./decide.js";
import { replay } from "./replay.js";
import { roundTripOf } from "./serdes.js";

const MAX_ATTEMPTS = 4;

/** Resolves to how many checkpoints were written, or to nothing when `thread`, of `target`, is to stay as it is. */
export async function migrateIn(
  thread: Thread,
  target: OwnSaver,
  ids: Ids,
  source: Source,
  terms: MigrateInTerms,
): Promise<number | undefined> {
  const gaps = await Gaps.find(thread.id, source);
  for (let attempt = 1; ; attempt++) {
    const publishing = await decide(thread, target, gaps.readable, terms);
    if (!publishing) return undefined;
    try {
      const written = await copy(thread, target, ids, gaps, publishing, terms);
      gaps.report(terms);
      return written;
    } catch (error) {
      // Someone migrated, wrote or deleted the thread meanwhile.
      if (!isError(error, "THREAD_EXISTS") || attempt === MAX_ATTEMPTS) throw error;
    }
  }
}

async function copy(
  thread: Thread,
  target: OwnSaver,
  ids: Ids,
  gaps: Gaps,
  publishing: Publishing,
  terms: Terms,
): Promise<number> {
  const source = gaps.readable;
  const migrator = migratorOf(source.saver);
  // Even one serde may write with another key than it has read with, so stored bytes are copied only where there is none.
  if (migrator && !migrator.serde && !target.serde) {
    const image = await readImage(migrator.thread(thread.id));
    terms.signal?.throwIfAborted();
    await writeImage(thread, image, publishing);
    terms.onCheckpoint?.(source.listed.length);
    return source.listed.length;
  }
  const from = migrator?.thread(thread.id);
  const described = from && (await describe(from));
  const replaying = {
    ...terms,
    ids,
    roundTrip: roundTripOf(source.saver.serde, target.serde, thread.keyspace.codec),
  };
  const mended = await gaps.mended(terms);
  const info = from && (await rewriteInfo(described?.info, from.keyspace.codec, thread.keyspace.codec));
  const kept = { ttl: described?.ttl, owner: ownerOf(described), info };
  await writeImage(thread, { ...(await replay(thread, mended, replaying)), ...kept }, publishing);
  return mended.listed.length;
}
