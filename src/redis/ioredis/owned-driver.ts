import { setTimeout as sleep } from "node:timers/promises";
import type { Redis } from "ioredis";
import { isError } from "../../errors.js";
import { pauseAfter } from "../../retry.js";
import type { Server } from "../driver.js";
import { saverClosed } from "../redis-errors.js";
import type { Target } from "../url.js";
import { clientFor, letProcessEnd } from "./client.js";
import { connectOrExplain, Unreachable } from "./connect.js";
import { Dialer } from "./dialer.js";
import { IoredisDriver } from "./driver.js";
import { IoredisServer } from "./server.js";

const BACKOFF = { firstMs: 25, maxMs: 250 };

/**
 * A driver that makes its own clients. A client that loses its connection is finished, and the next call makes another,
 * so nothing reconnects in the background or waits in an offline queue.
 */
export class OwnedDriver extends IoredisDriver {
  private readonly dialer: Dialer;
  private opening: Promise<void> | undefined;
  private isOpen = false;
  private isClosed = false;
  private hasConnected = false;
  private failures = 0;
  private failure: unknown;

  constructor(
    target: Target,
    private readonly timeoutMs: number,
  ) {
    const dialer = new Dialer(target);
    dialer.onClient = letProcessEnd;
    super(clientFor(dialer, { reconnects: false }));
    this.dialer = dialer;
  }

  override get ready(): boolean {
    return this.isOpen && this.client.status === "ready";
  }

  override get closedBecause(): undefined {
    return undefined;
  }

  /** A call's time may run out before that of the first connection, which would have said what is wrong. */
  override get outage(): unknown {
    if (this.failure || this.hasConnected || !this.opening) return this.failure;
    return new Error(`Still connecting to ${this.dialer.place}${this.dialer.tlsHint}`);
  }

  override whenReady(): Promise<void> {
    return this.open().catch((error: unknown) => {
      // A server that has been usable may be so again, and one that does not answer may be restarting.
      const mayPass = error instanceof Unreachable || (this.hasConnected && !isError(error, "ACCESS_DENIED"));
      throw mayPass ? (this.failure = new Error((error as Error).message, { cause: (error as Error).cause })) : error;
    });
  }

  /** A caller may hold on to the one server for longer than a client lasts. */
  override async primaries(): Promise<Server[]> {
    return this.isCluster ? super.primaries() : [new IoredisServer(() => this.client as Redis)];
  }

  async connect(): Promise<void> {
    this.dialer.onClient = undefined;
    if (!this.ready) await this.open();
  }

  signInAgain(): boolean {
    if (!this.dialer.target.topology.credentials) return false;
    this.retire();
    return true;
  }

  close(): void {
    this.isClosed = true;
    if (this.client.status !== "end") this.client.disconnect();
  }

  protected override comesBack(): boolean {
    return true;
  }

  private retire(): void {
    if (this.isOpen && this.client.status !== "end") this.client.disconnect();
    this.isOpen = false;
  }

  private open(): Promise<void> {
    return (this.opening ??= this.replaceClient().finally(() => (this.opening = undefined)));
  }

  private async replaceClient(): Promise<void> {
    this.retire();
    if (this.failures > 0) await sleep(pauseAfter(this.failures, BACKOFF));
    await this.dialer.prepare();
    if (this.isClosed) throw saverClosed();
    this.client = clientFor(this.dialer, { reconnects: false });
    this.verbs.clear();
    this.failures++;
    await connectOrExplain(this.client, this.dialer, this.timeoutMs);
    this.failures = 0;
    this.failure = undefined;
    this.isOpen = this.hasConnected = true;
  }
}
