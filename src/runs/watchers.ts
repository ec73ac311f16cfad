import { RedisDeltaError } from "../errors.js";
import type { Keyspace } from "../log/keyspace.js";
import type { Thread } from "../log/thread.js";
import { endedRun, eventsGone, Feed, sameRun } from "./feed.js";
import { readRun, type Report, type RunRecord } from "./report.js";
import { type Run, type RunEvent, runNotFound } from "./run.js";
import { wakeUps } from "./wake-ups.js";

/** Where a watcher is. The attempt tells an event from one that took its number after a failover. */
interface Position {
  readonly attempt: number;
  readonly event: number;
}

function positionOf(cursor: string | undefined, number: number, record: RunRecord): Position {
  if (!cursor) return { attempt: 0, event: 0 };
  const [run, attempt, event] = /^(\d+)-(\d+)-(\d+)$/.exec(cursor)?.slice(1).map(Number) ?? [];
  if (run !== number) {
    const problem = "The cursor is not one that join returned for this run. Leave it out to start from the beginning.";
    throw new RedisDeltaError("INVALID_ARGUMENT", problem);
  }
  if (event > record.events) throw eventsGone();
  return { attempt, event };
}

function change(feed: Feed, signal: AbortSignal | undefined): Promise<void> {
  return new Promise((resolve) => {
    const wake = (): void => {
      signal?.removeEventListener("abort", wake);
      takeBack();
      resolve();
    };
    const takeBack = feed.onChange(wake);
    signal?.addEventListener("abort", wake);
  });
}

/** Those who follow runs in one process. They share the saver's connections. */
export class Watchers {
  private readonly feeds = new Map<string, Feed>();
  private readonly waits = new Set<AbortController>();

  constructor(private readonly keyspace: Keyspace) {}

  async *join(thread: Thread, report: Report, after?: string, signal?: AbortSignal): AsyncGenerator<RunEvent> {
    const { number, record } = report;
    if (!record) throw runNotFound();
    let position = positionOf(after, number, record);
    const cursor = (): string => `${number}-${position.attempt}-${position.event}`;
    const name = `${record.created} ${number} ${thread.id}`;
    const feed = this.feedOf(name, thread.id, number, record);
    feed.watchers++;
    try {
      for (;;) {
        signal?.throwIfAborted();
        const [seen, next] = [feed.at(position.event), feed.at(position.event + 1)];
        if (position.event < feed.offset || (seen && seen.attempt !== position.attempt)) throw eventsGone();
        if (next) {
          position = { attempt: next.attempt, event: position.event + 1 };
          const [data] = await this.keyspace.codec.restore([next.value]);
          yield { cursor: cursor(), event: next.name, data, ...(next.namespace && { namespace: [...next.namespace] }) };
        } else if (feed.ended) {
          const { status, error } = feed.ended;
          return yield { cursor: cursor(), event: "end", data: error ? { status, error: { ...error } } : { status } };
        } else if (feed.failure) throw feed.failure.error;
        else await change(feed, signal);
      }
    } finally {
      if (--feed.watchers === 0) feed.close();
      if (feed.watchers === 0 && this.feeds.get(name) === feed) this.feeds.delete(name);
    }
  }

  async wait(thread: Thread, report: Report, signal?: AbortSignal): Promise<Run> {
    const { record } = report;
    if (!record) throw runNotFound();
    if (record.ended) return endedRun(thread, report);
    signal?.throwIfAborted();
    const stop = new AbortController();
    signal?.addEventListener("abort", () => stop.abort(signal.reason), { signal: stop.signal });
    this.waits.add(stop);
    try {
      for await (const _ of wakeUps(thread, thread.keys.runs, stop.signal)) {
        report = await readRun(thread, record.id);
        if (sameRun(record, report.record).ended) break;
      }
      return await endedRun(thread, report);
    } finally {
      stop.abort();
      this.waits.delete(stop);
    }
  }

  close(reason: Error): void {
    for (const feed of this.feeds.values()) feed.close(reason);
    for (const stop of this.waits) stop.abort(reason);
  }

  private feedOf(name: string, threadId: string, number: number, record: RunRecord): Feed {
    const shared = this.feeds.get(name);
    if (shared && !shared.failure && !shared.ended) return shared;
    const { keyspace } = this;
    const thread = keyspace.coldThread(threadId, keyspace.operation("followRun", threadId, { paged: true }));
    const feed = new Feed(thread, number, record);
    this.feeds.set(name, feed);
    void feed.over.then(() => this.feeds.get(name) === feed && this.feeds.delete(name));
    return feed;
  }
}
