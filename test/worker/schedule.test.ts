import { expect, it } from "vitest";
import { readBacklog } from "../../src/worker/backlog.js";
import { useRedis } from "../support/use-redis.js";
import { nextSweeps, startWorker, untilDrained } from "./rig.js";

const redis = useRedis();

function setUp() {
  const prefix = redis.prefix();
  return {
    prefix,
    deploy: (options = {}) => startWorker({ url: redis.url, prefix, leaseMs: 1500, ...options }),
    schedules: () => redis.client.zrange(`${prefix}:{%queue}:compaction:repeat`, 0, -1),
    nextSweepAt: async () => (await readBacklog(redis.client, prefix)).nextSweepAt,
  };
}

it("sweeps at once, and neither a second worker nor a restart moves the next sweep", async () => {
  const { prefix, deploy, nextSweepAt } = setUp();
  const first = await deploy({ every: "1h" });
  await expect.poll(() => first.logged("sweep finished")).toHaveLength(1);
  const planned = await nextSweepAt();
  expect(planned.getTime() - Date.now()).toBeGreaterThan(50 * 60_000);
  await first.close();
  await expect.poll(() => readBacklog(redis.client, prefix)).toMatchObject({ workerRunning: false });
  const later = await Promise.all([deploy({ every: "60m" }), deploy({ every: "1h" })]);
  await untilDrained(redis.client, prefix);
  expect(await nextSweepAt()).toEqual(planned);
  expect(later.flatMap((worker) => worker.logged("sweep finished"))).toEqual([]);
});

it("follows a cron pattern, in its time zone", async () => {
  await nextSweeps(await setUp().deploy({ cron: "* * * * * *" }), 2);
  const { deploy, nextSweepAt } = setUp();
  await deploy({ cron: "0 3 * * *", timezone: "Asia/Tokyo" });
  expect((await nextSweepAt()).toISOString()).toMatch(/T18:00:00/);
});

it("gives way to the schedule of a rolling redeploy", async () => {
  const { deploy, schedules, nextSweepAt } = setUp();
  const old = await deploy({ every: "1s" });
  await deploy({ cron: "0 0 1 1 *" });
  await old.close();
  await expect.poll(schedules).toHaveLength(1);
  expect((await nextSweepAt()).toISOString()).toMatch(/-01-01T00:00:00/);
});

it("outlasts an extra worker that has none, and ends with the last worker that has it", async () => {
  const { deploy, schedules } = setUp();
  const scheduled = await deploy({ every: "1s", leaseMs: 5000 });
  const id = await schedules();
  const extra = await deploy();
  await nextSweeps(extra, 2);
  expect(await schedules()).toEqual(id);
  await scheduled.close();
  await expect.poll(schedules).toEqual([]);
});

it("comes back after Redis has lost it", async () => {
  const { deploy, schedules } = setUp();
  const worker = await deploy({ every: "1s" });
  await nextSweeps(worker, 1);
  await redis.client.flushall();
  await nextSweeps(worker, 3);
  expect(await schedules()).toHaveLength(1);
});
