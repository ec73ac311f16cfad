import type { RunnableConfig } from "@langchain/core/runnables";
import { z } from "zod";
import { delayMs, minutes, optionsObject, withMethods } from "../options.js";
import type { RedisDeltaSaver } from "../saver/redis-delta-saver.js";
import { namesOneServer, server, type WorkerLogger } from "../worker/options.js";
import { RUN_STATUSES } from "./run.js";

/** A compiled graph, or an agent of `createAgent`. */
export interface RunnableGraph {
  // Each graph has its own types of input and chunk, and a run names its graph only when the program runs.
  stream(input: any, config?: any): unknown;
  streamEvents(input: any, config: any): unknown;
  getState(config: RunnableConfig, options?: any): unknown;
  readonly checkpointer?: unknown;
}

const MIB = 1024 * 1024;
const MAX_NAME_LENGTH = 256;
const STREAM_MODES = ["values", "updates", "messages", "custom", "tools", "tasks", "checkpoints", "debug"] as const;

const count = z.number().int().positive();
const name = z.string().min(1).max(MAX_NAME_LENGTH);
const fields = z.custom<Record<string, unknown>>(
  (value) => typeof value === "object" && value !== null && !Array.isArray(value),
  "expected an object",
);
const streamMode = z.enum(STREAM_MODES);
const signal = z.instanceof(AbortSignal).optional();
const owner = z.union([z.string().min(1), z.number(), z.bigint()]).transform(String);

const saver = z.custom<RedisDeltaSaver>(
  (value) => (value as RedisDeltaSaver | undefined)?.keyspace !== undefined,
  "expected a RedisDeltaSaver",
);

export const runsOptions = optionsObject({
  /** Holds the runs. `url` or `client` names the Redis of the queue, which is usually the same. */
  saver,
  ...server,
}).check(namesOneServer);

export const runWorkerOptions = optionsObject({
  /** Holds the runs. `url` or `client` names the Redis of the queue, which is usually the same. */
  saver,
  ...server,
  /** By the names that `start` uses. Each must have `saver` as its checkpointer. */
  graphs: z.record(name, withMethods<RunnableGraph>("stream", "streamEvents", "getState")),
  /** How many runs this worker has at once. */
  concurrency: count.max(10_000).default(50),
  /** How long a dead worker keeps its runs. A live one renews them. */
  leaseMs: count.min(300).max(3_600_000).default(15_000),
  /** A run fails once it has lost this many workers. */
  attempts: count.default(3),
  /** How long `close()` lets runs finish before it hands them back. */
  graceMs: delayMs.nonnegative().default(10_000),
  events: optionsObject({
    /** How many minutes a run's events are kept after its end. */
    keepFor: minutes.default(60),
    /** The most that one run's events take. Past it the older half goes, and one event of over half fails the run. */
    maxBytes: count
      .min(16 * 1024)
      .max(512 * MIB)
      .default(16 * MIB),
  }).prefault({}),
  /** A pino logger, or one like it. By default warnings and errors go to standard output, as JSON. */
  logger: withMethods<WorkerLogger>("debug", "info", "warn", "error").optional(),
})
  .check(namesOneServer)
  .superRefine(({ saver: own, graphs }, context) => {
    const names = Object.keys(graphs);
    if (names.length === 0) context.addIssue({ code: "custom", path: ["graphs"], message: "name at least one" });
    for (const key of names.filter((key) => graphs[key].checkpointer !== own)) {
      context.addIssue({ code: "custom", path: ["graphs", key], message: "its checkpointer must be `saver`" });
    }
  });

export const startOptions = optionsObject({
  /** A name in the workers' `graphs`. */
  graph: name,
  /** As for `graph.stream`: a value, a `Command`, or nothing to go on from the thread's head. */
  input: z.unknown().optional(),
  /** Data only. It names the owner, and with `checkpoint_id` the checkpoint to fork from. */
  configurable: fields.optional(),
  context: z.unknown().optional(),
  metadata: fields.optional(),
  tags: z.array(z.string()).optional(),
  recursionLimit: count.optional(),
  /** What to log. By default, `"updates"`. */
  streamMode: z.union([streamMode.transform((mode) => [mode]), z.array(streamMode).min(1)]).optional(),
  /** Whether to log what subgraphs stream too. */
  subgraphs: z.boolean().optional(),
  /** Logs the events of `streamEvents` v3, in place of `streamMode`. */
  version: z.literal("v3").optional(),
  /** What to do if the thread has runs that have not ended. The last two cancel them. */
  ifBusy: z.enum(["enqueue", "reject", "interrupt", "rollback"]).default("enqueue"),
  /** A repeated id is the same run. By default, a new UUID. */
  runId: name.optional(),
}).refine(
  (given) => given.version === undefined || (given.streamMode === undefined && given.subgraphs === undefined),
  "version takes the place of streamMode and subgraphs",
);

const forOwner = {
  /** Refuses the thread of another owner, with `WRONG_OWNER`. */
  owner: owner.optional(),
};

export const getOptions = optionsObject(forOwner);
export const waitOptions = optionsObject({ ...forOwner, signal });

export const joinOptions = optionsObject({
  ...forOwner,
  signal,
  /** The cursor of the last event that the caller has. */
  after: z.string().nullish(),
});

export const cancelOptions = optionsObject({
  ...forOwner,
  /** Whether to remove what the run has stored. */
  rollback: z.boolean().default(false),
});

export const findOptions = optionsObject({
  status: z.enum(RUN_STATUSES),
  /** Only this owner's threads. */
  owner: owner.optional(),
  /** The most runs on a page. */
  limit: count.max(500).default(20),
  /** From the page before. */
  cursor: z.string().nullish(),
});

export type RunsOptions = z.input<typeof runsOptions>;
export type RunWorkerOptions = z.input<typeof runWorkerOptions>;
export type RunWorkerSettings = z.output<typeof runWorkerOptions>;
export type StartOptions = z.input<typeof startOptions>;
export type GetOptions = z.input<typeof getOptions>;
export type WaitOptions = z.input<typeof waitOptions>;
export type JoinOptions = z.input<typeof joinOptions>;
export type CancelOptions = z.input<typeof cancelOptions>;
export type FindOptions = z.input<typeof findOptions>;
