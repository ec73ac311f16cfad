import type { Redis } from "ioredis";

/** One hash field, member or stream entry. */
export interface Cell {
  key: string;
  /** The last part of the key's name, and the field or position. */
  name: string;
  bytes: Buffer;
  /** Puts other bytes in its place, or removes it. */
  replace(bytes: Buffer | undefined): Promise<unknown>;
}

async function cellsIn(client: Redis, key: string): Promise<Omit<Cell, "key">[]> {
  const type = await client.type(key);
  if (type === "hash") {
    const fields = (await client.hkeysBuffer(key)).toSorted(Buffer.compare);
    const values = await client.hmgetBuffer(key, ...fields);
    return fields.map((field, at) => ({
      name: /^\w+$/.test(String(field)) ? String(field) : `${String(field)[0]}#${at}`,
      bytes: values[at],
      replace: (bytes) => (bytes ? client.hset(key, field, bytes) : client.hdel(key, field)),
    }));
  }
  if (type === "zset") {
    return (await client.zrangeBuffer(key, 0, -1)).map((member, at) => ({
      name: String(at),
      bytes: member,
      replace: (bytes) => Promise.all([client.zrem(key, member), bytes && client.zadd(key, 0, bytes)]),
    }));
  }
  const entries = await client.xrangeBuffer(key, "-", "+");
  return entries.map(([id, [, value]], at) => ({
    name: String(id),
    bytes: value,
    // An entry cannot be edited, so the stream is written anew.
    replace(bytes) {
      const stream = client.pipeline().del(key);
      for (const [other, [otherId, [field, kept]]] of entries.entries()) {
        if (other !== at || bytes) stream.xadd(key, otherId, field, other === at ? bytes : kept);
      }
      return stream.exec();
    },
  }));
}

const DUMP_ALL = `
  local dumps = {}
  for at, key in ipairs(redis.call("KEYS", "*")) do dumps[at] = { key, redis.call("DUMP", key) } end
  return dumps`;

/** Every cell as `writer` has it now, and the step that puts them all back. It ends the writer, and undoes its last seal. */
export async function storedCells(client: Redis, writer: { end(): Promise<void> }) {
  const dumps = (await client.callBuffer("EVAL", DUMP_ALL, 0)) as [Buffer, Buffer][];
  const restore = () => Promise.all([client.flushdb(), ...dumps.map(([key, dump]) => client.restore(key, 0, dump))]);
  await writer.end();
  await restore();
  const keys = dumps.map(([key]) => String(key)).toSorted();
  const cells: Cell[] = [];
  for (const key of keys) {
    for (const cell of await cellsIn(client, key))
      cells.push({ ...cell, key, name: `${key.split("}:")[1]} ${cell.name}` });
  }
  return { keys, cells, restore };
}
