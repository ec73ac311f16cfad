// What `Connection` needs from a Redis client library. A driver sends each request once; `Connection` tries again.

export type Argument = string | number | Buffer;

export interface ScriptInput {
  readonly keys: readonly string[];
  readonly args: readonly Argument[];
}

/** `evalsha` takes a script's digest, and `eval` its text. */
export type Verb = "eval" | "evalsha";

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

/** A script's reply, and where the script ran. */
export interface Written {
  readonly reply: unknown;
  readonly server: Server | undefined;
  readonly session: object | undefined;
  /** From `nextOrder`, when the request was sent. */
  readonly order: number;
}

/** An error that Redis answered with has the name "ReplyError". */
export interface Driver {
  readonly isCluster: boolean;
  readonly db: number;
  /** The client's own, which the driver puts before a script's keys. */
  readonly keyPrefix: string;
  /** Whether a request would leave now, rather than wait in the client for a connection. */
  readonly ready: boolean;
  /** Why the client will never be ready, if that is so. */
  readonly closedBecause: string | undefined;
  /** What has kept the client from connecting since it was last ready. */
  readonly outage: unknown;
  /** Settles when the client is ready, or has failed once more. */
  whenReady(): Promise<unknown>;
  /** Runs a script on the primary of its keys. Strings in the reply are buffers, and integers are numbers. */
  evaluate(verb: Verb, script: string, input: ScriptInput): Promise<unknown>;
  /** As `evaluate`, for a write that replicas are to confirm. */
  evaluateTraced(verb: Verb, script: string, input: ScriptInput): Promise<Written>;
  primaries(): Promise<Server[]>;
  /** Asks a Cluster where its slots are now. `key` is one that the user may read. */
  refresh(key: string): void;
  /** Gets away from a server that has turned out to be a replica. */
  leaveReplica(): void;
  /** Called at intervals while replies are overdue. Replaces a connection that stays silent although a new one works. */
  replaceSilent(): void;
  /** For a client of our own: connects now, or rejects with the reason. */
  connect?(): Promise<void>;
  /** For a client of our own whose credentials rotate: connects anew with the latest. Says whether it will. */
  signInAgain?(): boolean;
  /** For a client of our own. */
  close?(): void;
}

/** Servers can be set to refuse a request of this size, but none smaller. */
export const LARGE_REQUEST_BYTES = 1_000_000;

/** How long a new connection has to show that the server is well. */
export const PROBE_MS = 2000;

/** Several connections may share a client, and their looks at it count as one when they are closer than this. */
export const LOOK_GAP_MS = 200;

/** Redis is silent while a request is on its way, and a slow link carries this much in a millisecond. */
export const SLOW_BYTES_PER_MS = 250;

/** The connection closed after a request was sent and before it was answered. */
export class RequestCut extends Error {
  constructor(cause?: unknown) {
    super("The connection closed before Redis answered", { cause });
  }
}

let requestsSent = 0;

/** Of two requests in one session, Redis runs the one with the lower number first. */
export function nextOrder(): number {
  return ++requestsSent;
}
