import { expect, it, onTestFinished } from "vitest";
import { migrate, RedisDeltaSaver } from "../../src/index.js";
import { keyed } from "../history/support.js";
import { chat, readChat, transcript } from "../support/graphs.js";
import { useKeyspace } from "../support/use-keyspace.js";

const keyspace = useKeyspace();

it.each([
  ["two serdes that read each other", () => [keyed("old", "new"), keyed("new", "old")]],
  ["one serde whose key has changed", (serde) => [serde, serde]],
  ["no serde and one", () => [undefined, keyed("new")]],
])("leaves nothing under the old key, or in the clear, between %s", async (_, serdesOf) => {
  let current = keyed("old", "new");
  const [old, next] = serdesOf({ ...current, dumpsTyped: (value) => current.dumpsTyped(value) });
  const from = keyspace.redis.saver({ serde: old });
  await chat(from, 0, 2);
  await from.setThreadInfo("t", { title: "Plans" });
  current = keyed("new");
  await migrate(from, keyspace.saver({ serde: next }));
  expect(await keyspace.text()).not.toMatch(/old-key|Plans/);
  const saver = keyspace.saver({ serde: keyed("new") });
  expect(await readChat(saver)).toEqual(transcript(2));
  expect(await saver.getThreadInfo("t")).toMatchObject({ info: { title: "Plans" } });
});

it("refuses to overwrite threads with themselves, by whatever address, and points to rewrite", async () => {
  const open = (url) => {
    const saver = new RedisDeltaSaver(url, { prefix: keyspace.prefix, serde: keyed("new") });
    onTestFinished(() => saver.end());
    return saver;
  };
  const { saver: from } = await keyspace.intercepted();
  await chat(from, 0, 2);
  const refusal = { code: "INVALID_ARGUMENT", message: expect.stringContaining("rewrite()") };
  await expect(migrate(from, open(keyspace.redis.url), { overwrite: true })).rejects.toMatchObject(refusal);
  expect(await readChat(keyspace.saver())).toEqual(transcript(2));
  expect((await keyspace.keys()).filter((key) => !key.includes("{t}"))).toEqual([]);
  for (const apart of [open(`redis://127.0.0.1:${keyspace.redis.server.port}/1`), keyspace.redis.saver()]) {
    expect(await migrate(from, apart, { overwrite: true })).toMatchObject({ threads: 1 });
  }
});
