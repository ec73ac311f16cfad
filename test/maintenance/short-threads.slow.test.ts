import { HumanMessage } from "@langchain/core/messages";
import { Command } from "@langchain/langgraph";
import { describe, expect, it } from "vitest";
import { collect } from "../support/collect.js";
import { encryptingSerde } from "../support/encrypting-serde.js";
import { approvalsGraph, ask, chat, chatGraph, LISTS, readChat, transcript, wholeHistory } from "../support/graphs.js";
import { putLine, putValues, readValues, threadConfig } from "../support/scripted-thread.js";
import { seededBytes, textOf } from "../support/seeded-random.js";
import { useKeyspace } from "../support/use-keyspace.js";

const noiseBytes = seededBytes("short-threads");
const keyspace = useKeyspace();
const config = threadConfig();

/** Compacts, and checks what every compaction promises. */
async function compact(options = {}) {
  const history = await wholeHistory(keyspace.saver(options));
  const report = await keyspace.saver().compact("t");
  expect(report.bytesAfter).toBeLessThanOrEqual(report.bytesBefore);
  expect(await wholeHistory(keyspace.saver(options))).toEqual(history);
  expect(await keyspace.saver(options).verify("t")).toMatchObject({ ok: true, notes: [] });
  const { recordBytes, streamBytes, segmentBytes, snapshotBytes } = await keyspace.saver().stats("t");
  expect(recordBytes + streamBytes + segmentBytes + snapshotBytes).toBe(report.bytesAfter);
  return report;
}

describe("compacting a short thread", () => {
  it("leaves two keys and fewer bytes than the text", async () => {
    await chat(keyspace.saver({ defaultTTL: 60 }), 0, 10);
    expect(await compact()).toMatchObject({ checkpoints: 30, segments: 1, snapshot: false, notes: [] });
    expect(await keyspace.keys()).toHaveLength(2);
    expect(await keyspace.bytes()).toBeLessThan(transcript(10).join("").length);
    expect(Math.min(...(await keyspace.ttls()))).toBeGreaterThan(0);
    expect(await keyspace.saver().compact("t")).toMatchObject({ segments: 0, notes: [] });
  });

  it("ends the same whether it is done once or after every turn", async () => {
    await chat(keyspace.saver(), 0, 6, threadConfig("once"));
    const once = await keyspace.saver().compact("once");
    for (let turn = 0; turn < 6; turn++) {
      await chat(keyspace.saver(), turn, turn + 1);
      await keyspace.saver().compact("t");
    }
    const { segments, bytes } = await keyspace.saver().stats("t");
    expect(segments).toBe(1);
    expect(bytes).toBeLessThan(1.05 * once.bytesAfter);
  });

  it.each([
    ["no serde", {}],
    ["an encrypting serde", { serde: encryptingSerde() }],
  ])("lets workers that hold it from before go on, with %s", async (_, options) => {
    const savers = [keyspace.saver(options), keyspace.saver(options)];
    for (let turn = 0; turn < 6; turn++) {
      await chat(savers[Math.floor(turn / 2) % 2], turn, turn + 1);
      await compact(options);
      expect(await keyspace.keys()).toHaveLength(2);
    }
    await chat(savers[0], 6, 8);
    await savers[0].compact("t");
    await savers[0].copyThread("t", "copy");
    await compact(options);
    await savers[0].prune("t", { keepLast: 4 });
    await compact(options);
    for (const saver of savers) expect(await readChat(saver)).toEqual(transcript(8));
    expect(await readChat(savers[1], threadConfig("copy"))).toEqual(transcript(8));
  });

  it("takes a write that builds on what it has packed", async () => {
    const saver = keyspace.saver();
    const valuesAt = (step: number) => ({ a: [textOf(step)], b: [textOf(-step - 1)] });
    const configs = await putLine(saver, config, 6, valuesAt);
    await compact();
    // It does not read first, and only old deltas hold this text.
    const values = { b: [textOf(0), textOf("new")], c: textOf(-3) };
    await putValues(saver, configs.at(-1), values);
    expect(await readValues(keyspace.saver(), config)).toEqual(values);
    await compact();
  });

  it("loses no turn that is written while it works", async () => {
    const saver = keyspace.saver();
    await chat(saver, 0, 3);
    for (let turn = 3; turn < 12; turn += 3)
      await Promise.all([keyspace.saver().compact("t"), chat(saver, turn, turn + 3)]);
    await compact();
    expect(await readChat(keyspace.saver())).toEqual(transcript(12));
  });

  it("leaves every checkpoint forkable, and a listing under way goes on", async () => {
    await chat(keyspace.saver(), 0, 8);
    const history = await collect<any>(keyspace.saver().list(config));
    const listing = keyspace.saver().list(config);
    const listed = [(await listing.next()).value];
    await compact();
    expect([...listed, ...(await collect(listing))]).toEqual(history);
    await chatGraph(keyspace.saver()).invoke(ask(2), history.at(-6).config);
    await compact();
    expect(await readChat(keyspace.saver())).toEqual(transcript(3));
  });

  it.each(Object.entries(LISTS))("lets a worker resume a paused subgraph with %s", async (_name, list) => {
    const ran = [];
    const graph = approvalsGraph(keyspace.saver(), ran, { nested: true, list });
    let state = await graph.invoke({ done: [] }, config);
    for (const resume of ["a", "b", "c"]) {
      await keyspace.saver().compact("t");
      state = await graph.invoke(new Command({ resume }), config);
    }
    expect(ran).toEqual(["first", "second", "third"]);
    expect(state.done).toHaveLength(6);
  });
});

describe("compaction never leaves a thread larger", () => {
  it.each([1, 130])("with a picture and %i turns, and stores the picture once", async (turns) => {
    const url = `data:image/png;base64,${noiseBytes(150_000).toString("base64")}`;
    const picture = new HumanMessage({ content: [{ type: "image_url", image_url: { url } }] });
    const writer = keyspace.saver();
    await putLine(writer, config, 3 * turns, (step) => ({
      messages: [picture, ...Array.from({ length: step }, (_, at) => `${at} ${"all work and no play ".repeat(20)}`)],
    }));
    await writer.end();
    const before = await keyspace.bytes();
    expect(await keyspace.saver().compact("t")).toMatchObject({ notes: [] });
    expect(await keyspace.bytes()).toBeLessThan(Math.min(before, url.length));
    expect(await keyspace.keys()).toHaveLength(2);
    expect((await readValues(keyspace.saver(), config)).messages[0]).toEqual(picture);
  });

  it.each([300, 200_000])("with %i bytes that do not compress, and stops counting as due", async (size) => {
    const saver = keyspace.saver();
    await putValues(saver, config, { blob: new Uint8Array(noiseBytes(size)) });
    await saver.end();
    await compact();
    expect(await keyspace.saver().stats("t")).toMatchObject({ uncompacted: 0 });
  });
});
