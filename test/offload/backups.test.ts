import { beforeEach, describe, expect, it } from "vitest";
import { collectObjects } from "../../src/transfer/offload/collect.js";
import { frozen, thaw } from "../fixtures/releases.js";
import { chat, readChat, transcript } from "../support/graphs.js";
import { threadConfig } from "../support/scripted-thread.js";
import { daysLater, deployment, MapStore } from "./objects.js";

let url: MapStore;
let redis: Awaited<ReturnType<typeof deployment>>;
beforeEach(async () => void (redis = await deployment((url = new MapStore()))));

const owning = () => redis.saver({ ownerKey: "user" });
const sweep = (days: number) => daysLater(days, () => collectObjects(redis.saver().keyspace));

describe("a backup that has a thread's stub", () => {
  let backup: Buffer;
  beforeEach(async () => {
    await chat(redis.saver(), 0, 2);
    await redis.saver().offload("t");
    backup = await redis.backUp();
  });

  const LATER = Object.entries({
    "was read": () => readChat(redis.saver()),
    "went on and left again": async () => {
      await chat(redis.saver(), 2, 3);
      await daysLater(34, () => redis.saver().offload("t"));
    },
    "was pruned": () => redis.saver().prune("t", { keepLast: 1 }),
    "was overwritten": async () => {
      await chat(redis.saver(), 0, 1, threadConfig("other"));
      await redis.saver().copyThread("other", "t", { overwrite: true });
    },
    expired: async () => {
      await redis.saver().setThreadTTL("t", 0.0001);
      await expect.poll(() => redis.saver().getThreadInfo("t")).toBeUndefined();
    },
  });

  it.each(LATER)("finds its object for 35 days after the thread %s", async (_, later) => {
    await later();
    for (const days of [0, 34.9]) expect(await sweep(days)).toMatchObject({ removed: 0 });
    await redis.restore(backup);
    await sweep(100);
    expect(await readChat(redis.saver())).toEqual(transcript(2));
  });

  it.each(LATER)("does not keep it for longer after the thread %s", async (_, later) => {
    const [name] = url.objects.keys();
    await later();
    await sweep(0);
    expect(await sweep(35.1)).toMatchObject({ removed: 1, foreign: 0 });
    expect(url.objects.has(name)).toBe(false);
  });

  it("does not keep it past the thread's first offload after that, where nothing sweeps", async () => {
    const [name] = url.objects.keys();
    await chat(redis.saver(), 2, 3);
    await daysLater(35.1, () => redis.saver().offload("t"));
    expect([url.objects.size, url.objects.has(name)]).toEqual([1, false]);
  });

  it("can be read and swept in a staging copy, which removes nothing", async () => {
    const staging = await deployment(url);
    await staging.restore(backup);
    expect(await readChat(staging.saver())).toEqual(transcript(2));
    await collectObjects(staging.saver().keyspace);
    expect(url.calls).not.toContain("delete");
    expect(await readChat(redis.saver())).toEqual(transcript(2));
  });
});

describe("the objects of offloads that a crash has undone", () => {
  const REMOVALS = Object.entries({
    deleteThread: (id: string) => owning().deleteThread(id),
    deleteThreads: () => owning().deleteThreads({ owner: "bob" }),
    "a rewrite": (id: string) => {
      const saver = owning();
      return saver.maintain("rewrite", id, (thread) => saver.keyspace.coldTier.removeSpares(thread));
    },
  });

  it.each(REMOVALS)("are removed at once by %s", async (_, remove) => {
    const config = threadConfig("t", { user: "bob" });
    await chat(owning(), 0, 1, config);
    const backup = await redis.backUp();
    for (const turn of [1, 2]) {
      await owning().offload("t");
      await chat(owning(), turn, turn + 1, config);
    }
    await redis.restore(backup);
    expect(url.objects.size).toBe(2);
    await remove("t");
    expect(url.objects.size).toBe(0);
  });

  describe("of version 1", () => {
    const old = frozen("0.2", "back, with a spare");
    beforeEach(async () => {
      await thaw(redis.client, "langgraph", old, { store: url });
      const meta = `langgraph:{${old.threadId}}:meta`;
      await redis.client.hdel(meta, ...(await redis.client.hkeys(meta)).filter((name) => name.startsWith("spare:")));
    });

    it.each([
      ["as release 0.2 stored it", async () => {}],
      ["converted", () => owning().setThreadInfo(old.threadId, { owner: "bob" })],
      ["offloaded again", () => owning().offload(old.threadId)],
    ])("are removed with their thread, %s", async (_, arrange) => {
      await arrange();
      await owning().deleteThread(old.threadId);
      expect(url.objects.size).toBe(0);
    });

    it("are found among more than one listing can hold, which is then not repeated", async () => {
      const [name] = url.objects.keys();
      for (let i = 0; i < 1500; i++) url.objects.set(name.replace(/t-.*/, `t-${i}`), new Uint8Array());
      const [saver, listed, list] = [owning(), [], url.list.bind(url)];
      url.list = (prefix) => (listed.push(prefix), list(prefix));
      await saver.deleteThread("another");
      await saver.deleteThread(old.threadId);
      expect([url.objects.size, url.objects.has(name)]).toEqual([1500, false]);
      expect(listed.filter((prefix) => prefix === name.slice(0, 13))).toHaveLength(1);
    });

    it("stay when they are of another deployment's thread with that id", async () => {
      const other = await deployment(url);
      await chat(other.saver(), 0, 1, threadConfig(old.threadId));
      await other.saver().deleteThread(old.threadId);
      expect(url.objects.size).toBe(1);
    });
  });

  it("are removed without the one that holds the thread now", async () => {
    await chat(redis.saver(), 0, 1);
    for (const turn of [1, 2]) {
      await chat(redis.saver(), turn, turn + 1);
      await redis.saver().offload("t");
    }
    await REMOVALS[2][1]("t");
    expect(url.objects.size).toBe(1);
    expect(await readChat(redis.saver())).toEqual(transcript(3));
  });
});

it.each(["offloaded, with a spare", "offloaded, half deleted", "back, with a spare"])(
  "deletes all of release 0.2's thread %j",
  async (id) => {
    await thaw(redis.client, "langgraph", frozen("0.2", id), { store: url });
    await redis.saver().deleteThread(id);
    expect([url.objects.size, await redis.client.dbsize()]).toEqual([0, 0]);
  },
);
