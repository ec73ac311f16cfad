// A rollback removes what its run has stored, and never a turn that another caller was told is stored.
import { expect, it, onTestFinished } from "vitest";
import { RedisDeltaSaver } from "../../src/index.js";
import { intercept } from "../support/intercept.js";
import { threadConfig } from "../support/scripted-thread.js";
import { useRedis } from "../support/use-redis.js";
import { go, steps } from "./graphs.js";
import { deployment, gate, gated } from "./rig.js";

const redis = useRedis();
const config = threadConfig();
const REFUSED = { status: "failed", error: { code: "THREAD_CONFLICT" } };

it.each([
  ["a turn", (saver) => steps(saver).invoke({ done: ["other"] }, config), "in a other a b c"],
  ["an update", (saver) => steps(saver).updateState(config, { done: ["other"] }, "a"), "in a other"],
])("is refused once %s without the lock has gone on from the run's steps", async (_, write, kept) => {
  const { runs, saver, reached, open, done, finish } = await gated(redis);
  const { runId } = await runs.start("t", go());
  await reached();
  await write(saver);
  await runs.cancel("t", runId, { rollback: true });
  expect(await runs.wait("t", runId)).toMatchObject(REFUSED);
  expect((await done()).join(" ")).toBe(kept);

  const next = await runs.start("t", go("undone"));
  await reached(2);
  await runs.cancel("t", next.runId, { rollback: true });
  expect((await runs.wait("t", next.runId)).status).toBe("cancelled");
  open();
  await finish("t", go("last"));
  expect((await done()).join(" ")).toBe(`${kept} last a b c`);
});

it("is refused once another has taken a turn under the lock, between two attempts", async () => {
  const { runs, saver, reached, first, worker, done } = await gated(redis);
  const { runId } = await runs.start("t", go());
  await reached();
  await first.close();
  await saver.withLock("t", () => steps(saver).invoke({ done: ["other"] }, config));
  await runs.cancel("t", runId, { rollback: true });
  await worker((own) => ({ steps: steps(own) }));
  expect(await runs.wait("t", runId)).toMatchObject(REFUSED);
  expect((await done()).join(" ")).toBe("in a other a b c");
});

it("leaves a turn that came after the run began, and before it stored anything", async () => {
  const { runs, saver, worker, done } = deployment(redis);
  const [opening, held] = [gate("opening"), gate()];
  await worker((own) => {
    const graph = steps(own, held.visit);
    const stream = graph.stream.bind(graph);
    const late = (input, given) => opening.visit("opening", given).then(() => stream(input, given));
    return { steps: Object.assign(graph, { stream: late }) };
  });
  const { runId } = await runs.start("t", go("undone"));
  await opening.reached();
  await steps(saver).invoke({ done: ["other"] }, config);
  opening.open();
  await held.reached();
  await runs.cancel("t", runId, { rollback: true });
  expect((await runs.wait("t", runId)).status).toBe("cancelled");
  expect((await done()).join(" ")).toBe("other a b c");
});

it("counts as done when its worker is lost just after it, and another turn comes before the next attempt", async () => {
  const { runs, saver, prefix, worker, done } = deployment(redis);
  const [held, lost] = [gate(), gate("end")];
  const never = new AbortController();
  const isEnd = (args) => args.slice(2).join() === "cancelled,,1";
  const proxy = await intercept(redis.server, ({ args }) => isEnd(args) && lost.visit("end", never));
  const cutOff = new RedisDeltaSaver(proxy.client, { prefix });
  await worker((own) => ({ steps: steps(own, held.visit) }), { leaseMs: 1000, concurrency: 1 }, cutOff);
  onTestFinished(lost.open);
  const { runId } = await runs.start("t", go("undone"));
  await held.reached();
  await runs.cancel("t", runId, { rollback: true });
  await lost.reached();
  await saver.withLock("t", () => steps(saver).invoke({ done: ["other"] }, config));
  await worker((own) => ({ steps: steps(own) }), { leaseMs: 1000 });
  expect(await runs.wait("t", runId)).toMatchObject({ status: "cancelled", error: undefined });
  expect((await done()).join(" ")).toBe("other a b c");
});
