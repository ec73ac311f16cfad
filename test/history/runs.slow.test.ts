import { expect, it } from "vitest";
import { MapStore } from "../offload/objects.js";
import { go, steps, talker } from "../runs/graphs.js";
import { deployment, gated } from "../runs/rig.js";
import { collect } from "../support/collect.js";
import { keysOf, readableText } from "../support/inspect-redis.js";
import { seededBytes } from "../support/seeded-random.js";
import { useRedis } from "../support/use-redis.js";
import { keyed, redact, SECRET } from "./support.js";

const noiseBytes = seededBytes("runs");
const redis = useRedis();
const textOf = (app, id = "t") => readableText(redis.client, `${app.prefix}:{${id}}`);

it("removes a secret from a waiting run's input", async () => {
  const app = deployment(redis.server);
  const { runId } = await app.runs.start("t", go(SECRET));
  expect(await textOf(app)).toContain(SECRET);
  expect(await app.saver.rewrite("t", { text: redact })).toMatchObject({ checkpoints: 0, changed: true });
  expect(await textOf(app)).not.toContain(SECRET);
  await app.worker((saver) => ({ steps: steps(saver) }));
  await app.runs.wait("t", runId);
  expect(await app.done()).toEqual(["[removed]", "a", "b", "c"]);
});

it.each([false, true])("leaves nothing of a failed run under the old key (offloaded: %s)", async (isOffloaded) => {
  const app = deployment(redis.server, { serde: keyed("old"), offload: { url: new MapStore() } });
  await app.worker((saver) => ({ steps: steps(saver, () => Promise.reject(new Error(`Bad key ${SECRET}`))) }));
  const { runId } = await app.finish("t", go());
  if (isOffloaded) await app.saver.offload("t");
  await app.newSaver({ serde: keyed("new", "old") }).rewrite("t", { text: redact });
  const saver = app.newSaver({ serde: keyed("new") });
  expect(await app.caller(saver).get("t", runId)).toMatchObject({ error: { message: "Bad key [removed]" } });
  await saver.getTuple({ configurable: { thread_id: "t" } });
  expect(await textOf(app)).not.toContain("old-key");
});

it("is refused while a run is under way, and removes its events afterwards", async () => {
  const app = await gated(redis.server);
  const { runId } = await app.runs.start("t", go(SECRET, { streamMode: "values" }));
  await app.reached();
  await expect(app.saver.rewrite("t", { text: redact })).rejects.toMatchObject({ code: "THREAD_BUSY" });
  app.open();
  await app.runs.wait("t", runId);
  expect(JSON.stringify(await app.events("t", runId))).toContain(SECRET);
  await app.saver.rewrite("t", { text: redact });
  await expect(app.events("t", runId)).rejects.toMatchObject({ code: "EVENTS_GONE" });
  expect(await textOf(app)).not.toContain(SECRET);
});

it("drops events that hold a secret a token at a time", async () => {
  const app = deployment(redis.server);
  await app.worker((saver) => ({
    steps: steps(saver, (_, { writer }) => SECRET.match(/.{8}/g).forEach((token) => writer(token))),
  }));
  const { runId } = await app.finish("t", go("in", { streamMode: "custom" }));
  expect(await textOf(app)).toContain(SECRET.slice(8));
  await app.saver.rewrite("t", { text: redact });
  await expect(app.events("t", runId)).rejects.toMatchObject({ code: "EVENTS_GONE" });
  expect(await textOf(app)).not.toContain(SECRET.slice(8));
});

it.each([
  ["an old key", { serde: keyed("old") }, 10],
  ["an old key, in more than one request", { serde: keyed("old") }, 150_000],
  ["no serde", {}, 10],
])("stores events again that were stored with %s, and keeps their cursors and expiry", async (_, options, size) => {
  const app = deployment(redis.server, options);
  const visit = (name, { writer }) => writer({ name, noise: noiseBytes(size).toString("hex") });
  await app.worker((saver) => ({ steps: steps(saver, visit), talker: talker(saver) }));
  const runs = [
    await app.finish("t", go(SECRET, { streamMode: ["values", "custom"] })),
    await app.finish("t", { graph: "talker", input: { messages: [SECRET] }, streamMode: ["messages", "values"] }),
  ];
  const eventsOf = (caller) => Promise.all(runs.map(({ runId }) => collect<any>(caller.join("t", runId))));
  const shown = (all) =>
    all.map((events) => events.map(({ cursor, event, data }) => [cursor, event, JSON.stringify(data)]));
  const before = await eventsOf(app.runs);
  await app.newSaver({ serde: keyed("new", "old") }).rewrite("t");
  const caller = app.caller(app.newSaver({ serde: keyed("new") }));
  expect(shown(await eventsOf(caller))).toEqual(shown(before));
  const after = before[0][1].cursor;
  expect(await collect(caller.join("t", runs[0].runId, { after }))).toEqual(before[0].slice(2));
  expect(await textOf(app)).not.toMatch(new RegExp(`old-key|${SECRET}`));
  const keys = await keysOf(redis.client, `${app.prefix}:{t}`);
  const left = await Promise.all(keys.map((key) => redis.client.pttl(key)));
  expect(left.filter((ms) => ms > 0)).toEqual([expect.toSatisfy((ms) => ms > 3_000_000 && ms <= 3_600_000)]);
});
