import cliProgress from "cli-progress";
import { plural } from "./format.js";

const DRAW_EVERY_MS = 500;
const LOG_EVERY_MS = 10_000;

/** Shows how far long work is on standard error: as a bar on a terminal, and as a line now and then in a log. */
class Progress {
  private label = "";
  private counts = "";
  /** From 0 to 1, when the total is known. */
  private share: number | undefined;
  private readonly bar = new cliProgress.SingleBar({
    format: (options) => {
      const bar = this.share === undefined ? "" : ` [${cliProgress.Format.BarFormat(this.share, options)}]`;
      return `${this.label}${bar} ${this.counts}`;
    },
    barsize: 12,
    clearOnComplete: true,
    // Otherwise it turns the terminal's wrapping off, and Ctrl-C would leave it so.
    linewrap: true,
  });

  /** Runs `work`, which calls `update`. Work that is soon over shows nothing. */
  async during<Result>(label: string, work: () => Promise<Result>): Promise<Result> {
    this.label = label;
    this.update(0);
    const timer = process.stderr.isTTY
      ? setInterval(() => this.bar.isActive || this.bar.start(1, 0), DRAW_EVERY_MS)
      : setInterval(() => process.stderr.write(`${label} ${this.counts}\n`), LOG_EVERY_MS);
    try {
      return await work();
    } finally {
      clearInterval(timer);
      this.hide();
    }
  }

  /** Counts threads. `detail` shows that the work on one long thread is moving. */
  update(done: number, total?: number, detail?: string): void {
    const threads = total ? `${done} of ${plural(total, "thread")}` : plural(done, "thread");
    this.counts = detail === undefined ? threads : `${threads}, ${detail}`;
    this.share = total ? done / total : undefined;
  }

  /** Makes room for a line of output, until the next tick. */
  hide(): void {
    this.bar.stop();
  }
}

export const progress = new Progress();
