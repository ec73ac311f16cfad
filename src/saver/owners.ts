import type { RunnableConfig } from "@langchain/core/runnables";
import { z } from "zod";
import type { Ids } from "../checkpoint/ids.js";
import { SERDE_CALLS } from "../codec/codec.js";
import { isError, locate, RedisDeltaError } from "../errors.js";
import type { Migrator } from "../migrate/in/migrator.js";
import { optionsObject, parseOptions, toMs } from "../options.js";
import { cursorOf, parseCursor } from "../page-cursor.js";
import type { Keyspace } from "../log/keyspace.js";
import type { Claims } from "../owners/claims.js";
import { closeMigration } from "../log/migration-status.js";
import { indexOf } from "../owners/confirm.js";
import { eraseOwner, reopen } from "../owners/erase.js";
import { findPage, ownedIds } from "../owners/find.js";
import { openInfo, storeInfo } from "../owners/info.js";
import { type LabelledThread, readLabel } from "../owners/label.js";
import type { IndexEntry } from "../owners/owner-index.js";
import { relabel } from "../owners/relabel.js";
import type { Thread } from "../log/thread.js";
import type { WriteQueue } from "../log/write-queue.js";
import type { Settings } from "./options.js";
import { merged, parseChanges, type ThreadInfo } from "./thread-info.js";

type Source = "configurable" | "context";

const MAX_PAGE = 500;

const owner = z.union([z.string().min(1), z.number(), z.bigint()], "expected a string that is not empty, or a number");

const findOptions = optionsObject({
  owner,
  /** The most threads on a page. */
  limit: z.number().int().positive().max(MAX_PAGE).default(20),
  /** From the page before. */
  cursor: z.string().nullish(),
});

const deleteThreadsOptions = optionsObject({ owner });

const deleteOptions = optionsObject({
  /** Refuse writes to the thread for `erasedTTL`, so that a run in progress cannot write it back. */
  final: z.boolean().default(false),
});

export type FindThreadsOptions = z.input<typeof findOptions>;
export type DeleteThreadsOptions = z.input<typeof deleteThreadsOptions>;
export type DeleteThreadOptions = z.input<typeof deleteOptions>;

export interface FoundThread {
  threadId: string;
  /** The last write, by Redis's clock. */
  updatedAt: Date;
  info: ThreadInfo;
}

export interface ThreadDetails extends FoundThread {
  /** `undefined` when the thread is nobody's. */
  owner: string | undefined;
}

export interface ThreadPage {
  /** Newest first. */
  threads: FoundThread[];
  /** Leads to the next page. The last page has none. */
  cursor?: string;
}

function placeOf(cursor: string): IndexEntry {
  const [score, threadId] = parseCursor(cursor, "findThreads");
  return { score, threadId };
}

/** The saver's methods about owners, info and erasure. */
export class Owners {
  readonly key: string | undefined;
  private readonly markMs: number;
  /** For each thread, the last call of `setInfo` that is under way. */
  private readonly relabelling = new Map<string, Promise<unknown>>();

  constructor(
    private readonly keyspace: Keyspace,
    private readonly claims: Claims,
    private readonly writes: WriteQueue,
    private readonly ids: Ids,
    private readonly migrator: Migrator,
    settings: Settings,
  ) {
    this.key = settings.ownerKey;
    this.markMs = toMs(settings.erasedTTL);
  }

  /** The owner that a call is made for, if it names one. One that is named and empty must not pass for none. */
  of(config: RunnableConfig & { context?: unknown }): string | undefined {
    const { key } = this;
    if (key === undefined) return undefined;
    const [configured, given] = [this.namedIn(config, "configurable", key), this.namedIn(config, "context", key)];
    if (configured === undefined || given === undefined || configured === given) return configured ?? given;
    const problem = `configurable.${key} and context.${key} name different owners`;
    throw new RedisDeltaError("INVALID_ARGUMENT", `${problem}. Pass the same in both, or only one.`);
  }

  /** What `deleteThread` is to do beyond deleting. */
  erasure(options: DeleteThreadOptions): { markMs: number } | undefined {
    return parseOptions(deleteOptions, options, "deleteThread").final ? { markMs: this.markMs } : undefined;
  }

  getInfo(threadId: unknown): Promise<ThreadDetails | undefined> {
    return this.inThread("getThreadInfo", threadId, async (thread) => {
      const label = await readLabel(thread);
      return label && { ...(await this.found(thread.id, label)), owner: label.owner };
    });
  }

  async setInfo(threadId: unknown, changes: unknown): Promise<ThreadDetails> {
    const { owner: given, fields } = parseChanges(changes);
    const named = given === undefined || given === null ? undefined : this.name("owner", given);
    const [id, { codec }] = [this.ids.thread(threadId), this.keyspace];
    const earlier = this.relabelling.get(id);
    const done = this.inThread("setThreadInfo", id, async (thread) => {
      // Calls that raced would each have to try again for every other. One that Redis has left unanswered ends them all.
      await earlier?.catch((error: unknown) => (isError(error, "TIMEOUT") ? Promise.reject(error) : undefined));
      let info: ThreadInfo = {};
      const { owner, updated } = await relabel(thread, async (old) => ({
        owner: given === undefined ? old.owner : named,
        info: await storeInfo(codec, (info = merged(await openInfo(codec, old.info), fields))),
      }));
      return { threadId: id, updatedAt: new Date(updated), info, owner };
    });
    this.relabelling.set(id, done);
    return done.finally(() => this.relabelling.get(id) === done && this.relabelling.delete(id));
  }

  async find(options: FindThreadsOptions): Promise<ThreadPage> {
    const { owner: given, limit, cursor } = parseOptions(findOptions, options ?? {}, "findThreads");
    const [name, after] = [this.name("owner", given), cursor ? placeOf(cursor) : undefined];
    const { keyspace } = this;
    const operation = keyspace.operation("findThreads", undefined, { paged: true });
    return operation.run(async () => {
      const { updater } = this.claims;
      await updater.drained(name);
      const index = indexOf({ keyspace, operation }, name);
      const { found, hasMore } = await findPage(index, limit, after, (removed) => updater.restore(name, removed));
      const threads: FoundThread[] = [];
      for (let first = 0; first < found.length; first += SERDE_CALLS) {
        const some = found.slice(first, first + SERDE_CALLS);
        threads.push(...(await Promise.all(some.map(({ place, thread }) => this.found(place.threadId, thread)))));
      }
      if (!hasMore) return { threads };
      const { score, threadId } = found.at(-1)!.place;
      return { threads, cursor: cursorOf(score, threadId) };
    });
  }

  threadIds(given: string): Promise<string[]> {
    const { keyspace } = this;
    const operation = keyspace.operation("findThreads", undefined, { paged: true });
    return operation.run(() => ownedIds(indexOf({ keyspace, operation }, this.name("owner", given))));
  }

  async erase(options: DeleteThreadsOptions, onDeleted?: (threadId: string) => Promise<void>): Promise<number> {
    const name = this.name("owner", parseOptions(deleteThreadsOptions, options ?? {}, "deleteThreads").owner);
    const { keyspace, markMs } = this;
    const operation = keyspace.operation("deleteThreads", undefined, { paged: true });
    let deleted = 0;
    const onErased = async (threadId: string, existed: boolean): Promise<void> => {
      keyspace.forget(threadId);
      deleted += existed ? 1 : 0;
      await (this.migrator.firstUse?.preventMigration(threadId, "") ??
        closeMigration(keyspace.coldThread(threadId, operation)));
      if (existed) await onDeleted?.(threadId);
    };
    await operation.run(async () => {
      await this.claims.updater.drained(name);
      await eraseOwner(keyspace, operation, { owner: name, markMs, onErased });
    });
    return deleted;
  }

  reopen(threadId: unknown): Promise<boolean> {
    return this.inThread("reopenThread", threadId, reopen);
  }

  private async found(threadId: string, { updated, info }: LabelledThread): Promise<FoundThread> {
    const opened = await openInfo(this.keyspace.codec, info).catch((error: unknown) => {
      throw locate(error, { threadId });
    });
    return { threadId, updatedAt: new Date(updated), info: opened };
  }

  private namedIn(config: Partial<Record<Source, unknown>>, source: Source, key: string): string | undefined {
    const fields = config[source];
    if (typeof fields !== "object" || fields === null || !(key in fields)) return undefined;
    return this.name(`${source}.${key}`, Reflect.get(fields, key));
  }

  /** The number 42 and the string "42" name the same owner. */
  private name(what: string, value: unknown): string {
    if (Number.isFinite(value) || typeof value === "bigint") return String(value);
    if (typeof value === "string" && value !== "") return this.ids.text(what, value);
    throw new RedisDeltaError("INVALID_ARGUMENT", `${what} must be a string that is not empty, or a number.`);
  }

  private inThread<Result>(
    name: string,
    threadId: unknown,
    work: (thread: Thread) => Promise<Result>,
  ): Promise<Result> {
    const id = this.ids.thread(threadId);
    const operation = this.keyspace.operation(name, id, { paged: true });
    return operation.run(async () => {
      await this.migrator.pendingMigration(id);
      await this.writes.drained(id);
      return work(this.keyspace.coldThread(id, operation));
    });
  }
}
