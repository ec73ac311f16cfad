// The events of a thread's runs, stored again through its serde. They keep their numbers, so a cursor stays good.
import type { Page } from "../../format/image.js";
import { outcomeOf, type Reply, statusOf } from "../../log/refusals.js";
import { type Batch, decodeBatch, encodeBatch, EventEncoder, type Logged, parseBatch } from "../../log/run-batch.js";
import { parseRuns } from "../../log/runs.js";
import { Stage } from "../../log/stage.js";
import type { Thread } from "../../log/thread.js";

export interface RunBatch extends Batch {
  /** The number of its run. */
  readonly run: number;
  readonly events: Batch["events"][number][];
}

/** Batches are joined up to this size, so that the script that swaps them in is short. */
const JOINED_BYTES = 64 * 1024;

const lastOf = ({ first, events }: Batch): number => first + events.length - 1;

async function* batchesOf(thread: Thread, run: number): AsyncGenerator<Batch> {
  for (let after = 0; ;) {
    const reply = await thread.send<Reply>("read-events", [run, after], { moreKeys: [thread.keys.events] });
    statusOf(reply);
    const batches = (reply[2] as Buffer[]).map(parseBatch);
    if (batches.length === 0) return;
    yield* batches;
    after = lastOf(batches.at(-1)!);
  }
}

async function runAnew(thread: Thread, run: number): Promise<RunBatch[]> {
  const { codec } = thread.keyspace;
  const joined: RunBatch[] = [];
  let [logged, encoder, room]: [Logged[], EventEncoder, number] = [[], new EventEncoder(codec), 0];
  for await (const batch of batchesOf(thread, run)) {
    const { first, isFresh, events } = batch;
    if (isFresh) [logged, encoder] = [[], new EventEncoder(codec)];
    // What follows a gap cannot be read.
    else if (joined.length === 0 || lastOf(joined.at(-1)!) !== first - 1) continue;
    if (isFresh || room <= 0) {
      joined.push({ ...batch, run, events: [] });
      room = JOINED_BYTES;
    }
    await decodeBatch(codec, batch, logged);
    for (const [i, event] of logged.slice(-events.length).entries()) {
      // It builds on the event that it built on before.
      const kinds = [first + i - events[i][2], first + i].map(String);
      const [stored, size] = await encoder.encode(first + i, { ...event, kinds });
      joined.at(-1)!.events.push(stored);
      room -= size;
    }
  }
  return joined;
}

/** `summary` is the field `runs` of meta, and `fields` are those of the key `runs`. */
export async function eventsAnew(thread: Thread, summary: string, fields: Map<string, Buffer>): Promise<RunBatch[]> {
  const { changed } = parseRuns(summary);
  const batches: RunBatch[] = [];
  for (let run = 1; fields.has(`run:${run}`); run++) {
    const { ended = 0, keep = 0 } = JSON.parse(String(fields.get(`run:${run}`))) as { ended?: number; keep?: number };
    if (ended + keep > changed) batches.push(...(await runAnew(thread, run)));
  }
  return batches;
}

/** All or nothing. Throws `ThreadChanged` if any run has changed since `summary`. */
export async function replaceEvents(thread: Thread, summary: string, batches: readonly RunBatch[]): Promise<void> {
  const { keys } = thread;
  const pages = batches.map((batch, i): Page => {
    const id = Buffer.from(`${batch.run}-${lastOf(batch)} `);
    return [String(i + 1), Buffer.concat([id, encodeBatch(batch)])];
  });
  const stage = new Stage(thread, false);
  try {
    const rest = await stage.prepare(pages, 0);
    const args = [summary, pages.length, stage.isUsed ? stage.token : "", ...rest];
    outcomeOf(await thread.send("replace-events", args, { moreKeys: [keys.stage, keys.events], replicate: true }));
  } catch (error) {
    if (stage.isUsed) await stage.release(error);
    throw error;
  }
}
