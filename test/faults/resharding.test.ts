import { describe, expect, it, onTestFinished } from "vitest";
import { readBacklog } from "../../src/worker/backlog.js";
import { createCompactionQueue } from "../../src/worker/index.js";
import { collect } from "../support/collect.js";
import { keysOf } from "../support/inspect-redis.js";
import { startCluster } from "../support/servers/redis-cluster.js";
import { until } from "../support/servers/redis-node.js";
import { putValues, threadConfig } from "../support/scripted-thread.js";
import {
  borrow,
  failureOf,
  forSuite,
  names,
  newPrefix,
  OLD_AND_NEW,
  open,
  openImpatient,
  PATIENT_MS,
} from "./support/fixtures.js";
import { startLoad, turnsOf } from "./support/ledger.js";
import { persistently } from "./support/persistently.js";
import { startWorker } from "./support/start-worker.js";
import { takeTurn } from "./support/workload.js";

describe.each(OLD_AND_NEW)("a Cluster of %s", (flavor) => {
  const cluster = forSuite(() => startCluster({ flavor }));

  /** Starts to move a thread's slot to the next shard. */
  async function beginMove(threadId: string) {
    const { slot, owner } = await cluster.placeOf(threadId);
    return cluster.beginMove(slot, owner, cluster.nodes[(cluster.nodes.indexOf(owner) + 1) % 3]);
  }

  it("is resharded under load with no failed turn, while the worker compacts", async () => {
    const prefix = newPrefix();
    const worker = await startWorker(cluster, prefix, { leaseMs: 3000, attempts: 100 });
    const options = { prefix, compaction: { queue: worker.queue, after: 6 } };
    const [plain, locked] = [names(3, "plain"), names(3, "locked")];
    const loads = [
      startLoad(await open(cluster, options), plain),
      startLoad(borrow(cluster.client({ enableAutoPipelining: true }), options), locked, { locked: true }),
    ];
    for (let round = 0; round < 3; round++) {
      const compacted = worker.compacted.length;
      // The last is the hash tag of the queue.
      for (const id of [...plain, ...locked, "%queue"]) await (await beginMove(id))();
      await Promise.all(loads.map((load) => load.progress()));
      await until(() => worker.compacted.length > compacted);
    }
    const reader = await open(cluster, { prefix });
    await Promise.all(loads.map((load) => load.finish(reader)));
    expect(worker.failures).toEqual([]);
  });

  /** Runs `work` while a slot is on the move, for longer than a client with two redirections would wait. */
  async function duringMove(threadId: string, work: () => Promise<unknown>, calls = 1) {
    const refusals = async () => {
      const stats = await Promise.all(cluster.nodes.map(({ admin }) => admin.info("errorstats")));
      return [...stats.join().matchAll(/TRYAGAIN:count=(\d+)/g)].reduce((sum, [, count]) => sum + Number(count), 0);
    };
    const before = await refusals();
    const complete = await beginMove(threadId);
    const working = work();
    await Promise.race([working, until(async () => (await refusals()) > before + 4 * calls)]).finally(complete);
    await working;
  }

  it("holds a turn back while its slot is on the move", async () => {
    const saver = borrow(cluster.client({ maxRedirections: 2 }), { prefix: newPrefix() });
    await takeTurn(saver, "t", "before");
    await duringMove("t", () => takeTurn(saver, "t", "during"));
    expect(await turnsOf(saver, "t")).toEqual(["before", "during"]);
  });

  it("holds calls to the queue back while its slot is on the move", async () => {
    const [client, prefix] = [cluster.client({ maxRedirections: 2 }), newPrefix()];
    const queue = createCompactionQueue({ client, prefix, timeoutMs: PATIENT_MS });
    onTestFinished(() => queue.close().then(() => client.disconnect()));
    await queue.enqueue("before");
    await duringMove("%queue", () => Promise.all(names(3).map((id) => queue.enqueue(id))), 3);
    expect(await persistently(() => readBacklog(client, prefix))).toMatchObject({ waiting: 4 });
  });

  it("spreads threads evenly, and lists those of every shard", async () => {
    const prefix = newPrefix();
    const saver = await open(cluster, { prefix });
    const ids = names(600);
    await Promise.all(ids.map((id) => putValues(saver, threadConfig(id), { n: 1 })));
    const counts = await Promise.all(cluster.nodes.map(async ({ admin }) => (await keysOf(admin, prefix)).length));
    expect(Math.min(...counts)).toBeGreaterThan(0.7 * Math.max(...counts));
    const reader = borrow(cluster.client({ lazyConnect: true }), { prefix });
    expect((await collect(reader.listThreads())).map(({ threadId }) => threadId).toSorted()).toEqual(ids.toSorted());
    const tuples = await collect(reader.list({}));
    expect(tuples.map(({ config }) => config.configurable.thread_id).toSorted()).toEqual(ids.toSorted());
  });

  it("lists a thread that moves to a shard which the listing has passed", async () => {
    const saver = await open(cluster, { prefix: newPrefix() });
    const ids = names(60);
    await Promise.all(ids.map((id) => putValues(saver, threadConfig(id), { n: 1 })));
    const listed = [];
    for await (const { config } of saver.list({})) {
      if (listed.push(config.configurable.thread_id) > 1) continue;
      const passed = (await cluster.placeOf(listed[0])).owner;
      for (const id of ids.slice(0, 20)) {
        const { slot, owner } = await cluster.placeOf(id);
        if (owner !== passed) await (await cluster.beginMove(slot, owner, passed))();
      }
    }
    expect(listed.toSorted()).toEqual(ids.toSorted());
  });

  it("names a slot whose move is stuck, and does not list without it", async () => {
    const saver = await openImpatient(cluster, 3000, { prefix: newPrefix() });
    const { slot } = await cluster.placeOf("stuck");
    const complete = await beginMove("stuck");
    const error = await failureOf(collect(saver.listThreads())).finally(complete);
    expect(error).toMatchObject({ code: "TIMEOUT", message: expect.stringContaining(`Slot ${slot} is being moved`) });
  });
});
