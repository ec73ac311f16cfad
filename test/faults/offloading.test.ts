// Something happens before each step of a process in turn. A step is a call to Redis, or half of one to the object store.
import { describe, expect, it } from "vitest";
import { collectObjects } from "../../src/transfer/offload/collect.js";
import { MapStore } from "../offload/objects.js";
import { chat, readChat, transcript, wholeHistory } from "../support/graphs.js";
import { threadConfig } from "../support/scripted-thread.js";
import { useKeyspace } from "../support/use-keyspace.js";

const keyspace = useKeyspace();
const SLOW = { timeout: 300_000 };

/** A thread with blocks, a tail and an earlier object, so that no step is left out. */
async function newScene(isOut: boolean) {
  const store = new MapStore();
  const options = { prefix: keyspace.redis.prefix(), ownerKey: "user" };
  const saver = (graceMs?: number) => keyspace.saver({ ...options, offload: { url: store, graceMs } });
  const writer = saver();
  await chat(writer, 0, 2, threadConfig("t", { user: "ann" }));
  await writer.offload("t");
  await chat(writer, 2, 3);
  const history = await wholeHistory(writer);
  if (isOut) await writer.offload("t");
  const sweep = () => collectObjects(saver(0).keyspace);
  const isOffloaded = async () => (await saver().listThreads().next()).value?.offloaded === true;
  return { store, options, saver, history, sweep, isOffloaded };
}

type Scene = Awaited<ReturnType<typeof newScene>>;

/** Runs `work` with `before` ahead of each step. Once that resolves to "die", none of its calls arrives any more. */
async function runInSteps(
  { store, options }: Scene,
  work: (saver) => Promise<unknown>,
  before: (step: number) => unknown,
) {
  let [steps, isDead] = [0, false];
  async function step() {
    if (!isDead && (await before(steps++)) === "die") isDead = true;
    if (isDead) proxy.kill();
    return !isDead;
  }
  const alive = async () => (await step()) || Promise.reject(new Error("killed"));
  const url = {
    async put(name, bytes) {
      await alive();
      await store.put(name, bytes.subarray(0, bytes.length >> 1));
      await alive();
      await store.put(name, bytes);
    },
    get: async (name) => (await alive(), store.get(name)),
    delete: async (name) => (await alive(), store.delete(name)),
    async *list(prefix) {
      await alive();
      yield* store.list(prefix);
    },
  };
  const { saver, proxy } = await keyspace.intercepted(step, { ...options, offload: { url } });
  const error = await work(saver).then(
    () => undefined,
    (reason) => reason,
  );
  proxy.kill();
  return { steps, error, isDead };
}

/** Resolves to the number of steps. */
async function atEachStep(
  isOut: boolean,
  work,
  happen: (scene: Scene) => unknown,
  check: (scene: Scene, run) => Promise<void>,
) {
  for (let at = 0; ; at++) {
    const scene = await newScene(isOut);
    const run = await runInSteps(scene, work, (step) => step === at && happen(scene));
    if (run.steps <= at) return (expect(run.error).toBeUndefined(), at);
    await check(scene, run);
  }
}

const offload = (saver) => saver.offload("t");
const remove = (saver) => saver.deleteThread("t");
const erase = (saver) => saver.deleteThreads({ owner: "ann" });
const REMOVALS = Object.entries({ deletion: remove, erasure: erase });

async function expectGone({ store, saver }: Scene) {
  expect([await readChat(saver()), ...store.objects.keys()]).toEqual([undefined]);
}

/** Nothing is lost, a sweep finds all that is left over, and so does a deletion. */
async function expectTurns(scene: Scene, turns: number) {
  expect(await scene.sweep()).toMatchObject({ foreign: 0 });
  expect(scene.store.objects.size).toBe((await scene.isOffloaded()) ? 1 : 0);
  await chat(scene.saver(), turns, turns + 1);
  await offload(scene.saver());
  expect(await readChat(scene.saver())).toEqual(transcript(turns + 1));
  await remove(scene.saver());
  await expectGone(scene);
}

describe("a process that is killed at any step", SLOW, () => {
  const die = () => "die";

  it.each([
    ["going out", false, offload, 7],
    ["coming back", true, readChat, 3],
  ])("of %s loses nothing", async (_, isOut, work, least) => {
    expect(await atEachStep(isOut, work, die, (scene) => expectTurns(scene, 3))).toBeGreaterThanOrEqual(least);
  });

  it("of going out leaves nothing that a deletion misses", async () => {
    await atEachStep(false, offload, die, async (scene) => (await remove(scene.saver()), expectGone(scene)));
  });

  it.each(REMOVALS)("of %s leaves the whole thread or nothing, and can repeat it", async (_, work) => {
    const steps = await atEachStep(true, work, die, async (scene) => {
      const left = await wholeHistory(scene.saver());
      if (left.length > 0) expect(left).toEqual(scene.history);
      else await expectGone(scene);
      await work(scene.saver());
      await expectGone(scene);
    });
    expect(steps).toBeGreaterThan(6);
  });

  it("after a deletion has overtaken its offload leaves an object that a sweep removes", async () => {
    const scene = await newScene(false);
    const known = [...scene.store.objects.keys()];
    let isDeleted = false;
    scene.store.before("put", async () => (await remove(scene.saver()), (isDeleted = true)));
    await runInSteps(scene, offload, () => isDeleted && "die");
    expect([...scene.store.objects.keys()].filter((name) => !known.includes(name))).toHaveLength(1);
    await collectObjects(scene.saver().keyspace);
    await expectGone(scene);
  });
});

describe("at any step of an offload", SLOW, () => {
  const expectCode = ({ error }, ...codes) => expect([undefined, ...codes]).toContain(error?.code ?? error);

  it.each([
    ["a turn", ({ saver }) => chat(saver(), 3, 4), 4],
    ["a compaction", ({ saver }) => saver().compact("t"), 3],
    ["a sweep", ({ sweep }) => sweep(), 3],
    ["another offload and a turn", async ({ saver }) => (await offload(saver()), chat(saver(), 3, 4)), 4],
  ])("%s loses nothing", async (_, happen, turns) => {
    await atEachStep(
      false,
      offload,
      happen,
      (scene, run) => (expectCode(run, "THREAD_BUSY"), expectTurns(scene, turns)),
    );
  });

  it.each(REMOVALS)("a %s leaves no object", async (_, work) => {
    const check = (scene, run) => (expectCode(run, "THREAD_BUSY", "THREAD_NOT_FOUND"), expectGone(scene));
    await atEachStep(false, offload, ({ saver }) => work(saver()), check);
  });
});

describe.each(REMOVALS)("at any step of %s", SLOW, (_, work) => {
  const unlessGone = (error) => expect(error.code).toMatch(/^THREAD_(NOT_FOUND|BUSY)$/);

  it.each([
    ["an offload", false, ({ saver }) => offload(saver()).catch(unlessGone)],
    ["an offload and a return", false, ({ saver }) => offload(saver()).then(() => readChat(saver()), unlessGone)],
    ["a return", true, ({ saver }) => readChat(saver())],
  ])("%s leaves no object", async (_name, isOut, happen) => {
    await atEachStep(isOut, work, happen, (scene, { error }) => (expect(error).toBeUndefined(), expectGone(scene)));
  });
});
