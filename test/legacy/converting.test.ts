import { Command, MemorySaver } from "@langchain/langgraph";
import { describe, expect, it } from "vitest";
import { RedisDeltaSaver } from "../../src/index.js";
import { FROZEN, frozen, GRAPHS, note, readingOf, thaw } from "../fixtures/releases.js";
import { optionsFor } from "../fixtures/threads.js";
import { collect } from "../support/collect.js";
import { chat, readChat, transcript, wholeHistory } from "../support/graphs.js";
import { dieAtEachRequest } from "../support/intercept.js";
import { putValues, threadConfig } from "../support/scripted-thread.js";
import { useKeyspace } from "../support/use-keyspace.js";
import { become, formatOf, keyOf, oldKeys, STAGES } from "./support.js";

const keyspace = useKeyspace();
const config = threadConfig();

async function expectConverted(id = "t") {
  expect(await formatOf(keyspace, id)).toBe("3");
  expect(await oldKeys(keyspace)).toEqual([]);
  const fields = await keyspace.redis.client.hkeys(keyOf(keyspace, "meta", id));
  expect(fields.filter((name) => /^(state|head|layout|pin:)/.test(name))).toEqual([]);
}

it.each(FROZEN.filter(({ summary }) => summary && !summary.offloaded))(
  "compact converts $threadId of release $release without its serde, and keeps its owner, info and times",
  async (thread) => {
    const { threadId, graph, read } = thread;
    await thaw(keyspace.redis.client, keyspace.prefix, thread);
    const facts = async () => {
      const [{ checkpoints, updatedAt, broughtBackAt, ttlMs }] = await collect<any>(keyspace.saver().listThreads());
      const hours = ttlMs && Math.round(ttlMs / 3_600_000);
      return { checkpoints, updatedAt, broughtBackAt, hours, details: await keyspace.saver().getThreadInfo(threadId) };
    };
    const before = await facts();
    await keyspace.saver().compact(threadId);
    await expectConverted(threadId);
    expect(await facts()).toEqual(before);
    expect(await readingOf(keyspace.saver(optionsFor(threadId)), threadId, graph)).toEqual(read);
    expect(await keyspace.saver(optionsFor(threadId)).verify(threadId)).toMatchObject({ ok: true, notes: [] });
  },
);

describe.each(["0.1", "0.2"])("the first write to a thread of release %s", (release) => {
  it.each([
    ["long, compacted", 262],
    ["pruned", 9],
    ["compacted and pruned", 8],
    ["encrypted, compacted and pruned", 6],
  ])("goes on from each kind of channel in %j", async (id, turns) => {
    await become(keyspace, frozen(release, id));
    await GRAPHS.notes(keyspace.saver(optionsFor(id))).invoke({ turn: turns }, config);
    await expectConverted();
    const notes = (label) => Array.from({ length: turns + 1 }, (_, turn) => note(label(turn)));
    expect((await GRAPHS.notes(keyspace.saver(optionsFor(id))).getState(config)).values).toEqual({
      turn: turns,
      plain: notes((turn) => turn),
      diff: notes((turn) => -turn),
      delta: notes((turn) => turn + 0.5),
    });
  });

  it.each(["plain", "diff", "delta"])("resumes a paused subgraph with a %s channel", async (kind) => {
    await become(keyspace, frozen(release, `paused ${kind}`));
    const { done } = await GRAPHS[`approvals ${kind}`](keyspace.saver()).invoke(
      new Command({ resume: "last" }),
      config,
    );
    expect(done.filter((item) => item.includes(":"))).toEqual(["first: yes", "second: yes", "third: last"]);
    await expectConverted();
  });

  it.each([
    ["own ttl", 600],
    ["default ttl", 30],
    ["pinned", undefined],
  ])("keeps the TTL rule of %j", async (id, minutes) => {
    await become(keyspace, frozen(release, id));
    await chat(keyspace.saver({ defaultTTL: 30 }), 1, 2);
    const left = (await keyspace.ttls()).map((ms) => (ms < 0 ? undefined : Math.ceil(ms / 60_000)));
    expect(new Set(left)).toEqual(new Set([minutes]));
  });

  it.each([
    ["migrated in", 2],
    ["native", 2],
  ])("asks the old saver nothing about a thread that is %s", async (id, turns) => {
    await become(keyspace, frozen(release, id));
    const migrateFrom = new MemorySaver();
    migrateFrom.getTuple = migrateFrom.list = () => {
      throw new Error("The old saver is down");
    };
    for (const turn of [turns, turns + 1]) await chat(keyspace.saver({ migrateFrom }), turn, turn + 1);
    expect(await readChat(keyspace.saver())).toEqual(transcript(turns + 2));
  });
});

it("leaves nothing of a prune that died", async () => {
  await become(keyspace, STAGES["pinned by a prune that died"]);
  await chat(keyspace.saver(), 5, 6);
  await expectConverted();
  expect(await readChat(keyspace.saver())).toEqual(transcript(6));
});

describe("owners", () => {
  const as = (user_id) => threadConfig("owned", { user_id });
  const open = () => keyspace.saver({ ownerKey: "user_id" });

  it("keep an old thread, and its info, to themselves", async () => {
    await thaw(keyspace.redis.client, keyspace.prefix, frozen("0.2", "owned"));
    await expect(chat(open(), 2, 3, as("eve"))).rejects.toMatchObject({ code: "WRONG_OWNER" });
    expect(await formatOf(keyspace, "owned")).toBe("1");
    await chat(open(), 2, 3, as("ann {%}"));
    await expectConverted("owned");
    expect(await open().getThreadInfo("owned")).toMatchObject({ owner: "ann {%}", info: { title: "Refund é" } });
  });

  it("change its info and TTL, and erase it", async () => {
    const again = async () => (
      await open().deleteThread("owned"),
      thaw(keyspace.redis.client, keyspace.prefix, frozen("0.2", "owned"))
    );
    await again();
    expect(await open().setThreadInfo("owned", { tags: null, seen: true })).toMatchObject({
      info: { title: "Refund é", seen: true },
    });
    await again();
    expect(await open().setThreadTTL("owned", 5)).toBe(true);
    expect(await collect(open().listThreads())).toMatchObject([
      { ttlMs: expect.closeTo(300_000, -5), owner: "ann {%}" },
    ]);
    await again();
    expect(await open().deleteThreads({ owner: "ann {%}" })).toEqual({ deleted: 1 });
    expect(await oldKeys(keyspace)).toEqual([]);
  });

  it("stay erased until the thread is reopened", async () => {
    await become(keyspace, frozen("0.2", "erased"));
    await expect(chat(open(), 0, 1)).rejects.toMatchObject({ code: "THREAD_ERASED" });
    expect(await open().reopenThread("t")).toBe(true);
    await chat(open(), 0, 1);
    expect(await readChat(open())).toEqual(transcript(1));
  });
});

describe.each([
  ["a write", (saver) => putValues(saver, threadConfig("t", { checkpoint_ns: "new" }), { n: 1 })],
  ["compact", (saver) => saver.compact("t")],
])("a conversion by %s", (_, convert) => {
  const oldHistory = async () =>
    (await wholeHistory(keyspace.saver())).filter((tuple) => tuple.config.checkpoint_ns !== "new");

  it.each(["short, compacted and continued", "large"])("of %j loses nothing to a kill at any step", async (id) => {
    await become(keyspace, frozen("0.2", id));
    const history = await oldHistory();
    const deaths = await dieAtEachRequest(
      keyspace.redis.server,
      (client) => convert(new RedisDeltaSaver(client, { prefix: keyspace.prefix })),
      async () => {
        expect(await oldHistory()).toEqual(history);
        if ((await formatOf(keyspace)) !== "1") await expectConverted();
        await become(keyspace, frozen("0.2", id));
      },
    );
    expect(deaths).toBeGreaterThan(4);
    await expectConverted();
  });

  it("goes on when any one reply is lost", async () => {
    for (let step = 0, requests = Infinity; step < requests; step++) {
      await become(keyspace, frozen("0.2", "short, compacted and continued"));
      const history = await oldHistory();
      const { saver, proxy } = await keyspace.intercepted(
        async ({ index, send }) => index === step && (await send(), proxy.cut()),
      );
      await convert(saver);
      requests = proxy.requests;
      await saver.end();
      await expectConverted();
      expect(await oldHistory()).toEqual(history);
    }
  });

  it("keeps the turn that another process adds, at any step, by converting it first", async () => {
    for (let step = 0, requests = Infinity; step < requests; step++) {
      await become(keyspace, STAGES["two turns"]);
      let turns = 2;
      const { saver, proxy } = await keyspace.intercepted(
        ({ index }) => index === step && chat(keyspace.saver(), turns, ++turns),
      );
      await convert(saver);
      requests = proxy.requests;
      await saver.end();
      await expectConverted();
      expect(await readChat(keyspace.saver())).toEqual(transcript(turns));
    }
  });

  it("keeps the turn that an old worker adds, at any step before it", async () => {
    for (let step = 0, turns = 3; turns === 3; step++) {
      await become(keyspace, STAGES["two turns"]);
      turns = 2;
      const { saver } = await keyspace.intercepted(async ({ index }) => {
        if (index !== step || (await formatOf(keyspace)) !== "1") return;
        await become(keyspace, STAGES["three turns"]);
        turns = 3;
      });
      await convert(saver);
      await saver.end();
      await expectConverted();
      expect(await readChat(keyspace.saver())).toEqual(transcript(turns));
    }
  });
});

it("converts on a full server by compact", async () => {
  await become(keyspace, STAGES["three turns"]);
  const { client } = keyspace.redis;
  await client.config("SET", "maxmemory", 1);
  await keyspace
    .saver()
    .compact("t")
    .finally(() => client.config("SET", "maxmemory", 0));
  await expectConverted();
  expect(await readChat(keyspace.saver())).toEqual(transcript(3));
});

it("takes the writes of several processes that convert at once", async () => {
  await become(keyspace, STAGES["three turns"]);
  const { config: head } = await keyspace.saver().getTuple(config);
  const savers = await Promise.all([0, 1, 2, 3].map(async () => (await keyspace.intercepted()).saver));
  await Promise.all([
    keyspace.saver().compact("t"),
    ...savers.map((saver, n) => saver.putWrites(head, [["n", n]], `task ${n}`)),
  ]);
  await expectConverted();
  expect((await keyspace.saver().getTuple(head)).pendingWrites).toEqual([0, 1, 2, 3].map((n) => [`task ${n}`, "n", n]));
});

it("prunes and copies an old thread", async () => {
  await become(keyspace, STAGES["three turns"]);
  await keyspace.saver().copyThread("t", "copy");
  expect([await formatOf(keyspace), await formatOf(keyspace, "copy")]).toEqual(["1", "3"]);
  expect(await keyspace.saver().prune("t", { keepLast: 2 })).toMatchObject({ kept: 2, removed: 7 });
  await expectConverted();
  for (const id of ["t", "copy"]) expect(await readChat(keyspace.saver(), threadConfig(id))).toEqual(transcript(3));
  await thaw(keyspace.redis.client, keyspace.prefix, STAGES["two turns"], { as: "old" });
  await keyspace.saver().copyThread("t", "old", { overwrite: true });
  await expectConverted("old");
  expect(await readChat(keyspace.saver(), threadConfig("old"))).toEqual(transcript(3));
});
