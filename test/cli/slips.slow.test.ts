import { gzipSync } from "node:zlib";
import { putLine, threadConfig } from "../support/scripted-thread.js";
import { useCommand } from "./command.js";

const { keyspace, run, file } = useCommand();
const fill = (id = "t") => putLine(keyspace.saver(), threadConfig(id), 3, (step) => ({ step }));
const checkpointsOf = async (id = "t") => (await keyspace.saver().stats(id)).checkpoints;

it.each([
  [["—dry-run"], "Type --dry-run"],
  [["––dry‑run"], "Type --dry-run"],
  [["−n"], "looks like a mistyped flag"],
  [["\u200b--dry-run"], "Type --dry-run"],
  [["other\u00a0--dry-run"], "Type --dry-run"],
  [["dry-run"], "Type --dry-run"],
  [["--", "--dry-run"], "stands after --"],
  [["--tls-servername", "--dry-run"], "--tls-servername needs a value"],
  [["—url=redis://user:secret@localhost"], '"—url…" looks like'],
])("refuses prune t %j before anything changes", async (args, message) => {
  await fill();
  const { code, err } = await run("prune", "--keep-last", "1", "t", ...args);
  expect([code, err]).toEqual([2, expect.stringContaining(message)]);
  expect(await checkpointsOf()).toBe(3);
});

it("takes ids with dashes, and one that looks like a flag after --", async () => {
  const ids = ["plan — draft", "json", "—dry-run"];
  for (const id of ids) await fill(id);
  expect(await run("prune", "--keep-last", "1", ids[0], ids[1], "--", ids[2])).toMatchObject({ code: 0 });
  expect(await Promise.all(ids.map(checkpointsOf))).toEqual([1, 1, 1]);
});

it("says that a migration found nothing", async () => {
  const from = JSON.stringify(import.meta.resolve("@langchain/langgraph-checkpoint"));
  const empty = file("empty.mjs", `import { MemorySaver } from ${from}; export default new MemorySaver();`);
  expect((await run("migrate", "--from", empty)).err).toContain("No threads were found in the saver that");
  expect((await run("migrate", "--to", empty)).err).toContain("There are no threads under the prefix");
});

it("says how to convert an export that is compressed or in UTF-16", async () => {
  await fill();
  const { out } = await run("export", "t");
  const changed = {
    gunzip: gzipSync(out),
    "iconv -f UTF-16": Buffer.from(`\ufeff${out}`, "utf16le"),
  };
  for (const [cause, bytes] of Object.entries(changed)) {
    expect(await run("import", file("export", bytes))).toMatchObject({ code: 1, err: expect.stringContaining(cause) });
  }
});
