import { describe, expect, it } from "vitest";
import { chat, LISTS, readChat, transcript, wholeHistory } from "../support/graphs.js";
import { everything, pausedThread } from "../transfer/threads.js";
import { tear } from "../support/inspect-redis.js";
import { threadConfig } from "../support/scripted-thread.js";
import { useCommand } from "./command.js";

const { keyspace, run, runWith, file, build } = useCommand();

/** The writer ends, so that no seal changes the keys while a test compares them. */
async function chats(ids, turns = 3, from = 0) {
  const saver = keyspace.saver();
  for (const id of ids) await chat(saver, from, turns, threadConfig(id));
  await saver.end();
}

describe("export and import", () => {
  it("carry every kind of channel to another prefix through a pipe", async () => {
    const [source, prefix] = [keyspace.saver(), keyspace.redis.prefix()];
    for (const [id, list] of Object.entries(LISTS)) await pausedThread(source, list, id);
    await source.compact("a DiffChannel");
    const exported = await run("export", "--all");
    expect(exported).toMatchObject({ code: 0, err: "Exported 3 threads.\n" });
    expect((await runWith({ input: exported.out }, "import", "-", "--prefix", prefix, "--ttl", "1h")).code).toBe(0);
    const target = keyspace.saver({ prefix });
    for (const [id, list] of Object.entries(LISTS)) {
      expect(await everything(target, list, id)).toEqual(await everything(source, list, id));
      expect((await target.stats(id)).ttlMs).toSatisfy((ms) => ms > 3_000_000 && ms <= 3_600_000);
    }
  });

  it("overwrite only when asked", async () => {
    await chats(["t", "u"], 1);
    const backup = file("backup.jsonl", (await run("export", "t", "u")).out);
    await chats(["t"], 2, 1);
    await keyspace.saver().deleteThread("u");
    const keys = await keyspace.keys();
    expect((await run("import", backup, "--dry-run", "--overwrite")).code).toBe(0);
    expect(await keyspace.keys()).toEqual(keys);
    expect(await run("import", backup)).toMatchObject({
      code: 1,
      lines: ["u: imported 3 checkpoints"],
      err: expect.stringContaining("--overwrite"),
    });
    const again = await run("import", backup, "--skip-existing", "--json");
    expect([again.code, ...again.json().map(({ status }) => status)]).toEqual([0, "skipped", "skipped"]);
    expect(await readChat(keyspace.saver())).toEqual(transcript(2));
    expect((await run("import", backup, "--overwrite")).code).toBe(0);
    expect(await readChat(keyspace.saver())).toEqual(transcript(1));
  });

  it("name a missing thread and a cut-off line", async () => {
    await chats(["t"]);
    expect(await run("export", "nobody")).toMatchObject({ code: 3, out: "" });
    const { code, lines } = await run("export", "nobody", "t", "--json");
    expect([code, lines.at(-1)]).toEqual([3, '{"type":"done","threads":1}']);
    await keyspace.saver().deleteThread("t");
    const cut = await run("import", file("cut.jsonl", lines.slice(0, 3).join("\n")));
    expect(cut).toMatchObject({ code: 1, err: expect.stringMatching(/^error: Line 3: the file is cut off/) });
    expect(await keyspace.keys()).toEqual([]);
  });
});

describe("compact", () => {
  it("packs one thread or all, and goes on past one that is torn", async () => {
    await chats(["a", "b", "c"]);
    const before = await wholeHistory(keyspace.saver(), threadConfig("c"));
    expect((await run("compact", "a", "--json")).json()).toMatchObject([{ threadId: "a", checkpoints: 9 }]);
    await tear(keyspace.redis.client, keyspace.prefix, "b");
    expect(await run("compact", "--all")).toMatchObject({
      code: 1,
      lines: [expect.stringMatching(/^a: nothing new/), expect.stringMatching(/^c: packed 9 checkpoints/)],
      err: expect.stringMatching(/`delete` removes.*thread "b"[^]*1 failed/),
    });
    expect(await wholeHistory(keyspace.saver(), threadConfig("c"))).toEqual(before);
    expect((await run("compact", "nobody")).code).toBe(3);
  });
});

describe("prune", () => {
  it("removes what the policy says, and nothing in a dry run", async () => {
    await chats(["t", "u"]);
    const counts = () => Promise.all(["t", "u"].map(async (id) => (await keyspace.saver().stats(id)).checkpoints));
    expect((await run("prune", "t", "--keep-last", "2", "--dry-run")).out).toMatch(
      /^t: would remove 7 of 9 checkpoints/,
    );
    expect((await run("prune", "--all", "--older-than", "1h")).err).toMatch(/^Removed 0 checkpoints from 2 threads/);
    expect(await counts()).toEqual([9, 9]);
    expect((await run("prune", "t", "--keep-turns", "2")).out).toMatch(/^t: removed 3 of 9 checkpoints/);
    await run("prune", "t", "--keep-last", "2");
    expect(await counts()).toEqual([2, 9]);
    expect((await run("prune", "--all", "--older-than", "1ms", "--json")).json()).toMatchObject([
      { removed: 1 },
      { removed: 8 },
    ]);
    expect(await readChat(keyspace.saver())).toEqual(transcript(3));
  });
});

describe("delete", () => {
  it("removes the threads named, a torn one too, and says which it did not find", async () => {
    await chats(["kept"], 1);
    const keys = await keyspace.keys();
    await chats(["-t", "torn"], 1);
    await tear(keyspace.redis.client, keyspace.prefix, "torn");
    expect(await run("delete", "--", "-t", "*", "torn")).toMatchObject({
      code: 3,
      lines: ["-t: deleted", "torn: deleted"],
    });
    expect(await keyspace.keys()).toEqual(keys);
  });
});

describe("migrate", () => {
  it("copies in from the saver that a module exports, and skips what is up to date", async () => {
    const module = file(
      "memory.mjs",
      `import { MemorySaver } from ${JSON.stringify(import.meta.resolve("@langchain/langgraph-checkpoint"))};
      export default async () => {
        const saver = new MemorySaver();
        const made = { v: 4, id: "1", ts: "2025-01-01T00:00:00.000Z", channel_versions: { n: 1 }, versions_seen: {} };
        for (const thread_id of ["a", "b"]) {
          await saver.put({ configurable: { thread_id } }, { ...made, channel_values: { n: thread_id } }, { step: 0 }, { n: 1 });
        }
        return saver;
      };`,
    );
    const first = await run("migrate", "a", "nobody", "--from", module);
    expect(first).toMatchObject({ code: 3, lines: ["Copied 1 thread with 1 checkpoint; 0 skipped, 1 failed."] });
    expect((await run("migrate", "--from", module, "--json")).json()).toEqual([
      { threads: 1, checkpoints: 1, skipped: 1, failed: 0 },
    ]);
    expect((await keyspace.saver().getTuple(threadConfig("b"))).checkpoint.channel_values).toEqual({ n: "b" });
    expect((await keyspace.keys()).filter((key) => key.endsWith(":moved"))).toEqual([]);
    await run("migrate", "--from", module, "--mark-moved");
    expect((await keyspace.keys()).filter((key) => key.endsWith(":moved"))).toHaveLength(2);
    expect((await run("migrate", "--from", file("wrong.mjs", "export default {}"))).code).toBe(2);
  });

  it("copies out to one, and ends although that holds a connection", async () => {
    await chats(["t"]);
    const prefix = keyspace.redis.prefix();
    const module = `import { RedisDeltaSaver } from ${JSON.stringify(build().index)};
      export default RedisDeltaSaver.fromUrl("${keyspace.redis.url}", { prefix: "${prefix}" });`;
    expect((await run("migrate", "--to", file("target.mjs", module))).code).toBe(0);
    expect(await wholeHistory(keyspace.saver({ prefix }))).toEqual(await wholeHistory(keyspace.saver()));
  });
});
