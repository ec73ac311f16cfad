import type { Codec } from "../codec/codec.js";
import { loadValue, storeValue } from "../codec/stored-value.js";
import type { Node } from "../delta/node.js";
import { sha1 } from "../format/bytes.js";
import { outcomeOf } from "../log/refusals.js";
import { readRunFields } from "../log/runs.js";
import type { Thread } from "../log/thread.js";
import { ownerOf } from "../owners/label.js";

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
 * Stores anew the requests of a thread's pending runs and the errors of its failed ones, and drops its runs' events. They
 * would expire soon, and a string that they hold a token at a time could not be mapped. The thread must be in Redis.
 */
export async function rewriteRuns(thread: Thread, rewrite: RunRewrite): Promise<void> {
  const changes: [name: string, digest: string, value: Buffer][] = [];
  for (const [name, bytes] of await readRunFields(thread)) {
    if (!/^(?:input|error):/.test(name)) continue;
    const stored = await loadValue<Fields>(rewrite.from, bytes);
    await mapStored(stored, rewrite, ownerOf(thread.cache.state));
    changes.push([name, sha1(bytes).toString("hex"), await storeValue(rewrite.to, stored)]);
  }
  do {
    const args = changes.splice(0, FIELDS_AT_ONCE).flat();
    outcomeOf(await thread.send("rewrite-runs", args, { moreKeys: [thread.keys.events], replicate: true }));
  } while (changes.length > 0);
}
