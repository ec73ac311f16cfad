import { Annotation, START, StateGraph } from "@langchain/langgraph";
import { describe, expect, it } from "vitest";
import { drawTree } from "../../src/cli/draw-tree.js";
import { approvalsGraph, chat } from "../support/graphs.js";
import { encryptingSerde } from "../support/encrypting-serde.js";
import { scribble, tear } from "../support/inspect-redis.js";
import { putLine, putValues, threadConfig } from "../support/scripted-thread.js";
import { textOf } from "../support/seeded-random.js";
import { SERDE_MODULE, useCommand } from "./command.js";

const { keyspace, run, file } = useCommand();
const idOf = (config) => config.configurable.checkpoint_id;

describe("threads", () => {
  it("lists by id, or largest first, and marks a torn thread", async () => {
    const writer = keyspace.saver();
    for (const [id, turns] of Object.entries({ a: 1, b: 3, c: 2, torn: 1 }))
      await chat(writer, 0, turns, threadConfig(id));
    await writer.end();
    await keyspace.saver().setThreadTTL("c", 600);
    await tear(keyspace.redis.client, keyspace.prefix, "torn");
    expect((await run("threads")).lines.map((line) => line.trim().split(/ {2,}/))).toEqual([
      ["SIZE", "CHECKPOINTS", "LAST WRITE", "TTL", "THREAD"],
      [expect.stringMatching(/B$/), "3", expect.stringMatching(/^\d{4}-.*Z$/), "none", "a"],
      [expect.anything(), "9", expect.anything(), "none", "b"],
      [expect.anything(), "6", expect.anything(), "10h", "c"],
      ["?", "?", "THREAD_TORN", "?", "torn"],
    ]);
    expect((await run("threads", "--sort", "size", "--limit", "2", "--json")).json()).toMatchObject([
      { threadId: "b", checkpoints: 9, ttlMs: null },
      { threadId: "c" },
    ]);
  });
});

describe("stats", () => {
  it("prints what the saver reports", async () => {
    const writer = keyspace.saver();
    await chat(writer, 0, 3);
    await writer.end();
    expect((await run("stats", "t", "--json")).json()).toEqual([
      JSON.parse(JSON.stringify(await keyspace.saver().stats("t"))),
    ]);
    const { channels } = await keyspace.saver().stats("t");
    const { deltas, chainDepth, snapshots } = channels.find(({ channel }) => channel === "messages");
    const row = `│ messages +│ +[\\d.]+ KiB │ +${deltas} │ +${chainDepth} │ +${snapshots} │`;
    expect((await run("stats", "t")).out).toMatch(new RegExp(row));
    expect(await run("stats", "nobody")).toMatchObject({ code: 3, out: "" });
  });
});

describe("history", () => {
  it("draws forks, the same after compaction", async () => {
    const saver = keyspace.saver();
    const line = await putLine(saver, threadConfig(), 3, (step) => ({ note: textOf(step) }));
    const fork = await putLine(saver, line[0], 2, () => ({}));
    const head = await putValues(saver, line[2], {});
    const { lines, out } = await run("history", "t");
    expect(lines.map((text) => text.split("  ")[0])).toEqual([
      `● ${idOf(line[0])}`,
      `├─● ${idOf(fork[0])}`,
      `│ ● ${idOf(fork[1])}`,
      `● ${idOf(line[1])}`,
      `● ${idOf(line[2])}`,
      `● ${idOf(head)}`,
    ]);
    expect(lines.at(-1)).toMatch(/\[latest\]$/);
    await saver.compact("t");
    expect((await run("history", "t")).out).toBe(out);
    expect((await run("history", "t", "--limit", "1")).lines).toEqual([expect.stringMatching(/^┆/), lines.at(-1)]);
    expect((await run("history", "nobody")).code).toBe(3);
  });

  it("names a node that waited for several others", async () => {
    const graph = new StateGraph(Annotation.Root({ x: Annotation() }));
    for (const node of ["a", "b", "both"]) graph.addNode(node, () => ({}));
    graph.addEdge(START, "a").addEdge(START, "b").addEdge(["a", "b"], "both");
    await graph.compile({ checkpointer: keyspace.saver() }).invoke({ x: 1 }, threadConfig());
    const rows = (await run("history", "t", "--json")).json();
    expect(rows.map(({ next }) => next)).toEqual([["__start__"], ["a", "b"], ["both"], []]);
  });

  it("shows interrupts and subgraphs without the serde", async () => {
    await approvalsGraph(keyspace.saver({ serde: encryptingSerde() }), [], { nested: true }).invoke(
      { done: [] },
      threadConfig(),
    );
    const { json, err, code } = await run("history", "t", "--json");
    const head = json().at(-1);
    expect(head).toMatchObject({ next: ["tools"], interrupted: true, source: null, subgraphs: [{ checkpoints: 2 }] });
    expect([code, err]).toEqual([0, expect.stringContaining("--config")]);
    const inner = await run("history", "t", "--namespace", head.subgraphs[0].namespace);
    expect(inner.lines.at(-1)).toContain("→ first  [interrupted]  [latest]");
  });

  it.each(
    Object.entries({
      "a line": (i) => i - 1,
      "a retry of every step": (i) => i - 1 - ((i + 1) % 2),
      "forks of the first": () => 0,
      "late forks all along": (i) => (i < 10_000 ? i - 1 : i - 10_000),
      "a cycle": (i) => (i + 1) % 20_000,
    }),
  )("stays narrow for 20,000 checkpoints in %s", (_, parentOf) => {
    const id = (i) => String(i).padStart(5, "0");
    const items = Array.from({ length: 20_000 }, (_item, i) => ({
      id: id(i),
      parentId: i === 0 ? null : id(parentOf(i)),
    }));
    const drawn = drawTree(items, (item) => [item.id]).filter((line) => line.includes("●"));
    expect(drawn).toHaveLength(items.length);
    expect(drawn.filter((line) => line.length > 9)).toEqual([]);
    expect(drawn.at(-1)).toBe("● 19999");
  });
});

describe("verify", () => {
  it("does not call a thread damaged for want of the right serde", async () => {
    await chat(keyspace.saver({ serde: encryptingSerde() }), 0, 1);
    expect(await run("verify")).toMatchObject({
      code: 0,
      out: expect.stringContaining("only its checksums and links"),
    });
    const { code, lines } = await run("verify", "--config", file("other.mjs", SERDE_MODULE));
    expect([code, lines[0]]).toEqual([1, "t: UNREADABLE with this serde"]);
  });

  it("checks all threads or those named, and names the last good checkpoint", async () => {
    await chat(keyspace.saver(), 0, 1, threadConfig("sound"));
    // The last checkpoint is large enough for a block of its own.
    const writer = keyspace.saver();
    const configs = await putLine(writer, threadConfig("hurt"), 3, (step) => ({
      note: textOf(step, step < 2 ? 400 : 100_000),
    }));
    await writer.end();
    await scribble(keyspace.redis.client, keyspace.prefix, "hurt");

    const all = await run("verify");
    expect(all).toMatchObject({ code: 1, err: "1 thread ok, 1 not.\n" });
    expect(all.lines).toEqual([
      "hurt: DAMAGED, 1 of 3 checkpoints unreadable",
      expect.stringContaining("checksum"),
      `  Last good checkpoint: ${idOf(configs[1])}`,
      "sound: ok, 3 checkpoints",
    ]);
    expect((await run("verify", "sound")).code).toBe(0);
    const named = await run("verify", "nobody", "sound", "--json");
    expect([named.code, ...named.json()]).toMatchObject([3, { error: { code: "THREAD_NOT_FOUND" } }, { ok: true }]);
    expect((await run("verify", "hurt", "nobody")).code).toBe(1);
  });
});
