import {
  LOOK_GAP_MS,
  nextOrder,
  PROBE_MS,
  RequestCut,
  type Server,
  type Subscriber,
  type SubscriberEvents,
  type Written,
} from "../driver.js";
import { outageOf } from "../redis-errors.js";
import { PENDING, within } from "../within.js";
import { AS_BUFFERS, AS_TEXT, type Command, type NodeClient } from "./shapes.js";

interface Request {
  readonly command: Command;
  readonly options: object;
  readonly resolve: (reply: unknown) => void;
  readonly reject: (error: unknown) => void;
}

const servers = new WeakMap<NodeClient, NodeRedisServer>();

/** Bundlers rename classes, so an answer from Redis is known by the code in capitals that starts it. */
function translate(error: unknown, client: NodeClient): unknown {
  if (error instanceof Error && /^[A-Z]{3,}(\s|$)/.test(error.message) && !("syscall" in error)) {
    return Object.assign(new Error(error.message), { name: "ReplyError" });
  }
  return client.isReady ? error : new RequestCut(error);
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
  /** The owner may have used `SELECT`, which a copy would not repeat. */
  private database: number | undefined;
  private hasAskedDatabase = false;
  private silentLooks = 0;
  private lookedAt = 0;
  /** A long reply cannot be told from silence, so each copy that has not answered is given twice as long. */
  private patience = 1;
  private isCopying = false;

  private constructor(private readonly lent: NodeClient) {
    this.client = lent;
    outageOf(lent);
    lent.on("ready", () => this.use(lent)).on("end", () => this.use(lent));
  }

  static of(client: NodeClient, isClusterNode = false): NodeRedisServer {
    if (!servers.has(client)) servers.set(client, new NodeRedisServer(client));
    const server = servers.get(client)!;
    if (isClusterNode) server.database = 0;
    return server;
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
    const socket = { ...this.lent.options?.socket, reconnectStrategy: false };
    const copy = this.lent.duplicate({ socket, clientSideCache: undefined });
    const hear = (message: Buffer, channel: Buffer): void => events.message(String(channel), message);
    // A client that is reporting an error is not yet done with it.
    copy.on("error", () => setImmediate(() => events.closed())).unref();
    this.listening.add(events);
    const connected = copy.connect();
    const send = (request: () => Promise<unknown>): Promise<unknown> =>
      connected.then(request).catch((error: unknown) => Promise.reject(translate(error, copy)));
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

  evaluate(command: Command): Promise<unknown> {
    return this.request(command, AS_BUFFERS);
  }

  async evaluateTraced(command: Command): Promise<Written> {
    const [session, order] = [this.session, nextOrder()];
    return { reply: await this.evaluate(command), server: this, session, order };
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
    if (this.isCopying || this.database === undefined) return false;
    this.isCopying = true;
    const copy = this.lent.duplicate({ database: this.database, clientSideCache: undefined });
    copy.on("error", () => (this.client === copy ? this.use(this.lent) : undefined)).unref();
    const ping = copy.connect().then(() => copy.sendCommand(["PING"], AS_TEXT));
    const answer = await within(PROBE_MS, ping).catch(() => PENDING);
    this.isCopying = false;
    const isTaken = answer !== PENDING && this.lent.isOpen && isNeeded();
    if (isTaken) this.use(copy);
    else discard(copy);
    return isTaken;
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
      if (client === this.lent) this.fail(request, new RequestCut());
      else this.dispatch(request);
    }
    // A client that is reporting an error is not yet done with it.
    if (previous !== this.lent) queueMicrotask(() => discard(previous));
  }

  private request(command: Command, options: object): Promise<unknown> {
    // A command in the offline queue would be sent long after its call has timed out.
    if (!this.client.isReady) return Promise.reject(outageOf(this.lent) ?? new Error("The client is not connected"));
    if (this.database === undefined && !this.hasAskedDatabase) this.askDatabase();
    return new Promise((resolve, reject) => {
      const request = { command, options, resolve, reject };
      this.requests.add(request);
      this.dispatch(request);
    });
  }

  private dispatch(request: Request): void {
    const { client } = this;
    client.sendCommand(request.command, request.options).then(
      (reply) => {
        this.requests.delete(request);
        this.silentLooks = 0;
        this.patience = 1;
        request.resolve(reply);
      },
      (error: unknown) => {
        if (client === this.client) this.fail(request, translate(error, client));
      },
    );
  }

  private fail(request: Request, error: unknown): void {
    this.requests.delete(request);
    this.silentLooks = 0;
    request.reject(error);
  }

  private askDatabase(): void {
    this.hasAskedDatabase = true;
    this.lent.sendCommand(["CLIENT", "INFO"], AS_TEXT).then(
      (info) => {
        const found = /(?:^| )db=(\d+)/.exec(String(info));
        if (found) this.database = Number(found[1]);
      },
      // A server that refuses is not asked again.
      () => (this.hasAskedDatabase = this.lent.isReady),
    );
  }
}
