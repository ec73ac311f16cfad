import { expect, it } from "vitest";
import { RedisDeltaSaver } from "../../src/index.js";
import { chat, readChat, transcript } from "./graphs.js";
import { dieAtEachRequest, intercept } from "./intercept.js";
import { useKeyspace } from "./use-keyspace.js";

const keyspace = useKeyspace();
const COUNT = "return { redis.call('INCR', KEYS[1]), ARGV[1] }";

it("shows a request whole, and sends it as often as it is told to", async () => {
  const [large, seen] = ["x\r\n".repeat(300_000), []];
  const { client } = await intercept(keyspace.redis.server, async ({ index, keys, args, send }) => {
    seen.push([index, keys, args.map(String)]);
    if (index === 1) await send().then(send);
  });
  const replies = await Promise.all([large, ""].map((arg) => client.eval(COUNT, 1, keyspace.prefix, arg)));
  expect(replies).toEqual([
    [1, large],
    [3, ""],
  ]);
  expect(seen).toEqual([large, ""].map((arg, index) => [index, [keyspace.prefix], [arg]]));
});

it("loses a reply, after which the client repeats the request", async () => {
  const proxy = await intercept(keyspace.redis.server, ({ index, send }) => index === 0 && send().then(proxy.cut));
  expect(await proxy.client.eval(COUNT, 1, keyspace.prefix, "")).toEqual([2, ""]);
});

it("kills a saver before each of its requests in turn", async () => {
  const prefixAt = (step) => `${keyspace.prefix}-${step}`;
  const lengths = [];
  const deaths = await dieAtEachRequest(
    keyspace.redis.server,
    (client, step) => chat(new RedisDeltaSaver(client, { prefix: prefixAt(step) }), 0, 1),
    async (step) => lengths.push((await readChat(keyspace.saver({ prefix: prefixAt(step) })))?.length ?? 0),
  );
  expect(deaths).toBeGreaterThan(2);
  expect([lengths.length, lengths[0]]).toEqual([deaths, 0]);
  expect(await readChat(keyspace.saver({ prefix: prefixAt(deaths) }))).toEqual(transcript(1));
});
