import { Command, MemorySaver } from "@langchain/langgraph";
import { PostgresSaver } from "@langchain/langgraph-checkpoint-postgres";
import { describe, expect, it, vi } from "vitest";
import { migrate } from "../../src/index.js";
import { approvalsGraph, chat, readChat, transcript } from "../support/graphs.js";
import { useKeyspace } from "../support/use-keyspace.js";
import { putLine, threadConfig } from "../support/scripted-thread.js";
import { textOf } from "../support/seeded-random.js";
import { hasPostgres } from "../support/use-postgres.js";
import { holdReads, OTHER_SAVERS, tuplesOf, useOtherSavers } from "./use-savers.js";

const keyspace = useKeyspace();
const other = useOtherSavers();
const config = threadConfig();
const make = async (kind) => (kind === "ours" ? keyspace.redis.saver() : other(kind));
const PAIRS = [
  ["ours", "ours"],
  ...OTHER_SAVERS.flatMap((kind) => [
    [kind, "ours"],
    ["ours", kind],
  ]),
];
if (hasPostgres) PAIRS.push(["MemorySaver", "PostgresSaver"]);

describe.each(PAIRS)("from %s to %s", (fromKind, toKind) => {
  const savers = async () => [await make(fromKind), await make(toKind)];

  it("migrates every thread, reports progress, and skips them the second time", async () => {
    const [from, to] = await savers();
    const ids = ["t", "it's {odd}: *", "7"];
    for (const id of ids) await chat(from, 0, 2, threadConfig(id));
    const seen = [];
    const result = await migrate(from, to, { onProgress: (progress) => seen.push(progress) });
    expect(result).toEqual({ threads: 3, checkpoints: 18, skipped: 0, failed: 0 });
    expect(seen.at(-1)).toMatchObject({ ...result, total: 3 });
    const counts = seen.map(({ checkpoints }) => checkpoints);
    expect(counts).toEqual(counts.toSorted((a, b) => a - b));
    for (const id of ids) expect(await readChat(to, threadConfig(id))).toEqual(transcript(2));
    expect(await migrate(from, to, { threadIds: [7, "7"] })).toMatchObject({ threads: 0, skipped: 1 });
  });

  it("goes on after being stopped, and after the source has grown", async () => {
    const [from, to] = await savers();
    for (const id of ["t", "u"]) await chat(from, 0, 3, threadConfig(id));
    const stop = new AbortController();
    const onProgress = ({ checkpoints }) => checkpoints >= 4 && stop.abort(new Error("stopped"));
    const options = { threadIds: ["t", "u"], signal: stop.signal, onProgress };
    await expect(migrate(from, to, options)).rejects.toThrow("stopped");
    expect(await readChat(to, threadConfig("u"))).toBeUndefined();
    await migrate(from, to);
    await chat(from, 3, 5);
    expect(await migrate(from, to)).toMatchObject({ threads: 1, skipped: 1 });
    await chat(to, 5, 6);
    expect(await readChat(to)).toEqual(transcript(6));
  });

  it("notices pending writes that came without a new checkpoint", async () => {
    const [from, to] = await savers();
    const [at] = await putLine(from, config, 1, () => ({ x: 1 }));
    const ask = (answers) =>
      from.putWrites(
        at,
        [
          ["__resume__", answers],
          ["__interrupt__", answers.length],
        ],
        "task",
      );
    await ask(["one"]);
    await migrate(from, to);
    await ask(["one", "two"]);
    expect(await migrate(from, to)).toMatchObject({ threads: 1 });
    expect(await tuplesOf(to)).toEqual(await tuplesOf(from));
  });

  it("leaves a thread that went on in the target, and overwrites only when asked", async () => {
    const [from, to] = await savers();
    await chat(from, 0, 2);
    await migrate(from, to);
    await chat(to, 2, 4);
    expect(await migrate(from, to)).toMatchObject({ threads: 0, skipped: 1 });
    await chat(from, 2, 3);
    await expect(migrate(from, to)).rejects.toMatchObject({ code: "THREAD_EXISTS", threadId: "t" });
    expect(await readChat(to)).toEqual(transcript(4));
    await migrate(from, to, { overwrite: true });
    expect(await readChat(to)).toEqual(transcript(3));
    expect(await tuplesOf(to)).toHaveLength(9);
  });

  it("refuses an unrelated thread of the same id, and goes on past it with onError", async () => {
    const [from, to] = await savers();
    await chat(to, 0, 1);
    for (const id of ["t", "u"]) await chat(from, 0, 2, threadConfig(id));
    const errors = [];
    const onError = (error, id) => errors.push([id, error.code]);
    const result = await migrate(from, to, { threadIds: ["t", "nowhere", "u"], onError });
    expect(result).toMatchObject({ threads: 1, failed: 2 });
    expect(errors).toEqual([
      ["t", "THREAD_EXISTS"],
      ["nowhere", "THREAD_NOT_FOUND"],
    ]);
    expect(await readChat(to)).toEqual(transcript(1));
  });
});

it.each(OTHER_SAVERS)("does not erase a thread when asked to overwrite one %s with itself", async (kind) => {
  const saver = await other(kind);
  await chat(saver, 0, 2);
  expect(await migrate(saver, Object.create(saver), { overwrite: true })).toMatchObject({ skipped: 1 });
  expect(await readChat(saver)).toEqual(transcript(2));
});

it("writes a parent first, and goes on to its child, when the child's clock was behind", async () => {
  const [from, to] = [new MemorySaver(), new MemorySaver()];
  const checkpoint = (id) => ({ v: 4, id, ts: "", channel_values: {}, channel_versions: {}, versions_seen: {} });
  await from.put(await from.put(config, checkpoint("2"), {}), checkpoint("1"), {});
  const stop = new AbortController();
  await expect(migrate(from, to, { signal: stop.signal, onProgress: () => stop.abort() })).rejects.toThrow(/abort/);
  expect((await tuplesOf(to)).map(({ checkpoint: { id } }) => id)).toEqual(["2"]);
  await migrate(from, to);
  expect(await tuplesOf(to)).toEqual(await tuplesOf(from));
});

it("leaves no key when it is stopped within a thread, and no migration status when it is done", async () => {
  const old = new MemorySaver();
  await chat(old, 0, 3);
  const stop = new AbortController();
  const onProgress = ({ checkpoints }) => checkpoints === 5 && stop.abort();
  await expect(migrate(old, keyspace.saver(), { signal: stop.signal, onProgress })).rejects.toThrow(/abort/);
  expect(await keyspace.keys()).toEqual([]);
  await migrate(old, keyspace.saver({ defaultTTL: 60 }));
  for (const ttl of await keyspace.ttls()) expect(ttl).toBeGreaterThan(30 * 60_000);
});

it("arrives whole although all that it had staged goes just before it is published", async () => {
  const old = new MemorySaver();
  await putLine(old, config, 4, (step) => ({ file: textOf(step, 400_000) }));
  let [hasStaged, hasLost] = [false, false];
  const { saver } = await keyspace.intercepted(async ({ bytes }) => {
    if (hasStaged && !hasLost && bytes < 100_000)
      hasLost = (await keyspace.redis.client.del(await keyspace.keys())) > 0;
    hasStaged ||= bytes >= 100_000;
  });
  await migrate(old, saver);
  expect(hasLost).toBe(true);
  expect(await tuplesOf(keyspace.saver())).toEqual(await tuplesOf(old));
});

it("keeps a turn that the target takes while it is being brought up to date, and its own TTL", async () => {
  const [old, saver] = [new MemorySaver(), keyspace.saver({ defaultTTL: 5 })];
  await chat(old, 0, 1);
  await migrate(old, saver);
  await saver.setThreadTTL("t", null);
  await chat(old, 1, 2);
  await migrate(old, saver);
  expect(new Set(await keyspace.ttls())).toEqual(new Set([-1]));

  await chat(old, 2, 5);
  const { held, reached, release } = holdReads(old, 3);
  const migrating = migrate(held, saver);
  await reached;
  await chat(saver, 2, 3);
  release();
  await expect(migrating).rejects.toMatchObject({ code: "THREAD_EXISTS" });
  expect(await readChat(saver)).toEqual(transcript(3));
});

it("does not renew the TTL of the source's threads", async () => {
  await chat(keyspace.saver({ defaultTTL: 10 }), 0, 2);
  await migrate(keyspace.saver({ defaultTTL: 60, refreshOnRead: true }), new MemorySaver());
  const longest = Math.max(...(await keyspace.ttls()));
  expect(longest).toBeGreaterThan(0);
  expect(longest).toBeLessThanOrEqual(600_000);
});

it("adds to a target what a pruned source has gained", async () => {
  const [saver, out] = [keyspace.saver(), new MemorySaver()];
  await chat(saver, 0, 3);
  await migrate(saver, out);
  await chat(saver, 3, 4);
  await saver.prune("t", { keepLast: 5 });
  expect(await migrate(saver, out)).toMatchObject({ checkpoints: 3 });
  expect(await readChat(out)).toEqual(transcript(4));
});

it("queues a long thread for compaction", async () => {
  const [old, enqueue] = [new MemorySaver(), vi.fn(async () => {})];
  await chat(old, 0, 4);
  await migrate(old, keyspace.saver({ compaction: { queue: { enqueue }, after: 10 } }));
  await expect.poll(() => enqueue.mock.calls).toEqual([["t"]]);
});

describe("sources that list in their own way", () => {
  async function nestedApprovals(saver, turns = 1) {
    const graph = approvalsGraph(saver, [], { nested: true });
    for (let turn = 0; turn < turns; turn++) {
      await graph.invoke({ done: [] }, config);
      for (let i = 0; i < 3; i++) await graph.invoke(new Command({ resume: "yes" }), config);
    }
  }

  it("reads one that stops at 10 without a limit, groups by namespace and ignores case", async () => {
    class Searching extends MemorySaver {
      override async *list(query, options) {
        const id = query.configurable.thread_id?.toLowerCase();
        for await (const tuple of super.list({}, { ...options, limit: options?.limit ?? 10 })) {
          if (id === undefined || tuple.config.configurable.thread_id.toLowerCase() === id) yield tuple;
        }
      }
    }
    const old = new Searching();
    await nestedApprovals(old, 3);
    await chat(old, 0, 1, threadConfig("T"));
    expect(await migrate(old, keyspace.saver())).toMatchObject({ threads: 2, checkpoints: 27 });
    const plain = Object.assign(new MemorySaver(), old);
    expect(await tuplesOf(keyspace.saver())).toEqual(await tuplesOf(plain));
  });

  it("refuses one that lists less than it holds", async () => {
    class Capped extends MemorySaver {
      override list(query) {
        return super.list(query, { limit: 10 });
      }
    }
    const old = new Capped();
    await chat(old, 0, 5);
    await expect(migrate(old, keyspace.saver())).rejects.toThrow(/Capped holds checkpoint .* but does not list it/);
    expect(await keyspace.keys()).toEqual([]);
  });

  it.skipIf(!hasPostgres)("reads PostgresSaver, or a subclass of it, a few rows with values at a time", async () => {
    for (const kind of [PostgresSaver, class Tenants extends PostgresSaver {}]) {
      const [old, to] = [await other("PostgresSaver", kind), keyspace.redis.saver()];
      await nestedApprovals(old, 4);
      const query = vi.spyOn(old.pool, "query");
      expect(await migrate(old, to)).toMatchObject({ checkpoints: 32 });
      const replies = query.mock.settledResults.map(({ value }) => value.rows.filter((row) => row.checkpoint).length);
      query.mockRestore();
      expect(Math.max(...replies)).toBe(kind === PostgresSaver ? 1 : 16);
      expect(await tuplesOf(to)).toEqual(await tuplesOf(old));
    }
  });
});

it("names what is wrong with its arguments", async () => {
  const saver = keyspace.saver();
  await expect(migrate(Promise.resolve(saver), saver)).rejects.toThrow(/two checkpoint savers/);
  await expect(migrate(saver, saver)).rejects.toThrow(/same saver twice/);
  await expect(migrate(new MemorySaver(), saver, { threads: ["t"] })).rejects.toThrow(/unknown option "threads"/);
  expect(() => keyspace.saver({ migrateFrom: "postgres://" })).toThrow(/migrateFrom: expected an object/);
});
