import { createHash } from "node:crypto";
import { collect } from "../support/collect.js";

const text = (bytes: Buffer) => bytes.toString("base64");
const bytesOf = (base64: string) => Buffer.from(base64, "base64");

/** The threads' own keys. The index and the queue are left out, since they are rebuilt. */
export async function dump(client, prefix: string) {
  const keys = (await client.keys(`${prefix}:{*`))
    .filter((key) => !key.includes("{%") && !key.includes(":lock"))
    .sort();
  const content = async (key) =>
    (await client.type(key)) === "hash"
      ? { hash: (await client.callBuffer("HKEYS", key)).map(String) }
      : { stream: (await client.xrangeBuffer(key, "-", "+")).map(([id, fields]) => [String(id), ...fields.map(text)]) };
  const dumped = [];
  for (const key of keys) {
    const { hash, stream } = await content(key);
    const values = hash && (await client.hmgetBuffer(key, ...hash));
    dumped.push({ key, stream, hash: hash?.map((field, i) => [field, text(values[i])]) });
  }
  return dumped;
}

export async function load(client, keys) {
  for (const { key, hash = [], stream = [] } of keys) {
    for (const [field, value] of hash) await client.hset(key, field, bytesOf(value));
    for (const [id, ...fields] of stream) await client.xadd(key, id, ...fields.map(bytesOf));
  }
}

/** Keeps its objects in `objects`, as base64. */
export const objectStore = (objects: Record<string, string>) => ({
  put: async (name, bytes) => void (objects[name] = text(Buffer.from(bytes))),
  get: async (name) => objects[name] && bytesOf(objects[name]),
  delete: async (name) => void delete objects[name],
  async *list(prefix) {
    yield* Object.keys(objects).filter((name) => name.startsWith(prefix));
  },
});

/** What LangChain's own JSON says of a message changes with its version. */
function plain(this: any, key: string, value: unknown) {
  const own = this[key];
  return own?.lc_serializable ? [own.type, own.id, own.content] : value;
}

/** Each run, and a digest of its events, as JSON. */
export async function readings(runs, names: string[][]) {
  const read = [];
  for (const [threadId, runId] of names) {
    const events = await collect(runs.join(threadId, runId));
    const digest = createHash("sha256").update(JSON.stringify(events, plain)).digest("hex");
    read.push({ ...(await runs.get(threadId, runId)), events: events.length, digest });
  }
  return JSON.parse(JSON.stringify(read));
}
