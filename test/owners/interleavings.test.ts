import { MemorySaver } from "@langchain/langgraph-checkpoint";
import { describe, expect, it } from "vitest";
import { migrate } from "../../src/index.js";
import { collect } from "../support/collect.js";
import { chat } from "../support/graphs.js";
import { useKeyspace } from "../support/use-keyspace.js";
import { as, codeOf, gate, idsOf, indexKey, OWNED, slowGraph, start } from "./support.js";

const keyspace = useKeyspace();
const open = (options?: object) => keyspace.saver({ ...OWNED, ...options });
const indexLeft = () => keyspace.redis.client.pttl(indexKey(keyspace.prefix, "ann"));

async function annStarts(options?: object) {
  const saver = open(options);
  await start(saver, "ann", "t");
  await saver.end();
}

describe("an entry's removal that arrives after the thread is the owner's again", () => {
  async function leaveSpareEntry() {
    const { updatedAt } = await open().setThreadInfo("t", { owner: "bob" });
    await keyspace.redis.client.zadd(indexKey(keyspace.prefix, "ann"), updatedAt.getTime(), "t");
  }
  const handBack = () => open().setThreadInfo("t", { owner: "ann" });
  const CASES = {
    "a handover": [() => {}, (saver) => saver.setThreadInfo("t", { owner: "bob" }), handBack],
    "a page": [leaveSpareEntry, (saver) => saver.findThreads({ owner: "ann" }), handBack],
    "an erasure": [leaveSpareEntry, (saver) => saver.deleteThreads({ owner: "ann" }), handBack],
    "a deletion": [
      () => open().copyThread("t", "backup"),
      (saver) => saver.deleteThread("t"),
      () => open().copyThread("backup", "t"),
    ],
  };

  it.each(Object.entries(CASES))(
    "by %s leaves no thread that an erasure misses",
    async (_, [prepare, late, regain]) => {
      await annStarts();
      await prepare(undefined);
      const saver = open();
      const { connection } = saver.keyspace;
      const run = connection.run.bind(connection);
      let regained;
      connection.run = async (operation, call) => {
        if (call.script === "update-index" && call.keys[0] === indexKey(keyspace.prefix, "ann"))
          await (regained ??= regain(undefined));
        return run(operation, call);
      };
      await late(saver);
      await saver.end();
      expect(regained).toBeDefined();
      await open().deleteThreads({ owner: "ann" });
      expect(await collect(open().listThreads())).toEqual([]);
    },
  );
});

it("refuses a subgraph of a run whose thread was deleted before its owner was erased", async () => {
  const [saver, held] = [open(), gate()];
  const run = codeOf(
    slowGraph(saver, held.pass).invoke({ said: ["secret"] }, { ...as("ann", "t"), durability: "sync" }),
  );
  await held.reached;
  await saver.deleteThread("t");
  await open().deleteThreads({ owner: "ann" });
  // Unless its durability is "sync", a run goes on into a subgraph before it learns that a write was refused.
  await saver.getTuple({ configurable: { ...as("ann", "t").configurable, checkpoint_ns: "outer:1" } });
  held.open();
  expect(await run).toBe("THREAD_NOT_FOUND");
  expect(await collect(saver.listThreads())).toEqual([]);
});

it("checks a read against the owner of now, after the thread was handed over and back", async () => {
  const saver = open();
  await start(saver, "ann", "t");
  for (let round = 0; round < 2; round++) {
    await open().setThreadInfo("t", { owner: "bob" });
    expect(await codeOf(collect(saver.list(as("ann", "t"))))).toBe("WRONG_OWNER");
    await open().setThreadInfo("t", { owner: "ann" });
    expect(await codeOf(saver.getTuple(as("bob", "t")))).toBe("WRONG_OWNER");
    expect(await codeOf(saver.getTuple(as("ann", "t")))).toBe("no error");
  }
});

describe("an owner's index outlives a thread whose TTL", () => {
  it("is renewed by a read that is refused", async () => {
    await annStarts({ defaultTTL: 10 });
    const reader = open({ defaultTTL: 100, refreshOnRead: true });
    expect(await codeOf(reader.getTuple(as("bob", "t")))).toBe("WRONG_OWNER");
    await reader.end();
    expect(await indexLeft()).toBeGreaterThan(100 * 60_000);
  });

  it("is removed by a migration that brings it up to date", async () => {
    const old = new MemorySaver();
    await chat(old, 0, 1);
    await migrate(old, open({ defaultTTL: 10 }));
    await open({ defaultTTL: 10 }).setThreadInfo("t", { owner: "ann" });
    await chat(old, 1, 2);
    await migrate(old, open());
    expect(new Set(await keyspace.ttls())).toEqual(new Set([-1]));
    expect(await idsOf(open(), "ann")).toEqual(["t"]);
  });
});
