import type { Codec } from "../codec/codec.js";
import { loadValue, storeValue } from "../codec/stored-value.js";
import type { Node } from "../delta/node.js";
import { sha1 } from "../format/bytes.js";
import { outcomeOf } from "../log/refusals.js";
import { readRunFields } from "../log/runs.js";
import type { Thread } from "../log/thread.js";
import { ownerOf } from "../owners/label.js";
import { eventsAnew, replaceEvents } from "./rewrite/events.js";

export interface RunRewrite {
  readonly from: Codec;
  readonly to: Codec;
  /** Maps the strings of one of the application's values, as captured by `from`. */
  readonly mapValue?: ((value: Node) => Node | Promise<Node>) | undefined;
}

type Fields = Record<string, unknown>;

const FIELDS_AT_ONCE = 50;

const isPlain = (value: unknown): value is Fields =>
  typeof value === "object" && value !== null && Object.getPrototypeOf(value) === Object.prototype;

/** Maps what the application gave or threw. What says how to run it, and for whom, stays. */
async function mapStored(stored: Fields, { from, mapValue }: RunRewrite, owner: string | undefined): Promise<void> {
  const map = async (holder: unknown, keys: (holder: Fields) => string[]): Promise<void> => {
    if (!mapValue || !isPlain(holder)) return;
    for (const key of keys(holder).filter((key) => holder[key] !== undefined)) {
      const captures = from.capturing();
      const node = captures.value(holder[key]);
      await captures.settled();
      [holder[key]] = await from.restore([await mapValue(node)]);
    }
  };
  const { command, config = {} } = stored as { command?: { goto: unknown[] }; config?: Fields };
  await map(stored, () => ["input", "message"]);
  await map(command, () => ["resume", "update"]);
  for (const send of command?.goto ?? []) await map(send, () => ["args"]);
  await map(config, () => ["metadata", "tags", ...(isPlain(config.context) ? [] : ["context"])]);
  const notIds = (fields: Fields): string[] =>
    Object.keys(fields).filter((key) => key !== "checkpoint_id" && fields[key] !== owner);
  for (const fields of [config.configurable, config.context]) await map(fields, notIds);
}

/**
 * Stores anew the requests of a thread's pending runs, the errors of its failed ones, and their events. Events may hold a
 * string a token at a time, where no mapping would find it, so with `mapValue` they are dropped. The thread must be in Redis.
 */
export async function rewriteRuns(thread: Thread, rewrite: RunRewrite, summary: string): Promise<void> {
  const fields = await readRunFields(thread);
  const changes: [name: string, digest: string, value: Buffer][] = [];
  for (const [name, bytes] of fields) {
    if (!/^(?:input|error):/.test(name)) continue;
    const stored = await loadValue<Fields>(rewrite.from, bytes);
    await mapStored(stored, rewrite, ownerOf(thread.cache.state));
    changes.push([name, sha1(bytes).toString("hex"), await storeValue(rewrite.to, stored)]);
  }
  while (changes.length > 0) {
    const args = changes.splice(0, FIELDS_AT_ONCE).flat();
    outcomeOf(await thread.send("rewrite-runs", args, { replicate: true }));
  }
  await replaceEvents(thread, summary, rewrite.mapValue ? [] : await eventsAnew(thread, summary, fields));
}
