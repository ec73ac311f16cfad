import { nextOrder, type Server, type Subscriber, type SubscriberEvents, type Trace } from "../driver.js";
import { LOOK_GAP_MS, runsScripts } from "../probe.js";
import { isReply, outageOf } from "../redis-errors.js";
import { AS_BUFFERS, AS_TEXT, type Command, type NodeClient } from "./shapes.js";

interface Request {
  readonly command: Command;
  readonly options: object;
  readonly resolve: (reply: unknown) => void;
  readonly reject: (error: unknown) => void;
}

const servers = new WeakMap<NodeClient, NodeRedisServer>();

/** Bundlers rename classes, so an answer from Redis is known by the code in capitals that starts it. */
function translate(error: unknown): unknown {
  const isAnswer = error instanceof Error && /^[A-Z]{3,}(\s|$)/.test(error.message) && !("syscall" in error);
  return isAnswer ? Object.assign(new Error(error.message), { name: "ReplyError" }) : error;
}

const rejectTranslated = (error: unknown): Promise<never> => Promise.reject(translate(error));

function sendOn(client: NodeClient, command: Command, options: object): Promise<unknown> {
  return ((client.options?.legacyMode && client.v4) || client).sendCommand(command, options);
}

function discard(client: NodeClient): void {
  if (!client.isOpen) return;
  if (client.destroy) client.destroy();
  else client.disconnect().catch(() => {});
}

/**
 * A standalone client, or one node of a Cluster. node-redis cannot be made to reconnect without failing its owner's
 * commands, so when its connection is silent or leads to a replica, a copy stands in until it has reconnected by itself.
 */
export class NodeRedisServer implements Server {
  private client: NodeClient;
  private token = {};
  private readonly requests = new Set<Request>();
  private readonly listening = new Set<SubscriberEvents>();
  /** The client's database, as Redis has told it. The owner may have used `SELECT`, which a copy would not repeat. */
  private selected: number | undefined;
  private asked: Promise<unknown> | undefined;
  private silentLooks = 0;
  private lookedAt = 0;
  /** A long reply cannot be told from silence, so each copy that has not answered is given twice as long. */
  private patience = 1;
  private isCopying = false;

  private constructor(
    private readonly lent: NodeClient,
    private readonly isClusterNode: boolean,
  ) {
    this.client = lent;
    outageOf(lent);
    lent.on("ready", () => this.use(lent)).on("end", () => this.use(lent));
  }

  static of(client: NodeClient, isClusterNode = false): NodeRedisServer {
    if (!servers.has(client)) servers.set(client, new NodeRedisServer(client, isClusterNode));
    return servers.get(client)!;
  }

  get database(): number {
    return this.selected ?? this.lent.options?.database ?? 0;
  }

  get address(): string {
    const { host = "localhost", port = 6379 } = this.lent.options?.socket ?? {};
    return `${host}:${port}`;
  }

  get closed(): boolean {
    return !this.lent.isOpen;
  }

  get session(): object | undefined {
    return this.client.isReady ? this.token : undefined;
  }

  send(command: string, ...args: (string | number)[]): Promise<unknown> {
    return this.request([command, ...args.map(String)], AS_TEXT);
  }

  listen(events: SubscriberEvents): Subscriber {
    const copy = this.copy();
    const hear = (message: Buffer, channel: Buffer): void => events.message(String(channel), message);
    // A client that is reporting an error is not yet done with it.
    copy.on("error", () => setImmediate(() => events.closed()));
    this.listening.add(events);
    const connected = copy.connect();
    const send = (request: () => Promise<unknown>): Promise<unknown> => connected.then(request).catch(rejectTranslated);
    return {
      subscribe: (channel) => send(() => copy.subscribe(channel, hear, true)),
      unsubscribe: (channel) => send(() => copy.unsubscribe(channel, hear, true)),
      ping: () => send(() => copy.sendCommand(["PING"], AS_TEXT)),
      close: () => {
        this.listening.delete(events);
        discard(copy);
      },
    };
  }

  evaluate(command: Command, trace?: Trace): Promise<unknown> {
    if (!this.asked && !this.isClusterNode) this.askDatabase().catch(() => {});
    if (trace) Object.assign(trace, { server: this, session: this.session, order: nextOrder() });
    return this.request(command, AS_BUFFERS);
  }

  /** A new borrower may follow a `SELECT`. The question leaves ahead of its first request, and costs no round trip. */
  doubtDatabase(): void {
    this.asked = undefined;
  }

  /** A server that refuses to say leaves the client's options as all that is known. */
  askDatabase(): Promise<unknown> {
    return (this.asked ??= this.send("CLIENT", "INFO").then(
      (info) => {
        const found = /(?:^| )db=(\d+)/.exec(String(info));
        if (found) this.selected = Number(found[1]);
      },
      (error: unknown) => {
        if (isReply(error)) return;
        this.asked = undefined;
        throw error;
      },
    ));
  }

  replaceIfSilent(): void {
    if (this.requests.size === 0 || performance.now() - this.lookedAt < LOOK_GAP_MS) return;
    this.lookedAt = performance.now();
    if (++this.silentLooks <= this.patience) return;
    void this.standIn(() => this.silentLooks > this.patience).then((isReplaced) => {
      if (isReplaced) this.patience *= 2;
    });
  }

  /** Moves to a new connection, if one can be made and is still needed then. */
  async standIn(isNeeded: () => boolean = () => true): Promise<boolean> {
    if (this.isCopying || (this.selected === undefined && !this.isClusterNode)) return false;
    this.isCopying = true;
    const copy = this.copy();
    copy.on("error", () => (this.client === copy ? this.use(this.lent) : undefined));
    const works = await runsScripts(async (command) => {
      await copy.connect();
      // A URL's database wins over an option of `duplicate`.
      if (this.database !== (copy.options?.database ?? 0)) await sendOn(copy, ["SELECT", `${this.database}`], AS_TEXT);
      return sendOn(copy, command, AS_TEXT).catch(rejectTranslated);
    });
    this.isCopying = false;
    const isTaken = works && copy.isReady && this.lent.isOpen && isNeeded();
    if (isTaken) this.use(copy);
    else discard(copy);
    return isTaken;
  }

  /** A client that never reconnects, and holds no process. */
  private copy(): NodeClient {
    const socket = { ...this.lent.options?.socket, reconnectStrategy: false };
    const copy = this.lent.duplicate({ socket, clientSideCache: undefined, legacyMode: false });
    copy.unref();
    return copy;
  }

  /** Starts a new session, and sends there what another client has left unanswered. */
  private use(client: NodeClient): void {
    const previous = this.client;
    this.client = client;
    this.token = {};
    this.silentLooks = 0;
    for (const events of this.listening) events.closed();
    if (client === previous) return;
    for (const request of this.requests) {
      if (client === this.lent) this.fail(request, new Error("The connection closed before Redis answered"));
      else this.dispatch(request);
    }
    // A client that is reporting an error is not yet done with it.
    if (previous !== this.lent) queueMicrotask(() => discard(previous));
  }

  private request(command: Command, options: object): Promise<unknown> {
    // A command in the offline queue would be sent long after its call has timed out.
    if (!this.client.isReady) return Promise.reject(outageOf(this.lent) ?? new Error("The client is not connected"));
    return new Promise((resolve, reject) => {
      const request = { command, options, resolve, reject };
      this.requests.add(request);
      this.dispatch(request);
    });
  }

  private dispatch(request: Request): void {
    const { client } = this;
    sendOn(client, request.command, request.options).then(
      (reply) => {
        this.requests.delete(request);
        this.silentLooks = 0;
        this.patience = 1;
        request.resolve(reply);
      },
      (error: unknown) => {
        if (client === this.client) this.fail(request, translate(error));
      },
    );
  }

  private fail(request: Request, error: unknown): void {
    this.requests.delete(request);
    this.silentLooks = 0;
    request.reject(error);
  }
}
