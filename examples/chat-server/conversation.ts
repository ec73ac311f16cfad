import { AIMessage, type BaseMessage, type HumanMessage, RemoveMessage } from "@langchain/core/messages";
import { Command, type Interrupt } from "@langchain/langgraph";
import type { RedisDeltaSaver } from "langgraph-redis-delta";
import type { Run, RunEvent, Runs } from "langgraph-redis-delta/runs";
import type { RedisStore } from "langgraph-redis-delta/store";
import type { Assistant } from "./agent.js";
import { busy, codeOf, conflict, notFound } from "./refusals.js";
import { isUnderWay } from "./shapes.js";

export interface Backend {
  saver: RedisDeltaSaver;
  store: RedisStore;
  runs: Runs;
  assistant: Assistant;
}

export interface Snapshot {
  messages: BaseMessage[];
  /** The approvals that wait for an answer. */
  interrupts: Interrupt[];
}

const FIRST_TITLE = /^.{0,60}/u;

/** One user's thread. Each call names the owner, so Redis refuses it if the thread is another's. */
export class Conversation {
  constructor(
    private readonly backend: Backend,
    readonly id: string,
    private readonly owner: string,
  ) {}

  latestRun(): Promise<Run | undefined> {
    return this.backend.runs.get(this.id, undefined, { owner: this.owner });
  }

  events(runId: string, signal?: AbortSignal): AsyncIterable<RunEvent> {
    return this.backend.runs.join(this.id, runId, { owner: this.owner, signal });
  }

  ended(runId: string, signal?: AbortSignal): Promise<Run> {
    return this.backend.runs.wait(this.id, runId, { owner: this.owner, signal });
  }

  async read(run: Pick<Run, "status"> | undefined): Promise<Snapshot> {
    const { values, tasks } = await this.backend.assistant.getState(this.config);
    // An interrupt stays in the checkpoint while its tool runs, and after a stop.
    const interrupts = run?.status === "interrupted" ? tasks.flatMap((task) => task.interrupts) : [];
    return { messages: values.messages ?? [], interrupts };
  }

  /** With `replaces`, the message takes the place of that one and of all after it. Older checkpoints keep them. */
  async say(message: HumanMessage, replaces: string | undefined): Promise<Run> {
    const before = await this.latestRun();
    if (isUnderWay(before?.status)) throw busy();
    const { messages, interrupts } = await this.read(before);
    if (messages.some(({ id }) => id === message.id)) throw conflict("That message was sent already.");
    if (!replaces && interrupts.length > 0) throw conflict("Answer the approval first.");
    const at = replaces ? messages.findIndex(({ id, type }) => id === replaces && type === "human") : messages.length;
    if (at < 0) throw notFound("message of yours");

    const removals = messages.slice(at).map(({ id }) => new RemoveMessage({ id: id! }));
    const run = await this.start({ messages: [...removals, message] });
    const isFirst = !before && messages.length === 0;
    if (isFirst) await this.backend.saver.setThreadInfo(this.id, { title: FIRST_TITLE.exec(message.text)![0] });
    return run;
  }

  /** Two answers that pass the check together get the same run, so the tool runs once. */
  async answer(interruptId: string, response: { approved: boolean }): Promise<Run> {
    const { interrupts } = await this.read(await this.latestRun());
    if (!interrupts.some(({ id }) => id === interruptId)) throw conflict("That approval is not waiting for an answer.");
    return this.start(new Command({ resume: { [interruptId]: response } }));
  }

  /** A step that is stopped stores nothing, so the words that the user has read are added from the run's events. */
  async stop(runId: string): Promise<void> {
    const { saver, runs, assistant } = this.backend;
    await runs.cancel(this.id, runId, { owner: this.owner });
    const half = await this.halfAnswer(runId);
    if (!half) return;
    await saver.withLock(this.id, async () => {
      const run = await this.latestRun();
      if (run?.runId !== runId || (await this.read(run)).messages.some(({ id }) => id === half.id)) return;
      await assistant.updateState(this.config, { messages: [half] }, "model_request");
    });
  }

  /** Resolves once the run has ended. */
  private async halfAnswer(runId: string): Promise<AIMessage | undefined> {
    let [id, content]: [string | undefined, string] = [undefined, ""];
    try {
      for await (const { event, data } of this.events(runId)) {
        const part = event === "messages" ? data.params.data : {};
        if (event === "attempt" || part.event === "message-start") [id, content] = [part.id, ""];
        if (part.delta?.type === "text-delta") content += part.delta.text;
        if (event === "end" && data.status === "cancelled" && content !== "") return new AIMessage({ id, content });
      }
    } catch (error) {
      if (codeOf(error) !== "EVENTS_GONE") throw error;
      await this.ended(runId);
    }
    return undefined;
  }

  private start(input: unknown): Promise<Run> {
    const configurable = { user_id: this.owner };
    return this.backend.runs.start(this.id, {
      graph: "assistant",
      input,
      configurable,
      version: "v3",
      ifBusy: "reject",
    });
  }

  private get config() {
    return { configurable: { thread_id: this.id, user_id: this.owner } };
  }
}
