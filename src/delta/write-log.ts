import { RedisDeltaError } from "../errors.js";

// Brands are registered symbols, so that the ESM and CommonJS copies of this package recognise each other's objects.
const HANDLE = Symbol.for("langgraph-redis-delta.handle");
const CHAIN = Symbol.for("langgraph-redis-delta.chain");

/** What one step of a `DiffChannel` stores. */
export interface DiffDelta<Update = unknown> {
  /** The step's raw writes, in the order the reducer saw them. */
  readonly writes: readonly Update[];
  /** The stored version that this one builds on, or `null` at the root of a chain. */
  readonly prev: string | null;
}

/** What a saver hands a `DiffChannel` to replay. */
export interface DiffChainValue<Value = unknown, Update = unknown> {
  /** The value that replay starts from; `undefined` stands for the channel's default. */
  readonly base: Value | undefined;
  /** The writes of each step since, oldest first. */
  readonly deltas: readonly (readonly Update[])[];
}

/** Everything written to a channel since its last root. Immutable: each step adds a new tip. */
export type WriteLog =
  | { readonly kind: "root"; readonly base: unknown }
  | { readonly kind: "loaded"; readonly chain: DiffChainValue }
  | { readonly kind: "step"; readonly prev: WriteLog; readonly writes: readonly unknown[] };

/**
 * What `DiffChannel.checkpoint()` returns. LangGraph also calls that for conditional edges and drops the result, so a
 * handle changes nothing: the saver remembers which tips it has stored. A saver that knows no handles stores `toJSON()`.
 */
export class DiffHandle {
  readonly [HANDLE] = true;

  constructor(
    readonly value: unknown,
    readonly log: WriteLog,
  ) {}

  toJSON(): unknown {
    return this.value;
  }
}

export function isHandle(value: unknown): value is DiffHandle {
  return typeof value === "object" && value !== null && HANDLE in value;
}

export function chainAsData(): RedisDeltaError {
  return new RedisDeltaError(
    "CHAIN_AS_DATA",
    "A channel that was stored by a DiffChannel is now declared with another kind of channel, which cannot replay " +
      "it. Declare the DiffChannel again, call flattenDiffChannels(graph, config) on the thread, and then switch.",
  );
}

/**
 * A plain reducer takes whatever a saver hands it. So a chain refuses to act as a list, and carries an enumerable
 * `guard` that survives `{ ...chain }` and that no saver of ours will store.
 */
class Chain implements DiffChainValue {
  readonly guard = new ChainGuard();

  constructor(
    readonly base: unknown,
    readonly deltas: readonly (readonly unknown[])[],
  ) {}

  get [CHAIN](): true {
    return true;
  }

  [Symbol.iterator](): never {
    throw chainAsData();
  }

  concat(): never {
    throw chainAsData();
  }

  toJSON(): never {
    throw chainAsData();
  }
}

class ChainGuard {
  toJSON(): never {
    throw chainAsData();
  }
}

export function createChain(base: unknown, deltas: readonly (readonly unknown[])[]): DiffChainValue {
  return new Chain(base, deltas);
}

export function isChain(value: unknown): value is DiffChainValue {
  return typeof value === "object" && value !== null && CHAIN in value;
}
