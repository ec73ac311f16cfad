import { describe, expect, it } from "vitest";
import { LISTS } from "../support/graphs.js";
import { useKeyspace } from "../support/use-keyspace.js";
import { collect } from "../support/collect.js";
import { encryptingSerde } from "../support/encrypting-serde.js";
import { threadConfig } from "../support/scripted-thread.js";
import { everything, exportText, importText, notesGraph, pausedThread, resume, STAGES, takeTurn } from "./threads.js";

const keyspace = useKeyspace();
const SERDES = { "no serde": undefined, "an encrypting serde": encryptingSerde() };

describe.each(Object.entries(LISTS))("a thread with %s", (_, list) => {
  describe.each(Object.entries(SERDES))("and %s", (_name, serde) => {
    it.each(Object.entries(STAGES))(
      "%s, is copied, exported, listed, weighed and verified",
      async (_stage, maintenance) => {
        const saver = keyspace.saver({ serde });
        await pausedThread(saver, list);
        await maintenance(saver);
        const original = await everything(saver, list);
        const checkpoints = original.tuples.length;
        expect(checkpoints).toBeGreaterThan(6);

        // None of these is given the serde.
        const [plain, prefix] = [keyspace.saver(), keyspace.redis.prefix()];
        await plain.copyThread("t", "copy");
        const text = await exportText(plain);
        await importText(keyspace.saver({ prefix }), text);
        expect(await exportText(keyspace.saver({ prefix }))).toBe(text);

        // A copy is sealed, so its bytes are not where the original's are.
        const stats = await plain.stats("copy");
        expect(stats.checkpoints).toBe(checkpoints);
        expect(stats.recordBytes + stats.streamBytes + stats.segmentBytes + stats.snapshotBytes).toBe(stats.bytes);
        expect(await collect(plain.listThreads())).toContainEqual(
          expect.objectContaining({
            threadId: "copy",
            checkpoints,
            bytes: stats.bytes,
            uncompacted: stats.uncompacted,
          }),
        );
        expect(await plain.verify("t")).toMatchObject({
          ok: true,
          notes: serde ? [expect.stringMatching(/serde/)] : [],
        });

        const resumed = await resume(saver, list);
        expect(resumed.notes.at(-1)).toMatch(/^yes /);
        await saver.deleteThread("t");
        for (const [copy, id] of [
          [keyspace.saver({ serde }), "copy"],
          [keyspace.saver({ serde, prefix }), "t"],
        ] as const) {
          expect(await everything(copy, list, id)).toEqual(original);
          // The writer may have sealed between the copy and the export, which then has other blocks.
          const size = expect.any(Number);
          const blocks = id === "t" && { bytes: size, segments: size, segmentBytes: size, snapshotBytes: size };
          expect(await copy.stats(id)).toEqual({ ...stats, threadId: id, ...blocks });
          expect(await resume(copy, list, id)).toEqual(resumed);
          await STAGES["pruned and compacted"](copy, id);
          expect(await copy.verify(id)).toMatchObject({ ok: true, problems: [], notes: [] });
          expect((await notesGraph(copy, list).getState(threadConfig(id))).values.notes).toEqual(resumed.notes);
        }
      },
    );
  });

  it("is copied, exported and verified as of one moment, beside a writer and a compactor", async () => {
    const [graph, operator] = [notesGraph(keyspace.saver(), list), keyspace.saver()];
    await takeTurn(graph, threadConfig(), 0);
    const copies = [];
    let writing = true;
    const writer = (async () => {
      for (let turn = 1; turn < 25; turn++) {
        await takeTurn(graph, threadConfig(), turn);
        // However slow the copies are, one ends before this point and another begins after it.
        if (turn === 13) await expect.poll(() => copies.length).toBeGreaterThan(0);
        if (turn % 6 === 0) await keyspace.saver().compact("t");
      }
    })().finally(() => (writing = false));
    for (let isLast = false; !isLast;) {
      isLast = !writing;
      const elsewhere = keyspace.redis.saver();
      await importText(elsewhere, await exportText(operator));
      await operator.copyThread("t", `copy ${copies.length}`);
      copies.push([operator, `copy ${copies.length}`], [elsewhere, "t"]);
      expect(await operator.verify("t")).toMatchObject({ ok: true, problems: [] });
      expect((await operator.stats("t")).checkpoints).toBeGreaterThan(0);
    }
    await writer;

    const { states } = await everything(operator, list);
    const lengths = new Set();
    for (const [saver, id] of copies) {
      const copied = (await everything(saver, list, id)).states.map(({ values }) => values.notes);
      // The head's tasks may have written since.
      expect(copied.slice(1)).toEqual(states.slice(1 - copied.length).map(({ values }) => values.notes));
      lengths.add(copied.length);
    }
    expect(lengths.size).toBeGreaterThan(1);
  });
});
