import { locate, RedisDeltaError } from "../errors.js";
import { randomToken } from "../format/bytes.js";
import { lockLost, type Reply, statusOf } from "../log/refusals.js";
import type { Shared, Thread } from "../log/thread.js";
import { Alarm } from "../redis/alarm.js";
import type { ReadAhead } from "./read-ahead.js";

export interface LockTerms {
  readonly waitMs: number;
  readonly leaseMs: number;
  /** Whether the caller expects to find the lock taken, so that giving up is no failure to report. */
  readonly isOptional?: boolean;
}

export function lockTimeout({ waitMs }: LockTerms): RedisDeltaError {
  const problem = `Others kept the thread's lock for more than ${waitMs} ms`;
  return new RedisDeltaError("LOCK_TIMEOUT", `${problem}. Try again later, or raise waitMs.`);
}

const RENEWALS_PER_LEASE = 3;
/** How much longer a waiter that will be woken lets pass between two of its own attempts. */
const LISTENING_PAUSE_MS = 250;

/** The releases that nobody waits for. */
const releases = new Map<Promise<unknown>, Shared>();
/** The tokens that they give up, by `lockName`. */
const leaving = new Map<string, string>();

/** The lock's database and whole key. Servers are not told apart, since one can go by many addresses. */
export function lockName({ keyspace, keys }: Thread): string {
  return keyspace.connection.scope + keys.lock;
}

/** Resolves once Redis has answered the releases that were sent through a keyspace. */
export async function released(keyspace: Shared): Promise<void> {
  await Promise.all([...releases].flatMap(([release, from]) => (from === keyspace ? [release] : [])));
}

/** One caller's dealings with Redis about a thread's lock. */
export class Lease {
  readonly token = randomToken();
  readonly lost = new AbortController();
  private renewals: NodeJS.Timeout | undefined;

  constructor(
    private readonly thread: Thread,
    private readonly terms: LockTerms,
  ) {}

  /** Waits for the lock, and renews it from then on. Says whether it has the lock, which only an optional one may not. */
  async take(ahead: ReadAhead | undefined): Promise<boolean> {
    const { waitMs } = this.terms;
    const deadline = performance.now() + waitMs;
    let alarm: Alarm | undefined;
    // After a wait, the thread is read with the request only if a release has said that the lock is probably free.
    let [isListening, isReleased] = [false, false];
    const listen = async (waking: Alarm): Promise<void> => {
      const { connection } = this.thread.keyspace;
      await waking.listen(
        connection,
        this.channelStem + this.token,
        (message) => (isReleased ||= message !== undefined),
      );
      isListening = true;
      waking.ring(); // The turn may have come before Redis confirmed the subscription.
    };
    try {
      for (;;) {
        const pauseMs = await this.ask(isListening, !alarm || isReleased ? ahead : undefined);
        if (pauseMs === undefined) {
          this.keep();
          return true;
        }
        const leftMs = deadline - performance.now();
        if (leftMs <= 0) break;
        if (!alarm) listen((alarm = new Alarm())).catch(() => {});
        await alarm.sleep(Math.min(pauseMs, leftMs));
      }
    } catch (error) {
      // Redis may not answer, and the caller has waited long enough.
      void this.leave();
      throw error;
    } finally {
      alarm?.close();
    }
    await this.leave();
    if (this.terms.isOptional) return false;
    throw lockTimeout(this.terms);
  }

  /** The next taker in this process need not wait for Redis to hear of it. */
  release(): void {
    const name = lockName(this.thread);
    clearInterval(this.renewals);
    this.renewals = undefined;
    leaving.set(name, this.token);
    const release = this.leave().then(() => {
      releases.delete(release);
      if (leaving.get(name) === this.token) leaving.delete(name);
    });
    releases.set(release, this.thread.keyspace);
  }

  /** Tokens are unique, so a channel needs to name neither the thread nor its database. */
  private get channelStem(): string {
    return `${this.thread.keyspace.settings.prefix}:lock:`;
  }

  private get lineKeys(): string[] {
    return [`${this.thread.keys.lock}:line`, `${this.thread.keys.lock}:due`];
  }

  /** Resolves to how long to wait before asking again, or to nothing once the caller holds the lock. */
  private async ask(isListening: boolean, ahead: ReadAhead | undefined): Promise<number | undefined> {
    const { thread, token } = this;
    const { leaseMs } = this.terms;
    const asked = performance.now();
    const args = [token, leaseMs, leaving.get(lockName(thread)) ?? "", isListening ? LISTENING_PAUSE_MS : 0];
    const taking = thread.send<Reply>("take-lock", args, { moreKeys: this.lineKeys, replicate: true });
    const reading = ahead?.read();
    const reply = await taking;
    if (statusOf(reply) === "wait") return reply[1] as number;
    const confirm = await reading;
    // A lease that was slow to come may be nearly over.
    if (performance.now() - asked > leaseMs / RENEWALS_PER_LEASE) return (await this.renew()) ? undefined : 0;
    confirm?.(String(reply[1]), String(reply[2]));
    return undefined;
  }

  /**
   * The holder is told when Redis has left it unanswered for a whole lease, since another may have the lock by then. That
   * is counted in ticks: a process that was busy has had no chance to renew, and its stall counts as one.
   */
  private keep(): void {
    let unanswered = 0;
    const lose = (): void => {
      clearInterval(this.renewals);
      this.lost.abort(locate(lockLost(), { threadId: this.thread.id }));
    };
    const tick = (): void => {
      if (++unanswered === RENEWALS_PER_LEASE) return lose();
      const answered = (holds: boolean): void => {
        unanswered = 0;
        // A renewal that was sent again may have come after the release.
        if (!holds && this.renewals) lose();
      };
      this.renew().then(answered, () => {});
    };
    this.renewals = setInterval(tick, this.terms.leaseMs / RENEWALS_PER_LEASE).unref();
  }

  private async renew(): Promise<boolean> {
    const { keyspace, keys, operation } = this.thread;
    const call = { script: "renew-lock", keys: [keys.lock], args: [this.token, this.terms.leaseMs] } as const;
    return (await keyspace.connection.run(operation, call)) === 1;
  }

  /** Gives up the lock or the place in line. One that cannot be given up runs out by itself. */
  private leave(): Promise<unknown> {
    const sent = this.thread.send("release-lock", [this.token, this.channelStem], { moreKeys: this.lineKeys });
    return sent.catch(() => {});
  }
}
