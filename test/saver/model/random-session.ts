import { Command } from "@langchain/langgraph";
import { expect } from "vitest";
import { collect } from "../../support/collect.js";
import { comparable, eachComparable } from "../../support/comparable.js";
import { encryptingSerde } from "../../support/encrypting-serde.js";
import { type Random, seededRandom } from "../../support/seeded-random.js";
import { declaredChannels, declaredUpdate, TWINS } from "./declared-channels.js";
import { PLANNED_FAILURE, randomGraph } from "./random-graph.js";
import { additiveUpdate, mutateInPlace, soleUpdate } from "./random-updates.js";
import { expectSame, Ledger, TeeSaver } from "./tee-saver.js";

const THREAD = "thread";
const HEAD = { configurable: { thread_id: THREAD } };

/** One thread, served by several savers and shadowed by a `MemorySaver`. All choices follow from the seed. */
export class RandomSession {
  /** What has been done, for the failure message. */
  readonly trace: string[] = [];
  readonly random: Random;
  readonly ledger: Ledger;
  readonly threadId = THREAD;
  /** For each run so far, the id of the newest root checkpoint before it. A copy may count as a run, so it is noted too. */
  readonly beforeRuns: string[] = [];
  readonly #options;
  readonly #savers;
  readonly #snapshotEvery: number;
  #switched = false;
  #actions = 0;
  /**
   * Resuming an old checkpoint adds writes to it, which LangGraph then replays into a `DeltaChannel` on the other
   * branches too, on any saver. From then on that channel is held to `MemorySaver` alone, not to its twin.
   */
  #resumedOld = false;

  /** @param connect Returns a new saver on this session's prefix. */
  constructor(
    private readonly seed: string,
    private readonly declares: boolean,
    readonly connect: (options?: object) => any,
  ) {
    this.random = seededRandom(seed);
    this.#options = this.random.chance(0.25) ? { serde: encryptingSerde() } : {};
    this.#snapshotEvery = this.random.pick([2, 5, 100]);
    const caches = [{}, {}, { cache: { maxBytes: this.random.pick([2000, 20_000]) } }, { cache: false }];
    this.#savers = caches.map((cache) => connect({ ...this.#options, ...cache }));
    const channels = this.#channels();
    this.ledger = new Ledger((name, chain) => channels[name].fromCheckpoint(chain).get());
    if (this.#options.serde) this.trace.push("encrypted");
  }

  get isEncrypted() {
    return this.#options.serde !== undefined;
  }

  #channels(switched = true) {
    return this.declares ? declaredChannels(this.#snapshotEvery, switched) : undefined;
  }

  #compile(checkpointer, action: number | string = "read") {
    return randomGraph(this.seed, action, this.#channels(this.#switched)).compile({ checkpointer });
  }

  #graph() {
    return this.#compile(new TeeSaver(this.someSaver(), this.ledger), this.#actions++);
  }

  coldSaver() {
    return this.connect(this.#options);
  }

  /** Mostly the same saver, so that there are warm caches as well as stale and empty ones. */
  someSaver() {
    if (this.random.chance(0.4)) return this.#savers[0];
    return this.random.chance(0.2) ? this.coldSaver() : this.random.pick(this.#savers);
  }

  roots() {
    return this.ledger.kept(THREAD, "");
  }

  #noteRun() {
    this.beforeRuns.push(this.roots()[0]?.configurable.checkpoint_id ?? "");
  }

  #input() {
    const { random } = this;
    return { ...additiveUpdate(random), ...(this.declares && declaredUpdate(random)), fuel: random.int(1, 3) };
  }

  async #run(name: string, graph, input, config) {
    const durability = this.random.pick(["sync", "async", "exit"]);
    const scribble = seededRandom(this.seed, this.#actions, "scribble");
    this.trace.push(`${name} (${durability})`);
    this.#noteRun();
    try {
      mutateInPlace(scribble, await graph.invoke(input, { ...config, durability, recursionLimit: 100 }));
    } catch (error) {
      if (error.message !== PLANNED_FAILURE) throw error;
    }
    await this.ledger.settled();
  }

  /** Resumes what is paused or failed, and otherwise sends new input. */
  async turn(config = HEAD, name = "turn") {
    const graph = this.#graph();
    const { next, tasks } = await graph.getState(config);
    const interrupts = tasks.flatMap((task) => task.interrupts).filter((_, at) => at === 0 || this.random.chance(0.6));
    if (next.length === 0 || this.random.chance(0.15)) return this.#run(`${name}: input`, graph, this.#input(), config);
    if (interrupts.length === 0) return this.#run(`${name}: continue`, graph, null, config);
    this.#resumedOld ||= config !== HEAD;
    const resume = Object.fromEntries(interrupts.map(({ id }) => [id, this.random.text(this.random.pick([3, 200]))]));
    return this.#run(`${name}: resume`, graph, new Command({ resume }), config);
  }

  async #update(config, name: string) {
    const graph = this.#graph();
    const { values } = await graph.getState(config);
    // A message that is only a pending write gets a new id at each read, on any saver, so an update cannot name it.
    const stored: any = (await this.ledger.memory.getTuple(config))?.checkpoint.channel_values.messages ?? [];
    values.messages &&= values.messages.filter(({ id }) => stored.some((message) => message.id === id));
    if (this.random.chance(0.3)) mutateInPlace(this.random, values);
    const update = { ...soleUpdate(this.random, values), ...(this.declares && declaredUpdate(this.random, values)) };
    this.trace.push(name);
    await graph.updateState(config, { ...update, fuel: 1 }, "right");
  }

  async #copy(config) {
    this.trace.push("copy");
    this.#noteRun();
    await this.#graph().updateState(config, undefined, "__copy__");
  }

  async #race(config) {
    await Promise.all([1, 2].map((runner) => this.#run(`race ${runner}`, this.#graph(), this.#input(), config)));
  }

  /** One thing that an application might do next. */
  async act() {
    const { random } = this;
    if (this.declares && !this.#switched && this.#actions > 1 && random.chance(0.3)) {
      this.#switched = true;
      this.trace.push("switch to declared channels");
    }
    const old = random.pick(this.roots());
    if (!old) return random.chance(0.15) ? this.#update(HEAD, "update an unused thread") : this.turn();
    const from = `checkpoint ${this.roots().length - this.roots().findIndex((root) => sameId(root, old))}`;
    await random.pick([
      ...Array(7).fill(() => this.turn()),
      ...Array(2).fill(() => this.turn(old, `fork ${from}`)),
      () => this.#update(HEAD, "update"),
      () => this.#update(old, `update ${from}`),
      () => this.#copy(random.pick([old, old, this.roots().at(-1)])),
      // Racing runs write a DeltaChannel's input under one task id, and each store may keep a different first write.
      () => (this.declares ? this.turn() : this.#race(old)),
    ])();
  }

  /** Reads a few checkpoints through some saver, which leaves its cache on other branches than the head's. */
  async checkSome() {
    const kept = this.ledger.kept(THREAD);
    for (const config of [HEAD, this.random.pick(kept), this.random.pick(kept)]) {
      const [actual, expected] = [await this.someSaver().getTuple(config), await this.ledger.memory.getTuple(config)];
      this.ledger.expectTuple(actual, expected, "getTuple");
      if (!this.declares) mutateInPlace(this.random, actual.checkpoint.channel_values);
    }
    // By id: without one, getState applies pending writes, and gives their messages new ids each time.
    if (this.declares) await this.checkStates(this.roots().slice(0, 1));
  }

  /** Every kept checkpoint, warm and cold, listed and fetched, and the state that a graph rebuilds from it. */
  async checkAll() {
    const kept = this.ledger.kept(THREAD);
    const expected = await Promise.all(kept.map((config) => this.ledger.memory.getTuple(config)));
    for (const [name, saver] of Object.entries({ warm: this.#savers[0], cold: this.coldSaver() })) {
      const listed = await collect<any>(saver.list(HEAD));
      expect(listed.map(({ checkpoint }) => checkpoint.id)).toEqual(expected.map(({ checkpoint }) => checkpoint.id));
      listed.forEach((tuple, at) => this.ledger.expectTuple(tuple, expected[at], `${name} list, item ${at}`));
    }
    for (const [at, config] of kept.entries()) {
      this.ledger.expectTuple(await this.coldSaver().getTuple(config), expected[at], `cold getTuple, item ${at}`);
    }
    await this.checkStates(this.roots().filter((_, at) => at < 3 || this.random.chance(0.3)));
  }

  async checkStates(configs) {
    const [graph, reference] = [this.#compile(this.someSaver()), this.#compile(this.ledger.memory)];
    for (const config of configs) {
      const [actual, expected] = await Promise.all(
        [graph, reference].map((g) => g.getState(config, { subgraphs: true })),
      );
      expectSame(comparableState(actual), comparableState(expected), "getState");
      for (const [plain, twins] of this.declares ? Object.entries(TWINS) : []) {
        for (const twin of twins.filter((name) => !(this.#resumedOld && name.includes("Delta")))) {
          expectSame(comparable(actual.values[twin]), comparable(actual.values[plain]), twin);
        }
      }
    }
  }
}

const sameId = (a, b) => a.configurable.checkpoint_id === b.configurable.checkpoint_id;

/** Only a paused subgraph is part of a checkpoint's state: pruning may remove a finished one. */
function comparableState({ values, next, tasks }) {
  const comparableTask = ({ id, name, interrupts, result, state }) => ({
    id,
    name,
    interrupts,
    result: result && eachComparable(result),
    state: interrupts.length > 0 && result === undefined && state?.values ? comparableState(state) : undefined,
  });
  return { values: eachComparable(values), next, tasks: tasks.map(comparableTask) };
}
