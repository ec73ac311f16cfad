import { MemorySaver } from "@langchain/langgraph-checkpoint";
import { describe, expect, it } from "vitest";
import { migrate, RedisDeltaSaver } from "../../src/index.js";
import { MapStore, outage } from "../offload/objects.js";
import { collect } from "../support/collect.js";
import { chat, chatGraph, readChat, transcript } from "../support/graphs.js";
import { dieAtEachRequest } from "../support/intercept.js";
import { putValues, threadConfig } from "../support/scripted-thread.js";
import { seededBytes } from "../support/seeded-random.js";
import { useKeyspace } from "../support/use-keyspace.js";
import {
  as,
  beforeEachCall,
  codeOf,
  forEachKill,
  gate,
  idsOf,
  indexKey,
  OWNED,
  slowGraph,
  start,
  tick,
} from "./support.js";

const noiseBytes = seededBytes("erasure");
const ANN = "ann@example.com";
const keyspace = useKeyspace();
const open = (options?: object) => keyspace.saver({ ...OWNED, ...options });
const erase = (owner = ANN) => keyspace.saver().deleteThreads({ owner });
const INPUT = { said: ["secret question"] };

/** All that may stay is marks that expire, and they name neither the owner nor anything that was said. */
async function expectOnlyMarks() {
  expect(await collect(open().listThreads())).toEqual([]);
  expect(await keyspace.text()).not.toMatch(/secret|ann@/);
  expect((await keyspace.keys()).filter((key) => !/:(meta|erased)$/.test(key))).toEqual([]);
  expect(await keyspace.ttls()).not.toContain(-1);
}

describe.each(["sync", "async", "exit"] as const)("a run with durability %s", (durability) => {
  it.each(["first", "second"])("is refused when its owner is erased during its %s turn", async (turn) => {
    const [saver, held] = [open(), gate()];
    if (turn === "second") await slowGraph(saver).invoke(INPUT, as(ANN, "t"));
    const run = codeOf(slowGraph(saver, held.pass).invoke(INPUT, { ...as(ANN, "t"), durability }));
    await held.reached;
    await erase();
    await saver.getTuple(as(ANN, "t"));
    held.open();
    expect(await run).toBe("THREAD_ERASED");
    await idsOf(saver, ANN);
    await expectOnlyMarks();
    await chat(saver, 0, 1, { ...as(ANN, "new"), durability } as any);
    expect(await idsOf(saver, ANN)).toEqual(["new"]);
  });
});

it("leaves nothing of a run, before whichever of its calls the erasure comes", async () => {
  let at = 1;
  for (let erased = true; erased; at++) {
    const saver = open();
    let erasing;
    beforeEachCall(saver, (_, call) => (call > at ? (erasing ??= erase()) : undefined));
    const code = await codeOf(slowGraph(saver).invoke(INPUT, { ...as(ANN, `t${at}`), durability: "sync" }));
    await saver.end();
    erased = erasing !== undefined;
    await (erasing ?? erase());
    expect(["THREAD_ERASED", "no error"]).toContain(code);
    await expectOnlyMarks();
  }
  expect(at).toBeGreaterThan(5);
});

it("refuses a run whose thread was deleted in the ordinary way before its owner was erased", async () => {
  const [saver, held] = [open(), gate()];
  const run = codeOf(slowGraph(saver, held.pass).invoke(INPUT, { ...as(ANN, "t"), durability: "sync" }));
  await held.reached;
  await saver.deleteThread("t");
  await erase();
  held.open();
  expect(await run).toBe("THREAD_NOT_FOUND");
  await expectOnlyMarks();
});

it("leaves no copy, before whichever of its calls the erasure comes", async () => {
  let at = 0;
  for (let erased = true; erased; at++) {
    const saver = open();
    await start(open(), ANN, `t${at}`);
    let erasing;
    beforeEachCall(saver, (_, call) => (call >= at ? (erasing ??= erase()) : undefined));
    const code = await codeOf(saver.copyThread(`t${at}`, `copy${at}`));
    erased = erasing !== undefined;
    await (erasing ?? erase());
    expect(["THREAD_NOT_FOUND", "THREAD_ERASED", "no error"]).toContain(code);
    await expectOnlyMarks();
  }
  expect(at).toBeGreaterThan(4);
});

it("leaves no copy whose process dies as soon as it has made one, whenever the erasure came", async () => {
  let at = 0;
  for (let erased = true; erased; at++) {
    await start(open(), ANN, `t${at}`);
    let erasing;
    const { saver, proxy } = await keyspace.intercepted(async ({ index, send }) => {
      if (index === at) await (erasing = erase());
      await send();
      if (await open().getThreadInfo(`copy${at}`)) proxy.kill();
    });
    await codeOf(saver.copyThread(`t${at}`, `copy${at}`));
    erased = erasing !== undefined;
    await (erasing ?? erase());
    await expectOnlyMarks();
  }
  expect(at).toBeGreaterThan(4);
});

it.each(["dies", "lives"])("leaves no copy made during the erasure by a process that then %s", async (fate) => {
  let at = 0;
  for (let copied = true; copied; at++) {
    await start(open(), ANN, `t${at}`);
    const { saver: copier, proxy } = await keyspace.intercepted(async ({ send }) => {
      await send();
      if (fate === "dies" && (await open().getThreadInfo(`copy${at}`))) proxy.kill();
    });
    copied = false;
    const { saver } = await keyspace.intercepted(async ({ index }) => {
      if (index !== at) return;
      copied = true;
      await tick(keyspace.redis.client);
      if (!(await open().getThreadInfo(`t${at}`))) return;
      await start(open(), ANN, `t${at}`);
      await codeOf(copier.copyThread(`t${at}`, `copy${at}`));
    });
    await saver.deleteThreads({ owner: ANN });
    expect(await collect(open().listThreads())).toEqual([]);
  }
  expect(at).toBeGreaterThan(4);
});

it("does not report success while the owner's thread is being copied over another's", async () => {
  await start(open(), ANN, "hers");
  await start(open(), "bob", "his");
  const saver = open();
  let code;
  beforeEachCall(saver, async (script) => script === "replace" && (code = await codeOf(erase())));
  await saver.copyThread("hers", "his", { overwrite: true });
  expect([code, await erase()]).toEqual(["THREAD_BUSY", { deleted: 1 }]);
  expect(await collect(open().listThreads())).toEqual([]);
});

describe("a kill between any two calls", () => {
  const STEPS = {
    "a first write": (saver, id) => start(saver, ANN, id),
    "a handover": (saver, id) => start(open(), "bob", id).then(() => saver.setThreadInfo(id, { owner: ANN })),
    "a copy": (saver, id) => start(open(), ANN, `${id}!`).then(() => saver.copyThread(`${id}!`, id)),
    "a deletion": (saver, id) => start(open(), ANN, id).then(() => saver.deleteThread(id)),
    "an erasure": (saver, id) => start(open(), ANN, id).then(() => saver.deleteThreads({ owner: ANN })),
  };

  it.each(Object.entries(STEPS))("of %s leaves a true list, and no thread that an erasure misses", async (_, step) => {
    const owned = async (owner) =>
      (await collect<any>(open().listThreads()))
        .filter((thread) => thread.owner === owner)
        .map(({ threadId }) => threadId)
        .toSorted();
    for (const listsFirst of [false, true]) {
      const calls = await forEachKill(open, async (saver, kill) => {
        await step(saver, `t${kill}${listsFirst}`).catch((error) => expect(error.message).toBe("killed"));
        await saver.end();
        const bobs = await owned("bob");
        if (listsFirst) expect((await idsOf(open(), ANN)).toSorted()).toEqual(await owned(ANN));
        await erase();
        expect([await owned(ANN), await owned("bob")]).toEqual([[], bobs]);
        expect((await idsOf(open(), "bob")).toSorted()).toEqual(bobs);
      });
      expect(calls).toBeGreaterThan(1);
    }
  });
});

it("erases more threads than one step takes, torn and wide ones too, and nobody else's", async () => {
  const saver = open();
  await Promise.all(Array.from({ length: 150 }, (_, at) => start(saver, ANN, `t${at}`)));
  const wide = Object.fromEntries(Array.from({ length: 20 }, (_, at) => [`c${at}`, `secret ${at} `.repeat(30 + at)]));
  for (const id of ["wide", "torn"]) await putValues(saver, as(ANN, id), wide);
  await keyspace.redis.client.del(`${keyspace.prefix}:{torn}:meta`);
  await start(saver, "bob", "his");
  await keyspace.redis.client.zadd(indexKey(keyspace.prefix, ANN), 1, "his");
  expect(await idsOf(saver, ANN)).toHaveLength(151);
  await keyspace.redis.client.zadd(indexKey(keyspace.prefix, ANN), 1, "his");
  expect(await saver.deleteThreads({ owner: ANN })).toEqual({ deleted: 152 });
  expect(await saver.deleteThreads({ owner: ANN })).toEqual({ deleted: 0 });
  expect(await saver.deleteThreads({ owner: "bob" })).toEqual({ deleted: 1 });
  await expectOnlyMarks();
});

it("removes offloaded objects, and says so when it cannot, having erased the rest", async () => {
  const url = new MapStore();
  const saver = open({ offload: { url } });
  for (const id of ["out", "back", "stayed"]) await start(saver, ANN, id);
  for (const id of ["out", "back"]) await saver.offload(id);
  await saver.getTuple(as(ANN, "back"));
  expect(await codeOf(erase())).toBe("THREAD_OFFLOADED");
  expect((await idsOf(saver, ANN)).toSorted()).toEqual(["back", "out"]);
  url.before("delete", outage);
  expect(await codeOf(saver.deleteThreads({ owner: ANN }))).toBe("OBJECT_STORE_FAILED");
  expect(await saver.deleteThreads({ owner: ANN })).toEqual({ deleted: 1 });
  expect(url.objects.size).toBe(0);
  await expectOnlyMarks();
});

it("lists and erases on a full server", async () => {
  const saver = open();
  await start(saver, ANN, "t");
  await keyspace.redis.client.config("SET", "maxmemory", 1);
  try {
    expect(await idsOf(saver, ANN)).toEqual(["t"]);
    expect(await saver.deleteThreads({ owner: ANN })).toEqual({ deleted: 1 });
  } finally {
    await keyspace.redis.client.config("SET", "maxmemory", 0);
  }
  await expectOnlyMarks();
});

describe("an erased id", () => {
  it("reads as absent and refuses writes and copies, until it is reopened", async () => {
    const saver = keyspace.saver();
    await chat(saver, 0, 1);
    await chat(saver, 0, 1, threadConfig("other"));
    await saver.deleteThread("t", { final: true });
    await saver.deleteThread("t");
    expect([await readChat(saver), await saver.getThreadInfo("t")]).toEqual([undefined, undefined]);
    expect(await codeOf(chat(saver, 0, 1))).toBe("THREAD_ERASED");
    expect(await codeOf(saver.copyThread("other", "t", { overwrite: true }))).toBe("THREAD_ERASED");
    const target = new MemorySaver();
    await migrate(saver, target);
    expect(Object.keys(target.storage)).toEqual(["other"]);
    expect([await saver.reopenThread("t"), await saver.reopenThread("other")]).toEqual([true, false]);
    await chat(saver, 0, 1);
    expect([await readChat(saver), await readChat(saver, threadConfig("other"))]).toEqual([
      transcript(1),
      transcript(1),
    ]);
  });

  it("leaves no key after erasedTTL, and can be used again", async () => {
    const saver = open({ erasedTTL: 0.002 });
    await chat(saver, 0, 2, as(ANN, "t"));
    await saver.deleteThreads({ owner: ANN });
    await expect.poll(keyspace.keys).toEqual([]);
    await chat(saver, 0, 1, as(ANN, "t"));
    expect(await readChat(saver)).toEqual(transcript(1));
  });

  it.each([true, false])("is not brought back by migrateFrom (erased with that option: %s)", async (knows) => {
    const old = new MemorySaver();
    await chat(old, 0, 1);
    await chat(open({ migrateFrom: old }), 1, 2, as(ANN, "t"));
    expect(await open(knows ? { migrateFrom: old } : {}).deleteThreads({ owner: ANN })).toEqual({ deleted: 1 });
    await open().reopenThread("t");
    expect(await readChat(open({ migrateFrom: old }))).toBeUndefined();
  });

  it("stays empty under migrateFrom when it was copied in bulk and erased without that option", async () => {
    const old = new MemorySaver();
    await chat(old, 0, 1);
    await migrate(old, keyspace.saver());
    await open().setThreadInfo("t", { owner: ANN });
    await erase();
    expect(await readChat(open({ migrateFrom: old }))).toBeUndefined();
    await open().reopenThread("t");
    expect(await readChat(open({ migrateFrom: old }))).toBeUndefined();
  });
});

it("lets a process that only looked at an id run on it, once it is reopened", async () => {
  const [a, b] = [open(), open()];
  await chatGraph(b).getState(as(ANN, "t"));
  await chat(a, 0, 1, as(ANN, "t"));
  await a.deleteThreads({ owner: ANN });
  expect(await codeOf(chat(b, 0, 1, as(ANN, "t")))).toBe("THREAD_ERASED");
  await a.reopenThread("t");
  await chat(b, 0, 1, as(ANN, "t"));
  expect(await readChat(a)).toEqual(transcript(1));
});

it("refuses a run from before the erasure, though a later one has begun on its id", async () => {
  const [saver, first, second] = [open(), gate(), gate()];
  const run = (held) => codeOf(slowGraph(saver, held.pass).invoke(INPUT, { ...as(ANN, "t"), durability: "exit" }));
  const early = run(first);
  await first.reached;
  await erase();
  const late = run(second);
  await second.reached;
  first.open();
  expect(await early).toBe("THREAD_ERASED");
  second.open();
  expect(await late).toBe("no error");
});

it("ends while the owner starts and writes threads, and misses none that was there", async () => {
  const writer = open();
  const old = Array.from({ length: 140 }, (_, at) => `old ${at}`);
  await Promise.all(old.map((id) => start(writer, ANN, id)));
  const { saver } = await keyspace.intercepted(async ({ index }) => {
    await codeOf(start(writer, ANN, old[(index * 7) % old.length]));
    await codeOf(start(writer, ANN, `new ${index}`));
  });
  expect((await saver.deleteThreads({ owner: ANN })).deleted).toBeGreaterThanOrEqual(old.length);
  const left = (await collect<any>(writer.listThreads())).map(({ threadId }) => threadId);
  expect([left.length > 0, left.filter((id) => id.startsWith("old"))]).toEqual([true, []]);
});

it.each([
  ["compaction", (saver) => saver.compact("t")],
  ["prune", (saver) => saver.prune("t", { keepLast: 1 })],
  ["rewrite", (saver) => saver.rewrite("t")],
])("a %s stores nothing of a large thread once that is deleted", async (_, work) => {
  const large = noiseBytes(400_000).toString("base64").repeat(2);
  for (let step = 0; ; step++) {
    const [writer, left] = [open(), []];
    const first = await putValues(writer, as(ANN, "t"), { large });
    await putValues(writer, first, { large, more: noiseBytes(600_000) }).then(() => writer.end());
    const { saver, proxy } = await keyspace.intercepted(async ({ index, send }) => {
      if (index === step) await open().deleteThread("t");
      await send();
      if (index >= step) left.push(...(await keyspace.keys()).filter((key) => key.includes("{t}")));
    });
    await codeOf(work(saver));
    expect(left, `deleted before request ${step}`).toEqual([]);
    if (proxy.requests <= step) return expect(step).toBeGreaterThan(3);
  }
});

it("leaves nothing of a large copy whose process died", async () => {
  const large = { said: noiseBytes(1_500_000).toString("base64") };
  const copy = async (client, step) => {
    await putValues(open(), as(ANN, `t${step}`), large);
    await new RedisDeltaSaver(client, { prefix: keyspace.prefix }).copyThread(`t${step}`, `copy${step}`);
  };
  const deaths = await dieAtEachRequest(keyspace.redis.server, copy, async () => {
    await erase();
    await expectOnlyMarks();
  });
  expect(deaths).toBeGreaterThan(4);
});
