import type { Cluster, Redis } from "ioredis";
import type { Driver, ScriptInput, Server, Trace, Verb } from "../driver.js";
import { outageOf } from "../redis-errors.js";
import type { Client } from "./client.js";
import { ScriptCommand } from "./command.js";
import { encodeRequest } from "./request.js";
import { IoredisServer } from "./server.js";

/** A script's text comes as buffers, so a string in its reply is an integer that `stringNumbers` has turned into one. */
function withNumbers(reply: unknown): unknown {
  if (Array.isArray(reply)) return reply.map(withNumbers);
  return typeof reply === "string" ? Number(reply) : reply;
}

/**
 * While replies are awaited, further commands wait for the end of this turn of the event loop and leave together: with
 * 32 callers, a system call for each adds 4 µs of CPU to a call. A lone command leaves at once.
 */
function holdWhileBusy({ stream, commandQueue }: Redis): void {
  if (commandQueue.length === 0 || stream.writableCorked > 0) return;
  stream.cork();
  process.nextTick(() => stream.uncork());
}

export class IoredisDriver implements Driver {
  readonly isCluster: boolean;
  readonly keyPrefix: string;
  readonly verbs = new Map<string, Verb>();
  private readonly options: { db?: number | undefined; stringNumbers?: boolean | undefined };
  private waiting: Promise<unknown> | undefined;

  constructor(protected client: Client) {
    this.isCluster = client.isCluster;
    this.options = (client.isCluster ? (client as Cluster).options.redisOptions : (client as Redis).options) ?? {};
    this.keyPrefix = client.options.keyPrefix ?? "";
  }

  /** A client's options do not show a later `SELECT`. */
  get db(): number {
    return Number((this.client as Redis).condition?.select ?? this.options.db ?? 0);
  }

  get ready(): boolean {
    return this.client.status === "ready";
  }

  get closedBecause(): string | undefined {
    if (this.client.status !== "end") return undefined;
    return "The Redis client is closed and will not reconnect. Connect it again, or give it a retryStrategy.";
  }

  get outage(): unknown {
    return outageOf(this.client);
  }

  /**
   * One `PING` waits in the client's offline queue for all calls, so that those which time out are not sent later. It
   * wakes a lazy client and hears why connecting fails. Nobody waits for its reply, which under `MISCONF` is a refusal.
   */
  whenReady(): Promise<unknown> {
    const { client } = this;
    outageOf(client);
    return (this.waiting ??= new Promise((resolve, reject) => {
      const pinged = client.once("ready", resolve).ping();
      void pinged.then(resolve, reject).finally(() => client.off("ready", resolve));
    }).finally(() => (this.waiting = undefined)));
  }

  evaluate(verb: Verb, script: string, { keys, args }: ScriptInput, trace?: Trace): Promise<unknown> {
    const { client, keyPrefix } = this;
    const route = keys.length > 0 ? [script, "1", keyPrefix + keys[0]] : [script, "0"];
    const command = new ScriptCommand(verb, route, encodeRequest(verb, script, keys, keyPrefix, args));
    if (!this.isCluster) holdWhileBusy(client as Redis);
    // With tracing on, ioredis returns a second promise, which settles as the command's own does.
    const sent = client.sendCommand(command) as Promise<unknown>;
    const reply = this.options.stringNumbers ? sent.then(withNumbers) : sent;
    return trace ? reply.finally(() => this.fillIn(trace, command)) : reply;
  }

  async primaries(): Promise<Server[]> {
    return this.nodes("master").map((node) => IoredisServer.of(node));
  }

  /** ioredis looks for a new primary only after an error, and one that has frozen or lost its network gives none. */
  refresh(): void {
    if (this.isCluster && this.ready) (this.client as Cluster).refreshSlotsCache();
  }

  leaveReplica(): void {
    if (this.isCluster) return this.refresh();
    const redis = this.client as Redis;
    if (this.ready && redis.stream.writable && this.comesBack()) redis.disconnect(true);
  }

  replaceSilent(): void {
    if (!this.comesBack()) return;
    for (const node of this.nodes("all")) void IoredisServer.of(node).replaceIfSilent();
  }

  /** Whether closing a socket leads to a new one. */
  protected comesBack(): boolean {
    return this.isCluster || typeof (this.client as Redis).options.retryStrategy === "function";
  }

  private nodes(role: "all" | "master"): Redis[] {
    return this.isCluster ? (this.client as Cluster).nodes(role) : [this.client as Redis];
  }

  private fillIn(trace: Trace, { socket, order }: ScriptCommand): void {
    const node = this.nodes("all").find(({ stream }) => stream === socket);
    Object.assign(trace, { server: node && IoredisServer.of(node), session: socket, order });
  }
}
