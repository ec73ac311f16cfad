import { createHash } from "node:crypto";
import { onTestFinished } from "vitest";
import { encryptingSerde } from "../support/encrypting-serde.js";

export const SECRET = "sk-live-0b5e55ed";
export const redact = (text: string) => text.replaceAll(SECRET, "[removed]");

/** Writes with the first key and reads with any. What it stores names its key in the clear, as `<name>-key`. */
export function keyed(...names: string[]) {
  const serdeOf = (name) => encryptingSerde(createHash("sha256").update(name).digest());
  return {
    async dumpsTyped(value): Promise<[string, Uint8Array]> {
      const [type, bytes] = await serdeOf(names[0]).dumpsTyped(value);
      return [`${names[0]}-key ${type}`, bytes];
    },
    async loadsTyped(type: string, bytes) {
      const [name, inner] = type.split("-key ");
      if (!names.includes(name)) throw new Error(`The ${name} key is not known`);
      return serdeOf(name).loadsTyped(inner, bytes);
    },
  };
}

/** Follows a thread until the test ends. `ended` resolves to the error that stopped it. */
export function follower(saver, threadId = "t", options = {}) {
  const [seen, stop] = [[], new AbortController()];
  const follow = async () => {
    for await (const entry of saver.changes(threadId, { follow: true, signal: stop.signal, ...options }))
      seen.push(entry);
  };
  const ended = follow().catch((error) => error);
  onTestFinished(async () => void (stop.abort(), await ended));
  return { seen, ended, stop, ids: () => seen.map(({ checkpointId }) => checkpointId) };
}

/** Makes a parent's values into its child's, in place. */
export function applyChanges(values: object, changes) {
  const removals = changes.filter(({ op }) => op === "remove").toReversed();
  for (const { op, path, value } of [...removals, ...changes.filter((change) => change.op === "add")]) {
    const [holder, key] = [path.slice(0, -1).reduce((inner, step) => inner[step], values), path.at(-1)];
    if (Array.isArray(holder)) holder.splice(key, ...((op === "add" ? [0, value] : [1]) as [number]));
    else if (op === "add") Object.defineProperty(holder, key, { value, enumerable: true, configurable: true });
    else delete holder[key];
  }
  return values;
}
