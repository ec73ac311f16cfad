import { setTimeout as sleep } from "node:timers/promises";
import { threadNotFound } from "../log/refusals.js";
import type { Thread } from "../log/thread.js";
import { pauseAfter } from "../retry.js";
import { dropEntry, indexOf, withEntry } from "./confirm.js";
import { type Label, type LabelledThread, readLabel, replaceLabel } from "./label.js";

const BACKOFF = { firstMs: 4, maxMs: 1000 };

/** Replaces a thread's label by what `change` makes of it. `change` is asked again if another call came between. */
export async function relabel(thread: Thread, change: (label: Label) => Promise<Label>): Promise<LabelledThread> {
  for (let attempts = 1; ; attempts++) {
    const before = await readLabel(thread);
    if (!before) throw threadNotFound();
    const label = await change(before);
    const replace = (): Promise<boolean> => replaceLabel(thread, before, label);
    const { owner } = label;
    const isGiven = owner !== undefined && owner !== before.owner;
    if (await (isGiven ? withEntry(indexOf(thread, owner), thread.id, before.ttlMs, replace) : replace())) {
      if (before.owner !== undefined && before.owner !== owner) {
        await dropEntry(thread, before.owner, before.updated);
        await thread.keyspace.coldTier?.disown(thread, before.owner);
      }
      return { ...before, ...label };
    }
    // Those who lost come back spread out, or each round would again have one winner.
    await sleep(Math.random() * pauseAfter(attempts, BACKOFF));
  }
}
