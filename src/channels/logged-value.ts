import type { DiffChainValue, WriteLog } from "../delta/write-log.js";
import { copyValue } from "./copy-value.js";
import { isStampedList } from "./messages.js";
import { isRecord, survivesStorage } from "./stored-shapes.js";

/** A `DiffChannel`'s value with the log that rebuilds it. */
export interface LoggedValue<Value> {
  readonly value: Value;
  readonly log: WriteLog;
  readonly trail: WriteLog;
  /** How many steps and items replaying the log takes. */
  readonly steps: number;
  readonly items: number;
  /** A list's items as the log has them. Keeping them costs no more than a reducer that returns a new list. */
  readonly members: readonly unknown[] | undefined;
  /** Noted at once, because a conditional edge's preview stamps these same messages in place. */
  readonly baseLacksIds: boolean;
}

type Replay = Pick<LoggedValue<unknown>, "log" | "trail" | "steps" | "items">;

function logged<Value>(value: Value, replay: Replay): LoggedValue<Value> {
  const members = Array.isArray(value) ? value.slice() : undefined;
  return { value, ...replay, members, baseLacksIds: replay.steps === 0 && !isStampedList(value) };
}

export function rootAt<Value>(value: Value, trail?: WriteLog): LoggedValue<Value> {
  const log: WriteLog = { kind: "root", base: copyValue(value) };
  return logged(value, { log, trail: trail ?? log, steps: 0, items: 0 });
}

export function loadedFrom<Value>(chain: DiffChainValue, value: Value): LoggedValue<Value> {
  const log: WriteLog = { kind: "loaded", chain };
  return logged(value, { log, trail: log, steps: chain.deltas.length, items: countItems(chain.deltas.flat()) });
}

/** False once a node has changed the list in place, which no write records and later writes may depend on. */
export function isIntact({ value, members }: LoggedValue<unknown>): boolean {
  const list = value as readonly unknown[];
  return !members || (list.length === members.length && members.every((member, i) => Object.is(member, list[i])));
}

/** Logs the step that led from `before` to `value`, or starts from the value where a replay would give another. */
export function advance<Value>(
  before: LoggedValue<Value>,
  value: Value,
  writes: readonly unknown[],
  snapshotEvery: number,
): LoggedValue<Value> {
  // A messages reducer also gives ids to what an Overwrite or a default left without, and no write records those.
  if (before.baseLacksIds && isStampedList(value)) return rootAt(value);
  if (!writes.every(survivesStorage) || (before.steps === 0 && !survivesStorage(before.value))) return rootAt(value);
  const [steps, items] = [before.steps + 1, before.items + countItems(writes)];
  const log: WriteLog = { kind: "step", prev: before.log, writes };
  const trail: WriteLog = before.trail === before.log ? log : { kind: "step", prev: before.trail, writes };
  // A subgraph hands back the whole list, so a few of its writes take longer to replay than many ordinary ones.
  const outgrown = items > snapshotEvery && items > snapshotEvery + sizeOf(value);
  return steps < snapshotEvery && !outgrown ? logged(value, { log, trail, steps, items }) : rootAt(value, trail);
}

function sizeOf(value: unknown): number {
  if (Array.isArray(value)) return value.length;
  if (value instanceof Map || value instanceof Set) return value.size;
  return typeof value === "object" && value !== null && isRecord(value) ? Object.keys(value).length : 1;
}

function countItems(writes: readonly unknown[]): number {
  return writes.reduce<number>((sum, write) => sum + sizeOf(write), 0);
}
