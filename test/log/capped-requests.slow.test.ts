import { expect, it } from "vitest";
import { RedisDeltaSaver } from "../../src/index.js";
import { dieAtEachRequest, intercept } from "../support/intercept.js";
import { putLine, putValues, readValues, threadConfig } from "../support/scripted-thread.js";
import { seededBytes } from "../support/seeded-random.js";
import { useKeyspace } from "../support/use-keyspace.js";

const noiseBytes = seededBytes("capped-requests");
const MB = 1024 * 1024;
const keyspace = useKeyspace({ args: ["--proto-max-bulk-len", "1mb", "--client-query-buffer-limit", "1mb"] });
const noise = (length: number) => noiseBytes(length / 2).toString("hex");

it("stores fifteen parallel writes of 100 kB", async () => {
  const saver = keyspace.saver();
  const config = await putValues(saver, threadConfig(), { n: 1 });
  const values = Array.from({ length: 15 }, () => noise(100_000));
  await Promise.all(values.map((value, i) => saver.putWrites(config, [["out", value]], `task ${10 + i}`)));
  expect((await keyspace.saver().getTuple(config)).pendingWrites.map(([, , value]) => value)).toEqual(values);
  await saver.end();
  expect(await keyspace.ttls()).toEqual([-1, -1]);
});

it("stores a checkpoint whose values fit only one at a time, all at once", async () => {
  const values = { a: noise(400_000), b: noise(900_000), c: noise(700_000), d: "small" };
  await putValues(keyspace.saver(), threadConfig(), values);
  expect(await readValues(keyspace.saver(), threadConfig())).toEqual(values);
  expect(await keyspace.saver().verify("t")).toMatchObject({ ok: true, checkpoints: 1 });
});

it("shows no part of a checkpoint whose writer died between its values", async () => {
  const values = { a: noise(400_000), b: noise(400_000), c: noise(400_000) };
  const read = (step) => readValues(keyspace.saver(), threadConfig(step));
  const deaths = await dieAtEachRequest(
    keyspace.redis.server,
    async (client, step) => {
      const first = await putValues(keyspace.saver(), threadConfig(step), { a: "before" });
      await putValues(new RedisDeltaSaver(client, { prefix: keyspace.prefix }), first, values);
    },
    async (step) => expect([{ a: "before" }, values]).toContainEqual(await read(step)),
  );
  expect(deaths).toBeGreaterThan(3);
  expect(await read(deaths)).toEqual(values);
});

it("refuses one value that the host cannot take, and stores the writes beside it", async () => {
  keyspace.redis.client.on("error", () => {});
  const saver = keyspace.saver();
  const config = await putValues(saver, threadConfig(), { n: 1 });
  const writes = [noise(200), noise(2 * MB), noise(200)].map((value, i) =>
    saver.putWrites(config, [["out", value]], `${i}`),
  );
  const results = await Promise.allSettled(writes);
  expect(results[0].status).toBe("fulfilled");
  expect(results[1]).toMatchObject({ reason: { message: expect.stringMatching(/proto-max-bulk-len/) } });
  // The server hangs up as it refuses, and the reset may overtake its answer at every try. Then the time limit ends them.
  const codes = results.slice(1).map((result) => (result.status === "rejected" ? result.reason.code : "stored"));
  expect(codes.join()).toBeOneOf(["LIMIT_EXCEEDED,stored", "TIMEOUT,TIMEOUT", "TIMEOUT,stored"]);
  const stored = (await saver.getTuple(config)).pendingWrites.map(([task]) => task);
  expect(stored).toEqual(codes[1] === "stored" ? ["0", "2"] : expect.not.arrayContaining(["1"]));
});

it("reads a long chain in replies under the cap, also when it is compacted between two of them", async () => {
  // Each text repeats further back than deflate sees, so compaction is sure to gain.
  const parts = Array.from({ length: 12 }, () => noise(150_000).repeat(2));
  const writer = keyspace.saver();
  await putLine(writer, threadConfig(), 12, (step) => ({ parts: parts.slice(0, step + 1) })).then(() => writer.end());
  let [largest, compacted] = [0, undefined];
  const { client } = await intercept(keyspace.redis.server, async ({ index, send }) => {
    if (index === 2) compacted = await keyspace.saver().compact("t");
    largest = Math.max(largest, (await send()).length);
  });
  expect(await readValues(new RedisDeltaSaver(client, { prefix: keyspace.prefix }), threadConfig())).toEqual({ parts });
  expect(largest).toBeLessThan(MB / 2);
  expect(compacted.segments).toBeGreaterThan(parts.length / 2);
});
