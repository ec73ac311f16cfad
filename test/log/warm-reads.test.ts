import { Annotation, START, StateGraph } from "@langchain/langgraph";
import { JsonPlusSerializer } from "@langchain/langgraph-checkpoint";
import { describe, expect, it } from "vitest";
import { collect } from "../support/collect.js";
import { putValues, readValues, threadConfig } from "../support/scripted-thread.js";
import { textOf } from "../support/seeded-random.js";
import { deltaList } from "../support/graphs.js";
import { useKeyspace } from "../support/use-keyspace.js";

const keyspace = useKeyspace();
const config = threadConfig();

describe("a long list, which a warm saver builds before Redis has answered,", () => {
  const rows = (count = 200) => Array.from({ length: count }, (_, row) => ({ row, lines: [textOf(row)] }));

  it.each([
    ["appended to", rows(210)],
    ["cut short", rows(150)],
    ["edited in the middle", rows().with(100, { row: -1, lines: [] })],
    ["dropped from the front", rows().slice(5)],
    ["emptied", []],
  ])("follows Redis when another process has %s it", async (_name, changed) => {
    const warm = keyspace.saver();
    const first = await putValues(warm, config, { rows: rows() });
    await putValues(keyspace.saver(), first, { rows: changed });
    expect(await readValues(warm, config)).toEqual({ rows: changed });
  });

  it("shares no object between reads, or between channels that hold the same list", async () => {
    const warm = keyspace.saver();
    const values = { rows: rows(), again: rows(), nested: { rows: rows() } };
    await putValues(warm, config, values);
    const reads = await Promise.all([readValues(warm, config), readValues(warm, config)]);
    const lists = reads.flatMap((read) => [read.rows, read.again, read.nested.rows]);
    expect(new Set(lists.flat().map(({ lines }) => lines)).size).toBe(6 * 200);
    expect(reads).toEqual([values, values]);
  });

  it("fails no read of a later checkpoint when it cannot be built", async () => {
    // As a pattern from a later version of Node, which this one cannot compile.
    const pattern = Object.defineProperty(/a/, "flags", { value: "?" });
    const first = await putValues(keyspace.saver(), config, { rows: [...rows(), pattern] });
    const warm = keyspace.saver();
    await expect(readValues(warm, config)).rejects.toThrow("flags");
    await putValues(keyspace.saver(), first, { rows: rows() });
    expect(await readValues(warm, config)).toEqual({ rows: rows() });
  });
});

describe("a DeltaChannel's history, which a warm saver remembers,", () => {
  it.each(["the same", "another"])("includes what %s process later wrote to an ancestor", async (writer) => {
    const warm = keyspace.saver();
    const graph = new StateGraph(Annotation.Root({ log: deltaList() }))
      .addNode("reply", () => ({ log: ["answer"] }))
      .addEdge(START, "reply")
      .compile({ checkpointer: warm });
    for (const text of ["one", "two", "three"]) await graph.invoke({ log: [text] }, config);
    const ancestor = (await collect(keyspace.saver().list(config))).at(-2);
    await (writer === "the same" ? warm : keyspace.saver()).putWrites(
      ancestor.config,
      [["log", ["late"]]],
      "late-task",
    );
    const historyOn = (saver) => saver.getDeltaChannelHistory({ config, channels: ["log"] });
    const history = await historyOn(warm);
    expect(history.log.writes).toContainEqual(["late-task", "log", ["late"]]);
    expect(history).toEqual(await historyOn(keyspace.saver()));
  });
});

describe("a read that ends after its saver has seen the thread deleted", () => {
  /** A serde whose next load, once `hold()` is called, waits until it is released. */
  function slowSerde() {
    const inner = new JsonPlusSerializer();
    let onLoad;
    return {
      hold: () => new Promise<() => void>((resolve) => (onLoad = resolve)),
      dumpsTyped: (value) => inner.dumpsTyped(value),
      async loadsTyped(type, bytes) {
        const notify = onLoad;
        onLoad = undefined;
        if (notify) await new Promise((release) => notify(release));
        return inner.loadsTyped(type, bytes);
      },
    };
  }

  it.each([
    ["starts the thread anew", false],
    ["goes to a new thread of that id with fewer channels", true],
  ])("leaves nothing for a write to build on that %s", async (_name, isRecreated) => {
    const serde = slowSerde();
    const [warm, other] = [keyspace.saver({ serde }), keyspace.saver({ serde: slowSerde() })];
    const first = await putValues(warm, config, { a: textOf("a"), b: textOf("b") });
    await putValues(other, first, { notes: [textOf(1)] });
    const held = serde.hold();
    const slowRead = readValues(warm, config);
    const release = await held;
    await other.deleteThread("t");
    expect(await readValues(warm, config)).toBeUndefined();
    release();
    await slowRead;

    if (isRecreated) await putValues(other, config, { small: 1 });
    const values = isRecreated ? { notes: [textOf(1)] } : { notes: [textOf(1), textOf(2)] };
    await putValues(warm, config, values);
    expect(await readValues(keyspace.saver({ serde }), config)).toEqual(values);
  });
});
