import type { Redis } from "ioredis";
import type { Server, Subscriber, SubscriberEvents } from "../driver.js";
import { LOOK_GAP_MS, runsScripts, SLOW_BYTES_PER_MS } from "../probe.js";
import { WAIT_MS } from "../replication.js";

const BLOCKING = /^(b[lrz]\w+|xread\w*|wait\w*)$/i;

const LONGEST_SENDING_MS = 10_000;

const ONE_TRY = {
  lazyConnect: true,
  retryStrategy: null,
  sentinelRetryStrategy: () => null,
  failoverDetector: false,
  enableReadyCheck: false,
  enableOfflineQueue: true,
  disconnectTimeout: 0,
};

/** The subscribers that end with a client's session. Many savers may borrow it, and Node warns of many listeners. */
const listening = new WeakMap<Redis, Set<SubscriberEvents>>();

const servers = new WeakMap<Redis, IoredisServer>();

/** A standalone client, or one node of a Cluster. */
export class IoredisServer implements Server {
  private lastLook: { socket: object; bytesRead: number; at: number } | undefined;
  private isProbing = false;

  constructor(private readonly current: () => Redis) {}

  static of(redis: Redis): IoredisServer {
    if (!servers.has(redis)) servers.set(redis, new IoredisServer(() => redis));
    return servers.get(redis)!;
  }

  private get redis(): Redis {
    return this.current();
  }

  get address(): string {
    const { options, stream } = this.redis;
    return options.sentinels ? `${stream.remoteAddress}:${stream.remotePort}` : `${options.host}:${options.port}`;
  }

  get closed(): boolean {
    return this.redis.status === "end";
  }

  get session(): object | undefined {
    return this.redis.status === "ready" ? this.redis.stream : undefined;
  }

  send(command: string, ...args: (string | number)[]): Promise<unknown> {
    return this.redis.call(command, ...args);
  }

  listen(events: SubscriberEvents): Subscriber {
    const { redis } = this;
    const copy = redis.duplicate({ ...ONE_TRY, socketTimeout: undefined, enableAutoPipelining: false });
    const all = listening.get(redis) ?? new Set<SubscriberEvents>();
    if (!listening.has(redis)) redis.on("close", () => all.forEach((one) => one.closed()));
    listening.set(redis, all.add(events));
    let failure: unknown;
    const explain = (error: unknown): Promise<never> => Promise.reject(failure ?? error);
    copy.on("end", () => events.closed()).on("error", (error) => (failure ??= error));
    copy.on("connect", () => copy.stream.unref());
    copy.on("messageBuffer", (channel: Buffer, message: Buffer) => events.message(String(channel), message));
    return {
      subscribe: (channel) => copy.subscribe(channel).catch(explain),
      unsubscribe: (channel) => copy.unsubscribe(channel),
      ping: () => copy.ping(),
      close: () => {
        all.delete(events);
        if (copy.status !== "end") copy.disconnect();
      },
    };
  }

  async replaceIfSilent(): Promise<void> {
    if (this.isProbing) return;
    const { redis } = this;
    const { stream } = redis;
    if (!this.isSilent()) {
      this.lastLook = this.isOwedReply()
        ? { socket: stream, bytesRead: stream.bytesRead, at: performance.now() }
        : undefined;
      return;
    }
    // Another user of the client may have a large request on its way.
    const sendingMs = Math.min(stream.writableLength / SLOW_BYTES_PER_MS, LONGEST_SENDING_MS);
    if (performance.now() - this.lastLook!.at < Math.max(LOOK_GAP_MS, sendingMs)) return;
    this.isProbing = true;
    const probe = redis.duplicate(ONE_TRY).on("error", () => {});
    const works = await runsScripts((command) => probe.connect().then(() => probe.call(...command)));
    probe.disconnect();
    this.isProbing = false;
    if (works && this.isSilent()) stream.destroy();
  }

  private isSilent(): boolean {
    const { stream } = this.redis;
    return this.isOwedReply() && this.lastLook?.socket === stream && this.lastLook.bytesRead === stream.bytesRead;
  }

  /** The owner of a borrowed client may have sent a command that blocks. */
  private isOwedReply(): boolean {
    const { status, commandQueue } = this.redis;
    const first = status === "ready" || status === "connect" ? commandQueue.peekFront()?.command : undefined;
    if (!first) return false;
    return !BLOCKING.test(first.name) || (first.name === "WAIT" && Number(first.args[1]) <= WAIT_MS);
  }
}
