import type { Connection } from "./connection.js";
import type { Listener } from "./subscriptions.js";

/**
 * Wakes one sleeper when a script publishes. A message that comes early is kept. It only saves time: a message can be
 * lost, so the sleeper always sets a limit and then looks for itself.
 */
export class Alarm {
  private hasRung = false;
  private wake: (() => void) | undefined;
  private subscribed: Promise<() => void> | undefined;

  constructor(private readonly signal?: AbortSignal) {}

  /** Whatever is published after this resolves will ring it. */
  async listen(connection: Connection, channel: string, onMessage?: Listener): Promise<void> {
    this.subscribed = connection.subscribe(channel, (message) => {
      onMessage?.(message);
      this.ring();
    });
    await this.subscribed;
  }

  /** Resolves after `ms`, or as soon as it has rung since the last sleep. Rejects once the signal has aborted. */
  async sleep(ms: number): Promise<void> {
    const { signal } = this;
    if (!this.hasRung && !signal?.aborted) {
      const timer = setTimeout(this.ring, ms);
      signal?.addEventListener("abort", this.ring);
      await new Promise<void>((resolve) => (this.wake = resolve));
      signal?.removeEventListener("abort", this.ring);
      clearTimeout(timer);
    }
    this.hasRung = false;
    signal?.throwIfAborted();
  }

  readonly ring = (): void => {
    this.hasRung = true;
    this.wake?.();
  };

  close(): void {
    void this.subscribed?.then(
      (unsubscribe) => unsubscribe(),
      () => {},
    );
  }
}
