import { describe, expect, it, onTestFinished } from "vitest";
import { RedisDeltaSaver } from "../../src/index.js";
import { intercept } from "../support/intercept.js";
import { putLine, putValues, readValues, threadConfig } from "../support/scripted-thread.js";
import { seededBytes } from "../support/seeded-random.js";
import { useKeyspace } from "../support/use-keyspace.js";
import { exportText, importText } from "../transfer/threads.js";

const noiseBytes = seededBytes("capped-requests");
const config = threadConfig();
const PAGE_BYTES = 512 * 1024;

/** A list that gains `items[step]` at each step. */
const grow = (saver, items) =>
  putLine(saver, config, items.length, (step) => ({ items: items.slice(0, step + 1) })).then(() => saver.end());
const noise = (count: number, length: number) =>
  Array.from({ length: count }, () => noiseBytes(length * 0.75).toString("base64"));

describe.each([
  { cap: "10mb", count: 16, length: 1_000_000 },
  { cap: "1mb", count: 40, length: 100_000 },
])("with proto-max-bulk-len $cap", ({ cap, count, length }) => {
  const keyspace = useKeyspace({ args: ["--proto-max-bulk-len", cap] });

  it(`${count} values of ${length} bytes are compacted, pruned, copied, exported and imported`, async () => {
    const items = noise(count, length);
    await grow(keyspace.saver(), items);
    let largest = 0;
    const { client } = await intercept(keyspace.redis.server, async ({ bytes, send }) => {
      largest = Math.max(largest, bytes, (await send()).length);
    });
    const saver = new RedisDeltaSaver(client, { prefix: keyspace.prefix });
    await saver.copyThread("t", "uncompacted");
    expect(await saver.compact("t")).toMatchObject({ checkpoints: count, notes: [] });
    expect(await saver.prune("t", { keepLast: 1 })).toMatchObject({ kept: 1, notes: [] });
    expect(await saver.prune("uncompacted", { keepLast: 2 })).toMatchObject({ kept: 2, notes: [] });
    await saver.copyThread("t", "copy");
    const exported = await exportText(saver);
    await saver.deleteThread("t");
    await importText(saver, exported);
    expect(largest).toBeLessThan(PAGE_BYTES);

    const reader = keyspace.saver();
    for (const id of ["t", "copy", "uncompacted"]) {
      expect((await readValues(reader, threadConfig(id))).items.join() === items.join(), id).toBe(true);
    }
    expect(new Set(await keyspace.ttls())).toEqual(new Set([-1]));
  });
});

describe("under a cap of 1 MB", () => {
  const keyspace = useKeyspace({ args: ["--proto-max-bulk-len", "1mb"] });
  const stagingKeys = async () => {
    const keys = await keyspace.keys();
    const ttls = await Promise.all(keys.map((key) => keyspace.redis.client.pttl(key)));
    return keys.filter((_key, i) => ttls[i] >= 0);
  };

  it("thousands of checkpoints in as many namespaces are pruned", async () => {
    const saver = keyspace.saver();
    const namespaces = Array.from({ length: 1200 }, (_, at) => `${"n".repeat(500)}:${at}`);
    const [root] = await putLine(saver, config, 1, () => ({ at: "root" }));
    const parents = { "": root.configurable.checkpoint_id };
    await Promise.all(
      namespaces.map((checkpoint_ns) => putValues(saver, threadConfig("t", { checkpoint_ns }), { at: 1 }, { parents })),
    );
    await putValues(saver, root, { at: "head" });
    expect(await saver.prune("t", { keepLast: 1 })).toMatchObject({ kept: 1, removed: 1201 });
    expect(await readValues(keyspace.saver(), config)).toEqual({ at: "head" });
    expect(await saver.verify("t")).toMatchObject({ ok: true, checkpoints: 1 });
  });

  /** A saver that calls `visit` after each request that leaves something staged. */
  async function watchingStage(visit: (key: string) => unknown) {
    const { client } = await intercept(keyspace.redis.server, async ({ send }) => {
      await send();
      for (const key of await stagingKeys()) await visit(key);
    });
    return new RedisDeltaSaver(client, { prefix: keyspace.prefix });
  }

  it("what a prune has staged expires if the process dies, and is removed if it is stopped", async () => {
    await grow(keyspace.saver(), noise(12, 100_000));
    const [stopping, ttls] = [new AbortController(), []];
    const saver = await watchingStage(async (key) => {
      ttls.push(await keyspace.redis.client.pttl(key));
      stopping.abort(new Error("Shutting down"));
    });
    await expect(saver.prune("t", { keepLast: 1, signal: stopping.signal })).rejects.toThrow("Shutting down");
    expect(new Set(ttls.map((ttl) => ttl > 0 && ttl <= 60_000))).toEqual(new Set([true]));
    expect(await stagingKeys()).toEqual([]);
    expect(await saver.verify("t")).toMatchObject({ ok: true, checkpoints: 12 });
  });

  it.each([1, 3, 6])("a prune starts again when its stage is evicted after %i requests", async (count) => {
    const items = noise(3, 700_000);
    await grow(keyspace.saver(), items);
    const saver = await watchingStage((key) => --count === 0 && keyspace.redis.client.del(key));
    expect(await saver.prune("t", { keepLast: 1 })).toMatchObject({ removed: 2 });
    expect(count).toBeLessThan(0);
    expect(await readValues(keyspace.saver(), config)).toEqual({ items });
    expect(await stagingKeys()).toEqual([]);
  });

  it("deleting a thread removes what a prune has staged", async () => {
    await grow(keyspace.saver(), noise(12, 100_000));
    const left = [];
    const saver = await watchingStage(async () =>
      left.push(await keyspace.saver().deleteThread("t").then(keyspace.keys)),
    );
    expect(await saver.prune("t", { keepLast: 1 })).toMatchObject({ removed: 0 });
    expect([...left, await keyspace.keys()]).toEqual([[], []]);
  });

  it("a prune stages its pieces on a full server", async () => {
    const items = noise(12, 100_000);
    await grow(keyspace.saver(), items);
    await keyspace.redis.client.config("SET", "maxmemory", "1");
    onTestFinished(async () => void (await keyspace.redis.client.config("SET", "maxmemory", "0")));
    expect(await keyspace.saver().prune("t", { keepLast: 1 })).toMatchObject({ removed: 11 });
    expect(await readValues(keyspace.saver(), config)).toEqual({ items });
  });
});
