import { setTimeout as sleep } from "node:timers/promises";
import { type Processor, Worker, type WorkerOptions } from "bullmq";
import type { Client } from "../redis/ioredis/client.js";
import { isReply } from "../redis/redis-errors.js";
import { inTime } from "../redis/within.js";

const PAUSE_AFTER_ERROR_MS = 1000;
const HANG_UP_MS = 1000;
const DRAIN_POLL_MS = 10;

/** Has a BullMQ worker that does not spin when Redis refuses it, and that can be stopped while Redis is down. */
export class SteadyWorker<Data, Name extends string = string> {
  readonly worker: Worker<Data, void, Name>;
  private readonly stopping = new AbortController();

  constructor(name: string, process: Processor<Data, void, Name>, options: WorkerOptions) {
    this.worker = new Worker(name, process, { ...options, autorun: false, runRetryDelay: PAUSE_AFTER_ERROR_MS });
    this.worker.on("error", (error) => {
      if (isReply(error) && !this.worker.isPaused()) void this.rest();
    });
  }

  /** Takes no more jobs. A fetch that was still blocked would take the very job that is handed back. */
  async stopFetching(): Promise<void> {
    this.stopping.abort();
    await this.worker.pause(true);
    await inTime(HANG_UP_MS, this.hangUp()).catch(() => {});
  }

  /** Says whether the jobs under way were settled within `timeoutMs`. If not, they are left to their lease. */
  async close(client: Client, timeoutMs: number): Promise<boolean> {
    const { worker } = this;
    const giveUp = AbortSignal.timeout(timeoutMs);
    while (worker.isRunning() && client.status === "ready" && !giveUp.aborted) await sleep(DRAIN_POLL_MS);
    const isSettled = !worker.isRunning();
    // BullMQ's graceful close waits for Redis without end, and cannot be forced once it has begun.
    await worker.close(true);
    return isSettled;
  }

  /** Ends the wait for a job. BullMQ answers that by connecting again, which would keep the process alive. */
  private async hangUp(): Promise<void> {
    const backend = this.worker.getBackend();
    const client = await backend.blockingClient;
    client?.on("connecting", () => client.disconnect());
    await backend.disconnectBlocking(true);
  }

  /** BullMQ asks again at once when Redis refuses a fetch, as it does at maxmemory, and that would spin. */
  private async rest(): Promise<void> {
    const { signal } = this.stopping;
    await this.worker.pause(true);
    await sleep(PAUSE_AFTER_ERROR_MS, undefined, { signal }).catch(() => {});
    if (!signal.aborted) await this.worker.resume();
  }
}
