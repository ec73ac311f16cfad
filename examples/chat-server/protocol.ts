// Turns a thread's runs into what LangChain's `useStream` reads. The client keeps one stream open from run to run. When
// that breaks it asks for another from the start, and skips each `event_id` that it has seen.
import { setTimeout as sleep } from "node:timers/promises";
import { BaseMessage } from "@langchain/core/messages";
import type { Run } from "langgraph-redis-delta/runs";
import type { Conversation, Snapshot } from "./conversation.js";
import { codeOf, notFound } from "./refusals.js";
import { isUnderWay, type LatestRun, RUN_FAILED } from "./shapes.js";

interface ProtocolEvent {
  type: "event";
  event_id: string;
  seq?: number;
  method: string;
  params: { namespace: string[]; timestamp: number; data: unknown };
}

/** How often a stream with no run under way looks for the next. */
const NEXT_RUN_MS = 250;

/**
 * Events that are passed on as they are. Of the others, `tasks` has the text of errors, `lifecycle` ends before the run
 * does, and `checkpoints` would make the client ignore a `values` that takes a message back.
 */
const RELAYED = new Set(["messages", "tools", "custom"]);

/** The client takes a message as a plain object with a `type`, and not as its `toJSON()`. */
export function toJson(value: unknown): string {
  return JSON.stringify(value, function (this: Record<string, unknown>, key, json: unknown) {
    const raw = this[key];
    return BaseMessage.isInstance(raw) ? { ...raw.toDict().data, type: raw.type } : json;
  });
}

const valuesOf = (messages: unknown[], run: LatestRun | undefined): object => ({
  messages,
  run: run ? { runId: run.runId, status: run.status } : null,
});

/** It has no `next`, so the client opens its stream even now, and sees a run that another tab starts. */
export function stateOf({ messages, interrupts }: Snapshot, run: Run | undefined): object {
  return { values: valuesOf(messages, run), tasks: [{ interrupts }] };
}

function eventOf(id: string, method: string, data: unknown): ProtocolEvent {
  return { type: "event", event_id: id, method, params: { namespace: [], timestamp: Date.now(), data } };
}

/** The client compares `seq` only to tell a new run from an old one's end, so the run's age serves. */
function lifecycle({ runId, createdAt }: Run, data: { event: string; error?: string }): ProtocolEvent {
  const seq = createdAt.getTime() * 2 + (data.event === "running" ? 0 : 1);
  return { ...eventOf(`${runId}:${data.event}`, "lifecycle", data), seq };
}

function ending(run: Run, { interrupts }: Snapshot): ProtocolEvent[] {
  const requests = interrupts.map(({ id, value }) =>
    eventOf(`${run.runId}:${id}`, "input.requested", { interrupt_id: id, payload: value }),
  );
  if (run.status === "failed") return [lifecycle(run, { event: "failed", error: RUN_FAILED })];
  return [...requests, lifecycle(run, { event: run.status === "interrupted" ? "interrupted" : "completed" })];
}

/** The client prefers half a message that was streamed to the whole one in `values`, so the last answers come again. */
function restated(id: string, messages: BaseMessage[]): ProtocolEvent[] {
  const turn = messages.slice(messages.findLastIndex(({ type }) => type === "human") + 1);
  return turn
    .filter(({ type, text }) => type === "ai" && text !== "")
    .flatMap((message) => [
      { event: "message-start", id: message.id },
      ...message.contentBlocks.map((content, index) => ({ event: "content-block-finish", index, content })),
      { event: "message-finish" },
    ])
    .map((data, index) => eventOf(`${id}:${index}`, "messages", data));
}

/** One client's stream. It yields events in groups, each to be sent at once. */
export class ThreadEvents {
  /** The ids of the messages that the present attempt has begun, and of those that earlier ones began. */
  private readonly begun: string[] = [];
  private readonly earlier: string[] = [];

  constructor(
    private readonly conversation: Conversation,
    private readonly signal: AbortSignal,
  ) {}

  async *[Symbol.asyncIterator](): AsyncGenerator<ProtocolEvent[]> {
    for (let last: Run | undefined; ;) {
      const run = await this.conversation.latestRun();
      if (last && !run) throw notFound();
      if (run && run.runId !== last?.runId) yield* this.ofRun(run);
      else await sleep(NEXT_RUN_MS, undefined, { signal: this.signal });
      last = run;
    }
  }

  /** A run that is over is summed up, since a replay would type its answer out again. */
  private async *ofRun(run: Run): AsyncGenerator<ProtocolEvent[]> {
    const { conversation, signal } = this;
    const { runId } = run;
    const running: LatestRun = { runId, status: "running" };
    let isLive = isUnderWay(run.status);
    this.nextAttempt();
    if (isLive) {
      const { messages } = await conversation.read(run);
      yield [lifecycle(run, { event: "running" }), ...this.values(`${runId}:start`, messages, running)];
    }
    try {
      for await (const { cursor, event, data } of conversation.events(runId, signal)) {
        if (event === "attempt") this.nextAttempt();
        if (event === "messages" && data.params.data.event === "message-start") this.begun.push(data.params.data.id);
        if (!isLive) continue;
        const id = `${runId}:${cursor}`;
        if (RELAYED.has(event)) yield [{ type: "event", event_id: id, method: event, params: data.params }];
        const messages = event === "values" && data.params.namespace.length === 0 && data.params.data.messages;
        if (messages) yield this.values(id, messages, running);
      }
    } catch (error) {
      if (codeOf(error) !== "EVENTS_GONE") throw error;
      isLive = false;
    }
    const ended = await conversation.ended(runId, signal);
    const snapshot = await conversation.read(ended);
    const id = `${runId}:${isLive ? "end" : "summary"}`;
    const missed = isLive ? [] : [lifecycle(run, { event: "running" }), ...restated(id, snapshot.messages)];
    yield [...missed, ...this.values(id, snapshot.messages, ended), ...ending(ended, snapshot)];
  }

  private nextAttempt(): void {
    this.earlier.push(...this.begun.splice(0));
  }

  /**
   * Also takes back what an earlier attempt began and never stored. The client drops only a message that one `values`
   * has and the next lacks.
   */
  private values(id: string, messages: BaseMessage[], run: LatestRun): ProtocolEvent[] {
    const lost = this.earlier.splice(0).filter((begun) => !messages.some((message) => message.id === begun));
    const event = eventOf(id, "values", valuesOf(messages, run));
    if (lost.length === 0) return [event];
    const blanks = lost.map((begun) => ({ type: "ai", id: begun, content: "" }));
    return [eventOf(`${id}:lost`, "values", valuesOf([...messages, ...blanks], run)), event];
  }
}
