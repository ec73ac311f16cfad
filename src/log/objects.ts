// What `meta` says about a thread's objects.
//
//   stub          "<id> <checkpoints> <bytes>", in place of `version` and `sealed`: that object holds the thread
//   spare:<id>    a time in ms: the object has not held the thread since then, or is being written since then
//
// A spare is kept for the backups of Redis whose stub names it. Its time is 0 once it has been given up for removal.
import type { Facts, Meta } from "./thread.js";

/** What a stub names while its thread is being deleted. As in lua/lib/objects.lua. */
export const DELETING = "deleting";
export const GIVEN_UP = "0";
const SPARE = "spare:";

export function stubText({ object, checkpoints, bytes }: Pick<Facts, "object" | "checkpoints" | "bytes">): string {
  return `${object} ${checkpoints} ${bytes}`;
}

/** The object that holds the thread. */
export function stubObject({ stub }: Meta): string | undefined {
  const object = stub?.split(" ")[0];
  return object === DELETING ? undefined : object;
}

/** The note of each spare. */
export function sparesOf(meta: Meta): Map<string, string> {
  const fields = Object.keys(meta).filter((name) => name.startsWith(SPARE));
  return new Map(fields.map((name) => [name.slice(SPARE.length), meta[name]!]));
}

/** Every object that `meta` names. */
export function objectsOf(meta: Meta): string[] {
  const object = stubObject(meta);
  return [...sparesOf(meta).keys(), ...(object === undefined ? [] : [object])];
}

/** Whether none of the objects that `meta` names can be or become the thread. */
export function areGivenUp(meta: Meta): boolean {
  return stubObject(meta) === undefined && [...sparesOf(meta).values()].every((note) => note === GIVEN_UP);
}
