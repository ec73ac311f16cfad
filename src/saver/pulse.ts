import { ledgerKey } from "../format/keys.js";
import type { Keyspace } from "../log/keyspace.js";
import type { Operation } from "../redis/operation.js";
import type { DeferredTier } from "../transfer/offload/tier.js";

const ASK_EVERY_MS = 60 * 60_000;

/** Keeps up the heartbeats of a Redis that is in use, beside the calls. See transfer/offload/heartbeats.ts. */
export class Pulse {
  private asked = -Infinity;
  private beating: Promise<void> | undefined;

  constructor(private readonly keyspace: Keyspace) {}

  noteUse(): void {
    if (Date.now() - this.asked < ASK_EVERY_MS) return;
    this.asked = Date.now();
    const operation = this.keyspace.operation("heartbeat", undefined, { paged: true });
    // A failure is reported on the diagnostics channel, and the next hour makes up for it.
    this.beating = operation.run(() => this.beat(operation)).catch(() => {});
  }

  async drained(): Promise<void> {
    await this.beating;
  }

  /** A Redis that has never offloaded or swept has no heartbeats, and then nothing is loaded. */
  private async beat(operation: Operation): Promise<void> {
    const { connection, settings, coldTier } = this.keyspace;
    const call = { script: "read-ledger", keys: [ledgerKey(settings.prefix)], args: ["heartbeat"] } as const;
    const [last] = (await connection.run(operation, call)) as (Buffer | null)[];
    if (last) await (await (coldTier as DeferredTier).loaded()).beat(operation);
  }
}
