// LangGraph rejects a run as soon as one of its writes has failed. Its other writes must not get in the next turn's way.
import { setTimeout as sleep } from "node:timers/promises";
import { Annotation, START, StateGraph } from "@langchain/langgraph";
import { describe, expect, it } from "vitest";
import { approvalsGraph, LISTS } from "../support/graphs.js";
import { threadConfig } from "../support/scripted-thread.js";
import { useKeyspace } from "../support/use-keyspace.js";
import { afterNextRead, DURABILITIES, gate } from "./held-runs.js";

const keyspace = useKeyspace();

/** A saver whose requests are slow to reach Redis, and one that starts its turn before those that are left arrive. */
async function slowAndQuick() {
  const { saver: slow } = await keyspace.intercepted(() => sleep(20));
  const quick = keyspace.saver();
  afterNextRead(quick, async () => {
    // Each call ends after those that the slow saver has sent, and LangGraph hands over one checkpoint at a time.
    for (let i = 0; i < 4; i++) await slow.getThreadInfo("t");
  });
  return [slow, quick];
}

/** The nodes a, b and c in a row. Each adds its name to the notes, unless `own` has a function in its place. */
const line = (checkpointer, list, own = {}) =>
  new StateGraph(Annotation.Root({ notes: list() }))
    .addSequence(["a", "b", "c"].map((name) => [name, own[name] ?? (() => ({ notes: [name] }))]) as never)
    .addEdge(START, "a" as never)
    .compile({ checkpointer });

describe.each(DURABILITIES)("under durability %s, a caller can speak again at once", (durability) => {
  const config = { ...threadConfig(), durability };

  it("after a subgraph's write has failed", async () => {
    const [slow, quick] = await slowAndQuick();
    const put = slow.put.bind(slow);
    slow.put = (at, checkpoint, ...rest) =>
      put(at, at.configurable.checkpoint_ns ? { ...checkpoint, id: "x".repeat(100_000) } : checkpoint, ...rest);
    const ask = (saver) => approvalsGraph(saver, [], { nested: true }).invoke({ done: [] }, config);
    await expect(ask(slow)).rejects.toMatchObject({ code: "LIMIT_EXCEEDED" });
    expect(await ask(quick)).toMatchObject({ __interrupt__: [{ value: "run first?" }] });
  });

  describe.each(Object.entries(LISTS))("with %s,", (_, list) => {
    it.each([
      ["a value was refused", { b: () => ({ notes: [new WeakMap()] }) }, { code: "UNSUPPORTED_VALUE" }],
      ["a node has thrown", { b: () => Promise.reject(new Error("planned")) }, { message: "planned" }],
    ])("after %s", async (_name, own, failure) => {
      await line(keyspace.saver(), list).invoke({ notes: ["first"] }, config);
      const [slow, quick] = await slowAndQuick();
      await expect(line(slow, list, own).invoke({ notes: ["x"] }, config)).rejects.toMatchObject(failure);
      const { notes } = await line(quick, list).invoke({ notes: ["y"] }, config);
      expect(notes.slice(-4)).toEqual(["y", "a", "b", "c"]);
      await slow.end();
      expect((await line(keyspace.saver(), list).getState(config)).values.notes).toEqual(notes);
    });
  });
});

it("passes by what a run goes on to write, after one of its writes has failed", async () => {
  const list = LISTS["an ordinary channel"];
  const [{ saver: failing, proxy }, next] = [await keyspace.intercepted(), keyspace.saver()];
  const [failed, late] = [gate(), gate()];
  const putWrites = failing.putWrites.bind(failing);
  failing.putWrites = (at, writes, ...rest) =>
    writes.some(([, value]) => String(value) === "a")
      ? putWrites(at, [["notes", new WeakMap()]], ...rest).finally(failed.pass)
      : putWrites(at, writes, ...rest);
  failed.open();
  const c = async () => {
    await failed.reached;
    await expect.poll(async () => (await line(next, list).getState(threadConfig())).next).toEqual(["c"]);
    proxy.visit = late.pass;
    return { notes: ["c"] };
  };
  const failure = line(failing, list, { c }).invoke({ notes: ["x"] }, threadConfig());
  await expect(failure).rejects.toMatchObject({ code: "UNSUPPORTED_VALUE" });
  afterNextRead(next, async () => {
    late.open();
    await expect.poll(async () => (await line(next, list).getState(threadConfig())).next).toEqual([]);
  });
  const { notes } = await line(next, list).invoke({ notes: ["y"] }, threadConfig());
  expect(notes).toEqual(["x", "a", "b", "y", "a", "b", "c"]);
  expect((await line(keyspace.saver(), list).getState(threadConfig())).values.notes).toEqual(notes);
});

it("does not pass by a run whose failed write the application has repeated", async () => {
  const list = LISTS["an ordinary channel"];
  const [repeating, other] = [keyspace.saver(), keyspace.saver()];
  await line(other, list).invoke({ notes: ["first"] }, threadConfig());
  const write = repeating.put.bind(repeating);
  let calls = 0;
  repeating.put = async (...args) => {
    if (calls++ > 0) return write(...args);
    await keyspace.redis.client.config("SET", "maxmemory", 1);
    const failure = await write(...args).catch((error) => error);
    await keyspace.redis.client.config("SET", "maxmemory", 0);
    expect(failure).toMatchObject({ code: "OUT_OF_MEMORY" });
    return write(...args);
  };
  const config = { ...threadConfig(), durability: "exit" as const };
  afterNextRead(other, () => line(repeating, list).invoke({ notes: ["x"] }, config));
  await expect(line(other, list).invoke({ notes: ["y"] }, config)).rejects.toMatchObject({ code: "THREAD_CONFLICT" });
  expect((await line(other, list).getState(config)).values.notes).toContain("x");
});
