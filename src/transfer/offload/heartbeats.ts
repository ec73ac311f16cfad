// A copy of a Redis names the original's objects, and nothing in its data tells it from a Redis that has restarted. Only
// the place can show that another one is alive. So each day that it is used, a Redis puts an empty object there,
//
//   <folder>-2/heartbeats/<time>-<token>.<parent>
//
// and notes that name in its ledger. The time is in ms, in base 36, and the token is 12 random hex digits. The parent is
// the `<time>-<token>` of the heartbeat before, or "none".
//
// The heartbeats of a Redis and its copies thus form a tree, which forks where they parted. A restore, a crash or a race
// leaves a branch too, which only delays a removal until that branch has aged.
import { randomBytes } from "node:crypto";
import type { Caller } from "../../log/thread.js";
import { lastHeartbeat, noteHeartbeat } from "./ledger.js";
import { LONGEST_OFFLOAD_MS, type ObjectId, pathOf } from "./object-name.js";
import type { GuardedStore } from "./object-store.js";

/** Whether another Redis may need an object that this one has not needed since `since`. */
export type IsNeededElsewhere = (object: ObjectId, since: number) => boolean;

interface Heartbeat {
  readonly path: string;
  readonly id: string;
  readonly parent: string;
}

const EVERY_MS = 86_400_000;
const NONE = "none";
const NAME = /^(.+\/heartbeats\/)([0-9a-z]+-[0-9a-f]{12})\.([0-9a-z-]+)$/;

const timeOf = (id: string): number => parseInt(id.split("-")[0], 36);

function parse(name = ""): Heartbeat | undefined {
  const [match, path, id, parent] = NAME.exec(name) ?? [];
  return match ? { path, id, parent } : undefined;
}

/** This Redis's latest heartbeat. Throws if the volume that it went to is away. */
export async function findPlace(objects: GuardedStore, caller: Caller): Promise<Heartbeat | undefined> {
  const last = parse(await lastHeartbeat(caller));
  if (last) await objects.assertMounted(last.path);
  return last;
}

/** Leaves a heartbeat if one is due. They all go to the `folder` of the first, even if the database's number has changed. */
export async function beat(objects: GuardedStore, caller: Caller, folder: string): Promise<void> {
  const last = await findPlace(objects, caller);
  if (!objects.canList) return;
  if (last && Date.now() - timeOf(last.id) < EVERY_MS) return;
  const path = last?.path ?? `${pathOf(folder)}heartbeats/`;
  const name = `${path}${Date.now().toString(36)}-${randomBytes(6).toString("hex")}.${last?.id ?? NONE}`;
  await objects.put(name, Buffer.alloc(0));
  await noteHeartbeat(caller, name);
}

/** Looks for the copies of this Redis, and the Redis that it is a copy of, that have been in use within the grace. */
export async function lookForCopies(
  objects: GuardedStore,
  caller: Caller,
  graceMs: number,
): Promise<IsNeededElsewhere> {
  const last = await findPlace(objects, caller);
  const parents = new Map<string, string>();
  for await (const name of last ? objects.list(last.path) : []) {
    const found = parse(name);
    if (found) parents.set(found.id, found.parent);
  }
  // Each of this Redis's heartbeats, with the time of its next.
  const own = new Map([[NONE, Infinity]]);
  for (let id = last?.id, next = Infinity; id && !own.has(id); next = timeOf(id), id = parents.get(id))
    own.set(id, next);
  const forks = [...parents.keys()]
    .filter((id) => !own.has(id) && Date.now() - timeOf(id) < graceMs)
    .map((id): IsNeededElsewhere => {
      let [first, shared] = [id, parents.get(id)!];
      while (!own.has(shared)) [first, shared] = [shared, parents.get(shared) ?? NONE];
      // Two that share no heartbeat can share only what release 0.2 offloaded.
      if (shared === NONE) return ({ life }) => life === undefined;
      // They parted between these times. The margin is for clocks, and for an offload that was under way.
      const [after, before] = [timeOf(shared), Math.min(timeOf(first), own.get(shared)!)];
      return ({ time }, since) => time < before + LONGEST_OFFLOAD_MS && since > after - LONGEST_OFFLOAD_MS;
    });
  return (object, since) => forks.some((mayNeed) => mayNeed(object, since));
}
