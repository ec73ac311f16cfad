import { expect, it } from "vitest";
import { SERDE_MODULE, useCommand } from "../cli/command.js";
import { say } from "../saver/held-runs.js";
import { chat, question, readChat, transcript } from "../support/graphs.js";
import { threadConfig } from "../support/scripted-thread.js";
import { SECRET } from "./support.js";

const { keyspace, run, file } = useCommand();
const owned = (id, user) => threadConfig(id, { user });

it("corrects the text of one owner's threads, after a dry run", async () => {
  const saver = keyspace.saver({ ownerKey: "user" });
  await say(saver, SECRET, { config: owned("a", "ada") });
  await say(saver, "fine", { config: owned("b", "ada") });
  await say(saver, "fine", { config: owned("c", "bob") });
  const text = file("text.mjs", `export const text = (s) => s.replaceAll(${JSON.stringify(SECRET)}, "[removed]");`);
  const dry = await run("rewrite", "--owner", "ada", "--text", text, "--dry-run");
  expect(dry.lines.toSorted()).toEqual([
    expect.stringMatching(/^a: would rewrite 3 checkpoints, .*, with new text$/),
    expect.stringMatching(/^b: .*, with the same text$/),
  ]);
  expect(dry.err).toContain("Would rewrite 2 threads, 1 with new text.");
  expect(await keyspace.text()).toContain(SECRET);
  const done = await run("rewrite", "a", "nowhere", "--text", text, "--json");
  expect(done.json()).toMatchObject([{ threadId: "a", changed: true }, { error: { code: "THREAD_NOT_FOUND" } }]);
  expect(done.code).toBe(3);
  expect(await keyspace.text()).not.toContain(SECRET);
});

it("stores every thread through the serde of --config, and refuses to do nothing", async () => {
  await chat(keyspace.saver(), 0, 1);
  const config = file("serde.mjs", SERDE_MODULE);
  expect(await run("rewrite", "--all")).toMatchObject({ code: 2, err: expect.stringContaining("--config") });
  expect(await run("rewrite", "--all", "--text", config)).toMatchObject({
    code: 2,
    err: expect.stringContaining("must export"),
  });
  expect(await run("rewrite", "--all", "--config", config)).toMatchObject({
    code: 0,
    out: expect.stringContaining("t: rewrote 3"),
  });
  expect(await keyspace.text()).not.toContain(question(0));
  expect(await readChat(keyspace.saver({ serde: (await import(config)).serde }))).toEqual(transcript(1));
});

it("exports an owner's latest states and info as plain JSON", async () => {
  const saver = keyspace.saver({ ownerKey: "user" });
  await chat(saver, 0, 2, owned("a", "ada"));
  await chat(saver, 0, 1, owned("b", "bob"));
  const { updatedAt } = await saver.setThreadInfo("a", { title: "Plans" });
  const messages = transcript(2).map((content, at) => ({
    $message: at % 2 ? "ai" : "human",
    id: expect.any(String),
    content,
  }));
  expect((await run("export", "--owner", "ada", "--readable")).json()).toEqual([
    { threadId: "a", owner: "ada", updatedAt: updatedAt.toJSON(), info: { title: "Plans" }, state: { messages } },
  ]);
  expect(await run("export", "--owner", "nobody", "--readable")).toMatchObject({ code: 0, out: "" });
});

it("does not take the note of an erasure for a thread", async () => {
  const saver = keyspace.saver({ ownerKey: "user" });
  await say(saver, "gone", { config: owned("a", "ada") });
  await saver.deleteThreads({ owner: "ada" });
  expect(await keyspace.keys()).not.toEqual([]);
  const { code, err } = await run("rewrite", "--all", "--config", file("serde.mjs", SERDE_MODULE));
  expect([code, err]).toEqual([0, expect.stringContaining("There are no threads")]);
});
