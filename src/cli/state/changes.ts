import { isDeepStrictEqual } from "node:util";
import { isRecord, isTagged } from "./plain.js";
import type { ChannelView, Replay } from "./read-state.js";

/** The channel, then keys and list positions within its value. */
type Path = (string | number)[];

export interface Change {
  /** `write` is one for a reducer. `snapshot` is a declared channel stored whole, which hides the step's writes. */
  op: "add" | "remove" | "write" | "snapshot";
  path: Path;
  value: unknown;
}

/** Matches items in order, so that an append, an edit and a sliding window each show only their own items. */
function* listChanges(before: unknown[], after: unknown[], path: Path): Generator<Change> {
  const places = new Map<string, number[]>();
  for (const [at, item] of [...before.entries()].toReversed()) {
    const text = JSON.stringify(item);
    if (!places.get(text)?.push(at)) places.set(text, [at]);
  }
  const added: Change[] = [];
  const kept = new Set<number>();
  let last = -1;
  for (const [at, value] of after.entries()) {
    const candidates = places.get(JSON.stringify(value)) ?? [];
    while (candidates.length > 0 && candidates.at(-1)! <= last) candidates.pop();
    if (candidates.length > 0) kept.add((last = candidates.pop()!));
    else added.push({ op: "add", path: [...path, at], value });
  }
  for (const [at, value] of before.entries()) if (!kept.has(at)) yield { op: "remove", path: [...path, at], value };
  yield* added;
}

const isPlainRecord = (value: unknown): value is Record<string, unknown> => isRecord(value) && !isTagged(value);

/** `undefined` stands for a value that is not there. */
function* valueChanges(before: unknown, after: unknown, path: Path): Generator<Change> {
  if (isDeepStrictEqual(before, after)) return;
  if (Array.isArray(before) && Array.isArray(after)) return yield* listChanges(before, after, path);
  if (isPlainRecord(before) && isPlainRecord(after)) {
    const [old, now] = [new Map(Object.entries(before)), new Map(Object.entries(after))];
    for (const key of new Set([...old.keys(), ...now.keys()]))
      yield* valueChanges(old.get(key), now.get(key), [...path, key]);
    return;
  }
  if (before !== undefined) yield { op: "remove", path, value: before };
  if (after !== undefined) yield { op: "add", path, value: after };
}

function* replayChanges(before: ChannelView | undefined, after: Replay, path: Path): Generator<Change> {
  const { base, writes = [] }: Partial<Replay> = before?.kind === "value" ? { base: before.value } : (before ?? {});
  const continues = isDeepStrictEqual([base, writes], [after.base, after.writes.slice(0, writes.length)]);
  if (!continues && after.base !== undefined) yield { op: "snapshot", path, value: after.base };
  for (const value of after.writes.slice(continues ? writes.length : 0)) yield { op: "write", path, value };
}

export function* changesOf(before: Map<string, ChannelView>, after: Map<string, ChannelView>): Generator<Change> {
  const valueOf = (view: ChannelView | undefined): unknown => (view?.kind === "value" ? view.value : view);
  for (const channel of new Set([...after.keys(), ...before.keys()])) {
    const [old, now] = [before.get(channel), after.get(channel)];
    if (now && now.kind !== "value") yield* replayChanges(old, now, [channel]);
    else yield* valueChanges(valueOf(old), valueOf(now), [channel]);
  }
}
