import { type Command, InvalidArgumentError, Option } from "commander";
import { escape } from "../../escape.js";
import type { CompactionWorkerOptions } from "../../worker/options.js";
import { usageError } from "../failure.js";
import { type SharedFlags, withSharedFlags } from "../flags.js";
import { parseCount, parseDuration } from "../parsers.js";
import { given, resolveOptions } from "../resolve-options.js";

interface Flags extends SharedFlags {
  every?: string;
  cron?: string;
  timezone?: string;
  after?: number;
  idle?: string;
  keepLast?: number;
  keepTurns?: number;
  olderThan?: string;
  offloadAfter?: string;
  concurrency?: number;
  attempts?: number;
  lease?: number;
  queueUrl?: string;
  port?: number;
  host?: string;
  logLevel: string;
}

/** One --config module can serve the application too. These of its options mean nothing to a worker. */
const SAVER_ONLY = ["defaultTTL", "refreshOnRead", "cache", "minReplicas", "compaction", "migrateFrom"];

function durationText(text: string): string {
  parseDuration(text);
  return text;
}

function parsePort(text: string): number {
  if (!/^\d{1,5}$/.test(text)) throw new InvalidArgumentError("(expected a port number)");
  return Number(text);
}

/** `base` under the flags that were given, or nothing when there is neither. */
function merged(base: object | undefined, flags: object): object | undefined {
  return Object.keys(given(flags)).length > 0 ? { ...base, ...given(flags) } : base;
}

async function optionsOf(flags: Flags): Promise<CompactionWorkerOptions> {
  const resolved = Object.entries(await resolveOptions(flags)).filter(([name]) => !SAVER_ONLY.includes(name));
  const config = Object.fromEntries(resolved) as CompactionWorkerOptions;
  const { every, cron, timezone, after, idle, keepLast, olderThan, concurrency, attempts, port, host } = flags;
  if (host !== undefined && (port ?? config.http?.port) === undefined) throw usageError("--host needs --port.");
  if (flags.offloadAfter !== undefined && !config.offload) throw usageError("--offload-after needs --offload-url.");
  const queueUrl = flags.queueUrl ?? (config.queue ? undefined : process.env.REDIS_QUEUE_URL || undefined);
  return {
    ...config,
    ...((every ?? cron) === undefined ? {} : { every, cron }),
    ...given({ timezone, after, idle, concurrency, attempts, leaseMs: flags.lease, offloadAfter: flags.offloadAfter }),
    retention: merged(config.retention, { keepLast, keepTurns: flags.keepTurns, olderThan }),
    queue: merged(config.queue, { url: queueUrl }),
    http: merged(config.http, { port, host }),
  } as CompactionWorkerOptions;
}

/** The first SIGTERM or SIGINT. A second one ends the process at once, which loses nothing either. */
function stopSignal(): Promise<NodeJS.Signals> {
  return new Promise((resolve) => {
    const stop = (signal: NodeJS.Signals): void => {
      process.off("SIGTERM", stop).off("SIGINT", stop);
      resolve(signal);
    };
    process.on("SIGTERM", stop).on("SIGINT", stop);
  });
}

async function run(flags: Flags): Promise<void> {
  const options = await optionsOf(flags);
  const [{ pino }, { createCompactionWorker }] = await Promise.all([import("pino"), import("../../worker/index.js")]);
  const logger =
    options.logger ??
    pino(
      {
        level: flags.logLevel,
        formatters: { level: (level) => ({ level }) },
        timestamp: pino.stdTimeFunctions.isoTime,
      },
      { write: (line) => void process.stdout.write(`${escape(line.trimEnd())}\n`) },
    );
  const stopped = stopSignal();
  const worker = await createCompactionWorker({ ...options, logger });
  logger.info({ signal: await stopped }, "worker stopping");
  await worker.close();
}

export function addWorker(program: Command): void {
  const levels = ["debug", "info", "warn", "error", "silent"];
  const command = program
    .command("worker")
    .description("compact queued threads, and sweep for more on a schedule, until stopped")
    .optionsGroup("Sweeps:")
    .addOption(
      new Option("--every <duration>", "sweep now and at this interval").argParser(durationText).conflicts("cron"),
    )
    .option("--cron <pattern>", 'sweep at these times, such as "0 3 * * *"')
    .option("--timezone <zone>", "the time zone of --cron (default: UTC)")
    .option("--after <count>", "uncompacted checkpoints that make a thread due (default: 200)", parseCount)
    .option("--idle <duration>", "time without a write that makes a thread idle (default: 10m)", durationText)
    .option("--offload-after <duration>", "move threads idle for this long, such as 7d, to --offload-url", durationText)
    .optionsGroup("Retention (without these, no history is removed):")
    .option("--keep-last <count>", "keep this many checkpoints of each thread, whatever their age", parseCount)
    .option("--keep-turns <count>", "keep this many turns of each thread, whatever their age", parseCount)
    .option("--older-than <duration>", "remove only checkpoints older than this, such as 30d", durationText)
    .optionsGroup("Jobs:")
    .option("--concurrency <count>", "jobs to run at once (default: 2)", parseCount)
    .option("--attempts <count>", "tries of a job whose failure may pass (default: 5)", parseCount)
    .option("--lease <duration>", "how long a dead worker keeps its jobs and schedule (default: 30s)", parseDuration)
    .option(
      "--queue-url <url>",
      "keep the queue on another Redis; no TLS or Cluster flag applies to it (default: $REDIS_QUEUE_URL)",
    )
    .optionsGroup("Monitoring:")
    .option("--port <port>", "serve /health and /metrics", parsePort)
    .option("--host <address>", "the address of --port (default: 127.0.0.1)")
    .addOption(new Option("--log-level <level>", "logs are JSON, on standard output").choices(levels).default("info"));
  withSharedFlags(command).action(run);
}
