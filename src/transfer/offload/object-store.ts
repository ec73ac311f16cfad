import { isError, messageOf, quote, RedisDeltaError } from "../../errors.js";

/**
 * Where offloaded threads are kept. A name is a few parts joined by `/`, made of `a-z`, `0-9`, `.`, `_` and `-`, and is
 * written once. `signal` aborts when the call has taken too long.
 */
export interface ObjectStore {
  /** Resolves once the bytes are durable, and every process can get them. */
  put(name: string, bytes: Uint8Array, options: { signal: AbortSignal }): Promise<unknown>;
  /** Resolves to `undefined` or `null` when there is no such object. */
  get(name: string, options: { signal: AbortSignal }): Promise<Uint8Array | null | undefined>;
  /** Succeeds when there is no such object. */
  delete(name: string, options: { signal: AbortSignal }): Promise<unknown>;
  /** Every name that starts with `prefix`, which ends in `/`. Without it, only objects that Redis names are removed. */
  list?(prefix: string, options: { signal: AbortSignal }): AsyncIterable<string>;
}

/** A store that this package opened, and so closes. */
export interface OwnStore extends ObjectStore {
  /** Rejects unless `path`, which has been written to, is there. */
  assertMounted?(path: string): Promise<void>;
  close?(): void;
}

/** Gives each call to a store a time limit, and each failure a code. */
export class GuardedStore {
  constructor(
    private readonly store: ObjectStore,
    private readonly timeoutMs: number,
    private readonly own: OwnStore | undefined,
  ) {}

  get canList(): boolean {
    return this.store.list !== undefined;
  }

  async assertMounted(path: string): Promise<void> {
    await this.guard("find", path, async () => this.own?.assertMounted?.(path));
  }

  async put(name: string, bytes: Buffer): Promise<void> {
    await this.guard("write", name, (signal) => this.store.put(name, bytes, { signal }));
  }

  get(name: string): Promise<Buffer | undefined> {
    return this.guard("read", name, async (signal) => {
      const bytes = await this.store.get(name, { signal });
      if (bytes === undefined || bytes === null) return undefined;
      if (!ArrayBuffer.isView(bytes)) throw new Error("get() must resolve to a Uint8Array, undefined or null");
      return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength);
    });
  }

  async delete(name: string): Promise<void> {
    await this.guard("delete", name, (signal) => this.store.delete(name, { signal }));
  }

  /** The time limit applies to each name. A store that cannot list gives none. */
  async *list(prefix: string): AsyncGenerator<string> {
    if (!this.canList) return;
    const stop = new AbortController();
    const open = async (): Promise<AsyncIterator<string>> =>
      this.store.list!(prefix, { signal: stop.signal })[Symbol.asyncIterator]();
    const names = await this.guard("list", prefix, open);
    try {
      for (;;) {
        const next = await this.guard("list", prefix, () => names.next());
        if (next.done) return;
        yield next.value;
      }
    } finally {
      stop.abort();
      void Promise.resolve(names.return?.()).catch(() => {});
    }
  }

  private async guard<Result>(
    verb: string,
    name: string,
    call: (signal: AbortSignal) => Promise<Result>,
  ): Promise<Result> {
    const limit = new AbortController();
    let timer: NodeJS.Timeout | undefined;
    const overdue = new Promise<never>((_, reject) => {
      timer = setTimeout(() => {
        reject(new Error(`no answer within ${this.timeoutMs} ms`));
        limit.abort();
      }, this.timeoutMs);
    });
    try {
      return await Promise.race([call(limit.signal), overdue]);
    } catch (cause) {
      if (isError(cause, "INVALID_OPTION")) throw cause;
      // Node reports a refused connection to a name with several addresses with a code and no message.
      const why = messageOf(cause) || String((cause as { code?: unknown }).code);
      const problem = `The object store failed to ${verb} ${quote(name)}: ${quote(why)}`;
      throw new RedisDeltaError("OBJECT_STORE_FAILED", `${problem}. Nothing was lost; try again.`, { cause });
    } finally {
      clearTimeout(timer);
    }
  }
}
