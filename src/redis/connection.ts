import { messageOf, RedisDeltaError } from "../errors.js";
import { sha1 } from "../format/bytes.js";
import { retry } from "../retry.js";
import { type Argument, type Driver, type ScriptInput, type Server, SLOW_BYTES_PER_MS, type Verb } from "./driver.js";
import { Operation } from "./operation.js";
import { isFromReplica, isSignedOut, lastingError, timedOut, withoutCommand } from "./redis-errors.js";
import { Replication, TooFewReplicas } from "./replication.js";
import { requestBytes, SizeRefusals } from "./request-size.js";
import { scanCluster, type Scanner, scanServer } from "./scan.js";
import { SCRIPTS } from "./scripts.generated.js";
import { type Listener, Subscriptions } from "./subscriptions.js";
import { type Wait, Watchdog } from "./watchdog.js";

export type { Argument };
export type ScriptName = keyof typeof SCRIPTS;

export interface ScriptCall extends ScriptInput {
  readonly script: ScriptName;
  /** Whether the call counts as done only once `minReplicas` hold it. */
  readonly replicate?: boolean | undefined;
}

const BACKOFF = { firstMs: 10, maxMs: 250, inOrder: true };

const shas: Partial<Record<ScriptName, string>> = {};
const shaOf = (script: ScriptName): string => (shas[script] ??= sha1(SCRIPTS[script]).toString("hex"));
const isNoScript = (error: unknown): boolean => messageOf(error).startsWith("NOSCRIPT");

/** Sends a script's digest, and its text if the server does not have it. */
function byDigest<Result>(script: ScriptName, send: (verb: Verb, script: string) => Promise<Result>): Promise<Result> {
  return send("evalsha", shaOf(script)).catch((error: unknown) => {
    if (!isNoScript(error)) throw error;
    return send("eval", SCRIPTS[script]);
  });
}

/** Calls Redis within a time limit, trying again while that may help. Every script is harmless when run twice or late. */
export class Connection {
  readonly isCluster: boolean;
  /** The database and the client's own key prefix, which with a key name one value. */
  readonly scope: string;
  private closed = false;
  // A client's options hold its password, and a saver gets logged with the graph that holds it.
  readonly #driver: Driver;
  readonly #replication: Replication;
  #subscriptions: Subscriptions | undefined;
  readonly #sizes = new SizeRefusals();
  readonly #watchdog = new Watchdog({
    expired: (wait) => this.fail(wait, this.expiry(wait.operation, wait.lastError)),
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
    this.scope = `${driver.db} ${driver.keyPrefix}`;
  }

  /** Every turn comes through here, so a call that succeeds at once sets no timer and enters no retry loop. */
  run(operation: Operation, call: ScriptCall): Promise<unknown> {
    if (call.replicate && this.minReplicas > 0) return this.runReplicated(operation, call);
    const driver = this.#driver;
    if (!driver.ready || this.closed || operation.leftMs <= 0) {
      return this.attempt(operation, () => this.evaluate(operation, call), call);
    }
    return new Promise((resolve, reject) => {
      const wait = this.#watchdog.begin(operation, call, reject);
      driver.evaluate("evalsha", shaOf(call.script), call).then(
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
    const check = { keys: [`${start}%primary`], args: [] };
    const scanner: Scanner = {
      pattern: `${(keyPrefix + start).replace(/[\\*?[\]]/g, "\\$&")}*`,
      attempt: (work) => this.attempt(operation, work, check),
      primaries: () => driver.primaries(),
      refresh: () => driver.refresh(check.keys[0]),
      requirePrimary: () => byDigest("check-primary", (verb, script) => driver.evaluate(verb, script, check)),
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
    if (this.closed) throw this.closure();
    const { timeoutMs } = this;
    this.#subscriptions ??= new Subscriptions({
      timeoutMs,
      attempt: (work) => this.attempt(new Operation("subscribe", undefined, timeoutMs, false), work),
      primaries: () => this.#driver.primaries(),
    });
    const unsubscribe = await this.#subscriptions.add(channel, listener);
    if (this.closed) throw this.closure();
    return unsubscribe;
  }

  /** The connection to each primary, for questions about the servers themselves. Send those inside `attempt`. */
  primaries(operation: Operation): Promise<Server[]> {
    return this.attempt(operation, () => this.#driver.primaries());
  }

  /** Repeats `work`, each time once the client is ready, until it succeeds, fails for good or runs out of time. */
  attempt<Result>(operation: Operation, work: () => Promise<Result>, input?: ScriptInput): Promise<Result> {
    return new Promise((resolve, reject) => {
      if (operation.leftMs <= 0) throw this.expiry(operation, undefined);
      this.persist(this.#watchdog.begin(operation, input, reject), work, resolve);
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

  private async evaluate(operation: Operation, call: ScriptCall, isKnown = true): Promise<unknown> {
    const send = (verb: Verb, script: string): Promise<unknown> => this.#driver.evaluate(verb, script, call);
    const reply = await (isKnown ? byDigest(call.script, send) : send("eval", SCRIPTS[call.script]));
    operation.count(call, reply);
    return reply;
  }

  private runReplicated(operation: Operation, call: ScriptCall): Promise<unknown> {
    const write = async () => {
      const written = await byDigest(call.script, (verb, script) => this.#driver.evaluateTraced(verb, script, call));
      operation.count(call, written.reply);
      return written;
    };
    const work = this.#replication.attempts(write, () => operation.count({ keys: [], args: [] }, []));
    return this.attempt(operation, work, call);
  }

  /** Takes over a call whose first request failed. */
  private recover(wait: Wait, call: ScriptCall, error: unknown, resolve: (reply: unknown) => void): void {
    const isKnown = !isNoScript(error);
    this.persist(wait, () => this.evaluate(wait.operation, call, isKnown), resolve, isKnown ? [error] : []);
  }

  /** `failures` holds the error of an attempt that was made before. */
  private persist<Result>(
    wait: Wait,
    work: () => Promise<Result>,
    resolve: (result: Result) => void,
    failures: unknown[] = [],
  ): void {
    const once = async (): Promise<void> => {
      if (wait.over) return;
      const closure = this.closure();
      if (closure) throw closure;
      if (!this.#driver.ready) await this.#driver.whenReady();
      if (wait.over) return;
      resolve(await work());
      this.#watchdog.end(wait);
    };
    const next = (): Promise<void> =>
      failures.length > 0 ? Promise.reject(failures.pop()) : this.#sizes.inTurn(wait.input, once);
    retry(next, BACKOFF, (error) => this.consider(wait, error)).catch((error: unknown) => this.fail(wait, error));
  }

  /** Throws unless trying again may help. */
  private consider(wait: Wait, error: unknown): void {
    if (isSignedOut(error) && !wait.hasSignedInAgain && this.#driver.signInAgain?.()) {
      wait.hasSignedInAgain = true;
      return;
    }
    const tooLarge = wait.input && this.#sizes.judge(wait.input, withoutCommand(error));
    const lasting = tooLarge ?? lastingError(error, this.isCluster);
    if (lasting) throw lasting;
    wait.lastError = error;
    if (isFromReplica(error) && !this.closed) this.#driver.leaveReplica();
  }

  private fail(wait: Wait, error: unknown): void {
    if (this.#watchdog.end(wait)) wait.reject(error);
  }

  /** A server that has frozen, or a connection that the network has forgotten, gives no error to act on. */
  private lookInto(waits: readonly Wait[], oldestMs: number, intervalMs: number): void {
    const closure = this.closure();
    if (closure) return waits.forEach((wait) => this.fail(wait, closure));
    const key = waits.find((wait) => wait.input?.keys.length)?.input?.keys[0];
    this.#driver.refresh(key ?? "");
    const sendingMs = waits.reduce((sum, wait) => sum + requestBytes(wait.input), 0) / SLOW_BYTES_PER_MS;
    if (oldestMs >= Math.min(sendingMs, waits[0].operation.timeoutMs - 3 * intervalMs)) this.#driver.replaceSilent();
  }

  private closure(): RedisDeltaError | undefined {
    if (this.closed) return new RedisDeltaError("SAVER_CLOSED", "The saver was used after end().");
    const { closedBecause, outage } = this.#driver;
    if (closedBecause === undefined) return undefined;
    return new RedisDeltaError("CONNECTION_FAILED", closedBecause, { cause: withoutCommand(outage) });
  }

  private expiry(operation: Operation, last: unknown): RedisDeltaError {
    if (!(last instanceof TooFewReplicas)) return this.closure() ?? timedOut(operation, this.#driver, last);
    const problem = `Only ${last.message} of ${this.minReplicas} replicas confirmed the write within ${operation.timeoutMs} ms`;
    return new RedisDeltaError("NOT_REPLICATED", `${problem}. The primary may hold it, and a failover may lose it.`);
  }
}
