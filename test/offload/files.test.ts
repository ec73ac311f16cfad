import { mkdirSync, readdirSync, renameSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { chat } from "../support/graphs.js";
import { threadConfig } from "../support/scripted-thread.js";
import { useKeyspace } from "../support/use-keyspace.js";
import { useDirectory } from "./objects.js";

const keyspace = useKeyspace();
const directory = useDirectory();
const saver = () => keyspace.saver({ ownerKey: "user", offload: { url: `${directory.url}/volume` } });

it.skipIf(process.platform === "win32")("keeps its files and folders from other accounts", async () => {
  await chat(saver(), 0, 1);
  await saver().offload("t");
  const paths = readdirSync(directory.path, { recursive: true, encoding: "utf8" });
  expect(paths.map((path) => statSync(join(directory.path, path)).mode & 0o777)).toEqual([0o700, 0o700, 0o700, 0o600]);
});

it.each([
  ["deleteThread", "an empty mount point", () => saver().deleteThread("t")],
  ["deleteThread", "no directory", () => saver().deleteThread("t")],
  ["deleteThreads", "an empty mount point", () => saver().deleteThreads({ owner: "ann" })],
])("%s fails while the volume has left %s, and works once it is back", async (_, left, remove) => {
  await chat(saver(), 0, 1, threadConfig("t", { user: "ann" }));
  await saver().offload("t");
  const [volume, away] = ["volume", "away"].map((name) => join(directory.path, name));
  renameSync(volume, away);
  if (left !== "no directory") mkdirSync(volume);
  await expect(remove()).rejects.toMatchObject({
    code: "OBJECT_STORE_FAILED",
    message: expect.stringMatching(/Mount/),
  });
  rmSync(volume, { recursive: true, force: true });
  renameSync(away, volume);
  await remove();
  expect([directory.files(), await saver().getThreadInfo("t")]).toEqual([[], undefined]);
});

it("deletes a thread before any has been offloaded, and one whose file is gone", async () => {
  for (const id of ["hot", "t"]) await chat(saver(), 0, 1, threadConfig(id));
  await saver().deleteThread("hot");
  await saver().offload("t");
  rmSync(directory.files()[0]);
  await saver().deleteThread("t");
  expect(await saver().listThreads().next()).toMatchObject({ done: true });
});
