import { RedisDeltaError } from "../errors.js";
import { escape, packOwner, unescape, unpackOwner } from "../format/keys.js";
import { outcomeOf, type Reply, wrongOwner } from "../log/refusals.js";
import { unshelve } from "../log/replace.js";
import { parseRuns } from "../log/runs.js";
import { sync } from "../log/sync.js";
import type { Thread } from "../log/thread.js";
import { untilSettled } from "../log/until-settled.js";
import type { Argument, ScriptName } from "../redis/connection.js";
import { loadValue } from "../codec/stored-value.js";
import type { Run, RunFailure, RunStatus } from "./run.js";

/** A run's record. docs/runs.md describes it. */
export interface RunRecord {
  /** Both escaped. */
  readonly id: string;
  readonly graph: string;
  readonly status: RunStatus;
  readonly cancel?: "stop" | "rollback";
  readonly created: number;
  readonly started?: number;
  readonly ended?: number;
  readonly attempts: number;
  /** How many attempts ended with the loss of their worker. */
  readonly lost: number;
  /** The numbers of its last event, and of the first that is kept. */
  readonly events: number;
  readonly kept: number;
  /** The size of the segment of events that is being filled. */
  readonly bytes?: number;
}

/** What a script says of a run, and of its thread. */
export interface Report {
  /** Its place among the thread's runs, from 1. */
  readonly number: number;
  readonly record: RunRecord | undefined;
  readonly failure: Buffer;
  /** The status of the thread's latest run, and when any of its runs last changed status. */
  readonly latest: RunStatus | undefined;
  readonly changed: number;
  readonly owner: string | undefined;
  /** The number of the first run that has not ended. */
  readonly next: number | undefined;
  /** Whether there is such a run, and if so whether nobody has the thread's lock, its worker has, or someone else. */
  readonly progress: "idle" | "waiting" | "running" | "locked";
  /** How long the thread has left, if it expires. */
  readonly ttlMs: number | undefined;
}

export function storedId(runId: unknown): string {
  if (typeof runId === "string" && runId !== "") return escape(runId);
  throw new RedisDeltaError("INVALID_ARGUMENT", "runId must be a string that is not empty.");
}

export const storedOwner = (owner: string | undefined): string => (owner === undefined ? "" : packOwner(owner));

/** Runs a script that follows lua/runs/lib/run.lua. */
export function send(thread: Thread, script: ScriptName, args: readonly Argument[], replicate = false): Promise<Reply> {
  return thread.send(script, args, { moreKeys: [thread.keys.events], replicate });
}

export function recordOf(text: unknown): RunRecord | undefined {
  return String(text) === "" ? undefined : (JSON.parse(String(text)) as RunRecord);
}

/** Throws if the reply is a refusal. */
export function reportOf(reply: Reply): Report {
  const outcome = outcomeOf(reply);
  if (outcome === "foreign") throw wrongOwner();
  if (outcome === "busy") {
    const next = "Wait for it, cancel it, or choose another ifBusy.";
    throw new RedisDeltaError("THREAD_BUSY", `The thread has a run that has not ended. ${next}`);
  }
  const [, thread, number, record, failure] = reply as [Buffer, unknown[], number, Buffer, Buffer];
  const [runs, owner, next, progress, ttlMs] = thread.map(String);
  const { latest, changed } = parseRuns(runs);
  return {
    number,
    record: recordOf(record),
    failure,
    latest: latest as RunStatus | undefined,
    changed,
    owner: owner === "" ? undefined : unpackOwner(owner),
    next: Number(next) || undefined,
    progress: progress as Report["progress"],
    ttlMs: Number(ttlMs) < 0 ? undefined : Number(ttlMs),
  };
}

/** As `send`. A thread that is offloaded, or of an older format, is put in place if the script needs that. */
export async function sendInPlace(...call: Parameters<typeof send>): Promise<Reply> {
  for (;;) {
    const reply = await send(...call);
    if (String(reply[0]) !== "shelved") return reply;
    await untilSettled(() => sync(call[0]).then(() => unshelve(call[0])));
  }
}

/** Reads the run with an escaped id, or the latest. `owner` is packed. */
export async function readRun(thread: Thread, id = "", owner = ""): Promise<Report> {
  return reportOf(await sendInPlace(thread, "read-run", [id, owner]));
}

const dateOf = (ms: number | undefined): Date | undefined => (ms === undefined ? undefined : new Date(ms));

/** The run as callers see it. */
export async function runOf(thread: Thread, { record, failure, owner }: Report): Promise<Run | undefined> {
  if (!record) return undefined;
  return {
    threadId: thread.id,
    runId: unescape(record.id),
    graph: unescape(record.graph),
    status: record.status,
    owner,
    attempts: record.attempts,
    createdAt: new Date(record.created),
    startedAt: dateOf(record.started),
    endedAt: dateOf(record.ended),
    error: failure.length > 0 ? await loadValue<RunFailure>(thread.keyspace.codec, failure) : undefined,
  };
}
