/**
 * Lets jobs run one at a time, in rotation. A shared machine's speed drifts by tens of percent within a minute, and
 * savers that take turns all meet the same drift.
 */
export class Turnstile {
  #last: Promise<void> = Promise.resolve();

  /** Resolves, once those before have left, to the function by which to leave. */
  async enter(): Promise<() => void> {
    const before = this.#last;
    let leave!: () => void;
    this.#last = new Promise((resolve) => (leave = resolve));
    await before;
    return leave;
  }
}

/** In a job's process: lets the other jobs have their turn. */
export function giveWay(): Promise<void> {
  return new Promise((resolve) => {
    process.once("message", () => resolve());
    process.send!("giving way");
  });
}
