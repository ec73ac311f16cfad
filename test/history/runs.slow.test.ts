import { expect, it } from "vitest";
import { MapStore } from "../offload/objects.js";
import { go, steps } from "../runs/graphs.js";
import { deployment, gated } from "../runs/rig.js";
import { readableText } from "../support/inspect-redis.js";
import { useRedis } from "../support/use-redis.js";
import { keyed, redact, SECRET } from "./support.js";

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
