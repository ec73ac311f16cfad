import { expect, it } from "vitest";
import { readBacklog } from "../../src/worker/backlog.js";
import { useRedis } from "../support/use-redis.js";
import { queueKey, startWorker, untilDrained } from "./rig.js";

const redis = useRedis();
const HOUR = 3_600_000;
/** For a worker whose renewals a test waits for. Its jobs may then be taken from it, and run twice. */
const RENEWING = { leaseMs: 600 };

const untilSwept = (worker, times: number) =>
  expect.poll(() => worker.logged("sweep finished").length).toBeGreaterThanOrEqual(times);

function setUp() {
  const prefix = redis.prefix();
  return {
    prefix,
    deploy: (options = {}) => startWorker({ url: redis.url, prefix, leaseMs: HOUR, ...options }),
    schedules: () => redis.client.zrange(queueKey(prefix, "repeat"), 0, -1),
    nextSweepAt: async () => (await readBacklog(redis.client, prefix)).nextSweepAt,
    /** Ends the workers' leases, as Redis would within the hour. */
    async expireLeases() {
      for (const key of await redis.client.keys(queueKey(prefix, "presence*"))) {
        expect(await redis.client.pttl(key)).not.toBe(-1);
        await redis.client.del(key);
      }
    },
  };
}

it("sweeps at once, and neither a second worker nor a restart moves the next sweep", async () => {
  const { prefix, deploy, nextSweepAt, expireLeases } = setUp();
  const first = await deploy({ every: "1h" });
  await expect.poll(() => first.logged("sweep finished")).toHaveLength(1);
  const planned = await nextSweepAt();
  expect(planned.getTime() - Date.now()).toBeGreaterThan(50 * 60_000);
  await first.close();
  await expireLeases();
  expect(await readBacklog(redis.client, prefix)).toMatchObject({ workerRunning: false });
  const later = await Promise.all([deploy({ every: "60m" }), deploy({ every: "1h" })]);
  await untilDrained(redis.client, prefix);
  expect(await nextSweepAt()).toEqual(planned);
  expect(later.flatMap((worker) => worker.logged("sweep finished"))).toEqual([]);
});

it("sweeps again after the interval", async () => {
  await untilSwept(await setUp().deploy({ every: "1s" }), 2);
});

it("follows a cron pattern, in its time zone", async () => {
  await untilSwept(await setUp().deploy({ cron: "* * * * * *" }), 2);
  const { deploy, nextSweepAt } = setUp();
  await deploy({ cron: "0 3 * * *", timezone: "Asia/Tokyo" });
  expect((await nextSweepAt()).toISOString()).toMatch(/T18:00:00/);
});

it("gives way to the schedule of a rolling redeploy", async () => {
  const { deploy, schedules, nextSweepAt } = setUp();
  const old = await deploy({ every: "1h", ...RENEWING });
  await deploy({ cron: "0 0 1 1 *", ...RENEWING });
  await old.close();
  await expect
    .poll(async () => [(await schedules()).length, (await nextSweepAt())?.toISOString()])
    .toEqual([1, expect.stringMatching(/-01-01T00:00:00/)]);
});

it("outlasts an extra worker that has none, and ends with the last worker that has it", async () => {
  const { deploy, schedules, expireLeases } = setUp();
  const scheduled = await deploy({ every: "1h" });
  const ids = await schedules();
  expect(ids).toHaveLength(1);
  // A worker has been through the schedules once by the time that it has started.
  await deploy(RENEWING);
  expect(await schedules()).toEqual(ids);
  await scheduled.close();
  await expireLeases();
  await expect.poll(schedules).toEqual([]);
});

it("comes back after Redis has lost it", async () => {
  const { prefix, deploy, schedules } = setUp();
  const worker = await deploy({ every: "1h", ...RENEWING });
  await untilSwept(worker, 1);
  await untilDrained(redis.client, prefix);
  const swept = worker.logged("sweep finished").length;
  await redis.client.flushall();
  await untilSwept(worker, swept + 1);
  expect(await schedules()).toHaveLength(1);
});
