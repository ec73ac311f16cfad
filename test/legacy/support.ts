import { createHash } from "node:crypto";
import { fixtureText, thaw } from "../fixtures/releases.js";

/** One chat of release 0.2 as it was at four moments, by the name of each. */
export const STAGES = Object.fromEntries(
  fixtureText("stages-release-0.2.jsonl.gz")
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line))
    .map((thread) => [thread.stage, thread]),
);

/** Leaves only `thread` under the prefix, as "t". From one stage to the next, that is what an old worker did. */
export async function become(keyspace, thread) {
  const { client } = keyspace.redis;
  for (const key of await keyspace.keys()) await client.del(key);
  await thaw(client, keyspace.prefix, thread, { as: "t" });
}

export const keyOf = (keyspace, name: string, id = "t") => `${keyspace.prefix}:{${id}}:${name}`;
export const formatOf = (keyspace, id = "t") => keyspace.redis.client.hget(keyOf(keyspace, "meta", id), "format");
export const oldKeys = async (keyspace) =>
  (await keyspace.keys()).filter((key) => /:(index|archive|stream:\d+)$/.test(key));

const sha1 = (bytes: Buffer) => createHash("sha1").update(bytes).digest();

/** Makes the compacted chat with its one segment edited. That changes its id, which the archive and its marker hold. */
export async function withSegment(keyspace, edit: (bytes: Buffer) => Buffer) {
  await become(keyspace, STAGES.compacted);
  const { client } = keyspace.redis;
  const [archive, index] = [keyOf(keyspace, "archive"), keyOf(keyspace, "index")];
  const field = (id) => Buffer.concat([Buffer.from("s"), id]);
  const table = await client.hgetBuffer(archive, "segments");
  const [marker] = await client.zrangeBuffer(index, 0, -1);
  const edited = edit(await client.hgetBuffer(archive, field(table.subarray(4))));
  const id = sha1(edited).subarray(0, 8);
  await client.zrem(index, marker);
  id.copy(marker, marker.indexOf(table.subarray(4)));
  marker.write(sha1(marker.subarray(0, -8)).toString("hex", 0, 4), marker.length - 8);
  id.copy(table, 4);
  await Promise.all([client.zadd(index, 0, marker), client.hset(archive, "segments", table, field(id), edited)]);
}
