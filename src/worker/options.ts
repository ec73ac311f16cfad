import { defaultRepeatStrategy } from "bullmq";
import { z } from "zod";
import { minutes, optionsObject, toMs, withMethods } from "../options.js";
import type { Client } from "../redis/ioredis/client.js";
import type { IoredisClient } from "../redis/open.js";
import { connectionOptions } from "../redis/options.js";
import { saverOptions } from "../saver/options.js";
import { duration } from "./duration.js";

type LogMethod = (fields: object, message: string) => void;

/** The part of a pino logger that the worker uses. */
export type WorkerLogger = Record<"debug" | "info" | "warn" | "error", LogMethod>;

const HOUR_MS = 3_600_000;
const count = z.number().int().positive();

const isIoredis = (value: unknown): boolean => withMethods("callBuffer", "duplicate").safeParse(value).success;

export const server = {
  /** `redis://[user:password@]host[:port][,host:port...][/db]`, or `rediss://` for TLS. */
  url: z.string().optional(),
  /** How to reach the servers that `url` names. */
  connection: connectionOptions.optional(),
  /** In place of `url`. It stays open; the queue's own connections are made with its settings. */
  client: z
    .custom<IoredisClient>(
      isIoredis,
      "expected an object with the methods of an ioredis client, which BullMQ needs; with node-redis, give url",
    )
    .transform((client) => client as Client)
    .optional(),
};

/** A Redis, as a URL or a borrowed client. */
export type Server = z.output<z.ZodObject<typeof server>>;

export const namesOneServer = z.refine<Server>(
  ({ url, connection, client }) => (client ? url === undefined && connection === undefined : url !== undefined),
  "give either url, with connection if it needs one, or client",
);

function isTimeZone(timeZone: string): boolean {
  try {
    return Boolean(new Intl.DateTimeFormat("en", { timeZone }));
  } catch {
    return false;
  }
}

function everRuns(pattern: string): boolean {
  try {
    const fields = pattern.split(/\s+/).length;
    // The parser pads a short pattern with stars, so that "5" would mean something that nobody meant.
    const isWhole = fields === 5 || fields === 6 || pattern.startsWith("@");
    return isWhole && defaultRepeatStrategy(Date.now(), { pattern }) !== undefined;
  } catch {
    return false;
  }
}

const retention = optionsObject({
  /** The newest checkpoints to keep of each thread, whatever their age. */
  keepLast: count.optional(),
  /** The newest turns to keep of each thread, whatever their age. A turn is one run of the root graph. */
  keepTurns: count.optional(),
  /** Checkpoints go once they are this old: text such as `"30d"`, or minutes as for `prune`. */
  olderThan: z
    .union(
      [duration.pipe(z.number().positive()), minutes.transform(toMs)],
      'expected a number and a unit, such as "30d", or minutes',
    )
    .optional(),
})
  .refine(
    ({ keepLast, keepTurns, olderThan }) => (keepLast ?? keepTurns ?? olderThan) !== undefined,
    "give keepLast, keepTurns or olderThan",
  )
  .transform(({ keepLast, keepTurns, olderThan }) => ({
    keepLast,
    keepTurns,
    olderThanMs: olderThan,
    /** A thread with no more checkpoints than this has none to lose. */
    leastKept: Math.max(keepLast ?? 1, keepTurns ?? 1),
  }));

const { prefix, timeoutMs, serde, limits, offload } = saverOptions.shape;

export const compactionQueueOptions = optionsObject({ ...server, prefix, timeoutMs }).check(namesOneServer);

export const compactionWorkerOptions = optionsObject({
  ...server,
  prefix,
  timeoutMs,
  serde,
  limits,
  /** The savers' object store. With it, sweeps remove the objects that crashes and expiry have left behind. */
  offload,
  /** A sweep offloads a thread that has not been written or brought back for this long, such as `"7d"`. */
  offloadAfter: duration.optional(),
  /** The Redis that holds the queue, if not the one that holds the threads. */
  queue: optionsObject(server).check(namesOneServer).optional(),
  /** Sweeps at this interval, such as `"5m"`, starting now. */
  every: duration.pipe(z.number().min(1000, "must be at least 1s")).optional(),
  /** Sweeps at the times that this cron pattern gives. */
  cron: z.string().trim().refine(everRuns, 'expected a cron pattern that comes round, such as "0 3 * * *"').optional(),
  /** The time zone of `cron`. */
  timezone: z.string().refine(isTimeZone, 'expected a time zone, such as "Europe/Paris"').default("UTC"),
  /** A sweep queues a thread that has this many uncompacted checkpoints, busy or not. */
  after: count.default(200),
  /** A sweep queues a thread that has anything left to do once it has not been written for this long. */
  idle: duration.prefault("10m"),
  /** Prunes each thread before compacting it. Without it, no history is ever removed. */
  retention: retention.optional(),
  /** How many jobs this worker runs at once. */
  concurrency: count.max(1000).default(2),
  /** How often a job is tried in all, when it fails for a reason that may pass. The pauses double from a second. */
  attempts: count.default(5),
  /** How long a dead worker keeps its jobs and its schedule. A live one renews them. */
  leaseMs: count.min(500).max(HOUR_MS).default(30_000),
  /** A pino logger, or one like it. By default warnings and errors go to standard output, as JSON. */
  logger: withMethods<WorkerLogger>("debug", "info", "warn", "error").optional(),
  /** Serves `/health` and `/metrics`, without authentication. Port 0 picks a free one. */
  http: optionsObject({
    port: z.number().int().min(0).max(65_535),
    host: z.string().min(1).default("127.0.0.1"),
  }).optional(),
})
  .check(namesOneServer)
  .refine(({ every, cron }) => every === undefined || cron === undefined, "give either every or cron, not both")
  .refine((given) => given.offloadAfter === undefined || given.offload !== undefined, "offloadAfter needs offload");

export type CompactionQueueOptions = z.input<typeof compactionQueueOptions>;
export type CompactionWorkerOptions = z.input<typeof compactionWorkerOptions>;
export type WorkerSettings = z.output<typeof compactionWorkerOptions>;
export type Retention = z.output<typeof retention>;
