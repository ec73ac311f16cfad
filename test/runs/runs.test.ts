import { HumanMessage } from "@langchain/core/messages";
import { createAgent, createMiddleware, FakeToolCallingModel, tool } from "langchain";
import { FakeListChatModel } from "@langchain/core/utils/testing";
import { describe, expect, it } from "vitest";
import { z } from "zod";
import { collect } from "../support/collect.js";
import { deltaList, LISTS, wholeHistory } from "../support/graphs.js";
import { threadConfig } from "../support/scripted-thread.js";
import { useRedis } from "../support/use-redis.js";
import { ANSWER, go, steps, talker } from "./graphs.js";
import { deployment, gate, gated } from "./rig.js";

const redis = useRedis();
const hi = () => ({ messages: [new HumanMessage("hi")] });
const config = threadConfig("t");

describe("a run", () => {
  it("streams its tokens to a watcher, and again to one that comes late", async () => {
    const { runs, worker, events } = deployment(redis);
    const started = await runs.start("t", { graph: "chat", input: hi(), streamMode: "messages" });
    expect(started).toMatchObject({ threadId: "t", graph: "chat", status: "pending", attempts: 0 });
    const following = events("t", started.runId);
    await worker((saver) => ({ chat: talker(saver) }));
    const live = await following;
    expect(live.slice(0, -1).map(({ event, data }) => [event, data[0].content, data[1].langgraph_node])).toEqual(
      [...ANSWER].map((letter) => ["messages", letter, "model"]),
    );
    expect(live.at(-1)).toEqual({ cursor: expect.any(String), event: "end", data: { status: "done" } });
    expect(await events("t", started.runId)).toEqual(live);
    expect(await events("t", started.runId, { after: live[3].cursor })).toEqual(live.slice(4));
    expect(await events("t", started.runId, { after: live.at(-1).cursor })).toEqual(live.slice(-1));
    expect(await runs.get("t")).toMatchObject({ runId: started.runId, status: "done", endedAt: expect.any(Date) });
  });

  it("logs an agent's events of streamEvents v3 as the agent gives them", async () => {
    const { finish, worker, events, saver } = deployment(redis);
    const agent = (checkpointer) =>
      createAgent({ model: new FakeListChatModel({ responses: [ANSWER] }), checkpointer });
    await worker((own) => ({ agent: agent(own) }));
    const run = await finish("t", { graph: "agent", input: hi(), version: "v3" });
    expect(run).toMatchObject({ status: "done", error: undefined });
    const direct = await collect<any>(await agent(saver).streamEvents(hi(), { ...threadConfig("u"), version: "v3" }));
    const outline = ({ type, method, params }) => [type, method, params.data?.event, params.data?.delta];
    const logged = (await events("t", run.runId)).slice(0, -1);
    expect(logged.map(({ data }) => outline(data))).toEqual(direct.map(outline));
    expect(logged.map(({ event }) => event)).toEqual(direct.map(({ method }) => method));
    expect(direct.map(({ method }) => method)).toEqual(expect.arrayContaining(["messages", "values", "lifecycle"]));
  });

  it("logs every stream mode", async () => {
    const { finish, worker, events } = deployment(redis);
    await worker((saver) => ({ steps: steps(saver, (name, { writer }) => writer({ at: name })) }));
    const streamMode = ["values", "updates", "custom", "tasks", "checkpoints", "debug"];
    const run = await finish("t", go("in", { streamMode, subgraphs: true }));
    expect(run.error).toBeUndefined();
    const logged = await events("t", run.runId);
    expect(new Set(logged.map(({ event }) => event))).toEqual(new Set([...streamMode, "end"]));
    expect(logged.findLast(({ event }) => event === "values")).toMatchObject({
      namespace: [],
      data: { done: ["in", "a", "b", "c"] },
    });
  });

  it("gives its nodes the configurable, context and metadata as they were at the start", async () => {
    const { runs, worker } = deployment(redis);
    const seen = [];
    await worker((saver) => ({ steps: steps(saver, (_, own) => seen.push(own)) }));
    const given = {
      configurable: { tone: "dry", thread_id: "other" },
      context: { since: new Date(5) },
      metadata: { m: 1 },
    };
    const starting = runs.start("t", go("in", given));
    given.configurable.tone = "changed";
    const { runId } = await runs.wait("t", (await starting).runId);
    expect(seen[0]).toMatchObject({
      configurable: { tone: "dry", thread_id: "t" },
      context: { since: new Date(5) },
      metadata: { m: 1, run_id: runId },
    });
  });

  it("fails with its node's error, once, and the next run goes on", async () => {
    const { finish, worker, events } = deployment(redis);
    let calls = 0;
    const visit = () => calls++ === 0 && Promise.reject(Object.assign(new TypeError("no luck"), { code: "E_LUCK" }));
    await worker((saver) => ({ steps: steps(saver, visit) }));
    const error = { name: "TypeError", message: "no luck", code: "E_LUCK" };
    const run = await finish("t", go());
    expect(run).toMatchObject({ status: "failed", attempts: 1, error });
    expect((await events("t", run.runId)).at(-1).data).toEqual({ status: "failed", error });
    expect((await finish("t", { graph: "steps" })).status).toBe("done");
  });

  it("is the same run when its id is repeated, before and after its end", async () => {
    const { runs, open, reached, done } = await gated(redis);
    const start = (mark) => runs.start("t", go(mark, { runId: "r {1}\ud800", ifBusy: "rollback" }));
    await Promise.all([start("in"), start("in")]);
    await reached();
    expect(await start("again")).toMatchObject({ runId: "r {1}\ud800", status: "running" });
    open();
    const ended = await runs.wait("t", "r {1}\ud800");
    expect(await start("late")).toEqual(ended);
    expect(await done()).toEqual(["in", "a", "b", "c"]);
  });

  it("forks from the checkpoint that it names", async () => {
    const { finish, worker, saver, done } = deployment(redis);
    await worker((own) => ({ steps: steps(own) }));
    await finish("t", go("one"));
    const { configurable } = (await saver.getTuple(config)).config;
    await finish("t", go("two"));
    await finish("t", go("edited", { configurable }));
    expect(await done()).toEqual(["one", "a", "b", "c", "edited", "a", "b", "c"]);
  });

  it("takes turns with withLock", async () => {
    const { runs, saver, open, ran } = await gated(redis);
    open();
    const { runId } = await saver.withLock("t", async () => {
      const run = await runs.start("t", go());
      await new Promise((resolve) => setTimeout(resolve, 1300));
      expect(ran).toEqual([]);
      return run;
    });
    expect(await runs.wait("t", runId)).toMatchObject({ status: "done", attempts: 1 });
  });
});

describe("ifBusy", () => {
  it("enqueue runs them in order", async () => {
    const { runs, open, reached, done } = await gated(redis);
    const started = [];
    for (const mark of ["1", "2", "3"]) started.push(await runs.start("t", go(mark)));
    await reached();
    expect((await runs.get("t")).status).toBe("pending");
    open();
    await runs.wait("t", started[2].runId);
    expect((await done()).join("")).toBe("1abc2abc3abc");
  });

  it("reject refuses a run until the thread is idle", async () => {
    const { runs, finish, open, done } = await gated(redis);
    const { runId } = await runs.start("t", go("1", { ifBusy: "reject" }));
    await expect(runs.start("t", go("2", { ifBusy: "reject" }))).rejects.toMatchObject({
      code: "THREAD_BUSY",
      threadId: "t",
    });
    open();
    await runs.wait("t", runId);
    await finish("t", go("3", { ifBusy: "reject" }));
    expect((await done()).join("")).toBe("1abc3abc");
  });

  it.each([
    ["interrupt", "1a3abc"],
    ["rollback", "3abc"],
  ])("%s cancels the running and the waiting", async (ifBusy, expected) => {
    const { runs, open, reached, done } = await gated(redis);
    const earlier = [await runs.start("t", go("1")), await runs.start("t", go("2"))];
    await reached();
    const { runId } = await runs.start("t", go("3", { ifBusy }));
    await reached(2);
    open();
    expect((await runs.wait("t", runId)).status).toBe("done");
    for (const run of earlier) expect((await runs.get("t", run.runId)).status).toBe("cancelled");
    expect((await done()).join("")).toBe(expected);
  });
});

describe("cancel", () => {
  it("reaches the run's signal from another process, and keeps the finished steps", async () => {
    const { runs, caller, reached, signals, done, events } = await gated(redis);
    const { runId } = await runs.start("t", go());
    await reached();
    await caller().cancel("t", runId);
    expect((await events("t", runId)).map(({ data }) => data)).toEqual([
      { a: { done: ["a"] } },
      { status: "cancelled" },
    ]);
    expect(signals[0].aborted).toBe(true);
    expect(await done()).toEqual(["in", "a"]);
  });

  it("ends a pending run at once, with no worker, and leaves an ended one as it is", async () => {
    const { runs, worker, finish, events } = deployment(redis);
    const { runId } = await runs.start("t", go());
    expect(await runs.cancel("t", runId, { rollback: true })).toMatchObject({ status: "cancelled", attempts: 0 });
    expect((await events("t", runId)).map(({ event }) => event)).toEqual(["end"]);
    await worker((saver) => ({ steps: steps(saver) }));
    const ended = await finish("t", go());
    expect(await runs.cancel("t", ended.runId, { rollback: true })).toEqual(ended);
  });

  it("ends a run whose node ignores its signal, and refuses what that node goes on to write", async () => {
    const { runs, worker, done } = deployment(redis);
    let release, refusal;
    await worker((saver) => ({
      steps: steps(saver, async (name) => {
        if (name !== "b") return;
        await new Promise((resolve) => (release = resolve));
        refusal = await saver
          .putWrites((await saver.getTuple(config)).config, [["done", ["late"]]], "x")
          .catch((e) => e);
      }),
    }));
    const { runId } = await runs.start("t", go());
    await expect.poll(() => release).toBeDefined();
    await runs.cancel("t", runId);
    expect((await runs.wait("t", runId)).status).toBe("cancelled");
    release();
    await expect.poll(() => refusal?.code).toBe("LOCK_LOST");
    expect(await done()).toEqual(["in", "a"]);
  });

  it.each(Object.entries(LISTS))("with rollback leaves the history of %s as it was", async (_, list) => {
    const { runs, saver, open, reached, finish } = await gated(redis, { graph: { list } });
    await steps(saver, undefined, { list }).invoke({ done: ["before"] }, config);
    const before = await wholeHistory(saver, config);
    const { runId } = await runs.start("t", go("undone"));
    await reached();
    await runs.cancel("t", runId, { rollback: true });
    expect((await runs.wait("t", runId)).status).toBe("cancelled");
    expect(await wholeHistory(saver, config)).toEqual(before);
    open();
    await finish("t", go("after"));
    expect((await steps(saver, undefined, { list }).getState(config)).values.done.join("")).toBe("beforeabcafterabc");
  });

  it.each([undefined, deltaList])("with rollback finds the old head after a prune in mid-run (%#)", async (list) => {
    const { runs, saver, reached } = await gated(redis, { graph: { list } });
    const graph = steps(saver, undefined, { list });
    for (const mark of ["1", "2"]) await graph.invoke({ done: [mark] }, config);
    const { values, config: head } = await graph.getState(config);
    const { runId } = await runs.start("t", go("undone"));
    await reached();
    expect((await saver.prune("t", { keepLast: 1 })).removed).toBeGreaterThan(0);
    await runs.cancel("t", runId, { rollback: true });
    await runs.wait("t", runId);
    expect(await graph.getState(config)).toMatchObject({ values, config: head, next: [] });
  });
});

describe("a worker that closes", () => {
  it("hands back an agent's run between its model and its tool, and the model is not asked again", async () => {
    const { runs, worker, saver } = deployment(redis);
    const held = gate("look");
    const look = tool(async (_, own) => (await held.visit("look", own), "seen"), {
      name: "look",
      schema: z.object({}),
    });
    const toolCalls = [[{ id: "call", name: "look", args: {} }], []];
    const model = new FakeToolCallingModel({ toolCalls });
    const agent = (checkpointer) =>
      createAgent({ model, tools: [look], checkpointer, middleware: [createMiddleware({ name: "none" })] });
    const first = await worker((own) => ({ agent: agent(own) }));
    const { runId } = await runs.start("t", { graph: "agent", input: hi(), version: "v3" });
    await held.reached();
    await first.close();
    held.open();
    await worker((own) => ({ agent: agent(own) }));
    expect(await runs.wait("t", runId)).toMatchObject({ status: "done", attempts: 2 });
    const { values } = await agent(saver).graph.getState(config);
    expect(values.messages.map(({ type }) => type)).toEqual(["human", "ai", "tool", "ai"]);
  });

  it("lets a run finish", async () => {
    const { runs, first, reached, open } = await gated(redis, { worker: { graceMs: 60_000 } });
    const { runId } = await runs.start("t", go());
    await reached();
    const closing = first.close();
    const later = await runs.start("u", go());
    open();
    await closing;
    expect(await runs.get("t", runId)).toMatchObject({ status: "done", attempts: 1 });
    expect(await runs.get("u", later.runId)).toMatchObject({ status: "pending", attempts: 0 });
  });

  it.each([
    ["goes on", ["other", "a", "b", "c", "in", "a", "b", "c"]],
    ["is rolled back", ["other", "a", "b", "c"]],
  ])("tells another's turn from its own, when a run that had stored nothing %s", async (what, expected) => {
    const { runs, worker, saver, done } = deployment(redis);
    const held = gate("opening");
    const stalled = (own) => Object.assign(steps(own), { stream: (_, given) => held.visit("opening", given) });
    const first = await worker((own) => ({ steps: stalled(own) }));
    const { runId } = await runs.start("t", go("in"));
    await held.reached();
    await first.close();
    await saver.withLock("t", () => steps(saver).invoke({ done: ["other"] }, config));
    if (what === "is rolled back") await runs.cancel("t", runId, { rollback: true });
    await worker((own) => ({ steps: steps(own) }));
    await runs.wait("t", runId);
    expect(await done()).toEqual(expected);
  });

  it("hands back the rest, which go on from their last step and use up no attempt", async () => {
    const terms = { attempts: 1, leaseMs: 3_600_000 };
    const { runs, first, reached, worker, events, done } = await gated(redis, { worker: terms });
    const { runId } = await runs.start("t", go());
    const following = events("t", runId);
    await reached();
    await first.close();
    expect((await runs.get("t")).status).toBe("pending");
    const ran = [];
    await worker((saver) => ({ steps: steps(saver, (name) => ran.push(name)) }), terms);
    const logged = (await following).map(({ event, data }) => (event === "updates" ? Object.keys(data)[0] : data));
    expect(logged).toEqual(["a", { attempt: 2 }, "b", "c", { status: "done" }]);
    expect([ran, await done()]).toEqual([
      ["b", "c"],
      ["in", "a", "b", "c"],
    ]);
  });
});

describe("bad input", () => {
  it("is refused by name, and stores nothing", async () => {
    const { runs, worker, saver, events } = deployment(redis);
    const refusal = (code, text) => ({ code, message: expect.stringContaining(text) });
    await expect(runs.start("t", go("in", { ifBusy: "later" }))).rejects.toMatchObject(
      refusal("INVALID_OPTION", "ifBusy"),
    );
    await expect(runs.start("t", go("in", { version: "v3", streamMode: "values" }))).rejects.toMatchObject(
      refusal("INVALID_OPTION", "version"),
    );
    await expect(runs.start("", go())).rejects.toMatchObject(refusal("INVALID_ARGUMENT", "thread_id"));
    await expect(worker(() => ({ steps: steps(saver) }))).rejects.toMatchObject(
      refusal("INVALID_OPTION", "graphs.steps"),
    );
    await expect(runs.find({ status: "done", cursor: "x" })).rejects.toMatchObject(
      refusal("INVALID_ARGUMENT", "cursor"),
    );
    expect(await runs.get("t")).toBeUndefined();
    const { runId } = await runs.start("t", go());
    await expect(runs.cancel("t", undefined)).rejects.toMatchObject(refusal("INVALID_ARGUMENT", "runId"));
    await expect(events("t", runId, { after: "x" })).rejects.toMatchObject(refusal("INVALID_ARGUMENT", "cursor"));
    for (const call of [() => runs.wait("t", "no"), () => runs.cancel("t", "no"), () => events("t", "no")]) {
      await expect(call()).rejects.toMatchObject({ code: "RUN_NOT_FOUND", threadId: "t" });
    }
    expect((await runs.get("t")).status).toBe("pending");
  });
});
