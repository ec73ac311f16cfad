import type { SerializerProtocol } from "@langchain/langgraph-checkpoint";
import type { Thread } from "../log/thread.js";
import { ForeignReader } from "./foreign/foreign-reader.js";
import type { MigrateInTerms } from "./in/decide.js";
import type { AnySaver, Reader, Side } from "./reader.js";

/**
 * Registered, so that the ESM and CommonJS copies of this package know each other's savers. The number goes up whenever
 * `OwnSaver` or what it hands out changes: a saver of another release is then read like any other saver.
 */
export const MIGRATOR = Symbol.for("langgraph-redis-delta.migrator.v3");

export interface Source extends Side {
  readonly saver: AnySaver;
}

/** What a migration needs of a `RedisDeltaSaver`. */
export interface OwnSaver extends Reader {
  readonly serde: SerializerProtocol | undefined;
  /** Present with `migrateFrom`. */
  readonly firstUse: object | undefined;
  thread(threadId: string): Thread;
  drained(threadId: string): Promise<void>;
  pendingMigration(threadId: unknown): Promise<void> | undefined;
  migrateIn(threadId: string, source: Source, terms: MigrateInTerms): Promise<number | undefined>;
}

/** Only a `RedisDeltaSaver` has one. */
export function migratorOf(saver: AnySaver): OwnSaver | undefined {
  return (saver as { [MIGRATOR]?: OwnSaver })[MIGRATOR];
}

export function readerOf(saver: AnySaver, timeoutMs?: number): Reader {
  return migratorOf(saver) ?? new ForeignReader(saver, timeoutMs);
}
