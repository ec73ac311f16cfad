import type { Connection } from "../redis/connection.js";

/** Wakes one waiter when its turn has come. It only saves time: a waiter that hears nothing asks again by itself. */
export class Alarm {
  isListening = false;
  /** Whether a release has rung it, so that the lock is probably free. */
  hasRung = false;
  private isDue = false;
  private wake: (() => void) | undefined;
  private readonly subscribed: Promise<(() => void) | undefined>;

  constructor(connection: Connection, channel: string) {
    const listening = (unsubscribe: () => void): (() => void) => {
      this.isListening = true;
      // The turn may have come before Redis confirmed the subscription.
      this.ring(false);
      return unsubscribe;
    };
    this.subscribed = connection
      .subscribe(channel, (message) => this.ring(message !== undefined))
      .then(listening, () => undefined);
  }

  /** Resolves after `ms`, or as soon as it has rung since the last sleep. */
  async sleep(ms: number): Promise<void> {
    if (!this.isDue) {
      let timer: NodeJS.Timeout | undefined;
      await new Promise<void>((resolve) => (timer = setTimeout((this.wake = resolve), ms)));
      clearTimeout(timer);
    }
    this.isDue = false;
  }

  close(): void {
    void this.subscribed.then((unsubscribe) => unsubscribe?.());
  }

  private ring(isRelease: boolean): void {
    this.hasRung ||= isRelease;
    this.isDue = true;
    this.wake?.();
  }
}
