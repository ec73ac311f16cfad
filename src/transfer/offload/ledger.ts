// Several deployments may share a place, so an object that no thread names is not thereby a leftover. The ledger is the
// evidence that it is. It is one hash for the keyspace, and exists once it has offloaded or swept.
//
//   <maker>    a time: that maker's objects up to then were offloaded from this Redis
//   <id>       a time: that object is this Redis's, and no thread has named it since then
//   heartbeat  the name of this Redis's latest heartbeat
//
// A copy of a Redis thus never takes for its own what the original has offloaded since.
import { ledgerKey } from "../../format/keys.js";
import type { Caller, Thread } from "../../log/thread.js";
import type { ScriptName } from "../../redis/connection.js";
import type { Argument } from "../../redis/driver.js";
import type { ObjectId } from "./object-name.js";

export interface Entry {
  readonly isOurs: boolean;
  /** Since when it is known to be a leftover, in ms. */
  readonly since: number | undefined;
}

function run({ keyspace, operation }: Caller, script: ScriptName, args: readonly Argument[]): Promise<unknown> {
  return keyspace.connection.run(operation, { script, keys: [ledgerKey(keyspace.settings.prefix)], args });
}

export async function entryOf(thread: Thread, { id, maker, time }: ObjectId): Promise<Entry> {
  const reply = (await run(thread, "read-ledger", [maker, id])) as (Buffer | null)[];
  const [upTo, since] = reply.map((field) => (field ? Number(String(field)) : undefined));
  return { isOurs: since !== undefined || time <= (upTo ?? -1), since };
}

/** A thread may expire, and then names its objects no more. */
export async function vouchFor(thread: Thread, { maker, time }: ObjectId): Promise<void> {
  await run(thread, "raise-ledger", [maker, time]);
}

export async function noteLeftover(thread: Thread, { id }: ObjectId): Promise<void> {
  await run(thread, "raise-ledger", [id, Date.now()]);
}

/** For an object that has been given up while it may still be on its way, in case its maker dies before removing it. */
export async function noteLate(thread: Thread, { id }: ObjectId): Promise<void> {
  await run(thread, "raise-ledger", [id, 0]);
}

export async function dropEntry(thread: Thread, { id, life, maker }: ObjectId): Promise<void> {
  await run(thread, "trim-ledger", life === undefined ? [id, maker] : [id]);
}

export async function lastHeartbeat(caller: Caller): Promise<string | undefined> {
  const [name] = (await run(caller, "read-ledger", ["heartbeat"])) as (Buffer | null)[];
  return name?.toString();
}

export async function noteHeartbeat(caller: Caller, name: string): Promise<void> {
  await run(caller, "raise-ledger", ["heartbeat", name]);
}
