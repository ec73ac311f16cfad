import { beforeEach, describe, expect, it } from "vitest";
import { rebuildIndexes } from "../../src/owners/rebuild.js";
import { collectObjects } from "../../src/transfer/offload/collect.js";
import { as, beforeEachCall, codeOf, idsOf, indexKey, OWNED, start } from "../owners/support.js";
import { deployment } from "../runs/rig.js";
import { putValues, readValues, threadConfig } from "../support/scripted-thread.js";
import { useKeyspace } from "../support/use-keyspace.js";
import { daysLater, MapStore, outage } from "./objects.js";

const keyspace = useKeyspace();
let url: MapStore;
beforeEach(() => void (url = new MapStore()));
const saver = () => keyspace.saver({ ...OWNED, offload: { url } });
const erase = (owner = "ann") => saver().deleteThreads({ owner });
const sweep = (days: number) => daysLater(days, () => collectObjects(saver().keyspace));

/** The thread's TTL runs out, and so does that of its owner's index. */
async function expire(id = "t", owner = "ann") {
  const keys = (await keyspace.keys()).filter((key) => key.includes(`{${id}}`));
  for (const key of [...keys, indexKey(keyspace.prefix, owner)]) await keyspace.redis.client.pexpire(key, 0);
}

async function offloaded(owner?: string) {
  const writer = saver();
  await putValues(writer, owner ? as(owner, "t") : threadConfig(), { said: "secret in t" });
  await writer.end();
  await saver().offload("t");
}

/** A saver that lets `other` go ahead of its first call of a script. */
function overtakenAt(script: string, other: () => Promise<unknown>) {
  const [late, waiting] = [saver(), [other]];
  beforeEachCall(late, (name) => name === script && waiting.pop()?.());
  return late;
}

describe("erasing an owner removes the object of an expired thread", () => {
  it.each(
    Object.entries({
      "that was offloaded": () => offloaded("ann"),
      "that had come back": () => offloaded("ann").then(() => saver().getTuple(as("ann", "t"))),
      "that was handed to them by a saver with no store": () =>
        offloaded("bob").then(() => keyspace.saver().setThreadInfo("t", { owner: "ann" })),
      "that was nobody's when it was offloaded": () => offloaded().then(() => start(saver(), "ann", "t")),
      "that became theirs through a saver with no store": async () => {
        await offloaded();
        await saver().getTuple(threadConfig());
        await start(keyspace.saver(OWNED), "ann", "t");
      },
      "that became theirs with a background run": async () => {
        await offloaded();
        const { runs } = deployment(keyspace.redis, { ...OWNED, prefix: keyspace.prefix, offload: { url } });
        const { runId } = await runs.start("t", { graph: "any", input: {}, configurable: { user_id: "ann" } });
        await runs.cancel("t", runId);
      },
      "that was handed to them as its offload began": async () => {
        await start(saver(), "bob", "t");
        await overtakenAt("offload-begin", () => saver().setThreadInfo("t", { owner: "ann" })).offload("t");
      },
      "that was offloaded as it was handed to them": async () => {
        await start(saver(), "bob", "t");
        await overtakenAt("relabel", () => saver().offload("t")).setThreadInfo("t", { owner: "ann" });
      },
      "that was reindexed after the owner's keys were lost": async () => {
        await offloaded("ann");
        const index = indexKey(keyspace.prefix, "ann");
        await keyspace.redis.client.del(index, `${index}:objects`);
        const { keyspace: own } = saver();
        await rebuildIndexes(own, own.operation("reindex", undefined, { paged: true }));
      },
    }),
  )("%s", async (_, arrange) => {
    await arrange();
    await expire();
    expect(await idsOf(saver(), "ann")).toEqual([]);
    expect(await erase()).toEqual({ deleted: 0 });
    expect(url.objects.size).toBe(0);
    expect((await keyspace.keys()).filter((key) => key.startsWith(indexKey(keyspace.prefix, "ann")))).toEqual([
      expect.stringMatching(/:erased$/),
    ]);
  });

  it("and leaves the object of another's thread that has its id now", async () => {
    await offloaded("ann");
    await expire();
    await offloaded("bob");
    await erase();
    expect(url.objects.size).toBe(1);
    expect(await readValues(saver(), as("bob", "t"))).toEqual({ said: "secret in t" });
  });

  it("or says that it cannot, and can be repeated", async () => {
    await offloaded("ann");
    await expire();
    expect(await codeOf(keyspace.saver().deleteThreads({ owner: "ann" }))).toBe("THREAD_OFFLOADED");
    const unlisted = keyspace.saver({ offload: { url: { put: outage, get: outage, delete: outage } } });
    await expect(unlisted.deleteThreads({ owner: "ann" })).rejects.toThrow(/has no `list`/);
    url.before("delete", outage);
    expect(await codeOf(erase())).toBe("OBJECT_STORE_FAILED");
    await erase();
    expect(url.objects.size).toBe(0);
  });
});

it("erasing an owner leaves the objects of a thread that they have handed over", async () => {
  await offloaded("ann");
  await saver().setThreadInfo("t", { owner: "bob" });
  await erase();
  expect(await readValues(saver(), as("bob", "t"))).toEqual({ said: "secret in t" });
});

it.each([
  ["handed over", (own) => own.setThreadInfo("t", { owner: "bob" })],
  ["overwritten", (own) => start(own, "bob", "other").then(() => own.copyThread("other", "t", { overwrite: true }))],
])("a store with no list lets an owner be erased whose thread was %s and then deleted", async (_, change) => {
  const own = keyspace.saver({ ...OWNED, offload: { url: Object.assign(url, { list: undefined }) } });
  await offloaded("ann");
  await change(own);
  await own.deleteThread("t");
  expect([url.objects.size, await idsOf(own, "ann")]).toEqual([0, []]);
  await own.end();
  expect(await erase()).toEqual({ deleted: 0 });
});

it("a store with no list refuses to erase an expired thread that the owner's index still has", async () => {
  await offloaded("ann");
  await keyspace.redis.client.pexpire(`${keyspace.prefix}:{t}:meta`, 0);
  const unlisted = keyspace.saver({ offload: { url: { put: outage, get: outage, delete: outage } } });
  await expect(unlisted.deleteThreads({ owner: "ann" })).rejects.toThrow(/has no `list`/);
  await erase();
  expect(url.objects.size).toBe(0);
});

it.each([
  ["deleted", () => saver().deleteThread("t")],
  ["expired and swept", async () => (await expire(), await sweep(0), await sweep(36))],
])("nothing stays of an owner whose offloaded thread is %s", async (_, end) => {
  await offloaded("ann");
  await end();
  expect([url.objects.size, await keyspace.keys()]).toEqual([0, []]);
});

it("sweeps the object of a thread that got its TTL from a saver with no store", async () => {
  await offloaded();
  await keyspace.saver().setThreadTTL("t", 10);
  await expire();
  await sweep(0);
  expect(await sweep(36)).toMatchObject({ removed: 1 });
});

it("offloads an owner's thread on a full server", async () => {
  await start(saver(), "ann", "t");
  await keyspace.redis.client.config("SET", "maxmemory", 1);
  try {
    expect(await saver().offload("t")).toMatchObject({ offloaded: true });
  } finally {
    await keyspace.redis.client.config("SET", "maxmemory", 0);
  }
});
