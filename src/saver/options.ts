import type { SerializerProtocol } from "@langchain/langgraph-checkpoint";
import { z } from "zod";
import { anySaver } from "../migrate/options.js";
import { delayMs, minutes, optionsObject, withMethods } from "../options.js";
import { connectionOptions } from "../redis/options.js";
import { offloadSettings } from "./offload-options.js";

const MIB = 1024 * 1024;

export const saverOptions = optionsObject({
  /** Every key starts with it. */
  prefix: z
    .string()
    .min(1)
    .regex(/^[^{}\p{Cs}]*$/u, "must not contain braces, which would put every thread in one Cluster slot")
    .default("langgraph"),
  /** A thread expires, as a whole, after this many idle minutes. */
  defaultTTL: minutes.optional(),
  /** Whether reading a thread counts as using it. */
  refreshOnRead: z.boolean().default(false),
  /** All content goes through it before it leaves the process. */
  serde: withMethods<SerializerProtocol>("dumpsTyped", "loadsTyped").optional(),
  /** What the process keeps of the threads it has used, so that it sends and fetches only what is new. */
  cache: z
    .union([z.boolean(), optionsObject({ maxBytes: z.number().int().positive().optional() })])
    .default(true)
    .transform((cache) => {
      if (cache === false) return { maxBytes: 0 };
      return { maxBytes: (cache === true ? undefined : cache.maxBytes) ?? 128 * MIB };
    }),
  /** A call past one of these is refused before anything is written. */
  limits: optionsObject({
    /** Of one channel's value or one write, counting a character as a byte. Three times the most fits in one reply. */
    maxValueBytes: z
      .number()
      .int()
      .positive()
      .max(160 * MIB)
      .default(128 * MIB),
    /** How deeply objects may nest. */
    maxDepth: z.number().int().min(4).max(1000).default(256),
    /** Of a thread, checkpoint or task id, a namespace, a task path or a channel name, in characters. */
    maxIdLength: z.number().int().min(36).default(8192),
  }).prefault({}),
  /** How long a call may wait on Redis, retries included. */
  timeoutMs: delayMs.positive().default(10_000),
  /** A write is acknowledged only once this many replicas hold it. */
  minReplicas: z.number().int().nonnegative().default(0),
  /** Queues a thread for compaction each time it has gained `after` checkpoints. */
  compaction: optionsObject({
    queue: withMethods<{ enqueue(threadId: string): Promise<unknown> }>("enqueue"),
    after: z.number().int().positive().default(200),
  }).optional(),
  /** The field of `config.configurable` or `config.context` that names the user whom a run is for, such as `"user_id"`. */
  ownerKey: z.string().min(1).optional(),
  /** For how many minutes writes to an erased thread are refused. It must be longer than any run. */
  erasedTTL: minutes.default(24 * 60),
  /** Where `offload()` puts idle threads, and where the next read or write fetches them from. */
  offload: offloadSettings.optional(),
  /** Prunes each thread as it is written, every so many checkpoints, to its newest `keepTurns` turns. */
  retention: optionsObject({ keepTurns: z.number().int().positive() }).optional(),
  /** The saver that held the threads until now. Each is migrated in, whole, the first time it is used. */
  migrateFrom: anySaver.optional(),
});

export const urlOptions = optionsObject({
  ...saverOptions.shape,
  /** How to reach the servers that the URL names: Cluster, Sentinel, TLS, credentials that rotate. */
  connection: connectionOptions.optional(),
});

export const lockOptions = optionsObject({
  /** How long to wait for another holder. */
  waitMs: delayMs.nonnegative().default(30_000),
  /** How long a crashed holder keeps the lock. A live one renews it. */
  leaseMs: delayMs.min(50).default(10_000),
});

const signal = z.instanceof(AbortSignal).optional();

export const compactOptions = optionsObject({
  /** Stops the work between two steps. What is done by then stays done. */
  signal,
});

export const pruneOptions = optionsObject({
  /** Keep this many of the newest checkpoints. */
  keepLast: z.number().int().positive().optional(),
  /** Keep the checkpoints of this many of the newest turns. A turn is one run of the root graph. */
  keepTurns: z.number().int().positive().optional(),
  /** Remove only checkpoints made before this date, or more than this many minutes ago. */
  olderThan: z.union([z.date(), z.number().nonnegative()]).optional(),
  /** Report what would go, and change nothing. */
  dryRun: z.boolean().default(false),
  /** Stops the work before it commits. */
  signal,
}).refine(
  ({ keepLast, keepTurns, olderThan }) => (keepLast ?? keepTurns ?? olderThan) !== undefined,
  "give keepLast, keepTurns or olderThan",
);

export const changesOptions = optionsObject({
  /** The `cursor` of the last checkpoint that was handled. By default it starts at the oldest. */
  after: z.string().optional(),
  /** Wait for more checkpoints, instead of ending at the newest. */
  follow: z.boolean().default(false),
  /** With `false`, `changes` is left out and no value is opened. */
  values: z.boolean().default(true),
  /** Ends the loop, which throws the signal's reason. */
  signal,
});

export const rewriteOptions = optionsObject({
  /** Maps every string value. It must give the same result for the same string. */
  text: z.custom<(text: string) => string>((value) => typeof value === "function", "expected a function").optional(),
  /** Let the serde change values that were stored without it, such as a `Date` to text. */
  acceptLoss: z.boolean().default(false),
  /** Report what it would do, and change nothing. */
  dryRun: z.boolean().default(false),
  /** Stops the work before it commits. */
  signal,
});

export const offloadOptions = optionsObject({
  /** Leave the thread in Redis if it is locked, or was written or came back less than this many minutes ago. */
  idleFor: minutes.or(z.literal(0)).optional(),
  /** Stops the work before it commits. */
  signal,
});

export const copyOptions = optionsObject({
  /** Replace the target if it exists. */
  overwrite: z.boolean().default(false),
});

export type CompactOptions = z.input<typeof compactOptions>;
export type PruneOptions = z.input<typeof pruneOptions>;
export type ChangesOptions = z.input<typeof changesOptions>;
export type RewriteOptions = z.input<typeof rewriteOptions>;
export type OffloadOptions = z.input<typeof offloadOptions>;
export type CopyOptions = z.input<typeof copyOptions>;
export type RedisDeltaSaverOptions = z.input<typeof saverOptions>;
export type FromUrlOptions = z.input<typeof urlOptions>;
export type LockOptions = z.input<typeof lockOptions>;
export type Settings = z.output<typeof urlOptions>;
