import { Redis } from "ioredis";
import { describe, expect, it, onTestFinished } from "vitest";
import { RedisDeltaSaver } from "../../src/index.js";
import { collect } from "../support/collect.js";
import { ask, chat, chatGraph, readChat, transcript } from "../support/graphs.js";
import { serverCost } from "../support/inspect-redis.js";
import { putValues, threadConfig } from "../support/scripted-thread.js";
import { useKeyspace } from "../support/use-keyspace.js";
import { watchOperations } from "../support/watch-operations.js";
import { as, codeOf, idsOf, indexKey, ODD_OWNERS, OWNED, pagesOf, slowGraph, start, tick } from "./support.js";

const keyspace = useKeyspace();
const open = (options?: object) => keyspace.saver({ ...OWNED, ...options });
const entries = (owner: string) => keyspace.redis.client.zrevrange(indexKey(keyspace.prefix, owner), 0, -1);
const UUIDS = [
  "00000000-0000-0000-0000-000000000000",
  "1f2009b6-8819-63c0-8004-3459e51ae0a3",
  "1F2009B6-8819-63C0-8004-3459E51AE0A3",
];
const numbered = (count: number) => Array.from({ length: count }, (_, at) => `t${at}`);

async function startInTurn(saver, owner: string, ids: string[]) {
  for (const id of ids) {
    await start(saver, owner, id);
    await tick(keyspace.redis.client);
  }
}

describe("a thread's owner", () => {
  it.each([true, false])("is that of its first write, and another's run is refused (cache: %s)", async (cache) => {
    const saver = open({ cache });
    await chat(saver, 0, 1, as("ann", "t"));
    let ran = false;
    expect(await codeOf(slowGraph(saver, () => (ran = true)).invoke({ said: [] }, as("bob", "t")))).toBe("WRONG_OWNER");
    expect(ran).toBe(false);
    expect(await codeOf(collect(saver.list(as("bob", "t"))))).toBe("WRONG_OWNER");
    expect(await collect(saver.list({ configurable: { user_id: "bob" } }))).toEqual([]);
    for (const writer of [saver, open()]) expect(await codeOf(start(writer, "bob", "t"))).toBe("WRONG_OWNER");
    await chat(saver, 1, 2, threadConfig("t"));
    expect(await readChat(open(), as("ann", "t"))).toEqual(transcript(2));
    expect([await idsOf(saver, "ann"), await idsOf(saver, "bob")]).toEqual([["t"], []]);
  });

  it("is one of two who start the same id at once, also through one saver", async () => {
    const shared = open();
    for (const [id, savers] of Object.entries({ one: [shared, shared], two: [open(), open()] })) {
      const codes = await Promise.all([start(savers[0], "ann", id), start(savers[1], "bob", id)].map(codeOf));
      expect(codes.toSorted()).toEqual(["WRONG_OWNER", "no error"]);
      expect((await shared.getThreadInfo(id)).owner).toBe(codes[0] === "no error" ? "ann" : "bob");
    }
  });

  it("comes to a thread that has none with the first write that names one", async () => {
    await chat(keyspace.saver(), 0, 1);
    const saver = open();
    await readChat(saver, as("bob", "t"));
    expect((await saver.getThreadInfo("t")).owner).toBeUndefined();
    await chat(saver, 1, 2, as("ann", "t"));
    expect(await idsOf(saver, "ann")).toEqual(["t"]);
  });

  it("is text, whatever it holds, and so are the ids in its index", async () => {
    const saver = open();
    for (const owner of ODD_OWNERS) await start(saver, owner, `of ${owner}`);
    for (const owner of ODD_OWNERS) {
      expect(await idsOf(open(), String(owner))).toEqual([`of ${owner}`]);
      expect((await saver.getThreadInfo(`of ${owner}`)).owner).toBe(String(owner));
    }
    for (const [at, owner] of ODD_OWNERS.entries()) {
      expect(await saver.deleteThreads({ owner })).toEqual({ deleted: 1 });
      expect(await collect(saver.listThreads())).toHaveLength(ODD_OWNERS.length - at - 1);
    }
  });

  it.each(["", {}, true, NaN])("cannot be %j", async (owner) => {
    expect(await codeOf(start(open(), owner, "t"))).toBe("INVALID_ARGUMENT");
    expect(await codeOf(open().deleteThreads({ owner } as any))).toBe("INVALID_OPTION");
    expect(await keyspace.keys()).toEqual([]);
  });

  it("costs no key and no call without ownerKey, and no round trip of a later turn with it", async () => {
    const turn = (saver, id: string) =>
      watchOperations(() => chatGraph(saver).invoke(ask(0), { ...as("ann", id), durability: "sync" }));
    const inPath = ({ operations }) =>
      operations
        .filter(({ operation }) => operation !== "updateOwnerIndex")
        .reduce((sum, { roundTrips }) => sum + roundTrips, 0);
    const [plain, owned] = [keyspace.saver(), open()];
    await turn(plain, "plain");
    const without = await turn(plain, "plain");
    expect(without.operations.map(({ operation }) => operation)).not.toContain("updateOwnerIndex");
    expect((await keyspace.keys()).filter((key) => key.includes(":o:"))).toEqual([]);
    await turn(owned, "owned");
    expect(inPath(await turn(owned, "owned"))).toBe(inPath(without));
  });
});

describe("findThreads", () => {
  it("gives the newest first, with no cursor on the last page", async () => {
    const saver = open();
    await startInTurn(saver, "ann", numbered(6));
    await start(saver, "bob", "other");
    expect(await pagesOf(saver, "ann", 3)).toEqual([
      ["t5", "t4", "t3"],
      ["t2", "t1", "t0"],
    ]);
    await startInTurn(saver, "ann", ["t0"]);
    const withoutOption = keyspace.saver();
    await putValues(withoutOption, threadConfig("t1"), { said: "more" });
    await withoutOption.end();
    await saver.setThreadInfo("t0", { title: "Refund" });
    expect(await pagesOf(open(), "ann", 1)).toEqual([["t1"], ["t0"], ["t5"], ["t4"], ["t3"], ["t2"]]);
    expect((await saver.findThreads({ owner: "ann" })).threads[1]).toEqual({
      threadId: "t0",
      updatedAt: expect.any(Date),
      info: { title: "Refund" },
    });
    expect(await saver.findThreads({ owner: "nobody" })).toStrictEqual({ threads: [] });
  });

  it("takes three round trips at most, and scans nothing", async () => {
    const saver = open();
    await Promise.all(numbered(60).map((id) => start(saver, "ann", id)));
    await saver.end();
    await keyspace.redis.client.del(...(await keyspace.keys()).filter((key) => key.includes("{t59}")));
    let watched;
    const cost = await serverCost(
      keyspace.redis.client,
      async () => (watched = await watchOperations(() => open().findThreads({ owner: "ann" }))),
    );
    expect(watched.operations.find(({ operation }) => operation === "findThreads").roundTrips).toBeLessThanOrEqual(3);
    expect(cost.scans).toBe(0);
  });

  it("neither skips nor repeats among equal times, even when the cursor's thread is deleted", async () => {
    const saver = open();
    await start(saver, "ann", "source");
    const ids = [...numbered(20), ...UUIDS, "é", "\uffff", "😀", "{", "%", "Z", "t"];
    await Promise.all(ids.map((id) => saver.copyThread("source", id)));
    await saver.deleteThread("source");
    for (const limit of [1, 4]) expect((await pagesOf(saver, "ann", limit)).flat().toSorted()).toEqual(ids.toSorted());
    const all = await idsOf(saver, "ann");
    const { cursor } = await saver.findThreads({ owner: "ann", limit: 5 });
    await saver.deleteThread(all[4]);
    const { threads } = await saver.findThreads({ owner: "ann", limit: 100, cursor });
    expect(threads.map(({ threadId }) => threadId)).toEqual(all.slice(5));
  });

  it("shows each thread once, however wrong the index's times are", async () => {
    const saver = open();
    const ids = numbered(30);
    await startInTurn(saver, "ann", ids);
    await saver.end();
    const key = indexKey(keyspace.prefix, "ann");
    for (const limit of [1, 3, 7]) {
      for (const [at, id] of ids.entries())
        await keyspace.redis.client.zincrby(key, (((at * 7919) % 13) - 6) * 11 * limit, id);
      expect((await pagesOf(open(), "ann", limit)).flat().toSorted()).toEqual(ids.toSorted());
    }
  });

  it("never shows a thread that was deleted, expired or handed over, and drops its entry", async () => {
    const saver = open();
    await startInTurn(saver, "ann", ["kept", ...numbered(30), "deleted", "given"]);
    await keyspace.saver().deleteThread("deleted");
    await saver.setThreadInfo("given", { owner: "bob" });
    expect(await entries("ann")).toHaveLength(31);
    for (const id of numbered(30)) await saver.setThreadTTL(id, 0.0001);
    await expect.poll(async () => (await keyspace.keys()).filter((key) => key.includes("{t"))).toEqual([]);
    expect(await pagesOf(saver, "ann", 2)).toEqual([["kept"]]);
    expect([await entries("ann"), await idsOf(saver, "bob")]).toEqual([["kept"], ["given"]]);
  });

  it.each([{ limit: 0 }, { limit: 501 }, { owner: undefined }, { onwer: "ann" }])("refuses %j", async (options) => {
    expect(await codeOf(open().findThreads({ owner: "ann", ...options }))).toBe("INVALID_OPTION");
  });

  it("refuses a cursor that it did not make", async () => {
    expect(await codeOf(open().findThreads({ owner: "ann", cursor: "abc" }))).toBe("INVALID_ARGUMENT");
  });
});

describe("an owner's index", () => {
  const left = (owner: string) => keyspace.redis.client.pttl(indexKey(keyspace.prefix, owner));

  it("expires after its threads", async () => {
    await start(open({ defaultTTL: 0.003 }), "ann", "t");
    await expect.poll(keyspace.keys).toEqual([]);
  });

  it("outlives a thread whose TTL is raised, renewed by a read, or removed", async () => {
    await start(open({ defaultTTL: 10 }), "ann", "t");
    expect(await left("ann")).toBeGreaterThan(10 * 60_000);
    const reader = keyspace.saver({ defaultTTL: 100, refreshOnRead: true });
    await reader.getTuple(threadConfig());
    await reader.end();
    expect(await left("ann")).toBeGreaterThan(100 * 60_000);
    await keyspace.saver().setThreadTTL("t", 1000);
    expect(await left("ann")).toBeGreaterThan(1000 * 60_000);
    await open().setThreadTTL("t", null);
    await start(open({ defaultTTL: 10 }), "ann", "brief");
    expect(await left("ann")).toBe(-1);
  });

  it("sheds the entries of expired threads as new ones come, though nobody lists them", async () => {
    const key = indexKey(keyspace.prefix, "ann");
    await keyspace.redis.client.zadd(key, ...numbered(12).flatMap((id, at) => [1000 + at, id]));
    for (const id of ["a", "b", "c"]) {
      const saver = open();
      await start(saver, "ann", id);
      await saver.end();
    }
    expect((await entries("ann")).toSorted()).toEqual(["a", "b", "c"]);
  });

  it("gets a lost entry back at the thread's next write", async () => {
    const first = open();
    await start(first, "ann", "t");
    await first.end();
    await keyspace.redis.client.del(indexKey(keyspace.prefix, "ann"));
    const saver = open();
    await start(saver, "ann", "t");
    expect(await idsOf(saver, "ann")).toEqual(["t"]);
  });
});

it("asks for the erasure token in the round trip of a first turn's read", async () => {
  const saver = open();
  const { connection } = saver.keyspace;
  const run = connection.run.bind(connection);
  let [waves, flying, beforeNode] = [0, 0, 0];
  connection.run = (...call) => (flying++ === 0 && waves++, run(...call).finally(() => flying--));
  await slowGraph(saver, () => (beforeNode = waves)).invoke({ said: [] }, { ...as("ann", "t"), durability: "exit" });
  expect(beforeNode).toBe(1);
  expect(await idsOf(saver, "ann")).toEqual(["t"]);
});

describe("where Redis refuses writes", () => {
  const config = (...args) => keyspace.redis.client.config("SET", ...(args as [string, string]));
  const REFUSALS = {
    "it is full": () => (onTestFinished(() => void config("maxmemory", 0)), config("maxmemory", 1).then(() => open())),
    "it lacks replicas": async () => {
      onTestFinished(() => void config("min-replicas-to-write", 0));
      await config("min-replicas-to-write", 1);
      return open();
    },
    "the user may only read": async () => {
      await keyspace.redis.client.acl("SETUSER", "reader", "on", ">word", "~*", "+@all", "-@write");
      const client = new Redis(keyspace.redis.url, { username: "reader", password: "word" });
      onTestFinished(() => client.disconnect());
      return new RedisDeltaSaver(client, { prefix: keyspace.prefix });
    },
  };

  it.each(Object.entries(REFUSALS))("findThreads pages past expired threads: %s", async (_, refuse) => {
    const saver = open();
    await startInTurn(saver, "ann", numbered(12));
    // A second write soon after the first leaves the index behind the thread.
    await startInTurn(saver, "ann", ["t0", "t0", "t1", "t1"]);
    for (const id of numbered(12).slice(6)) await saver.setThreadTTL(id, 0.0001);
    await saver.end();
    await expect.poll(() => open().getThreadInfo("t11")).toBeUndefined();
    const reader = await refuse();
    for (const limit of [1, 4]) expect((await pagesOf(reader, "ann", limit)).flat().toSorted()).toEqual(numbered(6));
  });
});
