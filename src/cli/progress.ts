import { SingleBar } from "cli-progress";
import { plural } from "./format.js";

const QUIET_MS = 500;
const LOG_EVERY_MS = 10_000;

/** Shows how far long work is on standard error: as a bar on a terminal, and as a line now and then in a log. */
class Progress {
  private bar: SingleBar | undefined;
  private shown = false;
  private done = 0;
  private total = 0;

  /** Runs `work`, which calls `update`. Work that is soon over shows nothing. */
  async during<Result>(label: string, work: () => Promise<Result>): Promise<Result> {
    this.update(0, 0);
    this.bar = new SingleBar({
      format: (_, { value, total }, { known }: { known: boolean }) =>
        known
          ? `${label}: ${value} of ${plural(total, "thread")} (${Math.floor((100 * value) / total)}%)`
          : `${label}: ${plural(value, "thread")}`,
      noTTYOutput: true,
      notTTYSchedule: LOG_EVERY_MS,
      clearOnComplete: process.stderr.isTTY,
      // Otherwise it turns the terminal's wrapping off, and Ctrl-C would leave it so.
      linewrap: true,
    });
    const timer = setInterval(() => this.show(), process.stderr.isTTY ? QUIET_MS : LOG_EVERY_MS);
    try {
      return await work();
    } finally {
      clearInterval(timer);
      this.bar.stop();
      this.shown = false;
    }
  }

  /** `total` is 0 while it is not known. */
  update(done: number, total = 0): void {
    [this.done, this.total] = [done, total];
  }

  /** Makes room for a line of output, until the next tick. */
  hide(): void {
    if (!this.shown || !process.stderr.isTTY) return;
    this.bar?.stop();
    this.shown = false;
  }

  private show(): void {
    const payload = { known: this.total > 0 };
    if (!this.shown) this.bar?.start(this.total, this.done, payload);
    this.bar?.setTotal(this.total);
    this.bar?.update(this.done, payload);
    this.shown = true;
  }
}

export const progress = new Progress();
