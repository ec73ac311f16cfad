import type { Listener } from "../redis/subscriptions.js";
import type { Thread } from "./thread.js";

/** A message can be lost, and a thread that expires sends none. So a sleeper looks for itself this often. */
const LOOK_AGAIN_MS = 2000;

/** Wakes one sleeper when a script says that a key of a thread has changed. A message that comes early is kept. */
export class Alarm {
  private hasRung = false;
  private wake: (() => void) | undefined;
  private unsubscribe: (() => void) | undefined;

  /** By itself, it only keeps time. */
  constructor(private readonly signal: AbortSignal) {}

  /** Whatever changes after this resolves will ring it. */
  static async on(
    { keyspace: { connection } }: Thread,
    key: string,
    signal: AbortSignal,
    onMessage?: Listener,
  ): Promise<Alarm> {
    const alarm = new Alarm(signal);
    alarm.unsubscribe = await connection.subscribe(connection.keyPrefix + key, (message) => {
      onMessage?.(message);
      alarm.ring();
    });
    signal.addEventListener("abort", alarm.ring);
    return alarm;
  }

  /** Resolves when it is time to read again, and rejects once the signal has aborted. */
  async next(limitMs = LOOK_AGAIN_MS): Promise<void> {
    if (!this.hasRung && !this.signal.aborted) {
      const timer = setTimeout(this.ring, Math.min(limitMs, LOOK_AGAIN_MS));
      await new Promise<void>((resolve) => (this.wake = resolve));
      clearTimeout(timer);
    }
    this.hasRung = false;
    this.signal.throwIfAborted();
  }

  close(): void {
    this.signal.removeEventListener("abort", this.ring);
    this.unsubscribe?.();
  }

  private readonly ring = (): void => {
    this.hasRung = true;
    this.wake?.();
  };
}
