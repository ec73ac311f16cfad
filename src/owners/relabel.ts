import { threadNotFound } from "../log/refusals.js";
import type { Thread } from "../log/thread.js";
import { dropEntry, indexOf, withEntry } from "./confirm.js";
import { type Label, type LabelledThread, readLabel, replaceLabel } from "./label.js";

/** Replaces a thread's label by what `change` makes of it. `change` is asked again if another call came between. */
export async function relabel(thread: Thread, change: (label: Label) => Label): Promise<LabelledThread> {
  for (;;) {
    const before = await readLabel(thread);
    if (!before) throw threadNotFound();
    const label = change(before);
    const replace = (): Promise<boolean> => replaceLabel(thread, before, label);
    const { owner } = label;
    const isDone =
      owner === undefined || owner === before.owner
        ? await replace()
        : await withEntry(indexOf(thread, owner), thread.id, before.ttlMs, replace);
    if (!isDone) continue;
    if (before.owner !== undefined && before.owner !== owner) await dropEntry(thread, before.owner, before.updated);
    return { ...before, ...label };
  }
}
