import { describe, expect, it } from "vitest";
import { nodeRedis, SAVERS } from "../faults/support/clients.js";
import { borrow, failureOf, forSuite, names, newPrefix, open } from "../faults/support/fixtures.js";
import { putValues, readValues, threadConfig } from "../support/scripted-thread.js";
import { seededBytes } from "../support/seeded-random.js";
import { startCluster } from "../support/servers/redis-cluster.js";
import { startNode } from "../support/servers/redis-node.js";

const noiseBytes = seededBytes("request-size");
const timeoutMs = 8000;

/** One request past the cap of 2 MB, among others that are under it. */
async function expectRefusedAlone(saver, cap: string) {
  const fits = noiseBytes(1_200_000);
  const refused = failureOf(putValues(saver, threadConfig("large"), { blob: noiseBytes(6_000_000) }));
  const others = names(4).map((id, at) => putValues(saver, threadConfig(id), at === 0 ? { blob: fits } : { n: 1 }));
  const [error] = await Promise.all([refused, ...others]);
  // A server that hangs up without a word cannot be told from a failing network.
  expect(["LIMIT_EXCEEDED", "TIMEOUT"]).toContain(error.code);
  expect(error).toMatchObject({ threadId: "large", message: expect.stringContaining(cap) });
  expect(await saver.getTuple(threadConfig("large"))).toBeUndefined();
  expect(fits.equals((await readValues(saver, threadConfig("thread-0"))).blob)).toBe(true);
  expect(await readValues(saver, await putValues(saver, threadConfig("large"), { n: 2 }))).toEqual({ n: 2 });
}

describe.each(["proto-max-bulk-len", "client-query-buffer-limit"])("a request past %s", (cap) => {
  const server = forSuite(() => startNode({ args: [`--${cap}`, "2mb"] }));

  it.each(SAVERS)("is refused by name with %s, and other calls go on", async (_name, connect) =>
    expectRefusedAlone(await connect(server, { timeoutMs, prefix: newPrefix() }), cap),
  );
});

describe("on a Cluster", () => {
  const cap = "client-query-buffer-limit";
  const cluster = forSuite(() => startCluster({ args: [`--${cap}`, "2mb"] }));

  it.each([
    ["ioredis", (options) => open(cluster, options)],
    ["node-redis", async (options) => borrow(await nodeRedis(cluster), options)],
  ])("too, with %s", async (_name, connect) =>
    expectRefusedAlone(await connect({ timeoutMs, prefix: newPrefix() }), cap),
  );
});
