import { describe, expect, it } from "vitest";
import { frozen, readingOf, thaw } from "../fixtures/releases.js";
import { collect } from "../support/collect.js";
import { chat, readChat } from "../support/graphs.js";
import { seededRandom } from "../support/seeded-random.js";
import { useKeyspace } from "../support/use-keyspace.js";
import { become, keyOf, withSegment } from "./support.js";

const keyspace = useKeyspace();

/** The positions of the values, members or entry among a command's arguments. */
const valuesAmong = (verb: string, args: string[]) =>
  [...args.keys()].filter((at) => args[at] !== "" && (verb === "XADD" ? at === args.length - 1 : at % 2 === 1));

describe.each(["0.1", "0.2"])("a thread of release %s", (release) => {
  const thread = frozen(release, "short, compacted and continued");

  it.each(["meta", "index", "archive", "stream:0", "stream:1"])(
    "that has lost its %s is named as torn, and can be deleted",
    async (name) => {
      await become(keyspace, thread);
      expect(await keyspace.redis.client.del(keyOf(keyspace, name))).toBe(1);
      const left = await keyspace.keys();
      const torn = { code: "THREAD_TORN", threadId: "t" };
      await expect(readChat(keyspace.saver())).rejects.toMatchObject(torn);
      await expect(chat(keyspace.saver(), 5, 6)).rejects.toMatchObject(torn);
      await expect(keyspace.saver().compact("t")).rejects.toMatchObject(torn);
      expect(await keyspace.saver().verify("t")).toMatchObject({ ok: false });
      expect(await collect(keyspace.saver().listThreads())).toMatchObject([{ threadId: "t", error: torn }]);
      expect(await keyspace.keys()).toEqual(left);
      await keyspace.saver().deleteThread("t");
      expect(await keyspace.keys()).toEqual([]);
    },
  );

  it("is deleted whole, and its id starts afresh", async () => {
    await become(keyspace, thread);
    const saver = keyspace.saver();
    await readChat(saver);
    await keyspace.saver().deleteThread("t");
    expect(await keyspace.keys()).toEqual([]);
    await chat(saver, 0, 1);
    expect(await readChat(keyspace.saver())).toHaveLength(2);
  });

  it.each([
    ["a flipped bit", (bytes, random) => bytes.map((byte, i) => (i === random.at ? byte ^ random.bit : byte))],
    ["a cut", (bytes, random) => bytes.subarray(0, random.at)],
    ["a removal", () => Buffer.alloc(0)],
  ])("with %s in any stored value gives a named error or the right value", async (name, harm) => {
    const random = seededRandom(release, name);
    const outcomes = new Set();
    for (const [at, [verb, key, ...args]] of thread.commands.entries()) {
      for (const arg of valuesAmong(verb, args)) {
        const bytes = Buffer.from(args[arg], "base64");
        const harmed = Buffer.from(harm(bytes, { at: random.int(0, bytes.length - 1), bit: 1 << random.int(0, 7) }));
        const commands = thread.commands.with(at, [verb, key, ...args.with(arg, harmed.toString("base64"))]);
        const prefix = keyspace.redis.prefix();
        await thaw(keyspace.redis.client, prefix, { ...thread, commands });
        const saver = keyspace.saver({ prefix });
        const reading = await readingOf(saver, thread.threadId).catch((error) => ({
          checkpoints: error.code ?? error,
        }));
        outcomes.add(reading.checkpoints);
        if (reading.checkpoints === "FORMAT_TOO_NEW") continue;
        await saver.deleteThread(thread.threadId);
        expect(await keyspace.redis.client.keys(`${prefix}:*`)).toEqual([]);
      }
    }
    for (const harmless of [thread.read.checkpoints, "FORMAT_TOO_NEW"]) outcomes.delete(harmless);
    expect([...outcomes]).toEqual(["DATA_DAMAGED"]);
  });
});

it.each([100, 2 ** 32 - 1])("inflates no segment past what it can hold, when it states %i bytes", async (size) => {
  await withSegment(keyspace, (bytes) => (bytes.writeUInt32BE(size), bytes));
  const damage = { code: "DATA_DAMAGED", message: expect.stringContaining("size") };
  await expect(readChat(keyspace.saver())).rejects.toMatchObject(damage);
});

it("notices a record that the index has lost, in a read and in a listing", async () => {
  await become(keyspace, frozen("0.2", "hot"));
  await keyspace.redis.client.zremrangebyrank(keyOf(keyspace, "index"), 3, 3);
  await expect(readChat(keyspace.saver())).rejects.toMatchObject({ code: "DATA_DAMAGED" });
  expect(await collect(keyspace.saver().listThreads())).toMatchObject([{ error: { code: "DATA_DAMAGED" } }]);
});
