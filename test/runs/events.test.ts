import { FakeListChatModel } from "@langchain/core/utils/testing";
import { Annotation, END, MessagesAnnotation, START, StateGraph } from "@langchain/langgraph";
import { Redis } from "ioredis";
import { describe, expect, it, onTestFinished } from "vitest";
import { RedisDeltaSaver } from "../../src/index.js";
import { collect } from "../support/collect.js";
import { encryptingSerde } from "../support/encrypting-serde.js";
import { plainList } from "../support/graphs.js";
import { seededBytes } from "../support/seeded-random.js";
import { useRedis } from "../support/use-redis.js";
import { go, steps } from "./graphs.js";
import { deployment, gated } from "./rig.js";

const noiseBytes = seededBytes("events");
const redis = useRedis();
const noise = (bytes = 300) => noiseBytes(bytes).toString("base64");
const GONE = { code: "EVENTS_GONE", threadId: "t" };

const streamsOf = async (prefix) =>
  (await redis.client.keys(`${prefix}:{t}:*`)).filter((key) => key.endsWith("events"));

async function eventBytes(prefix) {
  const [key] = await streamsOf(prefix);
  return (await redis.client.xrangeBuffer(key, "-", "+")).reduce((sum, [, [, batch]]) => sum + batch.length, 0);
}

it("a worker with no time to spare logs all of a step's tokens before the next step", async () => {
  const text = Array.from({ length: 105 }, (_, i) => i % 10).join("");
  class Busy extends FakeListChatModel {
    async *_streamResponseChunks(...args: [any, any, any]) {
      for await (const chunk of super._streamResponseChunks(...args)) {
        for (const until = performance.now() + 3; performance.now() < until;);
        await new Promise(setImmediate);
        yield chunk;
      }
    }
  }
  const app = deployment(redis);
  // The worker's own connection is asked, so the answer covers just what had been sent when the next node began.
  const client = new Redis(redis.url);
  onTestFinished(() => client.disconnect());
  let logged;
  const count = async () => void (logged = JSON.parse(await client.hget(`${app.prefix}:{t}:runs`, "run:1")).events);
  const graphs = (checkpointer) => ({
    chat: new StateGraph(MessagesAnnotation)
      .addNode("answer", async ({ messages }) => ({ messages: await new Busy({ responses: [text] }).invoke(messages) }))
      .addNode("next", count)
      .addEdge(START, "answer")
      .addEdge("answer", "next")
      .compile({ checkpointer }),
  });
  await app.worker(graphs, {}, new RedisDeltaSaver(client, { prefix: app.prefix }));
  const { runId } = await app.finish("t", { graph: "chat", input: { messages: "hi" }, streamMode: ["messages"] });
  const tokens = (await app.events("t", runId)).filter(({ event }) => event === "messages");
  expect(tokens.map(({ data }) => data[0].content).join("")).toBe(text);
  expect(logged).toBe(tokens.length);
});

describe("watchers", () => {
  it("share a few connections and reads, when there are a thousand", async () => {
    const { runs, caller, reached, open } = await gated(redis);
    const { runId } = await runs.start("t", go());
    await reached();
    const clients = async () =>
      String(await redis.client.client("LIST"))
        .trim()
        .split("\n").length;
    const before = await clients();
    const other = caller();
    const watchers = Array.from({ length: 1000 }, () => other.join("t", runId));
    await Promise.all(watchers.map((watcher) => watcher.next()));
    expect((await clients()) - before).toBeLessThanOrEqual(2);
    const scripts = async () => Number(/evalsha:calls=(\d+)/.exec(await redis.client.info("commandstats"))[1]);
    const calls = await scripts();
    open();
    const seen = await Promise.all(watchers.map((watcher) => collect<any>(watcher)));
    expect((await scripts()) - calls).toBeLessThan(200);
    expect(new Set(seen.map((events) => events.map(({ event }) => event).join()))).toEqual(
      new Set(["updates,updates,end"]),
    );
    expect(seen[0][0].data).not.toBe(seen[1][0].data);
  });

  it("leave when their signal aborts or the runs close, and the run goes on", async () => {
    const { runs, caller, reached, open, prefix } = await gated(redis);
    const { runId } = await runs.start("t", go());
    await reached();
    const [other, leave] = [caller(), new AbortController()];
    const outcomes = [{ signal: leave.signal }, {}].flatMap((options) =>
      [collect(other.join("t", runId, options)), other.wait("t", runId, options)].map((call) =>
        call.catch((error) => error.code ?? error),
      ),
    );
    const channels = () => redis.client.pubsub("CHANNELS", `${prefix}:{t}:*`);
    await expect.poll(channels).toHaveLength(2);
    leave.abort("left");
    expect(await Promise.all(outcomes.slice(0, 2))).toEqual(["left", "left"]);
    await other.close();
    expect(await Promise.all(outcomes.slice(2))).toEqual(["SAVER_CLOSED", "SAVER_CLOSED"]);
    open();
    expect((await runs.wait("t", runId)).status).toBe("done");
    await expect.poll(channels).toEqual([]);
  });
});

describe("a gap", () => {
  it("is an error when Redis has lost events, and the run still ends", async () => {
    const { runs, reached, open, prefix, events } = await gated(redis);
    const { runId } = await runs.start("t", go());
    await reached();
    await expect.poll(() => streamsOf(prefix)).toHaveLength(1);
    await redis.client.del(await streamsOf(prefix));
    await expect(events("t", runId)).rejects.toMatchObject(GONE);
    open();
    expect((await runs.wait("t", runId)).status).toBe("done");
    await expect(events("t", runId)).rejects.toMatchObject(GONE);
  });

  it("is an error once the events have expired, except for a watcher that has them all", async () => {
    const { runs, worker, prefix, events } = deployment(redis);
    await worker((saver) => ({ steps: steps(saver) }), { events: { keepFor: 7 } });
    const { runId } = await runs.start("t", go());
    const seen = await events("t", runId);
    const [stream] = await streamsOf(prefix);
    expect(await redis.client.pttl(stream)).toSatisfy((ms) => ms > 0 && ms <= 7 * 60_000);
    await redis.client.pexpire(stream, 1);
    await expect.poll(() => streamsOf(prefix)).toEqual([]);
    await expect(events("t", runId, { after: seen[0].cursor })).rejects.toMatchObject(GONE);
    expect(await events("t", runId, { after: seen[2].cursor })).toEqual(seen.slice(3));
  });
});

describe("stored events", () => {
  it("are kept for an hour by default", async () => {
    const { finish, worker, prefix } = deployment(redis);
    await worker((saver) => ({ steps: steps(saver) }));
    await finish("t", go());
    expect(Math.round((await redis.client.ttl((await streamsOf(prefix))[0])) / 600)).toBe(6);
  });

  it("stay under the size limit, while a watcher that keeps up gets them all", async () => {
    const { runs, worker, prefix, events } = deployment(redis);
    const [sent, seen, sizes] = [[], [], []];
    let received = () => {};
    const write = async (name, { writer }) => {
      for (let i = 0; name === "a" && i < 60; i++) {
        await new Promise<void>(
          (resolve) => ((received = resolve), sent.push(noise(900)), writer({ text: sent.at(-1) })),
        );
        sizes.push(await eventBytes(prefix));
      }
    };
    await worker((saver) => ({ steps: steps(saver, write) }), { events: { maxBytes: 16_384 } });
    const { runId } = await runs.start("t", go("in", { streamMode: "custom" }));
    for await (const event of runs.join("t", runId)) {
      seen.push(event);
      received();
    }
    expect(seen.map(({ data }) => data.text ?? data.status)).toEqual([...sent, "done"]);
    expect(Math.max(...sizes)).toBeLessThanOrEqual(16_384);
    await expect(events("t", runId)).rejects.toMatchObject(GONE);
    expect(await events("t", runId, { after: seen[54].cursor })).toEqual(seen.slice(55));
  });

  it("fail the run with one that could never fit", async () => {
    const { finish, worker } = deployment(redis);
    await worker((saver) => ({ steps: steps(saver, (_, { writer }) => writer(noise(20_000))) }), {
      events: { maxBytes: 16_384 },
    });
    expect((await finish("t", go("in", { streamMode: "custom" }))).error).toMatchObject({
      code: "LIMIT_EXCEEDED",
      message: expect.stringContaining("events.maxBytes"),
    });
  });

  it.each([
    ["values", { streamMode: "values" }, undefined],
    ["values through a serde", { streamMode: "values" }, encryptingSerde()],
    ["debug", { streamMode: "debug" }, undefined],
    ["v3", { version: "v3" }, undefined],
  ])("grow with the run and not with its square: %s", async (_, logging, serde) => {
    const { finish, worker, prefix, events } = deployment(redis, { serde });
    const STEPS = 60;
    const graphOn = (checkpointer) =>
      new StateGraph(Annotation.Root({ done: plainList() }))
        .addNode("add", () => ({ done: [noise(750)] }))
        .addEdge(START, "add")
        .addConditionalEdges("add", ({ done }) => (done.length > STEPS ? END : "add"))
        .compile({ checkpointer });
    await worker((saver) => ({ steps: graphOn(saver) }));
    const run = await finish("t", go("in", { ...logging, recursionLimit: 100 }));
    const whole = JSON.stringify(await events("t", run.runId)).length;
    expect(whole).toBeGreaterThan((STEPS * STEPS * 1000) / 2);
    expect(await eventBytes(prefix)).toBeLessThan(STEPS * 1000 * 6);
  });
});
