import { setTimeout as sleep } from "node:timers/promises";
import { RedisDeltaError } from "../errors.js";
import { pauseAfter } from "../retry.js";
import {
  type Argument,
  type Driver,
  LARGE_REQUEST_BYTES,
  requestBytes,
  type ScriptInput,
  type Server,
  type Trace,
} from "./driver.js";
import { Operation } from "./operation.js";
import { SLOW_BYTES_PER_MS } from "./probe.js";
import {
  isFromReplica,
  isReply,
  isSignedOut,
  lacksReplicas,
  lastingError,
  saverClosed,
  timedOut,
  withoutCommand,
} from "./redis-errors.js";
import { Replication, TooFewReplicas } from "./replication.js";
import { scanCluster, type Scanner, scanServer } from "./scan.js";
import { evaluate, resend, type ScriptCall, type ScriptName, send } from "./script-call.js";
import { type Listener, Subscriptions } from "./subscriptions.js";
import { type Wait, Watchdog } from "./watchdog.js";

export type { Argument, ScriptCall, ScriptName };

const BACKOFF = { firstMs: 10, maxMs: 250, inOrder: true };
/** A server hangs up on a request past its cap, and so on all that share the socket. This lets the others through. */
const AFTER_LARGE_CUT = { firstMs: 500, maxMs: 1000 };

/** Calls Redis within a time limit, trying again while that may help. Every script is harmless when run twice or late. */
export class Connection {
  readonly isCluster: boolean;
  private closed = false;
  // A client's options hold its password, and a saver gets logged with the graph that holds it.
  readonly #driver: Driver;
  readonly #replication: Replication;
  #subscriptions: Subscriptions | undefined;
  readonly #watchdog = new Watchdog({
    expired: (wait) => this.fail(wait, this.expiry(wait.operation, wait)),
    slow: (waits, oldestMs, intervalMs) => this.lookInto(waits, oldestMs, intervalMs),
  });

  constructor(
    driver: Driver,
    readonly minReplicas: number,
    private readonly timeoutMs: number,
  ) {
    this.#driver = driver;
    this.#replication = new Replication(driver, minReplicas);
    this.isCluster = driver.isCluster;
  }

  /**
   * The database and the client's own key prefix, which with a key name one value. node-redis does not show a database
   * that was chosen with `select`, so before the first answer to a call, use `learnScope`.
   */
  get scope(): string {
    return `${this.#driver.db} ${this.#driver.keyPrefix}`;
  }

  /** What the client puts before every key, and so before a channel that a script names after one. */
  get keyPrefix(): string {
    return this.#driver.keyPrefix;
  }

  async learnScope(operation: Operation): Promise<string> {
    const driver = this.#driver;
    if (driver.learnDatabase) await this.attempt(operation, () => driver.learnDatabase!());
    return this.scope;
  }

  /** Every turn comes through here, so a call that succeeds at once sets no timer and enters no retry loop. */
  run(operation: Operation, call: ScriptCall): Promise<unknown> {
    if (call.replicate && this.minReplicas > 0) return this.runReplicated(operation, call);
    if (!this.#driver.ready || this.closed || operation.leftMs <= 0) {
      return this.attempt(operation, () => this.counted(operation, call), call);
    }
    return new Promise((resolve, reject) => {
      const wait = this.#watchdog.begin(operation, call, reject);
      send(this.#driver, call).then(
        (reply) => {
          this.#watchdog.end(wait);
          operation.count(call, reply);
          resolve(reply);
        },
        (error: unknown) => this.recover(wait, call, error, resolve),
      );
    });
  }

  /**
   * The keys that begin with `start`, on every shard, without the client's own `keyPrefix`. A key may come more than
   * once.
   */
  async *scan(operation: Operation, start: string): AsyncGenerator<string[]> {
    const driver = this.#driver;
    const { keyPrefix } = driver;
    const check: ScriptCall = { script: "check-primary", keys: [`${start}%primary`], args: [] };
    const scanner: Scanner = {
      pattern: `${(keyPrefix + start).replace(/[\\*?[\]]/g, "\\$&")}*`,
      attempt: (work) => this.attempt(operation, work, check),
      primaries: () => driver.primaries(),
      refresh: () => driver.refresh?.(check.keys[0]),
      requirePrimary: () => evaluate(driver, check),
    };
    for await (const keys of driver.isCluster ? scanCluster(scanner) : scanServer(scanner)) {
      operation.count({ keys: [], args: [scanner.pattern] }, keys);
      yield keys.map((key) => key.slice(keyPrefix.length));
    }
  }

  /**
   * Calls `listener` with each message on `channel`, which takes no `keyPrefix` and is shared by all databases. Resolves
   * once Redis has confirmed that, to a function that ends it. The listener gets `undefined` when it may have missed
   * messages: after a reconnection, and at `close()`. A subscription keeps the process alive.
   */
  async subscribe(channel: string, listener: Listener): Promise<() => void> {
    if (this.closed) throw saverClosed();
    const { timeoutMs } = this;
    this.#subscriptions ??= new Subscriptions({
      timeoutMs,
      attempt: (work) => this.attempt(new Operation("subscribe", undefined, timeoutMs, false), work),
      primaries: () => this.#driver.primaries(),
    });
    const unsubscribe = await this.#subscriptions.add(channel, listener);
    if (this.closed) throw saverClosed();
    return unsubscribe;
  }

  /** The connection to each primary, for questions about the servers themselves. Send those inside `attempt`. */
  primaries(operation: Operation): Promise<Server[]> {
    return this.attempt(operation, () => this.#driver.primaries());
  }

  /** Repeats `work`, each time once the client is ready, until it succeeds, fails for good or runs out of time. */
  attempt<Result>(operation: Operation, work: () => Promise<Result>, input?: ScriptInput): Promise<Result> {
    return new Promise((resolve, reject) => {
      if (operation.leftMs <= 0) throw this.expiry(operation);
      void this.persist(this.#watchdog.begin(operation, input, reject), work, resolve);
    });
  }

  /** Connects a client of our own now, or says why it cannot. The connection then keeps the process alive. */
  async connect(): Promise<void> {
    await this.#driver.connect?.();
  }

  /** Refuses further calls, and closes the client if it is our own. */
  close(): void {
    this.closed = true;
    this.#subscriptions?.close();
    this.#driver.close?.();
  }

  private async counted(operation: Operation, call: ScriptCall, sent = evaluate(this.#driver, call)): Promise<unknown> {
    const reply = await sent;
    operation.count(call, reply);
    return reply;
  }

  private runReplicated(operation: Operation, call: ScriptCall): Promise<unknown> {
    const write = (trace: Trace): Promise<unknown> =>
      this.counted(operation, call, evaluate(this.#driver, call, trace));
    const work = this.#replication.attempts(write, () => operation.count({ keys: [], args: [] }, []));
    return this.attempt(operation, work, call);
  }

  /** Takes over a call whose first request failed. */
  private recover(wait: Wait, call: ScriptCall, error: unknown, resolve: (reply: unknown) => void): void {
    const { operation } = wait;
    const first = (): Promise<unknown> => this.counted(operation, call, resend(this.#driver, call, error));
    void this.persist(wait, () => this.counted(operation, call), resolve, first);
  }

  /** `first` takes the place of the first attempt. */
  private async persist<Result>(
    wait: Wait,
    work: () => Promise<Result>,
    resolve: (result: Result) => void,
    first?: () => Promise<Result>,
  ): Promise<void> {
    for (let attempts = 1; !wait.over; attempts++, first = undefined) {
      let isSent = false;
      try {
        const closure = this.closure();
        if (closure) throw closure;
        if (!first && !this.#driver.ready) await this.#driver.whenReady();
        if (wait.over) return;
        isSent = true;
        resolve(await (first ?? work)());
        this.#watchdog.end(wait);
      } catch (error) {
        const lasting = this.judge(wait, error);
        if (lasting) return this.fail(wait, lasting);
        const isCut = isSent && !isReply(error) && !(error instanceof TooFewReplicas);
        const isLargeAndCut = isCut && requestBytes(wait.input) >= LARGE_REQUEST_BYTES;
        wait.wasLargeAndCut ||= isLargeAndCut;
        await sleep(pauseAfter(attempts, isLargeAndCut ? AFTER_LARGE_CUT : BACKOFF), undefined, { ref: false });
      }
    }
  }

  /** The error to give up with, or nothing when trying again may help. */
  private judge(wait: Wait, error: unknown): RedisDeltaError | undefined {
    if (isSignedOut(error) && !wait.hasSignedInAgain && this.#driver.signInAgain?.()) {
      wait.hasSignedInAgain = true;
      return undefined;
    }
    wait.lastError = error;
    if (isFromReplica(error) && !this.closed) this.#driver.leaveReplica?.();
    if ((wait.input as ScriptCall | undefined)?.isOptional && lacksReplicas(error)) {
      return new RedisDeltaError("REDIS_ERROR", "Redis takes no writes while it lacks replicas.");
    }
    return lastingError(error, this.isCluster);
  }

  private fail(wait: Wait, error: unknown): void {
    if (this.#watchdog.end(wait)) wait.reject(error);
  }

  /** A server that has frozen, or a connection that the network has forgotten, gives no error to act on. */
  private lookInto(waits: readonly Wait[], oldestMs: number, intervalMs: number): void {
    const closure = this.closure();
    if (closure) return waits.forEach((wait) => this.fail(wait, closure));
    const key = waits.find((wait) => wait.input?.keys.length)?.input?.keys[0];
    this.#driver.refresh?.(key ?? "");
    const sendingMs = waits.reduce((sum, wait) => sum + requestBytes(wait.input), 0) / SLOW_BYTES_PER_MS;
    if (oldestMs >= Math.min(sendingMs, waits[0].operation.timeoutMs - 3 * intervalMs)) this.#driver.replaceSilent();
  }

  private closure(): RedisDeltaError | undefined {
    if (this.closed) return saverClosed();
    const { closedBecause, outage } = this.#driver;
    if (closedBecause === undefined) return undefined;
    return new RedisDeltaError("CONNECTION_FAILED", closedBecause, { cause: withoutCommand(outage) });
  }

  private expiry(operation: Operation, wait?: Wait): RedisDeltaError {
    const last = wait?.lastError;
    if (!(last instanceof TooFewReplicas)) return this.closure() ?? timedOut(operation, this.#driver, wait);
    const problem = `Only ${last.message} of ${this.minReplicas} replicas confirmed the write within ${operation.timeoutMs} ms`;
    return new RedisDeltaError("NOT_REPLICATED", `${problem}. The primary may hold it, and a failover may lose it.`);
  }
}
