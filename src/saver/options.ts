import type { ConnectionOptions as TlsOptions } from "node:tls";
import type { BaseCheckpointSaver, SerializerProtocol } from "@langchain/langgraph-checkpoint";
import { z } from "zod";
import { quote, RedisDeltaError } from "../errors.js";

const MIB = 1024 * 1024;
/** The longest delay that Node's timers take. */
const MAX_DELAY_MS = 2 ** 31 - 1;
const MINUTES_IN_100_YEARS = 100 * 365 * 24 * 60;

/** `z.strictObject`, typed so that each option's comment reaches the built declarations, and with them users' editors. */
export function optionsObject<Shape extends z.ZodRawShape>(shape: Shape): z.ZodObject<Shape, z.core.$strict> {
  return z.strictObject(shape);
}

/** An object that is checked for its methods and passed on as it is. */
export function withMethods<Type>(...methods: string[]): z.ZodType<Type, Type> {
  const has = (value: unknown): boolean =>
    methods.every((method) => typeof (value as Record<string, unknown> | undefined)?.[method] === "function");
  return z.custom<Type>(has, `expected an object with the methods ${methods.join(", ")}`);
}

export const anySaver = withMethods<BaseCheckpointSaver<string | number>>("getTuple", "list", "put", "putWrites");
export const minutes = z.number().positive().max(MINUTES_IN_100_YEARS);
const delayMs = z.number().int().max(MAX_DELAY_MS);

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
  /** What the process keeps of the threads it has used, so that it moves only what is new. */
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
  /** How long a call may take, retries included. */
  timeoutMs: delayMs.positive().default(10_000),
  /** A write is acknowledged only once this many replicas hold it. */
  minReplicas: z.number().int().nonnegative().default(0),
  /** Queues a thread for compaction each time it has gained `after` checkpoints. */
  compaction: optionsObject({
    queue: withMethods<{ enqueue(threadId: string): Promise<unknown> }>("enqueue"),
    after: z.number().int().positive().default(200),
  }).optional(),
  /** The saver that held the threads until now. Each is moved in, whole, the first time it is used. */
  migrateFrom: anySaver.optional(),
});

export const connectionOptions = optionsObject({
  /** The URL names one or more nodes of a Cluster. */
  cluster: z.boolean().optional(),
  /** The URL names one or more Sentinels; its user and password are those of the primary. */
  sentinel: optionsObject({
    name: z.string().min(1),
    username: z.string().optional(),
    password: z.string().optional(),
  }).optional(),
  /** Options of `tls.connect`, such as a private `ca`. Giving any turns TLS on. */
  tls: z.custom<TlsOptions>((value) => typeof value === "object" && value !== null, "expected an object").optional(),
});

export const urlOptions = optionsObject({
  ...saverOptions.shape,
  /** How to reach the servers that the URL names: Cluster, Sentinel, TLS. */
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
  /** Remove only checkpoints made before this date, or more than this many minutes ago. */
  olderThan: z.union([z.date(), z.number().nonnegative()]).optional(),
  /** Report what would go, and change nothing. */
  dryRun: z.boolean().default(false),
  /** Stops the work before it commits. */
  signal,
}).refine(({ keepLast, olderThan }) => (keepLast ?? olderThan) !== undefined, "give keepLast, olderThan or both");

export const copyOptions = optionsObject({
  /** Replace the target if it exists. */
  overwrite: z.boolean().default(false),
});

export type CompactOptions = z.input<typeof compactOptions>;
export type PruneOptions = z.input<typeof pruneOptions>;
export type CopyOptions = z.input<typeof copyOptions>;
export type RedisDeltaSaverOptions = z.input<typeof saverOptions>;
export type FromUrlOptions = z.input<typeof urlOptions>;
export type LockOptions = z.input<typeof lockOptions>;
export type Settings = z.output<typeof saverOptions>;

function describe(issue: z.core.$ZodIssue, path: readonly PropertyKey[] = []): string {
  const at = [...path, ...issue.path];
  if (issue.code === "unrecognized_keys")
    return issue.keys.map((key) => `unknown option ${quote([...at, key].join("."))}`).join("; ");
  // Of a union's complaints, the one about the inside of an object is the one that helps.
  const inner =
    issue.code === "invalid_union"
      ? issue.errors.flat().find((other) => other.path.length > 0 || other.code === "unrecognized_keys")
      : undefined;
  if (inner) return describe(inner, at);
  return at.length > 0 ? `${at.join(".")}: ${issue.message}` : issue.message;
}

/** `input` with its defaults, or an error that names each option at fault. */
export function parseOptions<Schema extends z.ZodType>(schema: Schema, input: unknown, of: string): z.output<Schema> {
  const result = schema.safeParse(input);
  if (result.success) return result.data;
  const problems = result.error.issues.map((issue) => describe(issue)).join("; ");
  throw new RedisDeltaError("INVALID_OPTION", `Invalid options for ${of}: ${problems}.`);
}

export function toMs(minutesOrNone: number | undefined): number {
  return Math.ceil((minutesOrNone ?? 0) * 60_000);
}
