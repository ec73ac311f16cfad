import { spawnSync } from "node:child_process";
import { JsonPlusSerializer } from "@langchain/langgraph-checkpoint";
import { describe, expect, it } from "vitest";
import { RedisDeltaSaver } from "../../src/index.js";
import { encryptingSerde } from "../support/encrypting-serde.js";
import { intercept } from "../support/intercept.js";
import { putLine, putValues, readValues, threadConfig } from "../support/scripted-thread.js";
import { textOf } from "../support/seeded-random.js";
import { watchOperations } from "../support/watch-operations.js";
import { useKeyspace } from "../support/use-keyspace.js";

const keyspace = useKeyspace();
const config = threadConfig();
const notes = (count, length = 200) => Array.from({ length: count }, (_, n) => textOf(n, length));
const growing = (all) => (step) => ({ notes: all.slice(0, step + 1) });

describe("a chain that spans many blocks", () => {
  const all = notes(420);
  /** Enough text for a compaction to take a snapshot. */
  const long = notes(420, 400);

  it("gives every version, and forks from any", async () => {
    const configs = await putLine(keyspace.saver(), config, all.length, growing(all));
    for (const step of [0, 95, 96, 97, 98, 99, 194, 195, 196, 419]) {
      expect(await readValues(keyspace.saver(), configs[step])).toEqual(growing(all)(step));
      const fork = await putValues(keyspace.saver(), configs[step], { notes: [...all.slice(0, step), "forked"] });
      expect((await readValues(keyspace.saver(), fork)).notes).toEqual([...all.slice(0, step), "forked"]);
    }
    expect(await keyspace.saver().verify("t")).toMatchObject({ ok: true });
  });

  it("is read cold in fewer bytes than its text", async () => {
    const writer = keyspace.saver();
    await putLine(writer, config, all.length, growing(all)).then(() => writer.end());
    const { received } = await watchOperations(() => readValues(keyspace.saver(), config));
    expect(received).toBeLessThan(all.join("").length);
  });

  it("holds large items once", async () => {
    const large = notes(200, 1500);
    const writer = keyspace.saver();
    await putLine(writer, config, large.length, growing(large)).then(() => writer.end());
    expect(await keyspace.bytes()).toBeLessThan(1.2 * large.join("").length);
  });

  it("is read cold through its snapshots, also where a warm writer went on after a compaction", async () => {
    const writer = keyspace.saver();
    const configs = await putLine(writer, config, 300, growing(long));
    await keyspace.saver().compact("t");
    await putLine(writer, configs.at(-1), 120, (step) => growing(long)(300 + step));
    await writer.end();
    expect(await readValues(keyspace.saver(), config)).toEqual(growing(long)(419));
    expect((await keyspace.saver().stats("t")).channels[0].chainDepth).toBeLessThan(100);
  });

  it.each([
    ["a writer goes on", (writer, head) => putLine(writer, head, 100, (step) => growing(long)(250 + step)), 349],
    ["a prune removes most of it", () => keyspace.saver().prune("t", { keepLast: 12 }), 249],
  ])("stays whole when %s at any point of a compaction", async (_name, meanwhile, last) => {
    for (let step = 0, isReached = true; isReached; step++) {
      const writer = keyspace.saver();
      await writer.deleteThread("t");
      const configs = await putLine(writer, config, 250, growing(long));
      isReached = false;
      const { client } = await intercept(keyspace.redis.server, ({ index }) => {
        isReached ||= index === step;
        return index === step && meanwhile(writer, configs.at(-1));
      });
      await new RedisDeltaSaver(client, { prefix: keyspace.prefix }).compact("t");
      await writer.end();
      expect(await readValues(keyspace.saver(), config)).toEqual(growing(long)(isReached ? last : 249));
      expect(await keyspace.saver().verify("t")).toMatchObject({ ok: true });
    }
  });
});

it("stays linear when a list grows by items of another large value", async () => {
  const docs = notes(120, 400);
  await putLine(keyspace.saver(), config, docs.length, (step) => ({
    docs,
    kept: docs.slice(0, step + 1).toReversed(),
  }));
  expect(await keyspace.bytes()).toBeLessThan(4 * docs.join("").length);
});

it("is not grown by a prune that keeps many wide steps of an encrypted thread", async () => {
  const saver = keyspace.saver({ serde: encryptingSerde() });
  const all = notes(20 * 20);
  let head = config;
  for (let step = 0; step < 20; step++) {
    head = await putValues(saver, head, { notes: all.slice(0, 20 * step) });
    const batch = all.slice(20 * step, 20 * step + 20);
    await Promise.all(batch.map((note, n) => saver.putWrites(head, [["notes", [note]]], `task ${n}`)));
  }
  const { bytesBefore, bytesAfter } = await saver.prune("t", { keepLast: 18 });
  expect(bytesAfter).toBeLessThan(bytesBefore);
});

it("does not let what one saver's serde drops change what another saver stores", async () => {
  const inner = new JsonPlusSerializer();
  const dropping = {
    dumpsTyped: (value) =>
      inner.dumpsTyped(JSON.parse(JSON.stringify(value, (key, item) => (key === "token" ? undefined : item)))),
    loadsTyped: (type, bytes) => inner.loadsTyped(type, bytes),
  };
  const auth = { token: textOf("token") };
  await putValues(keyspace.saver({ serde: dropping }), threadConfig("other"), { state: [auth, textOf(1)] });
  const configs = await putLine(keyspace.saver(), config, 2, (step) => ({ state: [step ? auth : {}, textOf(1)] }));
  expect(await readValues(keyspace.saver(), configs[1])).toEqual({ state: [auth, textOf(1)] });
});

it("keeps a leading byte order mark where msgpackr has no native addon", () => {
  const script = `
    import { fromWire, pack, toWire, unpack } from "./src/codec/wire.ts";
    console.log(fromWire(unpack(Buffer.from(pack(toWire("\\ufeff" + "a".repeat(200)))))).length);`;
  const env = { ...process.env, MSGPACKR_NATIVE_ACCELERATION_DISABLED: "true", FORCE_COLOR: "0" };
  const args = ["--import", "tsx", "--input-type=module", "--eval", script];
  expect(spawnSync(process.execPath, args, { env, encoding: "utf8" }).stdout).toBe("201\n");
});
