// Threads whose writers could not seal, or that are sealed in the middle of other work.
import { setTimeout as sleep } from "node:timers/promises";
import { Redis } from "ioredis";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { RedisDeltaSaver } from "../../src/index.js";
import { gate } from "../saver/held-runs.js";
import { encryptingSerde } from "../support/encrypting-serde.js";
import { putLine, putValues, readValues, threadConfig } from "../support/scripted-thread.js";
import { seededBytes, textOf } from "../support/seeded-random.js";
import { useKeyspace } from "../support/use-keyspace.js";

const noiseBytes = seededBytes("unsealed");
const keyspace = useKeyspace();
const config = threadConfig();

/** A saver whose user may run every command but one. Without HDEL it writes, and never seals. */
async function saverWithout(command: string, options = {}) {
  await keyspace.redis.client.call("ACL", "SETUSER", command, "on", ">word", "~*", "&*", "+@all", `-${command}`);
  const client = new Redis(keyspace.redis.url, { username: command, password: "word" });
  onTestFinished(() => client.disconnect());
  return new RedisDeltaSaver(client, { prefix: keyspace.prefix, ...options });
}

describe.each(["unlink", "persist", "pttl", "pexpireat", "rename", "hkeys"])("a user who may not %s", (command) => {
  it.each([
    ["compact", (saver) => saver.compact("t")],
    ["prune", (saver) => saver.prune("t", { keepLast: 1 })],
  ])("leaves the thread whole when trying to %s", async (_, work) => {
    const expires = command === "pexpireat";
    const writer = await saverWithout("hdel", expires ? { defaultTTL: 5 } : {});
    await putLine(writer, config, 3, (step) => ({ text: textOf(step) }));
    await work(await saverWithout(command)).catch((error) => expect(error).toMatchObject({ code: "ACCESS_DENIED" }));
    expect(await readValues(keyspace.saver(), config)).toEqual({ text: textOf(2) });
    // What a refused prune has built aside runs out within a minute.
    const lasting = (await keyspace.ttls()).filter((ms) => (expires ? ms > 60_000 : ms === -1));
    expect(lasting).toHaveLength(command === "unlink" && _ === "compact" ? 3 : 2);
  });
});

it.each(["xadd", "hset", "hdel", "unlink", "xtrim", "time", "exists", "hmget", "pexpireat"])(
  "a user who may not %s leaves a thread that is whole and goes on",
  async (command) => {
    const first = keyspace.saver();
    let head = await putValues(first, config, { text: "first" });
    await first.end();
    const limited = await saverWithout(command, { defaultTTL: 5 });
    const denied = (error) => void expect(error).toMatchObject({ code: "ACCESS_DENIED" });
    for (const step of [1, 2, 3]) {
      head = (await putValues(limited, head, { text: textOf(step, 20_000) }).catch(denied)) ?? head;
    }
    await putValues(limited, threadConfig("new"), { text: "new" }).catch(denied);
    await limited.end();

    const next = keyspace.saver();
    for (const id of ["t", "new"]) {
      await putValues(next, (await next.getTuple(threadConfig(id)))?.config ?? threadConfig(id), { text: "last" });
      expect(await readValues(keyspace.saver(), threadConfig(id))).toEqual({ text: "last" });
      expect(await next.verify(id)).toMatchObject({ ok: true });
    }
  },
);

it("compacts a tail of values that do not compress", async () => {
  const values = { a: new Uint8Array(noiseBytes(300_000)), b: new Uint8Array(noiseBytes(300_000)) };
  await putValues(await saverWithout("hdel"), config, values);
  await keyspace.saver().compact("t");
  expect(await keyspace.saver().verify("t")).toMatchObject({ ok: true, checkpoints: 1 });
  expect(Buffer.compare((await readValues(keyspace.saver(), config)).b, values.b)).toBe(0);
});

it("reads a long tail that is sealed again and again between the replies", async () => {
  const writer = await saverWithout("hdel");
  let [head, last] = [config, ""];
  const grow = async () => {
    const values = () => ({ text: (last = noiseBytes(7500).toString("base64")) });
    head = (await putLine(writer, head, 50, values)).at(-1);
  };
  await grow();
  const { saver } = await keyspace.intercepted(async ({ index }) => {
    if (index === 1 || index === 3) await keyspace.saver().compact("t").then(grow);
  });
  expect(await readValues(saver, config)).toEqual({ text: last });
});

it("builds no snapshot on a write that has yet to land", async () => {
  const document = textOf("document", 4000);
  const { reached, open, pass } = gate();
  const serde = encryptingSerde();
  const dumpsTyped = async (value) => (value === "slow" && (await pass()), serde.dumpsTyped(value));
  const saver = keyspace.saver({ serde: { ...serde, dumpsTyped } });
  const first = await putValues(saver, config, { "branch:to:next": null });
  const plain = await putValues(keyspace.saver(), first, { n: 1 });
  const waiting = saver.putWrites(first, Object.entries({ document, other: "slow" }), "task");
  await reached;

  const listAt = (step) => [document, ...Array.from({ length: step }, (_, i) => textOf(i, 350))];
  const other = keyspace.saver();
  const sealed = await putValues(other, plain, { filler: textOf("filler", 40_000), list: listAt(0) });
  await other.end();
  await putLine(await saverWithout("hdel"), sealed, 70, (step) => ({ list: listAt(step + 1) }));
  await saver.getTuple(config);
  // The thread has been quiet for so long that the waiting process seals it.
  const now = performance.now.bind(performance);
  const clock = vi.spyOn(performance, "now").mockImplementation(() => now() + 30_000);
  onTestFinished(() => clock.mockRestore());
  await expect.poll(async () => (await keyspace.saver({ serde }).stats("t")).streamBytes).toBe(0);
  open();
  await waiting;
  expect(await readValues(keyspace.saver({ serde }), config)).toEqual({ list: listAt(70) });
});

describe("a step with very many tasks", () => {
  it("sends their small writes in requests under the cap", async () => {
    let largest = 0;
    const { saver } = await keyspace.intercepted(({ bytes }) => void (largest = Math.max(largest, bytes)));
    const head = await putValues(saver, config, { n: 1 });
    const writesOf = (task) =>
      Array.from({ length: 25 }, (_, i): [string, string] => ["out", `${task} ${i}`.padEnd(100)]);
    await Promise.all(Array.from({ length: 256 }, (_, task) => saver.putWrites(head, writesOf(task), `${task}`)));
    expect(largest).toBeLessThan(512 * 1024);
    expect((await keyspace.saver().getTuple(config)).pendingWrites).toHaveLength(256 * 25);
  });

  it("is not fetched again for each seal", async () => {
    let fetched = 0;
    const visit = async ({ send }) => void (fetched += (await send()).length);
    const { saver } = await keyspace.intercepted(visit, { cache: { maxBytes: 4_000_000 } });
    const head = await putValues(saver, config, { n: 1 });
    for (let first = 0; first < 6000; first += 100) {
      const tasks = Array.from({ length: 100 }, (_, i) => first + i);
      await Promise.all(
        tasks.map((task) => saver.putWrites(head, [["out", textOf(task, 100)]], `${task}`.padEnd(200))),
      );
      await sleep(15); // Time for a seal.
    }
    await saver.end();
    // A sealer that falls behind may fetch the tail once, uncompressed.
    expect(fetched).toBeLessThan(6 * (await keyspace.bytes()));
  });
});
