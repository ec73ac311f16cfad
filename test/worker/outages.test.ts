import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { describe, expect, it } from "vitest";
import { RedisDeltaSaver } from "../../src/index.js";
import { freshBuild } from "../support/fresh-build.js";
import { tear } from "../support/inspect-redis.js";
import { ownRedis, startQueue, startWorker, talk, untilCompacted, untilDrained } from "./rig.js";

const http = { port: 0 };
const health = async (worker) => (await worker.get("/health")).status;

async function metrics(worker) {
  const lines = (await (await worker.get("/metrics")).text()).split("\n");
  const ours = lines.flatMap((line) =>
    [/^langgraph_redis_delta_(\S+) (\S+)$/.exec(line) ?? []].filter((m) => m.length),
  );
  return Object.fromEntries(ours.map(([, name, value]) => [name, Number(value)]));
}

describe("the status port", () => {
  it("is closed unless asked for", async () => {
    expect((await startWorker({ url: (await ownRedis()).url })).port).toBeUndefined();
  });

  it("counts the work done, names no thread, and closes with the worker", async () => {
    const { url, client } = await ownRedis();
    const saver = new RedisDeltaSaver(client);
    for (const id of ["secret", "torn"]) await talk(saver, id, 10);
    await tear(client, "langgraph", "torn");
    const worker = await startWorker({ url, http, every: "1h", idle: "0s", retention: { keepLast: 20 } });
    await untilCompacted(saver, "secret");
    await untilDrained(client, "langgraph");
    const [{ bytesBefore, bytesAfter }] = worker.logged("thread compacted");
    await expect
      .poll(() => metrics(worker))
      .toMatchObject({
        'jobs_total{kind="thread",outcome="completed"}': 1,
        'jobs_total{kind="thread",outcome="failed"}': 1,
        'job_errors_total{code="THREAD_TORN"}': 1,
        'job_duration_seconds_count{kind="sweep"}': 1,
        'checkpoints_total{action="pruned"}': 10,
        'last_sweep_threads{state="damaged"}': 1,
        'queue_jobs{state="failed"}': 1,
        'queue_jobs{state="retrying"}': 0,
        freed_bytes_total: bytesBefore - bytesAfter,
        queue_up: 1,
      });
    expect(await (await worker.get("/metrics")).text()).not.toMatch(/secret|[{,](job|instance)=/);
    await expect.poll(async () => (await worker.get("/health?probe=1")).json()).toEqual({ status: "ok" });
    expect((await worker.get("/")).status).toBe(404);
    expect((await worker.get("/health", { method: "POST" })).status).toBe(405);
    await worker.close();
    await expect(worker.get("/health")).rejects.toThrow("fetch failed");
  });
});

describe("a worker", () => {
  it("reports an outage once, and works again after it", async () => {
    const { server, url, client } = await ownRedis();
    const worker = await startWorker({ url, http, every: "1s", idle: "0s", leaseMs: 1500 });
    await server.kill();
    await expect.poll(() => health(worker)).toBe(503);
    expect(await metrics(worker)).toMatchObject({ queue_up: 0 });
    await expect.poll(() => worker.logged("queue unavailable")).not.toEqual([]);
    await server.restart();
    const saver = new RedisDeltaSaver(client);
    await talk(saver, "t", 2);
    await untilCompacted(saver, "t");
    await expect.poll(() => health(worker)).toBe(200);
    const [first, ...repeats] = worker.logged("queue unavailable").filter(({ code }) => code === "CONNECTION_FAILED");
    expect(first.level).toBe(50);
    expect(repeats.filter(({ time }) => time - first.time < 29_000)).toEqual([]);
  });

  it("at maxmemory is unhealthy, and goes on once there is room", async () => {
    const { url, client } = await ownRedis();
    const saver = new RedisDeltaSaver(client);
    await talk(saver, "t", 2);
    const worker = await startWorker({ url, http, leaseMs: 1500 });
    await client.config("SET", "maxmemory", 1);
    await expect.poll(async () => (await (await worker.get("/health")).json()).error).toMatch(/maxmemory/);
    await expect(startQueue({ url }).enqueue("t")).rejects.toMatchObject({ code: "OUT_OF_MEMORY" });
    await client.config("SET", "maxmemory", 0);
    await startQueue({ url }).enqueue("t");
    await untilCompacted(saver, "t");
    await expect.poll(() => health(worker)).toBe(200);
  });

  it("does not spin when Redis refuses to give it jobs", async () => {
    const { url, client } = await ownRedis();
    await client.acl("SETUSER", "default", "-rpoplpush");
    const started = performance.now();
    const worker = await startWorker({ url });
    const refusals = async () => Number(/cmdstat_rpoplpush:.*rejected_calls=(\d+)/.exec(await client.info("all"))?.[1]);
    await expect.poll(refusals).toBeGreaterThan(2);
    expect(await refusals()).toBeLessThan(3 + (performance.now() - started) / 500);
    expect(worker.logged("queue unavailable")[0]).toMatchObject({ code: "ACCESS_DENIED" });
  });
});

it.each([
  ["up", "SIGCONT"],
  ["down", "SIGKILL"],
  ["frozen", "SIGSTOP"],
])("close() lets the process end when Redis is %s", async (_state, signal) => {
  const { server, url } = await ownRedis();
  const script = `
    const [entry, url, pid, signal] = process.argv.slice(1);
    const { createCompactionWorker } = await import(entry);
    const swept = new Promise((resolve) => (globalThis.info = (_, message) => message === "sweep finished" && resolve()));
    const logger = { info, debug() {}, warn() {}, error() {} };
    const start = () => createCompactionWorker({ url, logger, every: "1s", timeoutMs: 2000, http: { port: 0 } });
    // A busy machine can miss the time limit.
    const worker = await start().catch(start).catch(start);
    await swept;
    process.kill(Number(pid), signal);
    const health = async () => (await fetch("http://127.0.0.1:" + worker.port + "/health")).status;
    while ((await health()) !== (signal === "SIGCONT" ? 200 : 503));
    await worker.close();
    console.log("closed");`;
  const args = ["--input-type=module", "-e", script, (await freshBuild()).worker, url, String(server.pid), signal];
  const output = await promisify(execFile)(process.execPath, args, { timeout: 100_000, env: {} });
  expect(output).toEqual({ stdout: "closed\n", stderr: "" });
});
