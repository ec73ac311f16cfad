import { setTimeout as sleep } from "node:timers/promises";
import { isError } from "../errors.js";
import { pauseAfter } from "../retry.js";
import type { Server, Subscriber } from "./driver.js";

/** `undefined` means that messages may have been missed. */
export type Listener = (message: Buffer | undefined) => void;

/** What subscriptions need from their connection. */
export interface Source {
  readonly timeoutMs: number;
  /** Does `work` within the time limit, trying again while that may help. */
  attempt(work: () => Promise<void>): Promise<void>;
  primaries(): Promise<Server[]>;
}

interface Subscription {
  readonly listener: Listener;
  /** Where Redis last confirmed it. */
  line?: Line;
}

/** One connection in subscriber mode. It is never reconnected, only replaced. */
interface Line {
  readonly subscriber: Subscriber;
  /** The last request about each channel. They go one at a time, since node-redis loses track of those that overlap. */
  readonly asked: Map<string, { readonly isWanted: boolean; readonly answer: Promise<unknown> }>;
  silentBeats: number;
}

const BACKOFF = { firstMs: 25, maxMs: 1000 };
const LONGEST_BEAT_MS = 2000;
const SILENT_BEATS = 2;

/** The subscriptions of a connection, which share one line. */
export class Subscriptions {
  private readonly channels = new Map<string, Set<Subscription>>();
  private line: Line | undefined;
  /** Runs while there is a subscription, and is all that keeps the process alive. */
  private heartbeat: NodeJS.Timeout | undefined;
  private isRestoring = false;

  constructor(private readonly source: Source) {}

  async add(channel: string, listener: Listener): Promise<() => void> {
    const subscription: Subscription = { listener };
    this.channels.set(channel, (this.channels.get(channel) ?? new Set<Subscription>()).add(subscription));
    this.heartbeat ??= setInterval(() => this.beat(), Math.min(LONGEST_BEAT_MS, this.source.timeoutMs / 4));
    const remove = (): void => this.remove(channel, subscription);
    try {
      await this.confirm(channel);
      return remove;
    } catch (error) {
      remove();
      throw error;
    }
  }

  /** Listeners are told, so that one which waits for a message looks again and finds the connection closed. */
  close(): void {
    const subscriptions = [...this.channels.values()].flatMap((set) => [...set]);
    this.channels.clear();
    clearInterval(this.heartbeat);
    if (this.line) this.drop(this.line);
    for (const { listener, line } of subscriptions) if (line) queueMicrotask(() => listener(undefined));
  }

  private remove(channel: string, subscription: Subscription): void {
    const subscriptions = this.channels.get(channel);
    if (!subscriptions?.delete(subscription) || subscriptions.size > 0) return;
    this.channels.delete(channel);
    if (this.line?.asked.has(channel)) void this.ask(this.line, channel, false);
    if (this.channels.size > 0) return;
    clearInterval(this.heartbeat);
    this.heartbeat = undefined;
  }

  private confirm(channel: string): Promise<void> {
    return this.source.attempt(async () => {
      const servers = this.line ? [] : await this.source.primaries();
      if (!this.channels.has(channel)) return;
      const line = (this.line ??= this.open(servers));
      await this.ask(line, channel, true);
      if (line !== this.line) throw new Error("The connection closed as Redis confirmed the subscription");
      for (const subscription of this.channels.get(channel) ?? []) {
        if (subscription.line && subscription.line !== line) this.tell(channel, subscription, undefined);
        subscription.line = line;
      }
    });
  }

  /** A Cluster passes each message to all its nodes, so any will do. */
  private open(servers: Server[]): Line {
    if (servers.length === 0) throw new Error("The client knows no primary");
    const subscriber = servers[Math.floor(Math.random() * servers.length)].listen({
      message: (channel, message) => this.tellAll(channel, message),
      closed: () => this.drop(line),
    });
    const line: Line = { subscriber, asked: new Map(), silentBeats: 0 };
    return line;
  }

  private ask({ subscriber, asked }: Line, channel: string, isWanted: boolean): Promise<unknown> {
    const last = asked.get(channel);
    if (last?.isWanted === isWanted) return last.answer;
    const send = (): Promise<unknown> => (isWanted ? subscriber.subscribe(channel) : subscriber.unsubscribe(channel));
    const answer = last ? last.answer.then(send, send) : send();
    const forget = (): unknown => asked.get(channel)?.answer === answer && asked.delete(channel);
    asked.set(channel, { isWanted, answer });
    answer.then(isWanted ? undefined : forget, forget);
    return answer;
  }

  private tellAll(channel: string, message: Buffer | undefined): void {
    for (const subscription of this.channels.get(channel) ?? []) {
      if (subscription.line) this.tell(channel, subscription, message);
    }
  }

  /** A listener that throws must not do so inside the client's parser. */
  private tell(channel: string, subscription: Subscription, message: Buffer | undefined): void {
    queueMicrotask(() => this.channels.get(channel)?.has(subscription) && subscription.listener(message));
  }

  /** A line that the network has forgotten looks like a quiet channel. Any answer shows that it is not, a refusal too. */
  private beat(): void {
    const { line } = this;
    if (!line) return;
    if (line.silentBeats++ >= SILENT_BEATS) return this.drop(line);
    const heard = (): void => void (line.silentBeats = 0);
    line.subscriber.ping().then(heard, heard);
  }

  private drop(line: Line): void {
    if (line !== this.line) return;
    this.line = undefined;
    line.subscriber.close();
    if (!this.isRestoring) void this.restore();
  }

  private async restore(): Promise<void> {
    this.isRestoring = true;
    for (let round = 1; ; round++) {
      await sleep(pauseAfter(round, BACKOFF), undefined, { ref: false });
      const lost = [...this.channels].filter(([, all]) => [...all].some(({ line }) => line && line !== this.line));
      if (lost.length === 0) break;
      // Waiting does not mend a refusal or a closed client, so listeners are sent to look for themselves.
      const failed = (channel: string, error: unknown): unknown =>
        isError(error, "TIMEOUT") || this.tellAll(channel, undefined);
      await Promise.all(lost.map(([channel]) => this.confirm(channel).catch((error) => failed(channel, error))));
    }
    this.isRestoring = false;
  }
}
