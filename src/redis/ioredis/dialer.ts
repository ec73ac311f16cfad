// ioredis takes one password and one TLS server name for good. Its connectors are where each socket can get its own.
import { connect as connectTcp, isIP, Socket } from "node:net";
import { checkServerIdentity, connect as connectTls, type ConnectionOptions as TlsOptions } from "node:tls";
import { AbstractConnector, type Redis, type RedisOptions, SentinelConnector } from "ioredis";
import { messageOf } from "../../errors.js";
import type { Credentials } from "../options.js";
import type { Address, Target } from "../url.js";
import { inTime } from "../within.js";

type Connector = NonNullable<RedisOptions["Connector"]>;
type Emit = (type: string, error: Error) => void;

/** The part of `SentinelConnector` that ioredis does not declare. */
const SentinelBase = SentinelConnector as unknown as new (options: unknown) => AbstractConnector & {
  connect(emit: Emit): Promise<Socket>;
  connectToSentinel(address: Address, options?: RedisOptions): Redis;
};

const CREDENTIALS_MS = 10_000;
const MAX_SENTINELS = 32;

/**
 * The TLS options for one server. Hosts that put many databases behind one address route by the server name, and Node
 * sends none unasked. A node that is known only by its address gets the URL's name, and its certificate may have either.
 */
export function tlsFor({ tls, nodes }: Target, host: string): TlsOptions | undefined {
  if (!tls || tls.servername !== undefined) return tls;
  if (!isIP(host)) return { ...tls, servername: host };
  const servername = nodes.find((node) => !isIP(node.host))?.host;
  if (servername === undefined) return tls;
  return {
    checkServerIdentity: (_, certificate) =>
      checkServerIdentity(host, certificate) && checkServerIdentity(servername, certificate),
    ...tls,
    servername,
  };
}

/** Makes the sockets of the clients for one target. */
export class Dialer {
  /** The URL's, then those that they have named, which a later client can ask when the first are gone. */
  readonly sentinels: Address[];
  /** Sees each standalone client, Cluster node and Sentinel client. */
  onClient: ((redis: Redis) => void) | undefined;
  /** Why the credentials function failed, if it did when it was last asked. A Cluster client does not pass it on. */
  credentialsFailure: Error | undefined;
  /** Why a socket last failed. Of a Cluster node or a Sentinel, a client says only that the connection closed. */
  socketFailure: Error | undefined;
  private latest: Credentials = { password: "" };

  constructor(readonly target: Target) {
    this.sentinels = [...target.nodes];
  }

  get place(): string {
    return `Redis at ${this.target.nodes.map(({ host, port }) => `${host}:${port}`).join(", ")}`;
  }

  get tlsHint(): string {
    return this.target.tls
      ? " (if the port does not speak TLS, use redis://)"
      : " (if the port expects TLS, use rediss://)";
  }

  /** ioredis takes hold of these before it asks for a socket, and turns them into text once it has one. */
  get credentials(): Pick<RedisOptions, "username" | "password"> {
    const { username, password, topology } = this.target;
    if (!topology.credentials) return { username, password };
    const late = (read: () => string): string => ({ toString: read }) as string;
    return {
      username: late(() => this.latest.username ?? username ?? "default"),
      password: late(() => this.latest.password),
    };
  }

  /** A first token can take longer to fetch than a Cluster node is given to answer. Providers keep it for the next. */
  async prepare(): Promise<void> {
    if (this.target.topology.cluster) await this.renewCredentials();
  }

  /** For a server or a Cluster node. */
  serverConnector(): Connector {
    const { target } = this;
    const renew = (): Promise<Error | undefined> => this.renewCredentials();
    const note = (error: Error): Error => (this.socketFailure = error);
    return class extends AbstractConnector {
      private readonly options: RedisOptions;

      constructor(options: unknown) {
        super((options as RedisOptions).disconnectTimeout ?? 0);
        this.options = options as RedisOptions;
      }

      async connect(): Promise<Socket> {
        this.connecting = true;
        this.firstError = await renew();
        if (!this.connecting) throw new Error("Connection is closed.");
        // ioredis gives up for good when a connector rejects, and tries again when its socket is closed.
        if (this.firstError) return new Socket().destroy();
        const { host = "", port = 0, family } = this.options;
        const tls = tlsFor(target, host);
        const address = { host, port, family };
        const socket = tls ? connectTls({ ...address, ...tls }) : connectTcp(address);
        return (this.stream = socket.once("error", (error: Error) => (this.firstError = note(error))));
      }
    };
  }

  sentinelConnector(): Connector {
    const { target } = this;
    const renew = (): Promise<Error | undefined> => this.renewCredentials();
    const meet = (address: Address, redis: Redis): void => this.meetSentinel(address, redis);
    return class extends SentinelBase {
      override async connect(emit: Emit): Promise<Socket> {
        this.connecting = true;
        this.firstError = await renew();
        if (!this.connecting) throw new Error("Connection is closed.");
        return this.firstError ? new Socket().destroy() : super.connect(emit);
      }

      override connectToSentinel(address: Address, options?: RedisOptions): Redis {
        const tls = tlsFor(target, address.host);
        const redis = super.connectToSentinel(address, { ...options, tls, disconnectTimeout: 100 });
        meet(address, redis);
        return redis;
      }
    };
  }

  private meetSentinel({ host, port }: Address, redis: Redis): void {
    redis.on("error", (error) => (this.socketFailure = error));
    this.onClient?.(redis);
    if (this.sentinels.some((known) => known.host === host && known.port === port)) return;
    if (this.sentinels.push({ host, port }) > MAX_SENTINELS) this.sentinels.splice(this.target.nodes.length, 1);
  }

  /** Resolves to what went wrong, if anything did. */
  private async renewCredentials(): Promise<Error | undefined> {
    const { credentials } = this.target.topology;
    if (!credentials) return undefined;
    try {
      const given = await inTime(CREDENTIALS_MS, Promise.resolve(credentials()));
      if (typeof given?.password !== "string") throw new Error("it must return { password } or { username, password }");
      this.latest = given;
      this.credentialsFailure = undefined;
    } catch (cause) {
      this.credentialsFailure = new Error(`The credentials function failed: ${messageOf(cause)}`, { cause });
    }
    return this.credentialsFailure;
  }
}
