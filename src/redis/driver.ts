// What `Connection` needs from a Redis client library. A driver sends each request once; `Connection` tries again.

export type Argument = string | number | Buffer;

export interface ScriptInput {
  readonly keys: readonly string[];
  readonly args: readonly Argument[];
}

/** `evalsha` takes a script's digest, and `eval` its text. */
export type Verb = "eval" | "evalsha" | "eval_ro" | "evalsha_ro";

/** The client's connection to one server. */
export interface Server {
  readonly address: string;
  /** The client will not use it again. */
  readonly closed: boolean;
  /** Stands for the socket, so it differs after each reconnection. There is none while disconnected. */
  readonly session: object | undefined;
  /** Resolves to the reply, with strings as text. */
  send(command: string, ...args: (string | number)[]): Promise<unknown>;
  /** Opens a connection for subscriptions, which holds no process and closes when this session ends. */
  listen(events: SubscriberEvents): Subscriber;
}

export interface SubscriberEvents {
  message(channel: string, message: Buffer): void;
  closed(): void;
}

/** Requests wait for the connection, and reject if it fails or closes. */
export interface Subscriber {
  subscribe(channel: string): Promise<unknown>;
  unsubscribe(channel: string): Promise<unknown>;
  ping(): Promise<unknown>;
  close(): void;
}

/** Where a script ran. `order` is from `nextOrder`, when the request was sent. */
export interface Trace {
  server?: Server | undefined;
  session?: object | undefined;
  order: number;
}

/** An error that Redis answered with has the name "ReplyError". */
export interface Driver {
  readonly isCluster: boolean;
  /** The database that the client has selected, as far as is known. */
  readonly db: number;
  /** The client's own, which the driver puts before a script's keys. */
  readonly keyPrefix: string;
  /** The scripts whose text the client has sent, each with the verb that calls it by its digest. */
  readonly verbs: Map<string, Verb>;
  /** Whether a request would leave now, rather than wait in the client for a connection. */
  readonly ready: boolean;
  /** Why the client will never be ready, if that is so. */
  readonly closedBecause: string | undefined;
  /** What has kept the client from connecting since it was last ready. */
  readonly outage: unknown;
  /** Settles when the client is ready, or has failed once more. */
  whenReady(): Promise<unknown>;
  /** Runs a script on the primary of its keys, and fills in `trace`. Strings in the reply are buffers. */
  evaluate(verb: Verb, script: string, input: ScriptInput, trace?: Trace): Promise<unknown>;
  primaries(): Promise<Server[]>;
  /** Asks a Cluster where its slots are now. `key` is one that the user may read. */
  refresh?(key: string): void;
  /** Gets away from a server that has turned out to be a replica. */
  leaveReplica?(): void;
  /** Called at intervals while replies are overdue. Replaces a connection that stays silent although a new one works. */
  replaceSilent(): void;
  /** For a client that does not show its database: resolves once Redis has been asked for it. */
  learnDatabase?(): Promise<unknown>;
  /** For a client of our own: connects now, or rejects with the reason. */
  connect?(): Promise<void>;
  /** For a client of our own whose credentials rotate: connects anew with the latest. Says whether it will. */
  signInAgain?(): boolean;
  /** For a client of our own. */
  close?(): void;
}

/** Servers can be set to refuse a request of this size, but none smaller. */
export const LARGE_REQUEST_BYTES = 1_000_000;

export function byteLength(data: unknown): number {
  if (Array.isArray(data)) return data.reduce((sum: number, item) => sum + byteLength(item), 0);
  return Buffer.isBuffer(data) ? data.length : Buffer.byteLength(String(data));
}

export function requestBytes(input: ScriptInput | undefined): number {
  return input ? byteLength(input.keys) + byteLength(input.args) : 0;
}

let requestsSent = 0;

/** Of two requests in one session, Redis runs the one with the lower number first. */
export function nextOrder(): number {
  return ++requestsSent;
}
