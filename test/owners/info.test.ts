import { readFileSync } from "node:fs";
import { describe, expect, it } from "vitest";
import { migrate } from "../../src/index.js";
import { openInfo, rewriteInfo } from "../../src/owners/info.js";
import { MapStore } from "../offload/objects.js";
import { encryptingSerde } from "../support/encrypting-serde.js";
import { serverCost } from "../support/inspect-redis.js";
import { collect } from "../support/collect.js";
import { chat, readChat, transcript } from "../support/graphs.js";
import { useKeyspace } from "../support/use-keyspace.js";
import { as, codeOf, idsOf, OWNED, start } from "./support.js";

const keyspace = useKeyspace();
const open = (options?: object) => keyspace.saver({ ...OWNED, ...options });
const infoOf = async (id = "t") => (await open().getThreadInfo(id)).info;

it("merges fields, removes those set to null, and leaves the last write's time alone", async () => {
  const saver = open();
  await start(saver, "ann", "t");
  const { updatedAt } = await saver.getThreadInfo("t");
  await saver.setThreadInfo("t", { title: "Refund", pinned: true, tags: ["a", null] });
  const details = await saver.setThreadInfo("t", { pinned: null, title: undefined, count: 0 });
  expect(details).toEqual({
    threadId: "t",
    owner: "ann",
    updatedAt,
    info: { title: "Refund", tags: ["a", null], count: 0 },
  });
  expect(await open().getThreadInfo("t")).toEqual(details);
});

it("keeps any text and any field name", async () => {
  await start(open(), "ann", "t");
  const text = '{"__proto__":{"x":1},"constructor":"\\ud83d\\u0000é/","toJSON":1}';
  await open().setThreadInfo("t", JSON.parse(text));
  await open().setThreadInfo("t", {});
  expect(JSON.stringify(await infoOf())).toBe(text);
});

it("loses no field when many are set at once", async () => {
  await start(open(), "ann", "t");
  const fields = Array.from({ length: 12 }, (_, at) => [`f${at}`, at]);
  await Promise.all(fields.map((field) => open().setThreadInfo("t", Object.fromEntries([field]))));
  expect(await infoOf()).toEqual(Object.fromEntries(fields));
});

it("refuses what is too large or not JSON, and changes nothing", async () => {
  const saver = open();
  await start(saver, "ann", "t");
  const kept = { a: "é".repeat(1500) };
  await saver.setThreadInfo("t", kept);
  for (const b of ["é".repeat(1500), "x".repeat(1e7), Array(1e6).fill(0)]) {
    expect(await codeOf(saver.setThreadInfo("t", { owner: "bob", b }))).toBe("LIMIT_EXCEEDED");
  }
  const cyclic: any = {};
  cyclic.self = cyclic;
  for (const changes of [
    null,
    [],
    "title",
    cyclic,
    { owner: "" },
    ...[new Map(), new Date(), NaN, 1n, () => {}].map((b) => ({ b })),
  ]) {
    expect(await codeOf(saver.setThreadInfo("t", changes))).toBe("INVALID_ARGUMENT");
  }
  expect(await saver.getThreadInfo("t")).toMatchObject({ owner: "ann", info: kept });
  expect(await codeOf(saver.setThreadInfo("none", { owner: "bob" }))).toBe("THREAD_NOT_FOUND");
  expect([await saver.getThreadInfo("none"), await idsOf(saver, "bob")]).toEqual([undefined, []]);
});

it("gives a thread an owner, hands it over, and makes it nobody's", async () => {
  const saver = open();
  await chat(keyspace.saver(), 0, 1);
  await keyspace.saver().setThreadInfo("t", { owner: "ann", title: "Refund" });
  await chat(saver, 1, 2, as("ann", "t"));
  await open().setThreadInfo("t", { owner: 42 });
  expect(await codeOf(start(saver, "ann", "t"))).toBe("WRONG_OWNER");
  await chat(saver, 2, 3, as(42, "t"));
  expect([await idsOf(saver, "ann"), await idsOf(saver, "42")]).toEqual([[], ["t"]]);
  expect(await saver.deleteThreads({ owner: "ann" })).toEqual({ deleted: 0 });
  expect(await saver.setThreadInfo("t", { owner: null })).toMatchObject({
    owner: undefined,
    info: { title: "Refund" },
  });
  expect(await saver.deleteThreads({ owner: 42 })).toEqual({ deleted: 0 });
  expect(await readChat(saver)).toEqual(transcript(3));
});

it("keeps owner and info through compaction, pruning, a copy and a migration", async () => {
  const saver = open();
  await chat(saver, 0, 3, as("ann", "t"));
  await saver.setThreadInfo("t", { title: "Refund" });
  await saver.compact("t");
  await saver.prune("t", { keepLast: 1 });
  await start(saver, "bob", "copy");
  await saver.copyThread("t", "copy", { overwrite: true });
  const elsewhere = keyspace.redis.saver(OWNED);
  await migrate(saver, elsewhere);
  for (const reader of [saver, elsewhere]) {
    const { threads } = await reader.findThreads({ owner: "ann" });
    expect(threads.map(({ threadId, info }) => [threadId, info.title])).toEqual([
      ["t", "Refund"],
      ["copy", "Refund"],
    ]);
    expect(await reader.deleteThreads({ owner: "bob" })).toEqual({ deleted: 0 });
    expect((await collect<any>(reader.listThreads())).map(({ owner }) => owner)).toEqual(["ann", "ann"]);
  }
});

it("changes an offloaded thread's owner and info without fetching it", async () => {
  const url = new MapStore();
  const saver = open({ offload: { url } });
  await chat(saver, 0, 2, as("ann", "t"));
  await saver.offload("t");
  const { updatedAt } = await saver.getThreadInfo("t");
  // This saver cannot reach the object.
  await open().setThreadInfo("t", { owner: "bob", title: "Refund" });
  expect(await codeOf(readChat(saver, as("ann", "t")))).toBe("WRONG_OWNER");
  expect(await readChat(saver, as("bob", "t"))).toEqual(transcript(2));
  expect(await saver.getThreadInfo("t")).toEqual({ threadId: "t", owner: "bob", updatedAt, info: { title: "Refund" } });
});

it.each([100, 400])("takes %i calls at once in order, at a few requests each", async (count) => {
  await start(open(), "ann", "t");
  const savers = [open(), open(), open(), open()];
  const set = (_, at: number) => savers[at % 4].setThreadInfo("t", { [`saver ${at % 4}`]: at });
  const { scripts } = await serverCost(keyspace.redis.client, () => Promise.all(Array.from({ length: count }, set)));
  expect(await infoOf()).toEqual(Object.fromEntries([0, 1, 2, 3].map((at) => [`saver ${at}`, count - 4 + at])));
  expect(scripts / count).toBeLessThanOrEqual(8);
});

describe("with an encrypting serde", () => {
  const sealed = (key?: Buffer) => open({ serde: encryptingSerde(key) });

  it("info is unreadable in Redis, also in a copy, and reads as it was set", async () => {
    const info = { title: "secret \ud83d", data: { lc: 1, type: "constructor", id: ["x"], kwargs: {} } };
    await start(sealed(), "ann", "t");
    await sealed().setThreadInfo("t", info);
    await sealed().copyThread("t", "copy");
    expect(await keyspace.text()).not.toMatch(/secret|title/);
    expect((await sealed().findThreads({ owner: "ann" })).threads).toMatchObject([{ info }, { info }]);
    expect(await codeOf(open().getThreadInfo("t"))).toBe("SERDE_REQUIRED");
    expect(await codeOf(sealed(Buffer.alloc(32, 1)).setThreadInfo("t", { a: 1 }))).toBe("SERDE_FAILED");
    expect((await sealed().getThreadInfo("t")).info).toEqual(info);
    expect(await open().deleteThreads({ owner: "ann" })).toEqual({ deleted: 2 });
  });

  it("clear info opens, and is covered by the next change", async () => {
    await start(sealed(), "ann", "t");
    await open().setThreadInfo("t", { title: "secret" });
    expect((await sealed().getThreadInfo("t")).info).toEqual({ title: "secret" });
    expect((await sealed().setThreadInfo("t", {})).info).toEqual({ title: "secret" });
    expect(await keyspace.text()).not.toContain("secret");
  });

  it("the frozen form opens, and can be stored anew under another key", async () => {
    const [from, to] = [sealed(), sealed(Buffer.alloc(32, 1))].map((saver) => saver.keyspace.codec);
    const frozen = readFileSync(new URL("../fixtures/sealed-info.txt", import.meta.url), "utf8").trim();
    expect(await openInfo(from, frozen)).toEqual({ title: "Refund", tags: ["é", 1] });
    const stored = await rewriteInfo(frozen, from, to, (text) => text.toUpperCase());
    expect(await openInfo(to, stored)).toEqual({ title: "REFUND", tags: ["É", 1] });
  });
});
