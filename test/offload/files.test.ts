import { mkdirSync, readdirSync, renameSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { beforeEach, describe, expect, it } from "vitest";
import { chat, readChat, transcript } from "../support/graphs.js";
import { threadConfig } from "../support/scripted-thread.js";
import { useKeyspace } from "../support/use-keyspace.js";
import { useDirectory } from "./objects.js";

const keyspace = useKeyspace();
const directory = useDirectory();
const saver = () => keyspace.saver({ ownerKey: "user", offload: { url: `${directory.url}/volume` } });
const volume = () => join(directory.path, "volume");
const NOT_MOUNTED = { code: "OBJECT_STORE_FAILED", message: expect.stringMatching(/Mount/) };
beforeEach(() => void mkdirSync(volume()));

/** Returns what mounts it again. */
function unmount(left: string): () => void {
  const away = join(directory.path, "away");
  renameSync(volume(), away);
  if (left !== "no directory") mkdirSync(volume());
  return () => (rmSync(volume(), { recursive: true, force: true }), renameSync(away, volume()));
}

it.skipIf(process.platform === "win32")("keeps its files and folders from other accounts", async () => {
  await chat(saver(), 0, 1);
  await saver().offload("t");
  const entries = readdirSync(volume(), { recursive: true, withFileTypes: true });
  const modes = entries.map((entry) => [entry.isFile(), statSync(join(entry.parentPath, entry.name)).mode & 0o777]);
  expect(modes.filter(([isFile]) => isFile)).toHaveLength(2);
  for (const [isFile, mode] of modes) expect(mode).toBe(isFile ? 0o600 : 0o700);
});

it.each([
  ["deleteThread", "an empty mount point", () => saver().deleteThread("t")],
  ["deleteThread", "no directory", () => saver().deleteThread("t")],
  ["deleteThreads", "an empty mount point", () => saver().deleteThreads({ owner: "ann" })],
])("%s fails while the volume has left %s, and works once it is back", async (_, left, remove) => {
  await chat(saver(), 0, 1, threadConfig("t", { user: "ann" }));
  await saver().offload("t");
  const mount = unmount(left);
  await expect(remove()).rejects.toMatchObject(NOT_MOUNTED);
  mount();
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

describe.each(["an empty mount point", "no directory"])("a volume that has left %s", (left) => {
  beforeEach(async () => {
    for (const id of ["first", "t"]) await chat(saver(), 0, 1, threadConfig(id));
    await saver().offload("first");
  });

  it("takes no thread until it is back", async () => {
    const mount = unmount(left);
    await expect(saver().offload("t")).rejects.toMatchObject(NOT_MOUNTED);
    expect(directory.files()).toHaveLength(1);
    mount();
    expect(await saver().offload("t")).toMatchObject({ offloaded: true });
    expect(await readChat(saver())).toEqual(transcript(1));
  });

  it("lets no thread be deleted, since it may have objects that Redis does not name", async () => {
    unmount(left);
    await expect(saver().deleteThread("t")).rejects.toMatchObject(NOT_MOUNTED);
  });

  it("can be given up for lost, as the error says", async () => {
    unmount(left);
    const { cause } = await saver()
      .offload("t")
      .catch((error) => error);
    mkdirSync(/create (.*)$/.exec(cause.message)[1], { recursive: true });
    await saver().deleteThread("first");
    await saver().offload("t");
    expect(await readChat(saver())).toEqual(transcript(1));
  });
});

it("makes its directory for a first offload", async () => {
  await chat(saver(), 0, 1);
  unmount("no directory");
  await saver().offload("t");
  expect(await readChat(saver())).toEqual(transcript(1));
});
