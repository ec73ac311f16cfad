import type { Queue } from "bullmq";
import { locate, RedisDeltaError } from "../errors.js";
import { Ids } from "../saver/ids.js";
import { parseOptions } from "../saver/options.js";
import type { Client } from "../store/connection.js";
import { addThreadJob, openQueue } from "./jobs.js";
import { type CompactionQueueOptions, compactionQueueOptions } from "./options.js";
import { connectQueueClient, createQueueClient, fullPrefix, queueError } from "./queue-client.js";
import { within } from "./within.js";

/** The application's end of the queue: give it to the saver as `compaction: { queue }`. */
export interface CompactionQueue {
  /** Queues the thread, unless it is waiting already. Rejects within `timeoutMs` if the queue cannot be reached. */
  enqueue(threadId: string | number): Promise<void>;
  /** Waits for the calls under way and disconnects. A process can end without it. */
  close(): Promise<void>;
}

const MAX_PENDING = 1000;
const LINGER_MS = 500;
/** The limit is the saver's to set, and a job that breaks it fails in the worker. */
const ids = new Ids(Infinity);

interface Line {
  readonly client: Client;
  readonly queue: Promise<Queue>;
}

/**
 * Threads fall due rarely, so there is a connection only while there are calls, and a failed call ends it. Nothing then
 * reconnects in the background, waits in an offline queue or keeps the process alive.
 */
class OnDemandQueue implements CompactionQueue {
  private readonly pending = new Set<Promise<void>>();
  private line: Line | undefined;
  private linger: NodeJS.Timeout | undefined;
  private closed = false;

  constructor(
    private readonly newClient: () => Client,
    private readonly prefix: string,
    private readonly timeoutMs: number,
  ) {}

  async enqueue(threadId: string | number): Promise<void> {
    const id = ids.thread(threadId);
    if (this.closed) throw new RedisDeltaError("SAVER_CLOSED", "The compaction queue was used after close().");
    if (this.pending.size >= MAX_PENDING) {
      const problem = `${MAX_PENDING} threads are being queued already. A sweep will find this one.`;
      throw new RedisDeltaError("LIMIT_EXCEEDED", problem, { threadId: id });
    }
    clearTimeout(this.linger);
    const call = this.add((this.line ??= this.dial()), id);
    this.pending.add(call);
    await call.finally(() => {
      this.pending.delete(call);
      if (this.pending.size === 0) this.linger = setTimeout(() => this.hangUp(this.line), LINGER_MS).unref();
    });
  }

  async close(): Promise<void> {
    this.closed = true;
    await Promise.allSettled(this.pending);
    this.hangUp(this.line);
  }

  private async add(line: Line, threadId: string): Promise<void> {
    try {
      await within(
        this.timeoutMs,
        line.queue.then((queue) => addThreadJob(queue, { threadId })),
      );
    } catch (error) {
      this.hangUp(line);
      throw locate(queueError(error), { threadId });
    }
  }

  private dial(): Line {
    const client = this.newClient();
    return { client, queue: connectQueueClient(client, this.timeoutMs).then(() => openQueue(client, this.prefix)) };
  }

  private hangUp(line: Line | undefined): void {
    if (line !== this.line) return;
    this.line = undefined;
    line?.client.disconnect();
  }
}

/** A queue for the saver's `compaction` option. It connects when first used, so it can be made while Redis is down. */
export function createCompactionQueue(options: CompactionQueueOptions): CompactionQueue {
  const settings = parseOptions(compactionQueueOptions, options, "createCompactionQueue");
  // A bad URL must be refused now: the saver swallows what `enqueue` throws.
  createQueueClient(settings);
  return new OnDemandQueue(
    () => createQueueClient(settings),
    fullPrefix(settings, settings.prefix),
    settings.timeoutMs,
  );
}
