// Several processes, a worker and one Redis, all at once and all failing. SEED picks another run, and STEPS a longer one.
// A seed fixes what is tried, but not how the attempts interleave.
import { setTimeout as sleep } from "node:timers/promises";
import { expect, it, onTestFinished } from "vitest";
import { RedisDeltaSaver } from "../../src/index.js";
import { createCompactionWorker } from "../../src/worker/index.js";
import { collect } from "../support/collect.js";
import { readableText } from "../support/inspect-redis.js";
import { intercept } from "../support/intercept.js";
import { threadConfig } from "../support/scripted-thread.js";
import { type Random, seededRandom } from "../support/seeded-random.js";
import { startNode, until } from "../support/servers/redis-node.js";
import { startWorker } from "../worker/rig.js";
import { forTest, open, PATIENT_MS } from "./support/fixtures.js";
import { Oracle } from "./support/oracle.js";
import { graphOn, takeTurn } from "./support/workload.js";

const SEED = process.env.SEED ?? "soak";
const STEPS = Number(process.env.STEPS ?? 500);
const [PROCESSES, CALLERS, OWNERS] = [3, 5, 3];
/** What a live process may be told because another call got in its way. */
const CONTENTION = ["THREAD_CONFLICT", "THREAD_BUSY", "LOCK_LOST"];
const ERASURE = ["THREAD_ERASED", "THREAD_NOT_FOUND"];

/** Redis, the object store, and processes that reach them until they are killed. */
async function deploy() {
  const server = await forTest(startNode({ args: ["--appendonly", "yes", "--appendfsync", "always"] }));
  const objects = new Map<string, Uint8Array>();
  const seen: Record<string, number> = {};
  const count = (event: string) => void (seen[event] = (seen[event] ?? 0) + 1);
  const world = { server, objects, seen, count, isCalm: false, failures: [] as unknown[], storeFor, startProcess };
  let started = 0;

  /** A call that has left its process takes effect even if the process dies meanwhile. */
  function storeFor(isDead = () => false, pause = async () => {}) {
    const call = (effect) => async (name: string, bytes?: Uint8Array) => {
      if (isDead()) throw new Error("The process is dead");
      await pause();
      return effect(name, bytes);
    };
    const list = call((prefix) => [...objects.keys()].filter((name) => name.startsWith(prefix)));
    return {
      put: call((name, bytes) => void objects.set(name, Uint8Array.from(bytes))),
      get: call((name) => objects.get(name)),
      delete: call((name) => void objects.delete(name)),
      async *list(prefix: string) {
        yield* await list(prefix);
      },
    };
  }

  /** To Redis, a connection that ends in the middle of the work and never comes back is a process that was killed. */
  async function startProcess() {
    const random = seededRandom(SEED, "process", started++);
    const proxy = await intercept(server, async ({ send }) => {
      if (world.isCalm) return;
      if (random.chance(0.02)) await sleep(random.int(1, 40));
      if (!random.chance(0.015)) return;
      // The reply is lost, or else the request. A reply may never come, since Redis is killed too.
      if (random.chance(0.5)) await Promise.race([send(), sleep(100)]);
      own.isDead ||= random.chance(0.25);
      const fault = own.isDead ? "kill" : "cut";
      count(fault);
      proxy[fault]();
    });
    const store = storeFor(
      () => own.isDead,
      () => sleep(random.int(0, 20)),
    );
    const own = { isDead: false, client: proxy.client, random, offload: { url: store }, timeoutMs: PATIENT_MS };
    return own;
  }
  return world;
}

/** Gives a process that `start` made, and a new one once that has been killed. */
function supervised<Process extends { isDead: boolean }>(start: () => Promise<Process>) {
  let current: Promise<Process> | undefined;
  return () => (current = current?.then((last) => (last.isDead ? start() : last)) ?? start());
}

it(
  `loses no acknowledged turn and keeps nothing that was erased, with the seed ${SEED}`,
  { timeout: 600_000 },
  async () => {
    const world = await deploy();
    const { server, objects, seen, count } = world;
    // The queue is in another database, so that the threads' one can be searched whole.
    const upkeep = { queue: { url: `${server.url}/1` }, every: "1s", leaseMs: 1000 };

    const applications = Array.from({ length: PROCESSES }, () =>
      supervised(async () => {
        const own = await world.startProcess();
        const { client, offload, timeoutMs, random } = own;
        const options = {
          offload,
          timeoutMs,
          ownerKey: "user",
          retention: { keepTurns: 2 },
          cache: random.chance(0.8),
        };
        return Object.assign(own, { saver: new RedisDeltaSaver(client, options) });
      }),
    );
    const closing = [];
    const worker = supervised(async () => {
      const own = await world.startProcess();
      const { client, offload, timeoutMs } = own;
      const logger = {
        debug() {},
        warn() {},
        info: (_, message) => message.startsWith("thread ") && count("job"),
        error(fields, message) {
          if (message === "job failed" && !own.isDead && !ERASURE.includes(fields.code)) world.failures.push(fields);
        },
      };
      const policy = { idle: "200ms", after: 20, offloadAfter: "500ms", retention: { keepTurns: 4 }, attempts: 100 };
      // One that meets the restart of Redis is started again.
      const running = await createCompactionWorker({ ...upkeep, ...policy, client, offload, timeoutMs, logger }).catch(
        () => void (own.isDead = true),
      );
      const close = () => running?.close();
      client.once("end", () => closing.push(close()));
      onTestFinished(close);
      return Object.assign(own, { close });
    });

    const everyThread: Oracle[] = [];
    function newOwner(): Oracle[] {
      const owner = `owner-${everyThread.length / 2}`;
      everyThread.push(new Oracle(`${owner}-a`, owner), new Oracle(`${owner}-b`, owner));
      return everyThread.slice(-2);
    }
    const owners = Array.from({ length: OWNERS }, newOwner);

    async function turn(saver, thread: Oracle, random: Random) {
      const [label, { fate }] = [thread.begin(), thread];
      const durability = random.pick(["sync", "async", "exit"]);
      const take = () => takeTurn(saver, thread.id, label, { user: thread.owner }, durability);
      await (random.chance(0.5) ? saver.withLock(thread.id, take, { leaseMs: 500, waitMs: PATIENT_MS }) : take());
      expect(fate, `${label} was acknowledged`).not.toBe("erased");
      thread.acknowledged.push(label);
      count("turn");
    }

    async function read(saver, thread: Oracle) {
      const owed = [...thread.acknowledged];
      const { values } = await graphOn(saver).getState(threadConfig(thread.id));
      if (thread.fate === "kept") thread.expectHead(values, owed);
    }

    async function history(saver, thread: Oracle, random: Random) {
      for await (const { values } of graphOn(saver).getStateHistory(threadConfig(thread.id), { limit: 15 })) {
        thread.expectPossible(values);
        await sleep(random.int(0, 20));
      }
    }

    async function offload(saver, { id, acknowledged }: Oracle) {
      if (acknowledged.length > 0 && (await saver.offload(id)).offloaded) count("offload");
    }

    async function compact(saver, { id }: Oracle) {
      if ((await saver.compact(id)).checkpoints > 0) count("compaction");
    }

    async function prune(saver, { id }: Oracle, random: Random) {
      const policy = random.pick([{ keepLast: 1 }, { keepTurns: 1 }, { keepTurns: 3 }]);
      if ((await saver.prune(id, policy)).removed > 0) count("prune");
    }

    /** As an application does, it repeats an erasure until one is acknowledged. The first owner stays, and grows. */
    async function erase(random: Random, index: number) {
      const at = random.int(1, OWNERS - 1);
      const threads = owners[at];
      // An erasure does not bar an id that had no thread.
      if (threads.some(({ acknowledged, fate }) => acknowledged.length === 0 || fate !== "kept")) return;
      for (const thread of threads) thread.fate = "being erased";
      const rivals = [offload, random.pick([turn, read, prune])].map((action, which) =>
        attempt(action, random.pick(threads), seededRandom(SEED, "rival", index, which)),
      );
      await sleep(random.int(0, 40));
      const isByOwner = random.chance(0.6);
      for (let isDone = false; !isDone;) {
        const application = await random.pick(applications)();
        const { saver } = application;
        const erasing = isByOwner
          ? saver.deleteThreads({ owner: threads[0].owner })
          : Promise.all(threads.map(({ id }) => saver.deleteThread(id, { final: true })));
        isDone = await erasing.then(
          () => true,
          (error) => (application.isDead ? false : Promise.reject(error)),
        );
      }
      for (const thread of threads) thread.fate = "erased";
      owners[at] = newOwner();
      count("erasure");
      await Promise.all(rivals);
    }

    async function attempt(action, thread: Oracle, random: Random) {
      const application = await random.pick(applications)();
      await action(application.saver, thread, random).catch((error) => {
        const isExcused = CONTENTION.includes(error.code) || (thread.fate !== "kept" && ERASURE.includes(error.code));
        if (error.name !== "AssertionError" && (isExcused || application.isDead)) return;
        world.failures.push(new Error(`${action.name} on ${thread.id}: ${error.message}`, { cause: error }));
      });
    }

    const actions = [...Array(11).fill(turn), read, read, history, history, offload, offload, compact, prune];
    async function step(index: number) {
      const random = seededRandom(SEED, "step", index);
      await worker();
      if (index === STEPS >> 1) return server.kill().then(server.restart);
      if (random.chance(0.07)) return erase(random, index);
      return attempt(random.pick(actions), random.pick(random.chance(0.1) ? everyThread : owners.flat()), random);
    }

    let next = 0;
    const needed = ["turn", "cut", "kill", "offload", "compaction", "prune", "erasure", "job"];
    const caller = async () => {
      while (world.failures.length === 0 && (next < STEPS || needed.some((event) => !seen[event]))) {
        await step(next++).catch((error) => world.failures.push(error));
      }
    };
    await Promise.all(Array.from({ length: CALLERS }, caller));
    world.isCalm = true;
    for (const application of applications) await (await application()).saver.end();
    await (await worker()).close();
    await Promise.all(closing);
    if (process.env.SEED) console.log(seen);
    for (const failure of world.failures) if (failure instanceof Error) throw failure;
    expect(world.failures).toEqual([]);

    // What a killed process was uploading at an erasure is left to the next sweep.
    const calm = { offload: { url: world.storeFor() } };
    const sweeper = await startWorker({ ...upkeep, ...calm, url: server.url });
    await until(() => sweeper.logged("sweep finished").length > 0);
    await sweeper.close();

    const reader = await open(server, calm);
    const erased = everyThread.filter(({ fate }) => fate === "erased");
    const kept = everyThread.filter(({ fate, acknowledged }) => fate === "kept" && acknowledged.length > 0);
    const objectsOf = ({ id }: Oracle) => [...objects.keys()].filter((name) => name.endsWith(id));
    for (const thread of kept) {
      expect(await reader.verify(thread.id), thread.id).toMatchObject({ ok: true });
      await reader.offload(thread.id);
      expect(objectsOf(thread)).not.toEqual([]);
      thread.expectHead((await graphOn(reader).getState(threadConfig(thread.id))).values);
      const { threads } = await reader.findThreads({ owner: thread.owner });
      expect(threads.map(({ threadId }) => threadId)).toContain(thread.id);
    }
    const text = await readableText(server.admin, "langgraph");
    const listed = (await collect<any>(reader.listThreads())).map(({ threadId }) => threadId);
    // The search that finds nothing of an erased thread does find the others.
    for (const thread of kept) expect(thread.tracesIn(text)).toEqual(expect.arrayContaining(thread.acknowledged));
    for (const thread of erased) {
      expect([thread.tracesIn(text), objectsOf(thread), listed.includes(thread.id)], thread.id).toEqual([
        [],
        [],
        false,
      ]);
    }
  },
);
