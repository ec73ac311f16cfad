import { randomBytes } from "node:crypto";
import { describe, expect, it, onTestFinished } from "vitest";
import { putLine, putValues, readValues, threadConfig } from "../support/scripted-thread.js";
import { textOf } from "../support/seeded-random.js";
import { useKeyspace } from "../support/use-keyspace.js";
import { exportText, importText } from "../transfer/threads.js";

const config = threadConfig();
const PAGE_BYTES = 512 * 1024;

const sizeOf = (data) =>
  Array.isArray(data)
    ? data.reduce((sum, item) => sum + sizeOf(item), 0)
    : Buffer.from(data?.buffer ? data : String(data)).length;

/** Calls `visit` with each script that the saver runs, once Redis has answered. */
function watchCalls(saver, visit) {
  const { connection } = saver.keyspace;
  const run = connection.run.bind(connection);
  connection.run = async (operation, call) => {
    const reply = await run(operation, call);
    await visit(call, reply);
    return reply;
  };
  return saver;
}

/** A list that gains `items[step]` at each step. */
const grow = (saver, items) => putLine(saver, config, items.length, (step) => ({ items: items.slice(0, step + 1) }));
const noise = (count: number, length: number) =>
  Array.from({ length: count }, () => randomBytes(length * 0.75).toString("base64"));

describe.each([
  { cap: "10mb", count: 16, length: 1_000_000 },
  { cap: "1mb", count: 40, length: 100_000 },
])("with proto-max-bulk-len $cap", ({ cap, count, length }) => {
  const keyspace = useKeyspace({ args: ["--proto-max-bulk-len", cap] });

  it(`${count} values of ${length} bytes are compacted, pruned, copied, exported and imported`, async () => {
    const items = noise(count, length);
    await grow(keyspace.saver(), items);
    const large = new Set();
    const saver = watchCalls(keyspace.saver(), ({ script, args }, reply) => {
      // One entry cannot be split, and the host took it when it was written.
      const limit = /scan-stream|stage-load|read-entries/.test(script)
        ? Math.max(PAGE_BYTES, length + 1000)
        : PAGE_BYTES;
      if (Math.max(sizeOf(args), sizeOf(reply)) > limit) large.add(script);
    });
    await saver.copyThread("t", "uncompacted");
    expect(await saver.compact("t")).toMatchObject({ checkpoints: count - 1, notes: [] });
    expect(await saver.prune("t", { keepLast: 1 })).toMatchObject({ kept: 1, notes: [] });
    expect(await saver.prune("uncompacted", { keepLast: 2 })).toMatchObject({ kept: 2, notes: [] });
    await saver.copyThread("t", "copy");
    const exported = await exportText(saver);
    await saver.deleteThread("t");
    await importText(saver, exported);
    expect([...large]).toEqual([]);

    const reader = new first.RedisDeltaSaver(keyspace.redis.client, { prefix: keyspace.prefix });
    for (const id of ["t", "copy", "uncompacted"]) {
      expect((await readValues(reader, threadConfig(id))).items.join() === items.join(), id).toBe(true);
    }
    expect((await keyspace.keys()).filter((key) => key.includes("stage:"))).toEqual([]);
    expect(new Set(await keyspace.ttls())).toEqual(new Set([-1]));
  });
});

describe("under a cap of 1 MB", () => {
  const keyspace = useKeyspace({ args: ["--proto-max-bulk-len", "1mb"] });
  const stagingKeys = async () => (await keyspace.keys()).filter((key) => key.includes("stage:"));

  it("a snapshot that is larger than the cap is stored, and is not fetched to be replaced", async () => {
    const texts = Array.from({ length: 130 }, (_, at) => textOf(at, 20_000));
    const valuesAt = (step: number) => ({
      items: texts.slice(0, step + 1),
      log: `${step} ${"idle ".repeat(8000)}`.replaceAll("idle", `s${step}`),
    });
    const configs = await putLine(keyspace.saver(), config, 125, valuesAt);
    expect(await keyspace.saver().compact("t")).toMatchObject({ snapshot: true });
    expect((await keyspace.saver().stats("t")).snapshotBytes).toBeGreaterThan(2 ** 20);
    expect(await readValues(keyspace.saver(), config)).toEqual(valuesAt(124));

    await putLine(keyspace.saver(), configs.at(-1), 5, (step) => valuesAt(125 + step));
    let scanned = 0;
    const saver = watchCalls(
      keyspace.saver(),
      ({ script }, reply) => (scanned += script === "scan-archive" ? sizeOf(reply) : 0),
    );
    expect(await saver.compact("t")).toMatchObject({ snapshot: true });
    expect(scanned).toBeLessThan(100_000);
    expect(await readValues(keyspace.saver(), config)).toEqual(valuesAt(129));
  });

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

  it("what a prune has staged expires if the process dies, and is removed if it is stopped", async () => {
    const items = noise(12, 100_000);
    await grow(keyspace.saver(), items);
    const stopping = new AbortController();
    const ttls = [];
    const saver = watchCalls(keyspace.saver(), async ({ script }) => {
      if (script !== "stage-fields") return;
      for (const key of await stagingKeys()) ttls.push(await keyspace.redis.client.pttl(key));
      stopping.abort(new Error("Shutting down"));
    });
    await expect(saver.prune("t", { keepLast: 1, signal: stopping.signal })).rejects.toThrow("Shutting down");
    expect(ttls.map((ttl) => ttl > 0 && ttl <= 60_000)).toEqual([true]);
    expect(await stagingKeys()).toEqual([]);
    expect(await saver.verify("t")).toMatchObject({ ok: true, checkpoints: 12 });
  });

  it.each(["archive", "pieces"])("a prune starts again when its staged %s is evicted", async (name) => {
    const items = noise(3, 700_000);
    await grow(keyspace.saver(), items);
    let evicted = 0;
    const saver = watchCalls(keyspace.saver(), async () => {
      const key = (await stagingKeys()).find((staged) => staged.endsWith(name));
      if (key && evicted === 0) evicted = await keyspace.redis.client.del(key);
    });
    expect(await saver.prune("t", { keepLast: 1 })).toMatchObject({ removed: 2 });
    expect(evicted).toBe(1);
    expect(await readValues(keyspace.saver(), config)).toEqual({ items });
    expect(await stagingKeys()).toEqual([]);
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
