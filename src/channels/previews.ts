import { isDeepStrictEqual } from "node:util";
import { copyValue } from "./copy-value.js";
import { stampMessageIds } from "./messages.js";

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
      // Messages stamped in place need no note, and a subgraph's write is too long to copy for nothing.
      const repeatable = prepared === write && prepare === (stampMessageIds as unknown);
      if (isPreview && !repeatable) this.#made.set(write, { asWritten: copyValue(write), prepared });
      return prepared;
    };
  }
}
