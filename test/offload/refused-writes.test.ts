import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { frozen, readingOf, thaw } from "../fixtures/releases.js";
import { chat, readChat, transcript, wholeHistory } from "../support/graphs.js";
import { deployment, MapStore } from "./objects.js";

const set = (client, ...settings) => client.config("SET", ...settings);

/** Each makes Redis refuse writes, and resolves to what undoes that. */
const REFUSALS = Object.entries({
  "is full": async ({ client }) => (await set(client, "maxmemory", 1), () => set(client, "maxmemory", 0)),
  "lacks replicas": async ({ client }) => {
    await set(client, "min-replicas-to-write", 1);
    return () => set(client, "min-replicas-to-write", 0);
  },
  "cannot save": async ({ client, server }) => {
    mkdirSync(join(server.dir, "dump.rdb"));
    await set(client, "save", "3600 1");
    await client.bgsave();
    await expect.poll(() => client.info("persistence")).toContain("rdb_last_bgsave_status:err");
    return () => set(client, "save", "");
  },
  "lets the user only read": async ({ client }) => {
    await client.call("ACL", "SETUSER", "default", "-@write");
    return () => client.call("ACL", "SETUSER", "default", "+@all");
  },
});

it.each(REFUSALS)("reads an offloaded thread while Redis %s, and brings it back afterwards", async (_, refuse) => {
  const [store, old] = [new MapStore(), frozen("0.2", "offloaded, pruned")];
  const redis = await deployment(store);
  await thaw(redis.client, "langgraph", old, { store });
  const writer = redis.saver({ defaultTTL: 10 });
  await chat(writer, 0, 2);
  await writer.offload("t");
  await writer.end();
  const allow = await refuse(redis);
  const reader = redis.saver({ defaultTTL: 10, refreshOnRead: true });
  expect(await readChat(reader)).toEqual(transcript(2));
  expect(await wholeHistory(reader)).toHaveLength(6);
  expect(await readingOf(reader, old.threadId, old.graph)).toEqual(old.read);
  expect(await reader.stats("t")).toMatchObject({ offloaded: true });
  await allow();
  expect(await readChat(reader)).toEqual(transcript(2));
  expect(await reader.stats("t")).not.toHaveProperty("offloaded");
});
