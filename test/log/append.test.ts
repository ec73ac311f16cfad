import { describe, expect, it } from "vitest";
import { RedisDeltaSaver } from "../../src/index.js";
import { collect } from "../support/collect.js";
import { chat, readChat, transcript, wholeHistory } from "../support/graphs.js";
import { dieAtEachRequest, intercept } from "../support/intercept.js";
import { putLine, putValues, readValues, threadConfig } from "../support/scripted-thread.js";
import { textOf } from "../support/seeded-random.js";
import { useKeyspace } from "../support/use-keyspace.js";
import { watchOperations } from "../support/watch-operations.js";

const keyspace = useKeyspace();
const config = threadConfig();
const saverOn = (client, options = {}) => new RedisDeltaSaver(client, { prefix: keyspace.prefix, ...options });

describe("an append whose reply is lost", () => {
  it.each([
    ["nothing", async () => {}],
    ["another write", (saver, head) => saver.putWrites(head, [["note", textOf("other")]], "other")],
    ["a compaction", (saver) => saver.compact("t")],
    ["a prune", (saver) => saver.prune("t", { keepLast: 2 })],
  ])("is stored once, with %s before its repeat", async (name, meanwhile) => {
    const configs = await putLine(keyspace.saver(), config, 3, (step) => ({ text: textOf(step) }));
    const proxy = await intercept(keyspace.redis.server);
    const saver = saverOn(proxy.client);
    await saver.getTuple(config);
    proxy.visit = async ({ send }) => {
      proxy.visit = () => {};
      await send().then(() => meanwhile(keyspace.saver(), configs[2]));
      proxy.cut();
    };
    const head = await putValues(saver, configs[2], { text: textOf("last") });
    await putValues(saver, head, { text: `${textOf("last")} and more` });
    expect(await readValues(keyspace.saver(), config)).toEqual({ text: `${textOf("last")} and more` });
    const checkpoints = name === "a prune" ? 3 : 5;
    expect(await keyspace.saver().verify("t")).toMatchObject({ ok: true, checkpoints });
    expect((await keyspace.text()).split(textOf("last"))).toHaveLength(2);
  });
});

describe("after Redis has gone back in time and other turns have taken the same places", () => {
  it.each([0, 1, 2, 12])("a warm process follows, %i turns on", async (turns) => {
    const { client } = keyspace.redis;
    const first = keyspace.saver();
    await chat(first, 0, 2).then(() => first.end());
    const dumps = await Promise.all((await keyspace.keys()).map(async (key) => [key, await client.dumpBuffer(key)]));
    const warm = keyspace.saver();
    await chat(warm, 90, 91);
    await client.del(await keyspace.keys());
    for (const [key, dump] of dumps) await client.restore(key, 0, dump);
    const other = keyspace.saver();
    await chat(other, 2, 2 + turns).then(() => other.end());
    await chat(warm, 2 + turns, 3 + turns).then(() => warm.end());
    expect(await readChat(keyspace.saver())).toEqual(transcript(3 + turns));
    expect(await keyspace.saver().verify("t")).toMatchObject({ ok: true, checkpoints: 9 + 3 * turns });
  });
});

describe("writers seal", () => {
  const tailOf = async () =>
    keyspace
      .saver()
      .stats("t")
      .then(({ streamBytes, recordBytes }) => streamBytes + recordBytes);

  it("a thread soon after its turn, and every checkpoint reads as before", async () => {
    const saver = keyspace.saver();
    await chat(saver, 0, 1);
    const history = await wholeHistory(saver);
    await expect.poll(tailOf).toBe(0);
    for (const reader of [saver, keyspace.saver()]) expect(await wholeHistory(reader)).toEqual(history);
  });

  it.each([true, false])("at end(), to about the size of the text, with cache: %s", async (cache) => {
    const saver = keyspace.saver({ cache });
    await chat(saver, 0, 10).then(() => saver.end());
    expect(await tailOf()).toBe(0);
    expect(await keyspace.bytes()).toBeLessThan(1.3 * transcript(10).join("").length);
  });

  it("a thread that never falls quiet, also when they take turns on it", async () => {
    const savers = [keyspace.saver(), keyspace.saver(), keyspace.saver()];
    const { operations } = await watchOperations(async () => {
      for (let turn = 0; turn < 45; turn++) await chat(savers[turn % 3], turn, turn + 1);
    });
    expect(operations.filter(({ error }) => error)).toEqual([]);
    await expect.poll(tailOf).toBeLessThan(20_000);
    expect(await collect(keyspace.saver().list(config))).toHaveLength(135);
    expect(await readChat(keyspace.saver())).toEqual(transcript(45));
  });

  it("without changing the TTL, and lose nothing if they die at it", async () => {
    let turn = 0;
    await dieAtEachRequest(
      keyspace.redis.server,
      async (client, step) => {
        const saver = saverOn(client, { defaultTTL: 5 });
        await chat(saver, 0, 1, threadConfig(step));
        turn = step;
        await saver.end();
      },
      async (step) =>
        turn === step &&
        step > 0 &&
        expect(await readChat(keyspace.saver(), threadConfig(step))).toEqual(transcript(1)),
    );
    expect(new Set((await keyspace.ttls()).map((ms) => Math.ceil(ms / 60_000)))).toEqual(new Set([5]));
  });

  it("nothing of a thread that was deleted meanwhile", async () => {
    const saver = keyspace.saver();
    await chat(saver, 0, 2);
    await keyspace.saver().deleteThread("t");
    await saver.end();
    expect(await keyspace.keys()).toEqual([]);
  });
});
