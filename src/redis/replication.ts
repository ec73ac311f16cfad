import { isError, RedisDeltaError } from "../errors.js";
import { type Driver, nextOrder, type Server, type Trace } from "./driver.js";
import { lastingError, reasonOf } from "./redis-errors.js";

/** `WAIT` holds up every other call on its connection, so it waits in short turns. */
export const WAIT_MS = 50;
/** A server that is without its replicas for this long may have been replaced, so the write is sent again. */
const SUSPECT_MS = 1000;

export class TooFewReplicas extends Error {}

interface Asked {
  readonly order: number;
  readonly replicas: Promise<unknown>;
}

/**
 * Has replicas confirm writes. `WAIT` speaks only for earlier commands of its own connection. A pipeline does not ensure
 * that: when a Cluster redirects the write, the `WAIT` stays behind, and the wrong node confirms it.
 */
export class Replication {
  /** Writers share the `WAIT` under way in their session, so a read queues behind one at most. */
  private readonly asked = new WeakMap<object, Asked>();
  private allowed: Promise<void> | undefined;

  constructor(
    private readonly driver: Driver,
    private readonly minReplicas: number,
  ) {}

  /** One attempt at a confirmed write, to be repeated while it fails. `onWait` hears of each answer from the replicas. */
  attempts(write: (trace: Trace) => Promise<unknown>, onWait: () => void): () => Promise<unknown> {
    let unconfirmed: { reply: unknown; trace: Trace; at: number } | undefined;
    return async () => {
      await (this.allowed ??= this.checkAllowed());
      const recent = unconfirmed && performance.now() - unconfirmed.at < SUSPECT_MS ? unconfirmed : undefined;
      unconfirmed = undefined;
      const trace = { order: 0 };
      const sent = recent ?? { reply: await write(trace), trace, at: performance.now() };
      const replicas = await this.count(sent.trace).catch((error: unknown) => {
        this.allowed = undefined;
        throw error;
      });
      onWait();
      if (replicas >= this.minReplicas) return sent.reply;
      unconfirmed = sent;
      throw new TooFewReplicas(String(replicas));
    };
  }

  /** A write that could never be confirmed is not made. One answer will do, since a Cluster may have a node down. */
  private async checkAllowed(): Promise<void> {
    try {
      const servers = await this.driver.primaries();
      if (servers.length === 0) throw new Error("The Cluster has no primary");
      await Promise.race(servers.map((server) => server.send("WAIT", this.minReplicas, 1)));
    } catch (error) {
      this.allowed = undefined;
      const lasting = lastingError(error);
      if (isError(lasting, "ACCESS_DENIED", "REDIS_ERROR")) {
        const problem = `minReplicas needs WAIT, which Redis refuses (${reasonOf(error)}); nothing was written`;
        const next = "Add +wait to the user's ACL, or leave minReplicas out.";
        throw new RedisDeltaError(lasting.code, `${problem}. ${next}`, { cause: error });
      }
      // The node that failed may not be the write's.
      if (!this.driver.isCluster) throw error;
    }
  }

  /** Rejects when the connection that took the write is gone, and the write has to be sent again. */
  private async count({ server, session, order }: Trace): Promise<number> {
    while (session && server?.session === session) {
      const asked = this.asked.get(session) ?? this.ask(server, session);
      const replicas = Number(await asked.replicas);
      if (asked.order > order && server.session === session) return replicas;
    }
    throw new Error("The connection closed before replicas confirmed the write");
  }

  private ask(server: Server, session: object): Asked {
    const order = nextOrder();
    const replicas = server.send("WAIT", this.minReplicas, WAIT_MS).finally(() => this.asked.delete(session));
    this.asked.set(session, { order, replicas });
    return { order, replicas };
  }
}
