// Several deployments may share a place, so an object that no thread names is not thereby a leftover. The ledger is the
// evidence that it is. It is one hash for the keyspace, and exists only once a thread may vanish and leave an object.
//
//   <maker>  a time: that maker's objects up to then were offloaded from this Redis
//   <id>     a time: that object is this Redis's, and no thread has named it since then
//
// A copy of a Redis thus never takes for its own what the original has offloaded since.
import { ledgerKey } from "../../format/keys.js";
import type { Thread } from "../../log/thread.js";
import type { ScriptName } from "../../redis/connection.js";
import type { Argument } from "../../redis/driver.js";
import type { ObjectId } from "./object-name.js";

export interface Entry {
  readonly isOurs: boolean;
  /** Since when it is known to be a leftover, in ms. */
  readonly since: number | undefined;
}

/** How long a sweep has to find an object that arrives after its thread was deleted. */
const LATE_OBJECT_MS = 35 * 86_400_000;

function run({ keyspace, operation }: Thread, script: ScriptName, args: readonly Argument[]): Promise<unknown> {
  return keyspace.connection.run(operation, { script, keys: [ledgerKey(keyspace.settings.prefix)], args });
}

export async function entryOf(thread: Thread, { id, maker, time }: ObjectId): Promise<Entry> {
  const reply = (await run(thread, "read-ledger", [maker, id])) as (Buffer | null)[];
  const [upTo, since] = reply.map((field) => (field ? Number(String(field)) : undefined));
  return { isOurs: since !== undefined || time <= (upTo ?? -1), since };
}

/** For an object whose thread may expire. */
export async function vouchFor(thread: Thread, { maker, time }: ObjectId): Promise<void> {
  await run(thread, "raise-ledger", [maker, time, ""]);
}

export async function noteLeftover(thread: Thread, { id }: ObjectId): Promise<void> {
  await run(thread, "raise-ledger", [id, Date.now(), ""]);
}

/** For an object that has been given up while it may still be on its way, in case its maker dies before removing it. */
export async function noteLate(thread: Thread, { id }: ObjectId): Promise<void> {
  await run(thread, "raise-ledger", [id, 0, LATE_OBJECT_MS]);
}

export async function dropEntry(thread: Thread, { id, life, maker }: ObjectId): Promise<void> {
  await run(thread, "trim-ledger", life === undefined ? [id, maker] : [id]);
}
