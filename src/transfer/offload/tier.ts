import type { Keyspace } from "../../log/keyspace.js";
import type { ColdTier } from "../../log/thread.js";
import type { OffloadSettings } from "./options.js";

export class Tier implements ColdTier {
  constructor(
    readonly keyspace: Keyspace,
    readonly settings: OffloadSettings,
  ) {}
  load(): never {
    throw new Error("Not ported.");
  }
  async removeAll(): Promise<void> {}
  close(): void {}
}
