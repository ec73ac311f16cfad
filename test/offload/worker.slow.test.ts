import { readFileSync, writeFileSync } from "node:fs";
import { describe, expect, it, onTestFinished } from "vitest";
import { RedisDeltaSaver } from "../../src/index.js";
import { useCommand } from "../cli/command.js";
import { encryptingSerde } from "../support/encrypting-serde.js";
import { readChat, transcript } from "../support/graphs.js";
import { threadConfig } from "../support/scripted-thread.js";
import { startCluster } from "../support/servers/redis-cluster.js";
import { listed, startWorker, talk } from "../worker/rig.js";
import { MapStore, outage, useDirectory } from "./objects.js";

const { keyspace, run, runWith } = useCommand();
const directory = useDirectory();
const offload = () => ({ url: directory.url, graceMs: 0 });
const saver = (options = {}) => keyspace.saver({ offload: offload(), ...options });
const worker = (options) =>
  startWorker({ url: keyspace.redis.url, prefix: keyspace.prefix, offload: offload(), every: "1s", ...options });
const untilOut = (id: string, more = {}) =>
  expect.poll(() => listed(saver(), id)).toMatchObject({ offloaded: true, ...more });

describe("the worker", () => {
  it("compacts and offloads an idle thread without its serde, and again after it came back", async () => {
    const serde = encryptingSerde();
    await talk(saver({ serde }), "t", 3);
    const { logged, get } = await worker({ offloadAfter: "1ms", http: { port: 0 } });
    await untilOut("t");
    await talk(saver({ serde }), "t", 1, 3);
    await untilOut("t", { checkpoints: 12 });
    await expect.poll(() => logged("thread offloaded").length).toBeGreaterThanOrEqual(2);
    expect(await (await get("/metrics")).text()).toMatch(/offloaded_threads_total [2-9]/);
    expect(await readChat(saver({ serde }))).toEqual(transcript(4));
  });

  it("leaves a thread that is not idle, and removes the object of one that expired", async () => {
    await talk(saver(), "busy", 1);
    await talk(saver(), "expired", 1);
    await saver().offload("expired");
    await saver().setThreadTTL("expired", 0.0001);
    await worker({ offloadAfter: "1h" });
    await expect.poll(directory.files).toEqual([]);
    expect(await listed(saver(), "busy")).not.toHaveProperty("offloaded");
  });

  it("tries again when the store was down", async () => {
    const url = new MapStore();
    url.before("put", outage);
    await talk(saver(), "t", 1);
    const { lines } = await worker({ offload: { url }, offloadAfter: "1ms" });
    await untilOut("t");
    expect(lines).toContainEqual(expect.objectContaining({ code: "OBJECT_STORE_FAILED" }));
  });

  it("applies olderThan to an offloaded thread once, and puts it back out", async () => {
    const url = new MapStore();
    await talk(saver(), "t", 3);
    await saver({ offload: { url } }).offload("t");
    const { logged } = await worker({ offload: { url }, retention: { olderThan: "1ms", keepTurns: 1 } });
    await expect.poll(() => logged("thread offloaded")).toMatchObject([{ pruned: 6 }]);
    const [calls, sweeps] = [url.calls.length, logged("sweep finished").length];
    await expect.poll(() => logged("sweep finished").length).toBeGreaterThan(sweeps + 1);
    expect(url.calls).toHaveLength(calls);
    expect(await readChat(saver({ offload: { url } }))).toEqual(transcript(3));
  });

  it("refuses offloadAfter without a place to offload to", async () => {
    await expect(worker({ offload: undefined, offloadAfter: "7d" })).rejects.toThrow("offloadAfter needs offload");
    expect((await run("worker", "--offload-after", "7d")).err).toContain("needs --offload-url");
  });
});

it("the command offloads, shows, exports, collects and deletes", async () => {
  for (const id of ["a", "b"]) await talk(saver(), id, 2);
  const at = ["--offload-url", directory.url];
  const withoutUrl = await run("offload", "a");
  expect([withoutUrl.code, withoutUrl.err]).toEqual([2, expect.stringContaining("--offload-url")]);
  expect((await run("offload", "--all", "--idle", "1h", ...at)).lines).toEqual([]);
  expect((await run("offload", "a", ...at)).out).toMatch(/^a: offloaded 6 checkpoints, .* → an object of /);
  const all = await runWith({ env: { OFFLOAD_URL: directory.url } }, "offload", "--all", "--json");
  expect(all.json()).toMatchObject([{ offloaded: false }, { threadId: "b", offloaded: true }]);
  expect((await run("threads")).lines.slice(1)).toEqual(Array(2).fill(expect.stringMatching(/^ offloaded +6 /)));
  const refused = await run("export", "a");
  expect([refused.code, refused.err]).toEqual([1, expect.stringContaining("--offload-url")]);
  expect(await run("export", "--all", ...at)).toMatchObject({ code: 0, err: "Exported 2 threads.\n" });

  const [file] = directory.files();
  writeFileSync(file.replace(/\w+\.[0-9a-f]{12}(?=\.t-)/, "1.000000000000"), readFileSync(file));
  expect(await run("collect", ...at)).toMatchObject({
    out: "Removed 0 of 3 objects.\n",
    err: expect.stringContaining("Left 1 object that another Redis may be using."),
  });
  expect((await run("collect", "--force", ...at)).out).toBe("Removed 1 of 3 objects.\n");
  expect((await run("delete", "a", ...at)).code).toBe(0);
  expect(directory.files()).toHaveLength(1);
  expect(await readChat(saver(), threadConfig("b"))).toEqual(transcript(2));
});

it("threads go out and come back on a Cluster", async () => {
  const cluster = await startCluster();
  onTestFinished(() => cluster.stop());
  const open = async () => {
    const opened = await RedisDeltaSaver.fromUrl(cluster.url, { connection: { cluster: true }, offload: offload() });
    onTestFinished(() => opened.end());
    return opened;
  };
  const [writer, reader] = [await open(), await open()];
  for (const id of ["a", "b", "c", "}{"]) {
    await talk(writer, id, 2);
    await writer.offload(id);
    expect(await readChat(reader, threadConfig(id))).toEqual(transcript(2));
    await writer.offload(id);
    await reader.deleteThread(id);
  }
  expect(directory.files()).toEqual([]);
});
