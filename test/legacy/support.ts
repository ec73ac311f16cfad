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
