import { Annotation, Command, interrupt, Send, START, StateGraph } from "@langchain/langgraph";
import { describe, expect, it } from "vitest";
import { approvalsGraph, plainList, wholeHistory } from "../support/graphs.js";
import { threadConfig } from "../support/scripted-thread.js";
import { useRedis } from "../support/use-redis.js";
import { asking, go, resume, steps } from "./graphs.js";
import { deployment, gate } from "./rig.js";

const redis = useRedis();
const config = threadConfig("t");

describe.each([false, true])("a double click on a resume (nested: %s)", (nested) => {
  it.each(["enqueue", "reject", "interrupt"])("runs the tool once, with ifBusy %s", async (ifBusy) => {
    const { runs, worker, saver } = deployment(redis);
    const ran = [];
    await approvalsGraph(saver, ran, { nested }).invoke({ done: [] }, config);
    const clicks = await Promise.all([1, 2].map(() => runs.start("t", resume("yes", { ifBusy }))));
    expect(clicks[1].runId).toBe(clicks[0].runId);
    await worker((own) => ({ steps: approvalsGraph(own, ran, { nested }) }));
    expect((await runs.wait("t", clicks[1].runId)).status).toBe("interrupted");
    expect(ran).toEqual(["first"]);
  });
});

describe("a resume", () => {
  it("that is accepted while nothing waits does not answer the next interrupt", async () => {
    const { runs, worker } = deployment(redis);
    const held = gate("a");
    await worker((saver) => ({ steps: asking(saver, held.visit) }));
    await runs.start("t", go());
    await held.reached();
    const early = await runs.start("t", resume("too soon"));
    held.open();
    expect((await runs.wait("t", early.runId)).status).toBe("interrupted");
    for (const answer of ["yes", false]) await runs.wait("t", (await runs.start("t", resume(answer))).runId);
    expect(held.ran).toEqual(["a", "b yes false", "c"]);
    expect((await runs.get("t")).status).toBe("done");
  });

  it("does nothing once a run before it has left its interrupt behind", async () => {
    const { runs, worker, saver } = deployment(redis);
    const ran = [];
    await approvalsGraph(saver, ran).invoke({ done: [] }, config);
    await runs.start("t", go("never mind"));
    const late = await runs.start("t", resume("yes"));
    await worker((own) => ({ steps: approvalsGraph(own, ran) }));
    expect((await runs.wait("t", late.runId)).status).toBe("interrupted");
    expect(ran).toEqual([]);
  });

  it("answers parallel interrupts by their ids, and carries an update", async () => {
    const { runs, worker, saver } = deployment(redis);
    const graphOn = (checkpointer) =>
      new StateGraph(Annotation.Root({ done: plainList() }))
        .addNode("ask", (name) => ({ done: [`${name}: ${interrupt(name)}`] }))
        .addConditionalEdges(START, () => [new Send("ask", "x"), new Send("ask", "y")])
        .compile({ checkpointer });
    const { __interrupt__: waiting } = (await graphOn(saver).invoke({ done: [] }, config)) as any;
    const [x, y] = ["x", "y"].map((name) => waiting.find(({ value }) => value === name).id);
    const first = await runs.start("t", resume({ [x]: 1 }));
    const input = new Command({ resume: { [y]: 2 }, update: { done: ["note"] } });
    const second = await runs.start("t", { graph: "steps", input });
    await worker((own) => ({ steps: graphOn(own) }));
    expect((await runs.wait("t", first.runId)).status).toBe("interrupted");
    expect((await runs.wait("t", second.runId)).status).toBe("done");
    expect((await graphOn(saver).getState(config)).values.done.toSorted()).toEqual(["note", "x: 1", "y: 2"]);
  });

  it("passes a breakpoint, as no input does", async () => {
    const { finish, worker, done } = deployment(redis);
    await worker((saver) => ({ steps: steps(saver, undefined, { interruptBefore: ["b", "c"] }) }));
    expect((await finish("t", go())).status).toBe("interrupted");
    expect((await finish("t", resume(true))).status).toBe("interrupted");
    expect((await finish("t", { graph: "steps" })).status).toBe("done");
    expect(await done()).toEqual(["in", "a", "b", "c"]);
  });

  it("that follows a cancel of the same answer is a run of its own", async () => {
    const { runs, finish, worker } = deployment(redis);
    const held = gate("b 1 2");
    await worker((saver) => ({ steps: asking(saver, held.visit) }));
    await finish("t", go());
    await finish("t", resume(1));
    const { runId } = await runs.start("t", resume(2));
    await held.reached();
    await runs.cancel("t", runId, { rollback: true });
    expect((await finish("t", resume(3))).status).toBe("done");
    expect(held.ran).toEqual(["a", "b 1 2", "b 1 3", "c"]);
  });

  it("that is rolled back leaves its interrupt waiting", async () => {
    const { runs, finish, worker, saver } = deployment(redis);
    const held = gate("c");
    await worker((own) => ({ steps: asking(own, held.visit) }));
    await finish("t", go());
    await finish("t", resume(1));
    const before = await wholeHistory(saver, config);
    const { runId } = await runs.start("t", resume(2));
    await held.reached();
    await runs.cancel("t", runId, { rollback: true });
    await runs.wait("t", runId);
    expect(await wholeHistory(saver, config)).toEqual(before);
    held.open();
    await finish("t", resume(3));
    expect(held.ran).toEqual(["a", "b 1 2", "c", "b 1 3", "c"]);
  });
});

it("takes a Command with goto and Send", async () => {
  const { finish, worker, done } = deployment(redis);
  const given = [];
  await worker((saver) => ({ steps: steps(saver, (_name, _config, state) => given.push(state)) }));
  await finish("t", go());
  await finish("t", {
    graph: "steps",
    input: new Command({ goto: new Send("c", { sent: true }), update: { done: ["+"] } }),
  });
  expect([given.at(-1), (await done()).join("")]).toEqual([{ sent: true }, "inabc+c"]);
});
