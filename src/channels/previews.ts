import { isDeepStrictEqual } from "node:util";
import { copyValue } from "./copy-value.js";

/**
 * A conditional edge reads its node's writes from a throwaway copy of the channel, before the step applies them for
 * real. What `prepare` made for that preview is kept here until the step ends, so that both see the same ids.
 */
export class Previews<Update> {
  readonly #made = new Map<Update, { asWritten: Update; prepared: Update }>();

  /** A `prepare` for one batch of writes. A write that occurs twice in the batch is two writes, with ids of their own. */
  batch(prepare: (write: Update) => Update, isPreview: boolean): (write: Update) => Update {
    const used = new Set<Update>();
    return (write) => {
      if (used.has(write)) return prepare(write);
      used.add(write);
      const made = this.#made.get(write);
      if (made && isDeepStrictEqual(made.asWritten, write)) return made.prepared;
      const prepared = prepare(write);
      if (isPreview && prepared !== write) this.#made.set(write, { asWritten: copyValue(write), prepared });
      return prepared;
    };
  }
}
