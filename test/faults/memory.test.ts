import { describe, expect, it } from "vitest";
import { collect } from "../support/collect.js";
import { storedParts } from "../support/inspect-redis.js";
import { startNode } from "../support/servers/redis-node.js";
import { putLine, putValues, readValues, threadConfig } from "../support/scripted-thread.js";
import { textOf } from "../support/seeded-random.js";
import { failureOf, forTest, names, OLD_AND_NEW, open } from "./support/fixtures.js";
import { Ledger, turnsOf } from "./support/ledger.js";
import { storedCells } from "./support/stored-cells.js";
import { takeTurn } from "./support/workload.js";

const allowMore = async (server, bytes: number) =>
  server.admin.config("SET", "maxmemory", Number(await server.info("used_memory")) + bytes);

describe.each(OLD_AND_NEW)("on %s", (flavor) => {
  it("a full server refuses each kind of write, and keeps nothing of it", async () => {
    const server = await forTest(startNode({ flavor }));
    const options = { defaultTTL: 60, refreshOnRead: true };
    const [earlier, saver] = [await open(server, options), await open(server, options)];
    await takeTurn(earlier, "t", "a").then(() => earlier.end());
    const { config } = await saver.getTuple(threadConfig());
    const before = await storedParts(server.admin, "langgraph");
    await server.admin.config("SET", "maxmemory", 1);
    const writes = {
      "a large value": () => putValues(saver, config, { notes: [textOf(1)] }),
      "a small value": () => putValues(saver, config, { n: 1 }),
      "a new thread": () => putValues(saver, threadConfig("new"), { notes: [textOf(1)] }),
      "a pending write": () => saver.putWrites(config, [["n", 1]], "task"),
      "a turn": () => takeTurn(saver, "t", "refused"),
      "a lock": () => saver.withLock("t", () => {}),
      "a copy": () => saver.copyThread("t", "copy"),
    };
    for (const [name, write] of Object.entries(writes)) {
      const error = await failureOf(write());
      expect(error, name).toMatchObject({ code: "OUT_OF_MEMORY", message: expect.stringContaining("maxmemory") });
    }
    expect(await storedParts(server.admin, "langgraph")).toEqual(before);
    await server.admin.config("SET", "maxmemory", 0);
    await takeTurn(saver, "t", "b");
    expect(await turnsOf(await open(server), "t")).toEqual(["a", "b"]);
  });

  it("a server that fills up keeps what it acknowledged, and can be read, compacted, pruned and emptied", async () => {
    const server = await forTest(startNode({ flavor }));
    const ledger = new Ledger();
    const saver = ledger.watch(await open(server));
    for (const id of names(4)) await takeTurn(saver, id, "first");
    await allowMore(server, 150_000);
    const fill = async (id: string) => {
      for (let turn = 0; ; turn++) await takeTurn(saver, id, `turn ${turn}`);
    };
    for (const error of await Promise.all(names(4).map((id) => failureOf(fill(id))))) {
      expect(error.code).toBe("OUT_OF_MEMORY");
    }
    await server.admin.config("SET", "maxmemory", 1);
    const reader = await open(server);
    await ledger.expectKept(reader);
    const turns = await turnsOf(reader, "thread-0");
    await saver.compact("thread-0");
    expect(await saver.prune("thread-0", { keepLast: 1 })).toMatchObject({ kept: 1 });
    expect(await turnsOf(await open(server), "thread-0")).toEqual(turns);
    for (const id of names(4)) expect(await reader.verify(id)).toMatchObject({ ok: true });
    for (const id of names(4)) await saver.deleteThread(id);
    expect(await server.admin.dbsize()).toBe(0);
  });

  it.each(["allkeys-random", "volatile-lru"])("under %s a thread is whole, gone or named as torn", async (policy) => {
    const server = await forTest(startNode({ flavor, args: ["--maxmemory-policy", policy] }));
    const [writer, warm] = [await open(server, { defaultTTL: 60 }), await open(server, { defaultTTL: 60 })];
    const ids = names(60);
    const valuesAt = (step: number) => ({ messages: names(step + 1).map((n) => textOf(n)), draft: textOf(step) });
    await Promise.all(ids.map((id) => putLine(writer, threadConfig(id), 3, valuesAt)));
    // Half are compacted, and all are at rest, so that only eviction changes their keys.
    for (const id of ids.slice(30)) await warm.compact(id);
    await writer.end();
    for (const id of ids) await readValues(warm, threadConfig(id));
    const countKeys = async (id: string) => (await server.admin.keys(`*{${id}}*`)).length;
    const whole = await Promise.all(ids.map(countKeys));
    const total = await server.admin.dbsize();
    while ((await server.admin.dbsize()) > 0.6 * total) await allowMore(server, -5000);
    await server.admin.config("SET", "maxmemory", 0);

    const cold = await open(server, { cache: false });
    const listed = await collect(cold.listThreads());
    let torn = 0;
    for (const [at, id] of ids.entries()) {
      const left = await countKeys(id);
      for (const saver of [warm, cold]) {
        const outcome = await readValues(saver, threadConfig(id)).catch((error) => error.code);
        expect(left === 0 ? [undefined] : [valuesAt(2), "THREAD_TORN"], id).toContainEqual(outcome);
        if (outcome === "THREAD_TORN") torn++;
      }
      const summary = listed.filter(({ threadId }) => threadId === id).map(({ error }) => error?.code ?? "whole");
      expect(summary, id).toEqual(left === 0 ? [] : [left === whole[at] ? "whole" : "THREAD_TORN"]);
    }
    expect(torn).toBeGreaterThan(0);
    for (const id of ids) await warm.deleteThread(id);
    expect(await server.admin.dbsize()).toBe(0);
  });
});

it("lists and deletes a thread of which eviction has left any one key", async () => {
  const server = await forTest(startNode());
  const writer = await open(server);
  const [first] = await putLine(writer, threadConfig(), 3, (step) => ({ draft: textOf(step) }));
  await writer.compact("t");
  await putValues(writer, first, { draft: textOf("later") });
  const { keys, restore } = await storedCells(server.admin, writer);
  expect(keys.length).toBeGreaterThan(2);
  for (const left of keys) {
    await restore();
    await server.admin.del(keys.filter((key) => key !== left));
    const saver = await open(server);
    expect(await collect(saver.listThreads()), left).toMatchObject([{ threadId: "t", error: { code: "THREAD_TORN" } }]);
    await saver.deleteThread("t");
    expect(await server.admin.keys("*")).toEqual([]);
  }
});
