import { randomBytes } from "node:crypto";
import { expect, it } from "vitest";
import { putLine, putValues, readValues, threadConfig } from "../support/scripted-thread.js";
import { useKeyspace } from "../support/use-keyspace.js";

const MB = 1024 * 1024;
const keyspace = useKeyspace({ args: ["--proto-max-bulk-len", "1mb", "--client-query-buffer-limit", "1mb"] });
const noise = (length: number) => randomBytes(length / 2).toString("hex");

/** The size of each reply that `saver` gets from now on. */
function replySizes(saver) {
  const sizes: number[] = [];
  const sizeOf = (reply) =>
    Array.isArray(reply) ? reply.reduce((sum, part) => sum + sizeOf(part), 0) : (reply.length ?? 0);
  const { connection } = saver.keyspace;
  const run = connection.run.bind(connection);
  connection.run = (operation, call) => run(operation, call).then((reply) => (sizes.push(sizeOf(reply)), reply));
  return sizes;
}

it("stores fifteen parallel writes of 100 kB", async () => {
  const saver = keyspace.saver();
  const config = await putValues(saver, threadConfig(), { n: 1 });
  const values = Array.from({ length: 15 }, () => noise(100_000));
  await Promise.all(values.map((value, i) => saver.putWrites(config, [["out", value]], `task ${10 + i}`)));
  expect((await keyspace.saver().getTuple(config)).pendingWrites.map(([, , value]) => value)).toEqual(values);
  expect((await keyspace.keys()).filter((key) => key.includes("stage"))).toEqual([]);
});

it("stores a checkpoint whose values fit only one at a time, all at once", async () => {
  const values = { a: noise(400_000), b: noise(900_000), c: noise(700_000), d: "small" };
  await putValues(keyspace.saver(), threadConfig(), values);
  expect(await readValues(keyspace.saver(), threadConfig())).toEqual(values);
  expect(await keyspace.saver().verify("t")).toMatchObject({ ok: true, checkpoints: 1 });
});

it("sends staged entries again when they are lost before the write", async () => {
  const saver = keyspace.saver();
  const { connection } = saver.keyspace;
  const run = connection.run.bind(connection);
  let lost = 0;
  connection.run = async (operation, call) => {
    if (call.script === "write" && lost === 0) lost = await keyspace.redis.client.hdel(call.keys.at(-1), "1");
    return run(operation, call);
  };
  const values = { a: noise(400_000), b: noise(400_000) };
  await putValues(saver, threadConfig(), values);
  expect([lost, await readValues(keyspace.saver(), threadConfig())]).toEqual([1, values]);
});

it("refuses one value that the host cannot take, and stores the writes beside it", async () => {
  keyspace.redis.client.on("error", () => {});
  const saver = keyspace.saver();
  const config = await putValues(saver, threadConfig(), { n: 1 });
  const writes = [noise(200), noise(2 * MB), noise(200)].map((value, i) =>
    saver.putWrites(config, [["out", value]], `${i}`),
  );
  const results = await Promise.allSettled(writes);
  expect(results.map(({ status }) => status)).toEqual(["fulfilled", "rejected", "fulfilled"]);
  expect(results[1]).toMatchObject({
    reason: { code: "LIMIT_EXCEEDED", message: expect.stringMatching(/proto-max-bulk-len/) },
  });
});

it("reads a long chain in replies under the cap, also when it is compacted between two of them", async () => {
  const parts = Array.from({ length: 12 }, () => noise(300_000));
  await putLine(keyspace.saver(), threadConfig(), 12, (step) => ({ parts: parts.slice(0, step + 1) }));
  const [reader, interrupted] = [keyspace.saver(), keyspace.saver()];
  const sizes = replySizes(reader);
  expect(await readValues(reader, threadConfig())).toEqual({ parts });
  expect(Math.max(...sizes)).toBeLessThan(MB);

  const { connection } = interrupted.keyspace;
  const run = connection.run.bind(connection);
  let compacted: Promise<any> | undefined;
  connection.run = async (operation, call) => {
    if (call.script === "read-entries") await (compacted ??= keyspace.saver().compact("t"));
    return run(operation, call);
  };
  expect(await readValues(interrupted, threadConfig())).toEqual({ parts });
  expect((await compacted).segments).toBeGreaterThan(1);
});
