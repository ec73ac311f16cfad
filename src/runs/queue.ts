import { type JobsOptions, Queue } from "bullmq";
import type { Keyspace } from "../log/keyspace.js";
import type { Client } from "../redis/ioredis/client.js";
import { inTime } from "../redis/within.js";
import { queueOptions } from "../worker/jobs.js";
import type { Server } from "../worker/options.js";
import { connectQueueClient, createQueueClient, fullPrefix, queueError } from "../worker/queue-client.js";

export const QUEUE_NAME = "runs";

/** Asks a worker to take a thread's next run. One too many does nothing, and a sweep makes up for one that is lost. */
export interface RunJob {
  readonly threadId: string;
}

export interface Line {
  readonly client: Client;
  readonly queue: Queue<RunJob>;
}

/** The queue of runs. It connects when first used, and rides out outages from then on. */
export class RunQueue {
  readonly prefix: string;
  private line: Promise<Line> | undefined;
  private readonly adding = new Set<Promise<void>>();

  constructor(
    private readonly server: Server,
    private readonly keyspace: Keyspace,
  ) {
    this.prefix = fullPrefix(server, keyspace.settings.prefix);
    // A bad URL must be refused now, since a failure to add a job fails no call.
    createQueueClient(server, keyspace.settings.timeoutMs);
  }

  connect(): Promise<Line> {
    return (this.line ??= this.dial().catch((error: unknown) => {
      this.line = undefined;
      throw error;
    }));
  }

  /** Never rejects: a failure is reported on the diagnostics channel. */
  add(threadId: string, options: JobsOptions = {}): Promise<void> {
    const operation = this.keyspace.operation("queueRun", threadId);
    const add = async (): Promise<void> => {
      const { client, queue } = await this.connect();
      // Jobs must not pile up in the client's offline queue.
      if (client.status !== "ready") throw queueError(new Error("It is not connected"));
      const job = queue.add("run", { threadId }, { removeOnComplete: true, removeOnFail: true, ...options });
      await inTime(operation.timeoutMs, job).catch((error: unknown) => Promise.reject(queueError(error)));
    };
    const added = operation
      .run(add)
      .catch(() => {})
      .finally(() => this.adding.delete(added));
    this.adding.add(added);
    return added;
  }

  async close(): Promise<void> {
    await Promise.all(this.adding);
    (await this.line?.catch(() => undefined))?.client.disconnect();
  }

  private async dial(): Promise<Line> {
    const { timeoutMs } = this.keyspace.settings;
    const client = createQueueClient(this.server, timeoutMs);
    await connectQueueClient(client, timeoutMs);
    const options = { ...queueOptions(client, this.prefix), streams: { events: { maxLen: 100 } } };
    // Failures reach callers through their calls, and BullMQ would print unheard ones.
    return { client, queue: new Queue<RunJob>(QUEUE_NAME, options).on("error", () => {}) };
  }
}
