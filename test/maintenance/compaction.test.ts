import { Command } from "@langchain/langgraph";
import { describe, expect, it } from "vitest";
import { encryptingSerde } from "../support/encrypting-serde.js";
import { putLine, readValues, threadConfig } from "../support/scripted-thread.js";
import { textOf } from "../support/seeded-random.js";
import { watchOperations } from "../support/watch-operations.js";
import { approvalsGraph, ask, chat, chatGraph, LISTS, readChat, transcript, wholeHistory } from "../support/graphs.js";
import { useKeyspace } from "../support/use-keyspace.js";

const keyspace = useKeyspace();
const config = threadConfig();

describe("compact", () => {
  it("is not undone by the seal that the thread's writer still had to make", async () => {
    const writer = keyspace.saver();
    await chat(writer, 0, 3);
    const { bytesAfter } = await keyspace.saver().compact("t");
    await writer.end();
    expect(await keyspace.saver().stats("t")).toMatchObject({ bytes: bytesAfter });
  });

  it("shrinks a thread, and every checkpoint reads as before, warm and cold", async () => {
    const warm = keyspace.saver();
    await chat(warm, 0, 40);
    const [history, bytes] = [await wholeHistory(warm), await keyspace.bytes()];
    const report = await keyspace.saver().compact("t");
    expect(report).toMatchObject({ snapshot: false, notes: [] });
    expect(report.checkpoints).toBeGreaterThan(100);
    expect(report.bytesAfter).toBeLessThan(report.bytesBefore);
    expect(await keyspace.bytes()).toBeLessThan(bytes * 0.9);
    expect(await wholeHistory(warm)).toEqual(history);
    expect(await wholeHistory(keyspace.saver())).toEqual(history);
  });

  it("leaves an old checkpoint forkable and writable", async () => {
    await chat(keyspace.saver(), 0, 2);
    const old = (await keyspace.saver().getTuple(config)).config;
    await chat(keyspace.saver(), 2, 20);
    await keyspace.saver().compact("t");
    await keyspace.saver().putWrites(old, [["note", textOf("first")]], "late");
    await chatGraph(keyspace.saver()).invoke(ask(2), old);
    for (const round of ["an overlay", "packed"]) {
      await keyspace.saver().putWrites(old, [["note", textOf(round)]], "late");
      expect((await keyspace.saver().getTuple(old)).pendingWrites).toContainEqual(["late", "note", textOf("first")]);
      expect(await readChat(keyspace.saver())).toEqual(transcript(3));
      await keyspace.saver().compact("t");
    }
  });

  it("keeps a packed task's first write when the task is written again", async () => {
    await chat(keyspace.saver(), 0, 10);
    const history = await wholeHistory(keyspace.saver());
    const { config: place, pendingWrites } = history.at(-2);
    await keyspace.saver().compact("t");
    await keyspace.saver().putWrites({ configurable: place }, [["messages", [textOf("again")]]], pendingWrites[0][0]);
    expect(await wholeHistory(keyspace.saver())).toEqual(history);
  });

  it.each(Object.entries(LISTS))("lets a paused subgraph with %s resume", async (_name, list) => {
    const ran = [];
    const graph = () => approvalsGraph(keyspace.saver(), ran, { nested: true, list });
    let state = await graph().invoke({ done: [] }, config);
    for (const resume of ["a", "b", "c"]) {
      await keyspace.saver().compact("t");
      state = await graph().invoke(new Command({ resume }), config);
    }
    expect(ran).toEqual(["first", "second", "third"]);
    expect(state.done).toEqual([
      "first: a",
      textOf("first"),
      "second: b",
      textOf("second"),
      "third: c",
      textOf("third"),
    ]);
  });

  it("packs only what is new on a second run", async () => {
    await chat(keyspace.saver(), 0, 30);
    await keyspace.saver().compact("t");
    const bytes = await keyspace.bytes();
    expect(await keyspace.saver().compact("t")).toMatchObject({ checkpoints: 0, entries: 0, segments: 0 });
    expect(await keyspace.bytes()).toBe(bytes);
    await chat(keyspace.saver(), 30, 34);
    expect(await keyspace.saver().compact("t")).toMatchObject({ checkpoints: 12 });
  });

  it("lets a cold read of the head or of an old checkpoint load a small part of the thread", async () => {
    const lines = Array.from({ length: 1500 }, (_, step) => textOf(step, 1000));
    const windowAt = (step: number) => ({ items: lines.slice(Math.max(0, step - 9), step + 1) });
    const configs = await putLine(keyspace.saver(), config, lines.length, windowAt);
    await keyspace.saver().compact("t");
    const bytes = await keyspace.bytes();
    for (const step of [10, 700, 1499]) {
      const read = async () => expect(await readValues(keyspace.saver(), configs[step])).toEqual(windowAt(step));
      expect((await watchOperations(read)).received, `step ${step}`).toBeLessThan(bytes / 4);
    }
  });

  it("keeps storage linear when it runs every few turns, each on a new saver", async () => {
    const sizes = [];
    for (let turn = 0; turn < 60; turn++) {
      await chat(keyspace.saver(), turn, turn + 1);
      if (turn % 5 === 4) await keyspace.saver().compact("t");
      if (turn % 30 === 29) sizes.push(await keyspace.bytes());
    }
    expect(sizes[1] / sizes[0]).toBeLessThan(2.2);
    expect(await readChat(keyspace.saver())).toEqual(transcript(60));
  });

  it("snapshots the head of a long thread, and leaves no stream", async () => {
    const lines = Array.from({ length: 300 }, (_, step) => textOf(step));
    await putLine(keyspace.saver(), config, lines.length, (step) => ({ items: lines.slice(0, step + 1) }));
    const report = await keyspace.saver().compact("t");
    expect(report).toMatchObject({ snapshot: true, notes: [] });
    expect(report.bytesAfter).toBeLessThan(report.bytesBefore);
    const stats = await keyspace.saver().stats("t");
    expect(stats).toMatchObject({ streamBytes: 0, uncompacted: 0, bytes: report.bytesAfter });
    expect(stats.channels[0].chainDepth).toBeLessThan(60);
    expect(await readValues(keyspace.saver(), config)).toEqual({ items: lines });
    expect(await keyspace.saver().compact("t")).toMatchObject({ snapshot: false, bytesAfter: report.bytesAfter });
  });

  it("keeps a long thread's snapshot however little each later compaction saves", async () => {
    const lines = Array.from({ length: 380 }, (_, step) => textOf(step));
    const saver = keyspace.saver();
    let head = config;
    for (let from = 0, to = 300; to <= lines.length; from = to, to += 8) {
      head = (await putLine(saver, head, to - from, (step) => ({ items: lines.slice(0, from + step + 1) }))).at(-1);
      const { bytesBefore, bytesAfter } = await keyspace.saver().compact("t");
      expect(bytesAfter).toBeLessThanOrEqual(bytesBefore);
      expect((await keyspace.saver().stats("t")).snapshotBytes, `at ${to}`).toBeGreaterThan(0);
    }
    expect(await readValues(keyspace.saver(), config)).toEqual({ items: lines });
  });

  it("needs no serde, and packs an encrypted thread as well as one that has it", async () => {
    const serde = encryptingSerde();
    const lines = Array.from({ length: 100 }, (_, step) => textOf(step, 2500));
    await putLine(keyspace.saver({ serde }), config, lines.length, (step) => ({ items: [lines[0], lines[step]] }));
    const history = await wholeHistory(keyspace.saver({ serde }));
    const report = await keyspace.saver().compact("t");
    expect(report).toMatchObject({ snapshot: false, notes: [] });
    expect(report.checkpoints).toBeGreaterThan(30);
    expect(await wholeHistory(keyspace.saver({ serde }))).toEqual(history);
    expect(await keyspace.saver({ serde }).compact("t")).toMatchObject({ segments: 0, notes: [] });
  });

  it("stops when its signal aborts, and leaves the thread whole", async () => {
    await chat(keyspace.saver(), 0, 10);
    const controller = new AbortController();
    const compacting = keyspace.saver().compact("t", { signal: controller.signal });
    controller.abort(new Error("Shutting down"));
    await expect(compacting).rejects.toThrow("Shutting down");
    expect(await readChat(keyspace.saver())).toEqual(transcript(10));
  });
});
