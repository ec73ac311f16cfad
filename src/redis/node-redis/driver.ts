import slotOf from "cluster-key-slot";
import pTimeout from "p-timeout";
import { messageOf } from "../../errors.js";
import type { Driver, ScriptInput, Server, Trace, Verb } from "../driver.js";
import { outageOf } from "../redis-errors.js";
import { NodeRedisServer } from "./server.js";
import type { ClusterNode, Command, NodeClient, NodeCluster } from "./shapes.js";

const NOT_OPEN =
  "The node-redis client is not open. Call its connect(), and give it a reconnectStrategy that never ends.";
/** How long a Cluster node may take to be connected to, or to redirect. */
const DISCOVERY_MS = 1000;

/** What each client has sent, which its borrowers share. */
const sent = new WeakMap<object, Map<string, Verb>>();

abstract class NodeRedisDriver {
  readonly verbs: Map<string, Verb>;
  readonly keyPrefix: string;

  constructor(
    private readonly lent: NodeClient | NodeCluster,
    keyPrefix: string | Buffer = "",
  ) {
    this.keyPrefix = String(keyPrefix);
    this.verbs = sent.get(lent) ?? new Map<string, Verb>();
    sent.set(lent, this.verbs);
    outageOf(lent);
  }

  get closedBecause(): string | undefined {
    return this.lent.isOpen ? undefined : NOT_OPEN;
  }

  get outage(): unknown {
    return outageOf(this.lent);
  }

  whenReady(): Promise<never> {
    return Promise.reject(this.outage ?? new Error("The client is not connected"));
  }

  protected commandOf(verb: Verb, script: string, { keys, args }: ScriptInput): Command {
    const command: Command = [verb, script, String(keys.length)];
    for (const key of keys) command.push(this.keyPrefix + key);
    for (const arg of args) command.push(typeof arg === "number" ? String(arg) : arg);
    return command;
  }
}

class StandaloneDriver extends NodeRedisDriver implements Driver {
  readonly isCluster = false;
  private readonly server: NodeRedisServer;

  constructor(client: NodeClient) {
    super(client, client.options?.keyPrefix);
    this.server = NodeRedisServer.of(client);
    this.server.doubtDatabase();
  }

  get db(): number {
    return this.server.database;
  }

  get ready(): boolean {
    return this.server.session !== undefined;
  }

  learnDatabase(): Promise<unknown> {
    return this.server.askDatabase();
  }

  evaluate(verb: Verb, script: string, input: ScriptInput, trace?: Trace): Promise<unknown> {
    return this.server.evaluate(this.commandOf(verb, script, input), trace);
  }

  async primaries(): Promise<Server[]> {
    return [this.server];
  }

  leaveReplica(): void {
    void this.server.standIn();
  }

  replaceSilent(): void {
    this.server.replaceIfSilent();
  }
}

/** Routes by the client's map of slots. The client's own routing would not say which node is to confirm a write. */
class ClusterDriver extends NodeRedisDriver implements Driver {
  readonly isCluster = true;
  private readonly used = new Set<NodeRedisServer>();
  private database: number | undefined;
  private refreshing: Promise<unknown> | undefined;

  constructor(private readonly cluster: NodeCluster) {
    super(cluster, cluster._keyPrefix);
  }

  /** Valkey 9 has databases in a Cluster. Only the clients of its nodes show the one that was given. */
  get db(): number {
    this.database ??= this.cluster.masters.find(({ client }) => client?.options)?.client?.options?.database;
    return this.database ?? 0;
  }

  get ready(): boolean {
    return this.cluster.isOpen && this.cluster.masters.length > 0;
  }

  learnDatabase(): Promise<unknown> {
    return Promise.any(this.cluster.masters.map((node) => this.serverOf(node)));
  }

  evaluate(verb: Verb, script: string, input: ScriptInput, trace?: Trace): Promise<unknown> {
    return this.route(input.keys[0], (server) => server.evaluate(this.commandOf(verb, script, input), trace));
  }

  async primaries(): Promise<Server[]> {
    const found = await Promise.allSettled(this.cluster.masters.map((node) => this.serverOf(node)));
    return found.flatMap((one) => (one.status === "fulfilled" ? [one.value] : []));
  }

  refresh(key: string): void {
    if (key !== "") void this.provokeRedirection(this.keyPrefix + key, undefined);
  }

  replaceSilent(): void {
    for (const server of this.used) server.replaceIfSilent();
  }

  private async route<Result>(key: string, send: (server: NodeRedisServer) => Promise<Result>): Promise<Result> {
    const whole = this.keyPrefix + key;
    const owner = this.cluster.slots[slotOf(whole)]?.master;
    if (!owner) throw new Error("The client knows no primary for the key's slot");
    try {
      return await send(await this.serverOf(owner));
    } catch (error) {
      const [code, , address] = messageOf(error).split(" ");
      const importer = code === "ASK" ? this.cluster.masters.find((node) => node.address === address) : undefined;
      if (importer) {
        const server = await this.serverOf(importer);
        return (await Promise.all([server.send("ASKING"), send(server)]))[1];
      }
      if (code === "MOVED" || code === "ASK") await this.provokeRedirection(whole, whole);
      throw error;
    }
  }

  /** node-redis reads the slots anew only when it is redirected. With no `via` it asks any node, so not only a dead one. */
  private provokeRedirection(key: string, via: string | undefined): Promise<unknown> {
    // Version 6 would route a command that can take several keys by those keys, whatever `via` is.
    const ask = async (): Promise<unknown> => this.cluster.sendCommand(via, false, ["PTTL", key]);
    return (this.refreshing ??= pTimeout(ask(), DISCOVERY_MS)
      .catch(() => {})
      .finally(() => (this.refreshing = undefined)));
  }

  private async serverOf(node: ClusterNode): Promise<NodeRedisServer> {
    const client = node.client?.isReady
      ? (node.client as NodeClient)
      : await pTimeout(
          Promise.resolve(this.cluster.nodeClient(node)),
          DISCOVERY_MS,
          `No connection to ${node.address}`,
        );
    const server = NodeRedisServer.of(client, true);
    if (!this.used.has(server)) {
      for (const other of this.used) if (other.closed) this.used.delete(other);
      this.used.add(server);
    }
    return server;
  }
}

/** A driver for `client` if it is node-redis's client or cluster. Its pools and Sentinels send each command anywhere. */
export function nodeRedisDriver(client: unknown): Driver | undefined {
  const given = client as Partial<NodeClient & NodeCluster> | undefined;
  if (typeof given?.sendCommand !== "function" || typeof given.isOpen !== "boolean") return undefined;
  if (typeof given.nodeClient === "function") return new ClusterDriver(client as NodeCluster);
  const isClient = typeof given.duplicate === "function" && typeof given.unref === "function";
  return isClient && !("getMasterNode" in given) ? new StandaloneDriver(client as NodeClient) : undefined;
}
