import { beforeEach, describe, expect, it } from "vitest";
import { collectObjects } from "../../src/transfer/offload/collect.js";
import { frozen, readingOf, thaw } from "../fixtures/releases.js";
import { chat, readChat, transcript } from "../support/graphs.js";
import { threadConfig } from "../support/scripted-thread.js";
import { daysLater, deployment, MapStore } from "./objects.js";

type Deployment = Awaited<ReturnType<typeof deployment>>;

let url: MapStore;
let production: Deployment;
beforeEach(async () => void (production = await deployment((url = new MapStore()))));

const sweep = (redis: Deployment, day: number, terms = {}) =>
  daysLater(day, () => collectObjects(redis.saver().keyspace, terms));

/** It also waits for the heartbeat, which must not come while another step has the clock moved. */
async function read(redis: Deployment, id = "t") {
  const saver = redis.saver();
  await readChat(saver, threadConfig(id));
  await saver.end();
}

/** The Redis is in use on that day, though not for any offloaded thread. */
const serve = (redis: Deployment, day: number) => daysLater(day, () => read(redis, "another"));

async function copyOf(redis: Deployment) {
  const copy = await deployment(url);
  await copy.restore(await redis.backUp());
  return copy;
}

async function expire(redis: Deployment) {
  await redis.saver().setThreadTTL("t", 0.0001);
  await expect.poll(() => redis.saver().getThreadInfo("t")).toBeUndefined();
}

async function offloaded(redis: Deployment) {
  await chat(redis.saver(), 0, 2);
  await redis.saver().offload("t");
}

describe.each(["the copy", "the original"])("of two Redises with one stub, %s", (which) => {
  let [one, other]: Deployment[] = [];
  beforeEach(async () => {
    await offloaded(production);
    const staging = await copyOf(production);
    [one, other] = which === "the copy" ? [staging, production] : [production, staging];
  });

  it.each([
    ["has read the thread", () => read(one)],
    ["has let it expire", () => expire(one)],
  ])("that %s sweeps its object only once the other has been out of use for the grace", async (_, change) => {
    await change();
    await sweep(one, 0);
    await sweep(one, 2);
    await serve(other, 30);
    expect(await sweep(one, 60)).toMatchObject({ removed: 0, foreign: 1 });
    expect(await other.saver().verify("t")).toMatchObject({ ok: true });
    expect(await sweep(one, 66)).toMatchObject({ removed: 1 });
  });

  it("leaves the object at the thread's next offload", async () => {
    await chat(one.saver(), 2, 3);
    await serve(other, 30);
    await daysLater(36, () => one.saver().offload("t"));
    expect(await readChat(other.saver())).toEqual(transcript(2));
  });

  it("removes the object when forced", async () => {
    await read(one);
    await serve(other, 30);
    expect(await sweep(one, 36, { force: true })).toMatchObject({ removed: 1 });
  });
});

describe("a copy that is in use does not keep an object", () => {
  it("that was made after the two had parted", async () => {
    await sweep(production, -10);
    const staging = await copyOf(production);
    await serve(staging, -8);
    await offloaded(production);
    await read(production);
    await serve(staging, 35);
    expect(await sweep(production, 36)).toMatchObject({ removed: 1 });
  });

  it("that was spare before it was taken, so staging can be refreshed every night", async () => {
    await offloaded(production);
    await read(production);
    await serve(production, 33);
    await serve(await copyOf(production), 35);
    expect(await sweep(production, 36)).toMatchObject({ removed: 1 });
  });
});

it("an unrelated Redis in the same place keeps no object", async () => {
  await offloaded(production);
  await read(production);
  await sweep(await deployment(url), 35);
  expect(await sweep(production, 36)).toMatchObject({ removed: 1 });
});

it("a copy of release 0.2's Redis leaves the objects that the original needs", async () => {
  const old = frozen("0.2", "offloaded, pruned");
  await thaw(production.client, "langgraph", old, { store: url });
  const staging = await copyOf(production);
  await readingOf(staging.saver(), old.threadId);
  await sweep(production, 0);
  await serve(production, 30);
  expect(await sweep(staging, 36)).toMatchObject({ removed: 0 });
  expect(await readingOf(production.saver(), old.threadId, old.graph)).toEqual(old.read);
});

it("a restored Redis sweeps again once what it has lost is older than the grace", async () => {
  await offloaded(production);
  const backup = await production.backUp();
  await serve(production, 2);
  await production.restore(backup);
  await read(production);
  expect(await sweep(production, 38)).toMatchObject({ removed: 1 });
});

it("a Redis leaves one heartbeat a day, and none before it offloads", async () => {
  await serve(production, 0);
  expect([url.heartbeats.size, await production.client.dbsize()]).toEqual([0, 0]);
  const saver = production.saver();
  for (const id of ["a", "b"]) await chat(saver, 0, 1, threadConfig(id));
  await Promise.all(["a", "b"].map((id) => saver.offload(id)));
  for (const day of [0.5, 1.1, 1.5]) await serve(production, day);
  expect(url.heartbeats.size).toBe(2);
});
