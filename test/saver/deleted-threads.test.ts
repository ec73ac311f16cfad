// A deleted thread stays deleted: a run that was under way cannot write it back.
import { Command, interrupt } from "@langchain/langgraph";
import { describe, expect, it } from "vitest";
import { collect } from "../support/collect.js";
import { approvalsGraph, LISTS } from "../support/graphs.js";
import { threadConfig } from "../support/scripted-thread.js";
import { useKeyspace } from "../support/use-keyspace.js";
import { afterNextRead, begin, DURABILITIES, notesGraph, notesOf, PLACES, say } from "./held-runs.js";

const keyspace = useKeyspace();
const GONE = { code: "THREAD_NOT_FOUND", threadId: "t" };

const DELETERS = { "its own saver": (saver) => saver, "another saver": () => keyspace.saver() };

/** Ending the saver brings out whatever it had left for later. */
async function expectNoKey(saver) {
  expect(await keyspace.keys()).toEqual([]);
  await saver.end();
  expect(await keyspace.keys()).toEqual([]);
}

async function expectOnlyNewTurn(shape?: object) {
  expect(await notesOf(keyspace.saver(), shape)).toEqual(["new", "re new"]);
  expect(JSON.stringify(await collect(keyspace.saver().list(threadConfig())))).not.toContain("SECRET");
  expect(await keyspace.text()).not.toContain("SECRET");
}

describe.each(DURABILITIES)("under durability %s", (durability) => {
  describe.each(Object.entries(DELETERS))("a run whose thread is deleted by %s", (_, deleterFor) => {
    async function deleteDuringRun(shape: object, saver = keyspace.saver()) {
      await say(saver, "SECRET first", shape);
      const running = await begin(saver, "SECRET second", { ...shape, durability });
      await deleterFor(saver).deleteThread("t");
      return { saver, running };
    }

    describe.each(PLACES)("%s", (place) => {
      it("is refused and leaves no key", async () => {
        const { saver, running } = await deleteDuringRun({ place, list: Object.values(LISTS)[PLACES.indexOf(place)] });
        expect((await running.finish()).error).toMatchObject(GONE);
        await expectNoKey(saver);
      });

      it("leaves nothing in the thread of a new run that has ended", async () => {
        const { saver, running } = await deleteDuringRun({ place });
        await say(saver, "new", { place, durability });
        expect((await running.finish()).error).toMatchObject(GONE);
        await expectOnlyNewTurn();
      });

      it("does not disturb a new run that is under way", async () => {
        const { saver, running } = await deleteDuringRun({ place });
        const next = await begin(saver, "new", { place, durability });
        expect((await running.finish()).error).toMatchObject(GONE);
        expect(await next.finish()).toEqual({ value: { notes: ["new", "re new"] } });
        await expectOnlyNewTurn();
      });

      it.each([
        ["asks a question", () => interrupt("SECRET question")],
        ["fails", () => Promise.reject(new Error("SECRET failure"))],
      ])("leaves no key when it then %s", async (_ending, afterwards) => {
        const saver = keyspace.saver();
        await say(saver, "first", { place });
        const running = await begin(saver, "second", { place, durability, afterwards });
        await deleterFor(saver).deleteThread("t");
        expect((await running.finish()).error).toBeDefined();
        await expectNoKey(saver);
      });
    });

    it("is refused by a saver that has no cache", async () => {
      const { saver, running } = await deleteDuringRun(
        { place: "before a subgraph" },
        keyspace.saver({ cache: false }),
      );
      expect((await running.finish()).error).toMatchObject(GONE);
      await expectNoKey(saver);
    });

    it("is refused when it is a fork from a checkpoint that the caller named", async () => {
      const saver = keyspace.saver();
      await say(saver, "first");
      const { config } = await saver.getTuple(threadConfig());
      const running = await begin(saver, "fork", { durability, config });
      await deleterFor(saver).deleteThread("t");
      expect((await running.finish()).error).toMatchObject(GONE);
      await expectNoKey(saver);
    });

    it("is refused when it resumes a subgraph", async () => {
      const saver = keyspace.saver();
      const graph = approvalsGraph(saver, [], { nested: true });
      await graph.invoke({ done: [] }, threadConfig());
      afterNextRead(saver, () => deleterFor(saver).deleteThread("t"));
      const resuming = graph.invoke(new Command({ resume: "yes" }), { ...threadConfig(), durability });
      await expect(resuming).rejects.toMatchObject(GONE);
      await expectNoKey(saver);
    });

    it("is refused when it has only read so far", async () => {
      const saver = keyspace.saver();
      await say(saver, "first");
      afterNextRead(saver, () => deleterFor(saver).deleteThread("t"));
      await expect(say(saver, "second", { durability })).rejects.toMatchObject(GONE);
      await expectNoKey(saver);
    });

    // Under "exit" a first run has stored nothing yet, so there is no thread to delete.
    it.skipIf(durability === "exit").each(PLACES)("is refused when it made the thread itself, %s", async (place) => {
      const saver = keyspace.saver();
      const running = await begin(saver, "first", { durability, place });
      await expect.poll(() => notesOf(keyspace.saver())).toEqual(["first"]);
      await deleterFor(saver).deleteThread("t");
      expect((await running.finish()).error).toMatchObject(GONE);
      await expectNoKey(saver);
    });
  });

  it("a thread that expires in mid-run goes on whole, or the run is refused", async () => {
    const saver = keyspace.saver({ defaultTTL: 30 });
    await say(saver, "first");
    const running = await begin(saver, "second", { durability });
    await expect.poll(() => notesOf(keyspace.saver())).toHaveLength(durability === "exit" ? 2 : 3);
    await keyspace.redis.client.del(await keyspace.keys());
    const { error } = await running.finish();
    expect([error?.code, await notesOf(keyspace.saver())]).toBeOneOf([
      [GONE.code, []],
      [undefined, ["first", "re first", "second", "re second"]],
    ]);
  });
});

it.each(Object.entries(LISTS))(
  "updateState does not write back a thread that it has read, with %s",
  async (_, list) => {
    const saver = keyspace.saver();
    await say(saver, "first", { list });
    afterNextRead(saver, () => keyspace.saver().deleteThread("t"));
    const updating = notesGraph(saver, { list }).updateState(threadConfig(), { notes: ["edit"] }, "step0");
    await expect(updating).rejects.toMatchObject(GONE);
    await expectNoKey(saver);
  },
);

it("one config serves a run, a deletion, an update and the next run", async () => {
  const [saver, config] = [keyspace.saver(), { ...threadConfig(), metadata: { user: "ada" } }];
  await say(saver, "SECRET", { config });
  await notesOf(saver, {}, config);
  await keyspace.saver().deleteThread("t");
  await notesGraph(saver).updateState(config, { notes: ["SECRET"] }, "step0");
  await keyspace.saver().deleteThread("t");
  await say(saver, "new", { config });
  await expectOnlyNewTurn();
});
